"""A classical outline of a lesion, for images that come without a mask."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage import color, filters, measure

from featrace.features.lesion_color import find_patches
from featrace.features.lesion_inputs import as_image


def segment_lesion(image: ArrayLike) -> np.ndarray:
    """A mask of the dark area nearest the centre, by Otsu's threshold. Empty for a blank image.

    Hair, coloured patches and the dark corners of the lens are set aside first.
    """
    image = as_image(image)
    unit = min(image.shape[:2]) / 160
    blue = image[..., 2]  # melanin absorbs blue most
    blue = filters.gaussian(ndimage.grey_closing(blue, size=max(1, round(5 * unit))), 2 * unit)
    rows, columns = (np.linspace(-1, 1, length) for length in blue.shape)
    radius = np.hypot(rows[:, None], columns)
    clutter = _dark_corners(image, radius) | find_patches(color.rgb2lab(image))
    usable = ~ndimage.binary_dilation(clutter, iterations=max(1, round(6 * unit)))
    middle = blue[usable & (radius < 0.9)]  # the light falls off further out
    if middle.size == 0 or np.ptp(middle) < 0.01:
        return np.zeros(blue.shape, bool)
    # Capped, or Otsu's threshold would part a white sticker from the skin.
    threshold = filters.threshold_otsu(np.minimum(middle, np.percentile(middle, 80)))
    parts = measure.label(usable & (blue <= threshold))
    weights = np.bincount(parts.ravel(), np.exp(-((radius.ravel() / 0.35) ** 2)))
    lesion = ndimage.binary_fill_holes(parts == 1 + weights[1:].argmax())
    # People draw the outline beyond the point where the pigment fades.
    return ndimage.distance_transform_edt(~lesion) <= 4 * unit


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """The intersection over union of two masks; 1 if both are empty."""
    union = np.sum(first | second)
    return float(np.sum(first & second) / union) if union else 1.0


def _dark_corners(image: np.ndarray, radius: np.ndarray) -> np.ndarray:
    brightness = image.max(axis=-1)
    parts = measure.label((brightness < 0.55 * np.percentile(brightness, 90)) & (radius > 0.7))
    return np.isin(parts, np.setdiff1d(parts[[0, 0, -1, -1], [0, -1, 0, -1]], [0]))
