"""Where data sets, cached runs and the book's own files are."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the book's files inside the package, laid out as in the checkout. They are only read there.
IN_CHECKOUT = not (_PACKAGE / "_project").is_dir()
PROJECT_ROOT = _PACKAGE.parents[1] if IN_CHECKOUT else _PACKAGE / "_project"


def data_folder() -> Path:
    """The folder of the data sets: ``FEATRACE_DATA``, or else one in the user's cache."""
    return _from_environment("FEATRACE_DATA") or user_cache_path("featrace") / "data"


def cache_folder() -> Path:
    """The folder of the user's own recorded runs and checkpoints: ``FEATRACE_CACHE``, or the user's cache."""
    return _from_environment("FEATRACE_CACHE") or user_cache_path("featrace")


def shipped_folder() -> Path:
    """The recorded runs that come with the book."""
    return PROJECT_ROOT / "data" / "recorded"


def _from_environment(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).expanduser().resolve() if value else None
