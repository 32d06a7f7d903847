"""Images and masks in the forms that people hold them: files, PIL images, arrays and tensors."""

import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from featrace.inputs.columns import from_tensor
from featrace.inputs.texts import read_texts

IMAGE_SUFFIXES = {
    *(".apng", ".avif", ".bmp", ".dib", ".gif", ".ico", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpf"),
    *(".jpg", ".jpx", ".mpo", ".pbm", ".pcx", ".pgm", ".png", ".pnm", ".ppm", ".psd", ".qoi", ".tga"),
    *(".tif", ".tiff", ".webp"),
}
BYTE_RANGE = 20  # values above this run to 255 or more, and standardised ones stay below it
OVERSHOOT = 0.05  # resizing or noise takes values beyond black and white, on average by less than this
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

#: The stored values that mean black and white: two numbers, or two arrays of (channels, 1, 1).
Scale = tuple[Any, Any]


def read_rows(inputs: Any, argument: str, like: "Pictures | None" = None) -> "Pictures | list[str]":
    """An image for each row, or a text for each row."""
    if isinstance(inputs, str | os.PathLike | Image.Image):
        raise ValueError(f"{argument} must hold an image or a text per row. For a folder, list its files.")
    items = inputs.to_pylist() if hasattr(inputs, "to_pylist") else from_tensor(inputs)
    if isinstance(items, Pictures):
        return items
    if len(getattr(items, "shape", ())) == 2:
        raise ValueError(f"{argument} must hold an image or a text per row, but is a table.")
    items = items if isinstance(items, np.ndarray) else list(items)
    return Pictures(items, like) if are_pictures(items) else read_texts(items, argument)


def are_pictures(items: Sequence[Any] | np.ndarray) -> bool:
    """Whether rows are images rather than texts. Strings are images if they name files."""
    strings = [item for item in items if isinstance(item, str)]
    if not strings:
        return True
    with_suffix = sum(PurePath(string).suffix.lower() in IMAGE_SUFFIXES for string in strings)
    return with_suffix > len(strings) / 2 or all(map(os.path.isfile, strings[:20]))


class Pictures(Sequence[np.ndarray]):
    """Each image as (channels, height, width) floats from 0 to 1, with one channel or three.

    Files are read one at a time, when they are asked for. Images of more than 8 bits share one scale, so that
    a darker one stays darker. ``like`` holds earlier images whose scale these should keep. With a
    ``least_side``, a JPEG file may come smaller, down to that, which is up to 64 times as fast.
    """

    def __init__(self, images: Any, like: "Pictures | None" = None, least_side: int | None = None) -> None:
        if isinstance(images, str | bytes | os.PathLike | Image.Image):
            raise ValueError("images must hold an image per row. For a folder, pass the list of its files.")
        images = from_tensor(images)
        self._items: Any = images if isinstance(images, np.ndarray) else list(map(from_tensor, images))
        is_stack = isinstance(images, np.ndarray) and images.dtype.kind in "biuf"
        if is_stack and (images.ndim not in (3, 4) or (images.ndim == 3 and images.shape[2] <= 4)):
            raise ValueError(
                f"images has shape {images.shape}. It must be (n, height, width), with channels before "
                "or after the last two if there are any."
            )
        if not len(self._items):
            raise ValueError("images holds no image.")
        self._like, self._least_side, self._whole = like, least_side, self
        self._scales: dict[str, Scale] = {"uint8": (0, 255)}

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, row: Any) -> Any:
        return self.planes(row, np.float32)

    def take(self, rows: Iterable[int]) -> "Pictures":
        """Some of the images, on the scale of all."""
        taken = Pictures([self._items[row] for row in rows])
        taken._whole = self._whole
        return taken

    def planes(self, row: int, dtype: type) -> np.ndarray:
        """One image, in floats of that type."""
        stored = self.stored(row)
        black, white = self._whole._scale(_storage(stored))
        planes: np.ndarray = stored.astype(dtype, order="C")
        planes -= black
        planes /= white - black
        planes.clip(0, 1, out=planes)
        return planes if len(planes) < 4 else 1 + planes[3] * (planes[:3] - 1)

    def image(self, row: int) -> Image.Image:
        """One image in RGB, with 8 bits."""
        stored = self.stored(row)
        return _as_image(stored if stored.dtype == np.uint8 and len(stored) < 4 else self[row]).convert("RGB")

    def stored(self, row: int) -> np.ndarray:
        """One image as (channels, height, width), with its values as they are stored."""
        item, origin = self._items[row], f"Image {row}"
        pixels = item if isinstance(item, np.ndarray) else _shown(_opened(item, origin, self._least_side))
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf":
            raise ValueError(f"{origin} holds {pixels.dtype} of shape {pixels.shape}, which is no image.")
        planes = np.moveaxis(np.atleast_3d(pixels), 2, 0) if np.atleast_3d(pixels).shape[2] <= 4 else pixels
        if len(planes) not in (1, 3, 4) or min(planes.shape[1:]) < 3:
            raise ValueError(
                f"{origin} has shape {pixels.shape}, but needs 1, 3 or 4 channels and 3 x 3 pixels."
            )
        if planes.dtype.kind == "f" and not np.isfinite(planes).all():
            raise ValueError(f"{origin} holds NaN or infinite values.")
        return planes

    def _scale(self, storage: str) -> Scale:
        if storage not in self._scales:
            earlier = self._like._whole._scales.get(storage) if self._like else None
            # Floats may well come from 0 to 1 in one call and from 0 to 255 in the next.
            self._scales[storage] = earlier if earlier and storage != "float" else self._found(storage)
        return self._scales[storage]

    def _found(self, storage: str) -> Scale:
        lows, highs = np.full(3, np.inf), np.full(3, -np.inf)
        sample: list[np.ndarray] = []
        for row in range(len(self)):
            if _storage(planes := self.stored(row)[:3]) == storage:
                lows, highs = np.minimum(lows, planes.min((1, 2))), np.maximum(highs, planes.max((1, 2)))
                if not sample or row % (len(self) // 64 + 1) == 0:
                    pixels = planes.reshape(len(planes), -1)
                    sample.append(pixels[:, :: pixels.shape[1] // 1000 + 1].astype(float))
        if storage == "float" and lows.min() < 0 and (scale := _before_standardising(sample, lows, highs)):
            return scale
        return _scale_of(np.concatenate(sample, axis=None), lows.min(), highs.max(), storage)


def _storage(planes: np.ndarray) -> str:
    return "float" if planes.dtype.kind == "f" else planes.dtype.name


def _scale_of(sample: np.ndarray, low: float, high: float, storage: str) -> Scale:
    """White is 1, or the top of the fewest usual bits that hold the values. A narrow range is stretched."""
    may_overshoot = not storage.startswith("uint")
    for white, limit in ((1, BYTE_RANGE if storage == "float" else 1), (255, 410 if may_overshoot else 255)):
        fits = -limit <= low and high <= limit and (white == 1 or high > BYTE_RANGE)
        if fits and np.abs(sample - sample.clip(0, white)).mean() <= OVERSHOOT * white:
            return 0, white
    if low < 0 and storage == "float":
        raise ValueError(
            f"The images hold values from {low:.3g} to {high:.3g}, as if standardised for a network, so "
            "black and white are unknown. Pass them from 0 to 1, such as (images * std + mean).clip(0, 1)."
        )
    top = next((2**bits - 1 for bits in (10, 12, 14, 16) if high < 2**bits), high)
    if low >= 0 and not 0 < high - low < top / 4:
        return 0, top
    return low, high if high > low else low + 1


def _before_standardising(sample: list[np.ndarray], lows: np.ndarray, highs: np.ndarray) -> Scale | None:
    """The scale that turns every value back into a whole byte, which a wrong one would not.

    Tried are the two usual standardisations, and any other if each channel is somewhere black and white.
    """
    if len({len(pixels) for pixels in sample}) > 1 or (lows == highs).any():
        return None
    values, mean = np.concatenate(sample, axis=1), np.array(IMAGENET_MEAN)
    imagenet = -mean / IMAGENET_DEVIATION, (1 - mean) / IMAGENET_DEVIATION
    for ends in (imagenet, (np.full(3, -1), np.full(3, 1)), (lows, highs)):
        black, white = (end[: len(values), None] for end in ends)
        levels = 255 * (values - black) / (white - black)
        if np.abs(levels - levels.round().clip(0, 255)).max() < 0.01:
            return black[..., None], white[..., None]
    return None


def _opened(item: Any, origin: str, least_side: int | None = None) -> Image.Image:
    """A file, its bytes or a PIL image, decoded and upright."""
    if isinstance(item, Mapping) and "bytes" in item:  # as Hugging Face stores an image
        item = item["bytes"] or item.get("path")
    if isinstance(item, str | os.PathLike):
        item, origin = Path(item).expanduser().read_bytes(), str(item)
    if not isinstance(item, bytes | Image.Image):
        raise ValueError(f"{origin} must be a path, a PIL image, an array or a tensor, but is {item!r:.40}.")
    try:
        image = Image.open(io.BytesIO(item)) if isinstance(item, bytes) else item
        if least_side and isinstance(item, bytes):
            image.draft(None, (least_side, least_side))
        is_cut_to_bytes = re.search("(RGBA?|LA);16[BLN]", str(getattr(image, "tile", "")))
        image = ImageOps.exif_transpose(image)
    except Image.DecompressionBombError as error:
        raise ValueError(f"{origin} is too large to read. Save it with fewer pixels.") from error
    except (OSError, SyntaxError) as error:
        raise ValueError(f"{origin} is not a readable image.") from error
    if is_cut_to_bytes and np.ptp(np.asarray(image.convert("RGB"))) <= 16:
        raise ValueError(
            f"{origin} has 16-bit colours in a narrow range, and Pillow reads only their upper 8 bits. Pass "
            "the image as an array, or save it with 8 bits."
        )
    return image


def _shown(image: Image.Image) -> np.ndarray:
    """The pixels as a viewer shows them: on white where the image is transparent."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit values at 255, and round floats to black
        return np.asarray(image)
    if image.has_transparency_data:  # the colour under it is often black, like the strokes of a drawing
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def mask_values(mask: Any) -> np.ndarray:
    """A mask as (height, width) numbers. They may number its regions, so they are not scaled.

    Where a mask is partly transparent, its shape is what can be seen, unless that shows white on black.
    """
    values = from_tensor(mask)
    if isinstance(values, str | bytes | os.PathLike | Mapping | Image.Image):
        image = _opened(values, "The mask")
        values = image if image.mode.startswith(("I", "F")) else image.convert("RGBA").convert("LA")
    values = np.asarray(values)
    if values.ndim != 3 or min(values.shape[0], values.shape[2]) > 4:
        return values
    planes = np.moveaxis(values, 2, 0) if values.shape[2] <= 4 else values
    if len(planes) in (1, 3):
        return planes.max(axis=0)
    shades, alpha = planes[:-1].max(axis=0), planes[-1]
    if (seen := alpha > alpha.max() / 2).all():
        return shades
    return shades * seen if seen.any() and 0.05 < (shades[seen] == 0).mean() < 1 else alpha


def _as_image(planes: np.ndarray) -> Image.Image:
    pixels = planes if planes.dtype == np.uint8 else np.round(255 * planes).astype(np.uint8)
    return Image.fromarray(np.moveaxis(pixels, 0, 2).squeeze())


def thumbnail(planes: np.ndarray, side: int) -> bytes:
    """One of :class:`Pictures` as a PNG file."""
    method = Image.Resampling.NEAREST if max(planes.shape) < side else Image.Resampling.LANCZOS
    png = io.BytesIO()
    ImageOps.contain(_as_image(planes), (side, side), method).save(png, "PNG")
    return png.getvalue()
