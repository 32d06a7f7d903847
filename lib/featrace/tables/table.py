"""An opened table, whose header is known and whose body has not been read yet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from featrace.names import listed, nearest

# Reads the columns at some positions, and returns them with the line number of each row.
Load = Callable[[Sequence[int]], tuple[list[pa.ChunkedArray], np.ndarray]]


@dataclass(frozen=True)
class Table:
    """``rows`` is an upper bound. ``unit`` is what a row is called in messages: a line, or a row."""

    names: list[str]
    rows: int
    load: Load
    unit: str = "row"
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        repeated = [name for name, count in Counter(self.names).items() if count > 1]
        if repeated:
            raise ValueError(f"The table has more than one column named {listed(repeated)}. Rename them.")

    def find(self, name: str, option: str) -> str:
        """The column that a user means, whatever its letter case and spacing."""
        matches = self.like(name)
        if len(matches) > 1:
            raise ValueError(f"{option} {name!r} could be any of {listed(matches)}. Give its exact spelling.")
        if not matches:
            raise ValueError(f"{option}: the table has no column {name!r}. {nearest(name, self.names)}")
        return matches[0]

    def like(self, name: str) -> list[str]:
        return [name] if name in self.names else [n for n in self.names if name_key(n) == name_key(name)]


def tidy(text: str) -> str:
    """Without invisible characters and surplus space."""
    visible = text.translate(dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a")))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def name_key(name: str) -> str:
    """Equal for the ways in which one header gets typed: ``True label``, ``true_label``."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().replace(" ", "_")


def column_names(header: Sequence[str]) -> list[str]:
    """A column without a name gets the one that pandas gives it."""
    names = [tidy(cell) for cell in header]
    spare = [f"Unnamed: {position}" for position in range(len(names))]
    taken = set(names)
    return [
        name or (f"{other}.1" if other in taken else other) for name, other in zip(names, spare, strict=True)
    ]


def holds_identifiers(name: str, levels: int) -> bool:
    """Whether a column of text is named like an id, and has too many ``levels`` to be a category."""
    named_so = re.fullmatch(r"(.*[_.-])?(id|uid|uuid|name|path|file|filename)", name_key(name))
    return bool(named_so) and levels > 20
