"""The twelve features of the test images. They describe single patients, so they are never recorded."""

from functools import lru_cache
from typing import Any

import pandas as pd

from featrace.accuracy import mnist
from featrace.features.lesion_digit import digit_classifier
from featrace.features.lesions import lesion_table
from featrace_book import isic
from featrace_book.isic.fingerprints import of_data_with_sources

THUMBNAIL_SIZE = 96  # as in training by default, so that both use one cache


def measured_test_images() -> pd.DataFrame:
    """A row per readable test image: its features, ``melanoma``, ``lesion``, ``collection``, ``source``.

    This takes about 20 ms an image, once for each state of the data. It needs MNIST too, for ``mnist_class``.
    """
    return _measure(of_data_with_sources()).copy()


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
def _measure(_fingerprint: str | None) -> pd.DataFrame:
    table = readable_images().query("part == 'test'")
    features = lesion_table(isic.pictures(table), table, digit_classifier=mnist_reader())
    return features.join(table[["melanoma", "lesion", "collection", "source"]])
