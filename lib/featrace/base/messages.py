"""What a user reads while featrace works or fails: names in messages, and one progress bar."""

import os
import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import zip_longest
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


def distinct_labels(names: Iterable[object], longest: int) -> list[str]:
    """Each on one line of about ``longest`` characters at most. Names that differ get labels that differ.

    A long name keeps both its ends, or else the places where it parts from those that it resembles.
    """
    names = list(names)
    texts = {name: " ".join(str(name).split()) for name in names}
    head = (longest - 1) // 2
    labels = {
        name: text if len(text) <= longest else f"{text[:head]}…{text[head + 1 - longest :]}"
        for name, text in texts.items()
    }
    partings: dict[object, list[int]] = {name: [] for name in names}
    for _ in range(longest // 5):  # more pieces would be too short to read
        for alike in _with_one_label(labels):
            letters = zip_longest(*(texts[name] for name in alike))
            parting = next((at for at, column in enumerate(letters) if len(set(column)) > 1), None)
            for name in alike if parting is not None else ():
                partings[name] = sorted({*partings[name], parting or 0})
                labels[name] = _pieces(texts[name], partings[name], longest)
    for alike in _with_one_label(labels):
        labels |= {name: f"{labels[name]} ({number})" for number, name in enumerate(alike, 1)}
    return [labels[name] for name in names]


def _pieces(text: str, places: list[int], longest: int) -> str:
    """The text's start, and a piece around each of the places."""
    head = longest // 4 if len(places) < 3 else 0
    room = max((longest - head) // len(places) - 1, 3)
    kept = {*range(head), *(at - room // 5 + step for at in places for step in range(room))}
    return re.sub("…+", "…", "".join(letter if at in kept else "…" for at, letter in enumerate(text)))


def _with_one_label(labels: dict[object, str]) -> list[list[object]]:
    names: dict[str, list[object]] = {}
    for name, label in labels.items():
        names.setdefault(label, []).append(name)
    return [alike for alike in names.values() if len(alike) > 1]


def with_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """A bar after two seconds, in a terminal or a notebook. ``FEATRACE_PROGRESS=0`` turns it off."""
    watched = sys.stderr and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))
    hidden = not watched or os.environ.get("FEATRACE_PROGRESS") == "0"
    return tqdm(items, desc=description, total=total, delay=2, mininterval=0.5, leave=False, disable=hidden)
