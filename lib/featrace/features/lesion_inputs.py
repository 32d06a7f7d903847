"""Checking an image and its mask, and bringing them into one form."""

import numpy as np
from numpy.typing import ArrayLike


def as_image(image: ArrayLike) -> np.ndarray:
    """An RGB or RGBA image as (height, width, 3) floats from 0 to 1."""
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] not in (3, 4) or 0 in image.shape:
        raise ValueError(f"image must be RGB of shape (height, width, 3), not {image.shape}.")
    white = 255 if image.dtype.kind in "iu" else 1
    if not (image.min() >= 0 and image.max() <= white):
        raise ValueError(
            "image must hold integers from 0 to 255 or floats from 0 to 1, not "
            f"{image.dtype} from {image.min()} to {image.max()}."
        )
    return image[..., :3].astype(float) / white


def as_mask(mask: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A mask as booleans. Values above half of the largest one are the lesion."""
    mask = np.asarray(mask)
    if mask.shape != shape[:2]:
        raise ValueError(f"mask must have the image's height and width {shape[:2]}, not {mask.shape}.")
    if not mask.min() >= 0:
        raise ValueError(f"mask must be 0 for skin and positive for the lesion, but it holds {mask.min()}.")
    return mask > mask.max() / 2
