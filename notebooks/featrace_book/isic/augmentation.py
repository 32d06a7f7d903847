"""Random changes that leave a lesion's diagnosis as it is."""

import numpy as np

MAX_SHIFT = 1 / 12  # of the image's side
MAX_GAIN = 0.15  # of the brightness; a third of it per colour channel


def augment(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn, mirror, shift and relight each of (n, size, size, 3) images with values from 0 to 255.

    Nothing is interpolated, so that training images are as sharp as test images.
    """
    n, size = images.shape[:2]
    margin = int(size * MAX_SHIFT)
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode="reflect")
    moved = np.empty(images.shape, np.float32)
    for index, image in enumerate(padded):
        top, left = rng.integers(2 * margin + 1, size=2)
        turned = np.rot90(image[top : top + size, left : left + size], int(rng.integers(4)))
        moved[index] = turned[::-1] if rng.random() < 0.5 else turned
    gain = 1 + MAX_GAIN * (rng.uniform(-1, 1, (n, 1, 1, 1)) + rng.uniform(-1, 1, (n, 1, 1, 3)) / 3)
    return np.minimum(moved * gain.astype(np.float32), 255)
