"""Fetching a data set that its publisher offers as one zip file."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from featrace.base.downloads import downloaded


def zip_members(url: str, members: Sequence[str], wanted: Sequence[Path]) -> list[bytes]:
    """The contents of some ``members``. An error tells the user to supply the ``wanted`` files instead."""
    with downloaded(url, wanted) as content, zipfile.ZipFile(io.BytesIO(content)) as archive:
        return [archive.read(member) for member in members]
