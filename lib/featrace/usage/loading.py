"""Opening a stored result of either kind."""

from os import PathLike
from pathlib import Path

from featrace.usage.result import Usage
from featrace.usage.run_folder import read_folder
from featrace.usage.storage import read_dataset
from featrace.usage.tracker import usage_of


def load(path: str | PathLike[str]) -> Usage:
    """Read a file from :meth:`Usage.save`, or the folder of a :class:`Tracker`, even while it trains.

    A damaged file, or one from a newer featrace, raises a ValueError and is left untouched.
    """
    location = Path(path).expanduser()
    if not location.exists():
        raise FileNotFoundError(f"There is no result or tracker folder at {location}.")
    if location.is_dir():
        return usage_of(*read_folder(location))
    return Usage(read_dataset(location, "result"))
