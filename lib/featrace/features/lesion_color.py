"""What a dermoscopy image's colours tell: where the lesion is, its colours, the skin's, and patches.

Images are (height, width, 3) floats from 0 to 1 in sRGB, and ``lab`` is the same in CIELAB.
"""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage import color, filters, measure

from featrace.inputs.pictures import Pictures, mask_values


def as_image(image: Any) -> np.ndarray:
    """A colour image in any form as (height, width, 3) floats from 0 to 1."""
    planes = Pictures([image]).planes(0, float)
    if len(planes) != 3:
        raise ValueError(f"image must be RGB, but is grey, of shape {planes.shape[1:]}.")
    return np.ascontiguousarray(np.moveaxis(planes, 0, 2))


def as_mask(mask: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A mask as booleans. Values above half of the largest one are the lesion, unless they number regions."""
    mask = mask_values(mask)
    if shape is not None and mask.shape != shape[:2]:
        raise ValueError(f"mask must have the image's height and width {shape[:2]}, not {mask.shape}.")
    if not mask.min() >= 0:
        raise ValueError(f"mask must be 0 for skin and positive for the lesion, but it holds {mask.min()}.")
    bright = mask > mask.max() / 2
    values = np.unique(mask)
    if len(values) <= 2:
        return bright if len(values) == 1 else mask == values[1]
    # A soft edge, the noise of JPEG and a map of probabilities have many shades, and none fills a region.
    few = len(values) <= 8 or (len(values) > values[-1] / 2 and values[-1] < 200 and values[-1] % 1 == 0)
    solid = (ndimage.binary_erosion(mask == value, np.ones((3, 3))).any() for value in values[1:-1])
    if not few or not any(solid):
        return bright
    parts = measure.label(mask > values[0])
    warnings.warn(
        "A mask has regions with different values. The largest connected part of all of them is taken for "
        "the lesion. For another, pass mask == value.",
        stacklevel=3,
    )
    return parts == 1 + np.bincount(parts.ravel())[1:].argmax()


# Shades of the six colours of the ABCD rule, as they look on REFERENCE_SKIN.
REFERENCE_SKIN = (225, 190, 170)
SHADES = {
    "white": [(245, 230, 225)],
    "red": [(205, 85, 85), (150, 45, 50)],
    "light brown": [(195, 145, 105), (170, 120, 85)],
    "dark brown": [(120, 75, 50), (85, 52, 38)],
    "blue-grey": [(130, 130, 145), (85, 88, 105)],
    "black": [(35, 27, 27)],
}
MIN_COLOR_SHARE = 0.05  # of the lesion
MIN_SKIN_SHARE = 0.01  # of the image
MIN_PATCH_SHARE = 0.01  # of the image
# The typology angle presumes yellowish skin. Without a floor on b*, dim violet images rank as the lightest.
MIN_YELLOW = 10
# Where pigment fades into skin it passes through other colours, so the lesion's rim does not count.
RIM = 0.15  # of the depth at the lesion's middle


def find_patches(lab: np.ndarray) -> np.ndarray:
    """The pixels of coloured stickers: evenly coloured areas that no skin resembles, cut by the frame."""
    lightness, a, b = np.moveaxis(lab, -1, 0)
    cold = (lightness > 25) & ((a < -9) | (b < -25))
    loud = (lightness > 35) & (np.hypot(a, b) > 52)
    patches = np.zeros(lightness.shape, bool)
    if (cold | loud).mean() < MIN_PATCH_SHARE:
        return patches
    parts = measure.label(ndimage.binary_opening(cold | loud, iterations=2))
    for part in np.setdiff1d(_frame(parts), [0]):
        area = parts == part
        if MIN_PATCH_SHARE <= area.mean() < 0.5 and _has_sharp_edge(area, lab):
            patches |= area
    return ndimage.binary_fill_holes(patches)


def find_skin(lab: np.ndarray, mask: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """The pixels of healthy skin: away from the lesion and from patches, and without dark corners or hair."""
    lightness = lab[..., 0]
    margin = max(1, round(min(mask.shape) / 40))
    skin = ~ndimage.binary_dilation(mask | patches, iterations=margin) & (lightness > 12)
    if skin.any():
        skin &= lightness > 0.75 * np.percentile(lightness[skin], 75)
    return skin if skin.mean() >= MIN_SKIN_SHARE else np.zeros_like(skin)


def typology_angle(lab: np.ndarray, skin: np.ndarray) -> float:
    """The individual typology angle of the median skin, in degrees: the larger, the lighter."""
    if not skin.any():
        return np.nan
    lightness, _, b = np.median(lab[skin], axis=0)
    return float(np.degrees(np.arctan2(lightness - 50, max(b, MIN_YELLOW))))


def color_shares(image: np.ndarray, mask: np.ndarray, skin: np.ndarray) -> dict[str, float]:
    """The share of the lesion that lies nearest to each colour. The rest looks like the skin around it."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    pixels = image[depth > RIM * depth.max()]
    if skin.any():  # cameras tint whole images pink or grey, so judge the lesion against its own skin
        gain = np.divide(REFERENCE_SKIN, 255) / np.maximum(np.median(image[skin], axis=0), 1 / 255)
        pixels = np.minimum(pixels * gain, 1)
    names = np.array(["skin", *(name for name, shades in SHADES.items() for _ in shades)])
    palette = color.rgb2lab(np.vstack([REFERENCE_SKIN, *SHADES.values()]) / 255)
    nearest = names[color.deltaE_cie76(color.rgb2lab(pixels)[:, None], palette[None]).argmin(axis=1)]
    return {name: float(np.mean(nearest == name)) for name in SHADES}


def count_colors(image: np.ndarray, mask: np.ndarray, skin: np.ndarray) -> float:
    """How many of the six colours cover 5% of the lesion or more. Missing for an empty mask."""
    if not mask.any():
        return np.nan
    return float(sum(share >= MIN_COLOR_SHARE for share in color_shares(image, mask, skin).values()))


def _frame(array: np.ndarray) -> np.ndarray:
    width = max(1, min(array.shape) // 20)  # wide enough to reach past a thin black rim
    strips = array[:width], array[-width:], array[:, :width], array[:, -width:]
    return np.concatenate([strip.ravel() for strip in strips])


def _has_sharp_edge(area: np.ndarray, lab: np.ndarray) -> bool:
    """A sticker ends abruptly, where inflamed skin and coloured light fade out."""
    inside = area & ~ndimage.binary_erosion(area, iterations=3, border_value=1)
    outside = ndimage.binary_dilation(area, iterations=5) & ~ndimage.binary_dilation(area, iterations=2)
    if not outside.any():
        return False
    return bool(np.linalg.norm(np.median(lab[inside], axis=0)[1:] - np.median(lab[outside], axis=0)[1:]) > 14)


def segment_lesion(image: ArrayLike) -> np.ndarray:
    """A mask of the dark area nearest the centre, by Otsu's threshold. Empty for a blank image.

    Hair, coloured patches and the dark corners of the lens are set aside first.

    Parameters
    ----------
    image : (height, width, 3)
        A dermoscopy image in RGB.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> disc = np.hypot(*np.mgrid[-80:80, -80:80]) < 40
    >>> image = np.where(disc[..., None], [0.35, 0.2, 0.1], [0.9, 0.7, 0.6])  # brown on pale skin
    >>> bool((ft.features.segment_lesion(image) == disc).mean() > 0.95)
    True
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
