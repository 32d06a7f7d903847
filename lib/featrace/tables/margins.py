"""Rows of a spreadsheet that are no examples: units below the header, and totals at either end."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from featrace.base.messages import listed

Row = tuple[int, list[str]]  # with its line number
SAMPLE_ROWS, LAST_ROWS = 200, 8
_NUMBER = re.compile(r"\W{0,2}\d[\d.,' ]*([eE][-+]?\d+)?\W{0,2}")
_GAP = re.compile(r"\W*(na|n/a|n\.a\.|nan|null|none|missing|unknown|inf|)\W*", re.I)
_TOTAL = re.compile(
    r"\W*((grand |sub|column )?(totals?|sums?|means?|averages?|avg|median|min|max|std|sd|stdev|count)|overall"
    r"|summe|gesamt(ergebnis)?|mittelwert|moyenne|somme|totale|suma|\N{GREEK CAPITAL LETTER SIGMA})\W*",
    re.I,
)


def without_margins(rows: Iterator[Row], unit: str, notes: list[str]) -> Iterator[Row]:
    """What is skipped goes to the ``notes``."""
    first = list(islice(rows, SAMPLE_ROWS))
    if len(first) > 3 and _holds_units(first[0][1], [entries for _, entries in first[1:20]]):
        notes.append(f"Skipped as units: {unit} {first.pop(0)[0]}.")
    last: deque[Row] = deque()
    totals = [first.pop(0)[0]] if len(first) > LAST_ROWS and _holds_totals(first[0], first) else []
    for row in chain(first, rows):
        last.append(row)
        if len(last) > LAST_ROWS:
            yield last.popleft()
    while len(first) > LAST_ROWS and last and _holds_totals(last[-1], [*first, *last]):
        totals.append(last.pop()[0])
    yield from last
    if totals:
        notes.append(f"Skipped as totals: {unit} {listed(sorted(totals))}.")


def _holds_units(entries: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """No column of numbers has one here. A single word could be a slip, unless it stands in brackets."""
    above_numbers = [
        entry.strip()
        for entry, *column in zip(entries, *below, strict=True)
        if 2 * sum(bool(_NUMBER.fullmatch(each.strip())) for each in column) > len(column)
    ]
    units = [entry for entry in above_numbers if entry == "%" or not _GAP.fullmatch(entry)]
    if not units or any(
        _NUMBER.fullmatch(entry) or re.match(r"\d[\d.,]* ?[a-z]*$", entry) for entry in units
    ):
        return False
    return len(above_numbers) > 1 or units[0][0] in "[("


def _holds_totals(row: Row, sample: Sequence[Row]) -> bool:
    """It has a word such as "Total" and no other text. A category of that name would be in other rows too."""
    number, entries = row
    texts = [
        (at, entry.strip())
        for at, entry in enumerate(entries)
        if not _NUMBER.fullmatch(entry.strip()) and not _GAP.fullmatch(entry)
    ]
    return bool(texts) and all(
        _TOTAL.fullmatch(text)
        and not any(other[at].strip() == text for line, other in sample if line != number)
        for at, text in texts
    )
