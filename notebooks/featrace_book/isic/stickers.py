"""Cutting real stickers out of dermoscopy images, and pasting them beside other lesions."""

import numpy as np
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.measure import label, regionprops

LEAST_CHROMA = 25  # a sticker's distance from the skin's colour, in the a*b* plane of CIELAB
AREAS = (
    0.03,
    0.15,
)  # as shares of the image; a smaller region is ink or glare, a larger hides too much
FREE_CENTRE = 0.45  # the side of the square in the middle that no sticker may touch, where the lesion is


def sticker_mask(image: np.ndarray) -> np.ndarray | None:
    """Where a square RGB image has its largest sticker, from 0 to 1 with a soft edge. None if it has none."""
    side, colour = len(image), rgb2lab(image)[..., 1:]
    border = round(side * (1 - FREE_CENTRE) / 2)
    centre = np.zeros((side, side), bool)
    centre[border:-border, border:-border] = True
    unlike_skin = np.linalg.norm(colour - np.median(colour, axis=(0, 1)), axis=-1) > LEAST_CHROMA
    regions = label(ndimage.median_filter(unlike_skin, max(3, side // 32)))
    for region in sorted(regionprops(regions), key=lambda each: -each.area):
        mask = ndimage.binary_fill_holes(regions == region.label)
        # A sticker is round, so a ragged region is only a piece of one.
        if AREAS[0] < mask.mean() < AREAS[1] and region.solidity > 0.9 and not mask[centre].any():
            return ndimage.uniform_filter(mask.astype(np.float32), 3).clip(0, 1)
    return None


def cut_stickers(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (n, side, side, 3) images that show stickers: the rows from which one can be cut, and its masks."""
    found = {row: mask for row, mask in enumerate(map(sticker_mask, images)) if mask is not None}
    return np.array(list(found), int), np.array(list(found.values())).reshape(-1, *images.shape[1:3])


def paste(image: np.ndarray, paint: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The image with ``paint``, which is another image or one colour, laid over it where the mask is 1."""
    return np.round(image + mask[..., None] * (paint - image.astype(np.float32))).astype(np.uint8)


def with_stickers(images: np.ndarray, donors: np.ndarray, seed: int = 0) -> dict[str, np.ndarray]:
    """Each image with a ``"sticker"`` from a random one of the ``donors``, and its ``"control"``.

    The control has the same shape in the colour of the skin that it covers, so it hides as much of the
    image. The result is empty where no sticker can be cut.
    """
    rows, masks = cut_stickers(donors)
    if not len(rows) or not len(images):
        return {}
    drawn = np.random.default_rng(seed).integers(len(rows), size=len(images))
    cases = list(zip(images, donors[rows[drawn]], masks[drawn], strict=True))
    return {
        "sticker": np.stack([paste(*case) for case in cases]),
        "control": np.stack(
            [paste(image, np.median(image[mask > 0.5], axis=0), mask) for image, _, mask in cases]
        ),
    }
