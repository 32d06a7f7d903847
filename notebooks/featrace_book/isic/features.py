"""The twelve features of the test images, and what identifies the data behind a recorded run.

Features describe single patients, so they are never recorded. Files count by their size: hashing tens of
gigabytes on every look-up would take minutes.
"""

import hashlib
import os
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from featrace import __version__
from featrace.accuracy import mnist
from featrace.base.files import cache_folder, data_folder, replacing
from featrace.features.lesion_shape import digit_classifier
from featrace_book import isic
from featrace_book.shown_code import Function, book_function, edits

THUMBNAIL_SIZE = 96  # as in training by default, so that both use one cache
MEASURE = ("isic", "measure_lesions")
_METADATA = ["lesion", "collection", "age", "sex", "patches", "structures"]


def of_training_data() -> str | None:
    """Identifies the images, their labels and the split. None where the data is absent."""
    return _fingerprints(_folder_state())[0] if isic.is_present() else None


def of_all_data() -> str | None:
    """Identifies the masks and the metadata too."""
    return _fingerprints(_folder_state())[1] if isic.is_present() else None


def of_data_with_sources() -> str | None:
    """Identifies the images' sources within their collections too."""
    return _fingerprints(_folder_state())[2] if isic.is_present() else None


def _folder_state() -> int:
    """Changes whenever a file does, at a tenth of the cost of reading the metadata."""
    walk = os.walk(data_folder() / "isic", followlinks=True)
    paths = [f"{parent}{os.sep}{name}" for parent, _, names in walk for name in names]
    return hash(tuple(map(_stamp, paths)))


def _stamp(path: str) -> tuple[str, int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116 - building a Path per file would triple the time
    except OSError:  # a broken link
        return path, 0, 0
    return path, status.st_size, status.st_mtime_ns


@lru_cache(maxsize=1)
def _fingerprints(_state: int) -> tuple[str, ...]:
    with warnings.catch_warnings(action="ignore"):  # whoever uses the data loads it too, and is warned then
        table = isic.load()
    for kind in ("image", "mask"):
        table[kind] = [0 if pd.isna(path) else Path(path).stat().st_size for path in table[kind]]
    training = ["melanoma", "part", "image"]
    measured = [*training, "mask", *_METADATA]
    return tuple(_digest(table[columns]) for columns in (training, measured, [*measured, "source"]))


def _digest(table: pd.DataFrame) -> str:
    return hashlib.sha256(table.to_csv(lineterminator="\n").encode()).hexdigest()[:16]


def measured_test_images(measure: Function | None = None) -> pd.DataFrame:
    """A row per readable test image: its features, ``melanoma``, ``lesion``, ``collection``, ``source``.

    This takes about 20 ms an image, once for each state of the data. It needs MNIST too, for ``mnist_class``.
    ``measure`` is a notebook's own version of the chapter's ``measure_lesions``.
    """
    book = book_function(*MEASURE)
    edited = edits(measure or book, book)
    return _measure(measure if edited else book, of_data_with_sources(), edited).copy()


def measured_images() -> pd.DataFrame:
    """Like :func:`measured_test_images` for all parts, with ``part`` and without ``mnist_class``.

    That takes minutes, so it is kept in the cache folder.
    """
    path = cache_folder() / "features" / f"isic-{__version__}-{of_data_with_sources()}.parquet"
    if not path.exists():
        table = readable_images()
        with replacing(path) as scratch:
            book_function(*MEASURE)(table).drop(columns="mnist_class").join(table["part"]).to_parquet(scratch)
    return pd.read_parquet(path)


@lru_cache(maxsize=1)
def mnist_reader() -> Any:
    """The classifier behind ``mnist_class``."""
    digits = mnist.load(mnist.MNIST)
    return digit_classifier(digits.train_images, digits.train_labels)


def readable_images() -> pd.DataFrame:
    """The rows of ``isic.load()`` whose image can be decoded.

    An unknown collection is one of its own, and so is the rest of a collection whose source is unknown.
    """
    table = isic.load()
    table = table[isic.thumbnails(table["image"], THUMBNAIL_SIZE)[1]]
    collection = table["collection"].fillna("unknown")
    return table.assign(collection=collection, source=(collection + "/" + table["source"]).fillna(collection))


@lru_cache(maxsize=1)
def _measure(measure: Function, _fingerprint: str | None, _edited: str) -> pd.DataFrame:
    return measure(readable_images().query("part == 'test'"), mnist_reader())
