"""Where data sets and cached runs are."""

import os
from pathlib import Path

from platformdirs import user_cache_path

IN_CHECKOUT = (Path(__file__).resolve().parents[2] / "hatch_build.py").is_file()


def data_folder() -> Path:
    """The folder of the data sets: ``FEATRACE_DATA``, or else one in the user's cache."""
    return _from_environment("FEATRACE_DATA") or user_cache_path("featrace") / "data"


def cache_folder() -> Path:
    """The folder of the user's own recorded runs and checkpoints: ``FEATRACE_CACHE``, or the user's cache."""
    return _from_environment("FEATRACE_CACHE") or user_cache_path("featrace")


def _from_environment(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).expanduser().resolve() if value else None
