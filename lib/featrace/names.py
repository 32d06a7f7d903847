"""Naming things in messages."""

from collections.abc import Iterable
from difflib import get_close_matches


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
