"""Decoding images and masks, and the cache of small copies that training reads."""

import hashlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import ExifTags, Image, ImageOps

from featrace.base.files import cache_folder, replacing
from featrace.base.messages import listed, with_progress
from featrace.features.lesion_color import as_mask
from featrace.inputs.pictures import Pictures, mask_values

# Each thread holds one decoded photograph, so this bounds the memory.
DECODING_THREADS = 4


class UnreadableImageError(ValueError):
    """A file is no image, or only part of one."""


def read_image(path: str | Path, short_side: int = 160) -> np.ndarray:
    """An image as (height, width, 3) bytes, shrunk to ``short_side`` if larger, with its aspect ratio."""
    image = _decode(path, short_side)
    scale = min(1, short_side / min(image.size))
    size = round(image.width * scale), round(image.height * scale)
    return np.asarray(image.resize(size, Image.Resampling.LANCZOS))


def read_mask(path: str | Path, shape: tuple[int, ...]) -> np.ndarray:
    """A mask as booleans, resized to the image's ``shape``. The brighter part is the lesion."""
    return _resized(_whole_mask(path), shape)


def is_blank(path: str | Path) -> bool:
    """Whether a mask marks no pixel at all."""
    return not _whole_mask(path).any()


def pictures(table: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The image and the mask of each row of :func:`load`'s table, one at a time, for ``lesion_table``.

    A mask that is absent is None. So is an unreadable one, with a warning.
    """
    for image_path, mask_path in zip(table["image"], table["mask"], strict=True):
        image, mask = read_image(image_path), None
        if pd.notna(mask_path):
            try:
                mask = _mask_for(image, image_path, mask_path)
            except UnreadableImageError as error:
                warnings.warn(f"{error} The image counts as having no mask.", stacklevel=2)
        yield image, mask


def thumbnails(paths: pd.Series, size: int) -> tuple[np.ndarray, np.ndarray]:
    """All images squeezed to (n, size, size, 3) bytes, and which of the n could be read.

    The images are decoded once, into a file in the cache folder that is mapped and not loaded. Unreadable
    ones stay black, and a warning names them.
    """
    stamps = [(path, (status := Path(path).stat()).st_size, status.st_mtime_ns) for path in paths]
    key = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
    cache = cache_folder() / "thumbnails" / f"isic-upright-{size}px-{key}.npy"
    if not cache.exists():
        _fill(cache, paths, size)
    try:
        records = np.load(cache, mmap_mode="r")
    except (ValueError, EOFError):  # cut short, for instance by copying to a full disk
        _fill(cache, paths, size)
        records = np.load(cache, mmap_mode="r")
    readable = np.array(records["readable"])
    if not readable.all():
        names = listed((Path(path).name for path in paths[~readable]), 20)
        warnings.warn(f"Left out {(~readable).sum()} unreadable images: {names}.", stacklevel=2)
    return records["pixels"], readable


def _fill(cache: Path, paths: pd.Series, size: int) -> None:
    record = np.dtype([("readable", bool), ("pixels", np.uint8, (size, size, 3))])
    threads = Parallel(DECODING_THREADS, prefer="threads", return_as="generator")
    squares = threads(delayed(_square)(path, size) for path in paths)
    with replacing(cache) as scratch, scratch.open("wb") as file:
        header = {"descr": record.descr, "fortran_order": False, "shape": (len(paths),)}
        np.lib.format.write_array_header_1_0(file, header)
        for square in with_progress(squares, "Shrinking images", len(paths)):
            file.write(np.array((False, 0) if square is None else (True, square), record).tobytes())


def _square(path: str, size: int) -> np.ndarray | None:
    try:
        return np.asarray(_decode(path, size).resize((size, size), Image.Resampling.LANCZOS))
    except UnreadableImageError:
        return None


def _decode(path: str | Path, short_side: int) -> Image.Image:
    try:
        return Pictures([path], least_side=2 * short_side).image(0)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error


def _unreadable(path: str | Path, error: Exception) -> UnreadableImageError:
    return UnreadableImageError(f"{path} cannot be read as an image ({error.__cause__ or error}).")


def _whole_mask(path: str | Path) -> np.ndarray:
    try:
        values = mask_values(path)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error
    return as_mask(values)


def _resized(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    grey = Image.fromarray(mask).convert("L")
    return np.asarray(grey.resize((shape[1], shape[0]), Image.Resampling.BOX)) > 127


def _mask_for(image: np.ndarray, image_path: str | Path, mask_path: str | Path) -> np.ndarray:
    """A photograph may be stored on its side, and its mask drawn on either that view or the upright one.

    The mask's proportions tell which. Where they cannot, the lesion does: it differs from the skin.
    """
    with Image.open(image_path) as photo:
        orientation = photo.getexif().get(ExifTags.Base.Orientation, 1)
    views = [_whole_mask(mask_path)]
    if orientation != 1:
        turned = Image.fromarray(views[0])
        turned.getexif()[ExifTags.Base.Orientation] = orientation
        views.append(np.asarray(ImageOps.exif_transpose(turned)))
    slants = [np.log(each.shape[0] / each.shape[1]) for each in (image, *views)]
    fitting = [view for view, slant in zip(views, slants[1:], strict=True) if slant * slants[0] > -0.001]
    if not fitting:
        warnings.warn(
            f"The mask {mask_path} lies on its side against its image, and is stretched.", stacklevel=3
        )
    masks = [_resized(view, image.shape) for view in fitting or views]
    if len(masks) == 1 or not 0 < masks[0].mean() < 1 or (masks[0] == masks[1]).all():
        return masks[0]
    contrasts = [np.linalg.norm(image[mask].mean(axis=0) - image[~mask].mean(axis=0)) for mask in masks]
    if max(contrasts) < 1.3 * min(contrasts) and (masks[0] ^ masks[1]).sum() > 0.3 * masks[0].sum():
        warnings.warn(
            f"{image_path} is stored turned, and its mask could be drawn on either view. Save both upright.",
            stacklevel=3,
        )
    return masks[int(np.argmax(contrasts))]
