"""Images in the forms that people hold them: files, PIL images, arrays and tensors."""

import io
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from featrace.inputs.columns import from_tensor

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
BYTE_RANGE = 20  # floats above this run to 255, and standardised ones stay below it


def decode(content: bytes, origin: str, least_side: int | None = None) -> Image.Image:
    """An image file as a viewer shows it: upright, with 8 bits, and on white where it is transparent.

    With a ``least_side``, a JPEG file may come smaller, down to that, which is up to 64 times as fast.
    """
    try:
        image = Image.open(io.BytesIO(content))
        if least_side:
            image.draft(None, (least_side, least_side))
        return _as_shown(image, origin)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{origin} is not a readable image.") from error


def _as_shown(image: Image.Image, origin: str) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit values at 255, and round floats to black
        return _grey_bytes(np.asarray(image), origin)
    if image.has_transparency_data:  # the colour under it is often black, like the strokes of a drawing
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _grey_bytes(values: np.ndarray, origin: str) -> Image.Image:
    floats = values.dtype.kind == "f"
    if not 0 <= values.min() <= values.max() <= (1 if floats else 2**16 - 1):
        raise ValueError(
            f"{origin} holds values from {values.min()} to {values.max()}. Save it with 8 or 16 bits, or "
            "with floats from 0 to 1."
        )
    return Image.fromarray((np.round(values * 255) if floats else values >> 8).astype(np.uint8))


class Pictures(Sequence[np.ndarray]):
    """Each image as (channels, height, width) floats, with one channel or three and white at 1.

    Files are read one at a time, when they are asked for.
    """

    def __init__(self, images: Any) -> None:
        if isinstance(images, str | PathLike | Image.Image):
            raise ValueError("images must hold an image per row. For a folder, pass the list of its files.")
        images = from_tensor(images)
        self._items = images if isinstance(images, np.ndarray) else [from_tensor(image) for image in images]
        if isinstance(images, np.ndarray) and images.dtype.kind in "biuf":
            if images.ndim not in (3, 4) or (images.ndim == 3 and images.shape[2] <= 4):
                raise ValueError(
                    f"images has shape {images.shape}. It must be (n, height, width), with channels before "
                    "or after the last two if there are any."
                )
            arrays = [images]
        else:
            arrays = [item for item in self._items if isinstance(item, np.ndarray)]
        if not len(self._items):
            raise ValueError("images holds no image.")
        largest = max((array.max(initial=0) for array in arrays if array.dtype != np.uint8), default=0)
        self._white = 2**16 - 1 if largest > 256 else 255 if largest > BYTE_RANGE else 1

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, row: Any) -> Any:
        item, origin = self._items[row], f"Image {row}"
        if isinstance(item, str | PathLike):
            item = decode(Path(item).expanduser().read_bytes(), str(item))
        elif isinstance(item, Image.Image):
            item = _as_shown(item, origin)
        if isinstance(item, Image.Image):
            item = np.asarray(item if item.mode in ("L", "RGB") else item.convert("RGB"))
        if not isinstance(item, np.ndarray) or item.ndim not in (2, 3):
            found = f"has shape {item.shape}" if isinstance(item, np.ndarray) else f"is {item!r:.40}"
            raise ValueError(f"{origin} must be a path, a PIL image, an array or a tensor, but {found}.")
        planes = item[None] if item.ndim == 2 else np.moveaxis(item, 2, 0) if item.shape[2] <= 4 else item
        if len(planes) not in (1, 3, 4) or min(planes.shape[1:]) < 3:
            raise ValueError(
                f"{origin} has shape {item.shape}, but needs 1, 3 or 4 channels and 3 x 3 pixels."
            )
        planes = planes.astype(np.float32, order="C")
        planes /= 255 if item.dtype == np.uint8 else self._white
        if item.dtype.kind == "f" and not np.isfinite(planes).all():
            raise ValueError(f"{origin} holds NaN or infinite values.")
        return planes if len(planes) < 4 else 1 + planes[3] * (planes[:3] - 1)


def thumbnail(planes: np.ndarray, side: int) -> bytes:
    """One of :class:`Pictures` as a PNG file. Standardised values are stretched to fit."""
    low, high = min(planes.min(), 0), max(planes.max(), 1)
    pixels = np.moveaxis(np.round(255 * (planes - low) / (high - low)).astype(np.uint8), 0, 2).squeeze()
    method = Image.Resampling.NEAREST if max(pixels.shape) < side else Image.Resampling.LANCZOS
    png = io.BytesIO()
    ImageOps.contain(Image.fromarray(pixels), (side, side), method).save(png, "PNG")
    return png.getvalue()
