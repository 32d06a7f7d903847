"""An opened table, whose header is known and whose body has not been read yet, and finding that header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from featrace.base.messages import listed, nearest
from featrace.tables.margins import Row, without_margins

# Reads the columns of some names, and returns them with the line number of each row.
Load = Callable[[Sequence[str]], tuple[dict[str, pa.ChunkedArray], np.ndarray]]
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a\0"))
_DIGITS = "0123456789.,-+ "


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

    def column(self, name: str) -> pa.ChunkedArray:
        return self.load([name])[0][name]

    def holding(self, columns: dict[str, pa.ChunkedArray], lines: np.ndarray) -> "Table":
        """A table like this one of columns that have been read."""
        return replace(
            self,
            names=list(columns),
            rows=len(lines),
            load=lambda names: ({n: columns[n] for n in names}, lines),
        )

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
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def name_key(name: str) -> str:
    """Equal for the ways in which one header gets typed: ``True label``, ``true_label``."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().replace(" ", "_")


def column_names(header: Sequence[str]) -> list[str]:
    """A column without a name gets the one that pandas gives it."""
    names = [tidy(entry) for entry in header]
    spare = [f"Unnamed: {position}" for position in range(len(names))]
    taken = set(names)
    return [
        name or (f"{other}.1" if other in taken else other) for name, other in zip(names, spare, strict=True)
    ]


def holds_identifiers(name: str, levels: int) -> bool:
    """Whether a column of text is named like an id, and has too many ``levels`` to be a category."""
    named_so = re.fullmatch(r"(.*[_.-])?(id|uid|uuid|name|path|file|filename)", name_key(name))
    return bool(named_so) and levels > 20


HEAD_ROWS, HEAD_ENTRIES = 100, 100_000
# Rows that are dropped this soon never reach the garbage collector's slow passes.
CHUNK_ROWS, CHUNK_ENTRIES = 300, 500_000
Rows = Callable[[], Iterator[Row]]


def head(rows: Rows) -> list[Row]:
    """The first rows that are not empty, and few of a very wide table."""
    found: list[Row] = []
    for row in (row for row in rows() if any(map(_is_filled, row[1]))):
        found.append(row)
        if len(found) == HEAD_ROWS or (len(found) >= 8 and len(found) * len(row[1]) > HEAD_ENTRIES):
            break
    return found


def header_line(first_rows: list[Row], name: str | None) -> int | None:
    """The line of the fullest row that has an entry ``name``. A title may mention it too."""
    key = name_key(name or "")
    has_letters = key.upper() != key  # then a number cannot be it, which is far quicker to see
    holding = [
        row
        for row in first_rows
        if key and any(name_key(entry) == key for entry in row[1] if not has_letters or entry.strip(_DIGITS))
    ]
    return max(holding, key=lambda row: _filled(row[1]))[0] if holding else None


def table_of(rows: Rows, count: int, expect: str | None, unit: str, delimiter: str = "") -> Table:
    """``count`` is the number of the last line, or more."""
    first_rows = head(rows)
    if len(first_rows) < 2:
        raise ValueError(f"The table {'has a header but no rows' if first_rows else 'is empty'}.")
    usual = Counter(_filled(entries) for _, entries in first_rows).most_common(1)[0][0]
    line = header_line(first_rows, expect) or next(
        n for n, entries in first_rows if 3 * _filled(entries) > 2 * usual
    )
    header = dict(first_rows)[line]
    below = [entries for number, entries in first_rows if number > line]
    notes = []
    if _begin_with_row_names(below, len(header)):
        header = ["", *header]
        notes.append(f"Each {unit} has one value more than the header. The first is taken as the row's name.")
    names = column_names(header)
    if first_rows[0][0] < line:
        notes.append(f"The header is in {unit} {line}; what stands above it is skipped.")
    # Spreadsheets pad their rows with columns that hold nothing.
    used = [
        at
        for at, entry in enumerate(header)
        if tidy(entry) or any(_filled(row[at : at + 1]) for row in below)
    ]
    places = {names[at]: at for at in used}

    def load(wanted: Sequence[str]) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
        body = without_margins(_body(rows, line, header, unit, notes), unit, notes)
        chunks: dict[str, list[pa.Array]] = {name: [] for name in wanted}
        lines: list[int] = []
        while batch := list(islice(body, min(CHUNK_ROWS, 1 + CHUNK_ENTRIES // len(header)))):
            lines += [number for number, _ in batch]
            columns = list(zip(*(entries for _, entries in batch), strict=True))
            for name, own in chunks.items():
                own.append(pa.array(columns[places[name]], pa.string()))
        return {name: pa.chunked_array(own, pa.string()) for name, own in chunks.items()}, np.array(
            lines, int
        )

    return Table([names[at] for at in used], max(count - line, 0), load, unit, delimiter, notes)


def _begin_with_row_names(rows: list[list[str]], width: int) -> bool:
    """R writes them without a header. An unquoted decimal comma adds a value too, but no distinct names."""
    longer = all(len(entries) == width + 1 and entries[-1].strip() for entries in rows)
    return longer and 0 < len({entries[0] for entries in rows}) == len(rows)


def _body(rows: Rows, start: int, header: list[str], unit: str, notes: list[str]) -> Iterator[Row]:
    width = len(header)
    remarks: list[int] = []
    for number, entries in rows():
        if number <= start:
            continue
        if len(entries) == width and entries[1:2] != [""] and entries[-1].strip() and entries != header:
            yield number, entries  # nearly every row
        elif _filled(entries[width:]):
            raise ValueError(
                f"{unit.capitalize()} {number} has {len(entries)} values, but the header has {width}. A "
                "value that holds the separator, such as a decimal comma, needs quotes."
            )
        elif entries == header or (_filled(entries) == 1 and width > 2 and _is_remark("".join(entries))):
            remarks.append(number)
        elif _filled(entries):
            yield number, entries[:width] + [""] * (width - len(entries))
    if remarks:
        notes.append(f"Skipped as a remark or a repeated header: {unit} {listed(remarks)}.")


def _filled(entries: Sequence[str]) -> int:
    return sum(map(_is_filled, entries))


def _is_filled(entry: str) -> bool:
    return bool(entry.strip(" \t\xa0\x1a\ufeff"))


def _is_remark(text: str) -> bool:
    """A lone number is a row cut short instead, which must not pass unseen."""
    return any(character.isalpha() for character in text) or not any(map(str.isdigit, text))
