"""Decoding images and masks, and the cache of small copies that training reads."""

import hashlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image

from featrace.files import cache_folder, replacing
from featrace.messages import listed, with_progress

# Each thread holds one decoded photograph, so this bounds the memory.
DECODING_THREADS = 4


class UnreadableImageError(ValueError):
    """A file is no image, or only part of one."""


def read_image(path: str | Path, short_side: int = 160) -> np.ndarray:
    """An image as (height, width, 3) bytes, shrunk to ``short_side`` if larger, with its aspect ratio."""
    image = _decode(path, "RGB", short_side)
    scale = min(1, short_side / min(image.size))
    size = round(image.width * scale), round(image.height * scale)
    return np.asarray(image.resize(size, Image.Resampling.LANCZOS))


def read_mask(path: str | Path, shape: tuple[int, ...]) -> np.ndarray:
    """A mask as booleans, resized to the image's ``shape``. The brighter part is the lesion."""
    mask = _decode(path, "L", min(shape[:2]))
    brightest = np.asarray(mask).max()  # masks come as 0 and 255, or as 0 and 1
    binary = Image.fromarray(np.asarray(mask) > brightest / 2).convert("L")
    return np.asarray(binary.resize((shape[1], shape[0]), Image.Resampling.BOX)) > 127


def is_blank(path: str | Path) -> bool:
    """Whether a mask marks no pixel at all."""
    return _decode(path, "L", 160).getbbox() is None


def pictures(table: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The image and the mask of each row of :func:`load`'s table, one at a time, for ``lesion_table``.

    A mask that is absent is None. So is an unreadable one, with a warning.
    """
    for image_path, mask_path in zip(table["image"], table["mask"], strict=True):
        image, mask = read_image(image_path), None
        if pd.notna(mask_path):
            try:
                mask = read_mask(mask_path, image.shape)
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
    cache = cache_folder() / "thumbnails" / f"isic-{size}px-{key}.npy"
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
    decode = Parallel(DECODING_THREADS, prefer="threads", return_as="generator")
    squares = decode(delayed(_square)(path, size) for path in paths)
    with replacing(cache) as scratch, scratch.open("wb") as file:
        header = {"descr": record.descr, "fortran_order": False, "shape": (len(paths),)}
        np.lib.format.write_array_header_1_0(file, header)
        for square in with_progress(squares, "Shrinking images", len(paths)):
            file.write(np.array((False, 0) if square is None else (True, square), record).tobytes())


def _square(path: str, size: int) -> np.ndarray | None:
    try:
        return np.asarray(_decode(path, "RGB", size).resize((size, size), Image.Resampling.LANCZOS))
    except UnreadableImageError:
        return None


def _decode(path: str | Path, mode: str, short_side: int) -> Image.Image:
    try:
        with Image.open(path) as image:
            image.draft(mode, (2 * short_side, 2 * short_side))  # JPEG decodes at up to an eighth of the size
            return image.convert(mode)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UnreadableImageError(f"{path} cannot be read as an image ({error}).") from error
