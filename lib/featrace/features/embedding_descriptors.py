"""Hand-crafted embeddings of images, which need no network."""

from collections.abc import Callable

import numpy as np
from PIL import Image
from skimage.feature import hog, local_binary_pattern


def describe_images(images: np.ndarray, descriptor: str) -> np.ndarray:
    """The (n, dim) descriptors of (n, height, width, 3) bytes: ``pixels``, ``hog``, ``colors`` or ``lbp``."""
    if descriptor not in DESCRIPTORS:
        raise ValueError(f"There is no descriptor {descriptor!r}. Choose from {', '.join(DESCRIPTORS)}.")
    return np.array([DESCRIPTORS[descriptor](Image.fromarray(image)) for image in images], np.float32)


def _pixels(image: Image.Image) -> np.ndarray:
    """A 12 x 12 thumbnail, centred on mid-grey, so that the values have both signs."""
    return np.asarray(image.resize((12, 12), Image.Resampling.BOX)).ravel() / 127.5 - 1


def _gradients(image: Image.Image) -> np.ndarray:
    return hog(_small_grey(image), orientations=9, pixels_per_cell=(8, 8), cells_per_block=(2, 2))


def _colors(image: Image.Image) -> np.ndarray:
    """The square roots of a histogram with five levels per channel."""
    levels = np.asarray(image).reshape(-1, 3) // 52
    return np.sqrt(np.bincount(levels @ (25, 5, 1), minlength=125))


def _local_patterns(image: Image.Image) -> np.ndarray:
    """The square roots of a histogram of the 59 uniform local binary patterns in each quarter."""
    codes = local_binary_pattern(_small_grey(image), 8, 1, "nri_uniform").astype(int)
    quarters = codes.reshape(2, 16, 2, 16).swapaxes(1, 2).reshape(4, -1)
    return np.sqrt(np.concatenate([np.bincount(quarter, minlength=59) for quarter in quarters]))


def _small_grey(image: Image.Image) -> np.ndarray:
    return np.array(image.convert("L").resize((32, 32), Image.Resampling.BOX))


DESCRIPTORS: dict[str, Callable[[Image.Image], np.ndarray]] = {
    "pixels": _pixels,
    "hog": _gradients,
    "colors": _colors,
    "lbp": _local_patterns,
}
