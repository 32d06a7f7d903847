"""One progress bar for all long work."""

import os
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar once the work has taken two seconds. ``FEATRACE_PROGRESS=0`` turns it off."""
    hidden = os.environ.get("FEATRACE_PROGRESS") == "0"
    return tqdm(items, desc=description, total=total, delay=2, mininterval=0.5, leave=False, disable=hidden)
