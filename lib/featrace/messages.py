"""What a user reads while featrace works or fails: names in messages, and one progress bar."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TypeVar

from tqdm import tqdm


class CommandError(RuntimeError):
    """A command failed for a reason that its message gives in full."""


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, and a count of the rest."""
    names = [repr(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def nearest(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the valid name closest to a wrong one."""
    by_text = {str(choice).casefold(): choice for choice in choices}
    matches = get_close_matches(str(name).casefold(), by_text, n=1, cutoff=0)
    return f"Did you mean {by_text[matches[0]]!r}?" if matches else "There are none."


Item = TypeVar("Item")


def shortened(text: object, longest: int) -> str:
    """On one line, and cut to ``longest`` characters."""
    label = " ".join(str(text).split())
    return label if len(label) <= longest else label[: longest - 1] + "…"


def with_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar once the work has taken two seconds. ``FEATRACE_PROGRESS=0`` turns it off."""
    hidden = os.environ.get("FEATRACE_PROGRESS") == "0"
    return tqdm(items, desc=description, total=total, delay=2, mininterval=0.5, leave=False, disable=hidden)
