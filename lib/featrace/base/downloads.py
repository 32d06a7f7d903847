"""Fetching a data set."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen
from zipfile import BadZipFile


@contextmanager
def downloaded(url: str, wanted: Sequence[Path]) -> Iterator[bytes]:
    """If it cannot be fetched, or read in this block, the error asks for the ``wanted`` files instead."""
    try:
        with urlopen(url, timeout=30) as response:
            yield response.read()
    except (OSError, HTTPException, ValueError, KeyError, BadZipFile) as error:
        raise FileNotFoundError(
            f"The data is missing, and downloading {url} failed: {error}. Put "
            f"{', '.join(path.name for path in wanted)} into {wanted[0].parent}, or set FEATRACE_DATA."
        ) from error
