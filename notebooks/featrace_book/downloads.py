"""Fetching a data set that its publisher offers as one zip file."""

import io
import urllib.request
import zipfile
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path


def zip_members(url: str, members: Sequence[str], wanted: Sequence[Path]) -> list[bytes]:
    """The contents of some ``members``. An error tells the user to supply the ``wanted`` files instead."""
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            archive = zipfile.ZipFile(io.BytesIO(response.read()))
        return [archive.read(member) for member in members]
    except (OSError, HTTPException, zipfile.BadZipFile, KeyError) as error:
        raise FileNotFoundError(
            f"The data is missing, and downloading {url} failed: {error}. Put "
            f"{', '.join(path.name for path in wanted)} into {wanted[0].parent}, or set FEATRACE_DATA."
        ) from error
