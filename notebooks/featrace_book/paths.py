"""Where the book's own files are."""

import os
from pathlib import Path

from featrace.base.files import IN_CHECKOUT

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the book's files inside the package, laid out as in the checkout. They are only read there.
PROJECT_ROOT = _PACKAGE.parents[1] if IN_CHECKOUT else _PACKAGE / "_project"


def shipped_folder() -> Path:
    """The recorded runs that come with the book."""
    return PROJECT_ROOT / "data" / "recorded"


def repository() -> str:
    """The address from which readers clone the project, or "" where this build has not been told one."""
    return os.environ.get("FEATRACE_REPOSITORY", "").strip().rstrip("/")
