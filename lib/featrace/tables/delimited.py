"""Text tables: their encoding and their separator."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from featrace.tables.rows import Row, head, header_line, table_of
from featrace.tables.table import Table

MOST_BYTES = 4 * 2**30
# On a tie the earlier one wins, since commas and spaces also occur inside values.
SEPARATORS = ("\t", ";", "|", ",", " ")
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


def open_delimited(path: Path, expect: str | None, encoding: str | None) -> Table:
    try:
        guessed, lines = _scan(path, encoding)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is a damaged gzip file ({error}).") from error
    separator = _separator(path, guessed, expect)
    table = table_of(partial(_rows, path, guessed, separator), lines, expect, "line", separator)
    if guessed == "cp1252" and encoding is None:
        table.notes.append("The file is not UTF-8, and is read as Windows-1252. --encoding names another.")
    return table


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def _scan(path: Path, encoding: str | None) -> tuple[str, int]:
    """The encoding and the number of lines, from one quick pass over the bytes."""
    utf8, is_utf8, size, feeds, returns = codecs.getincrementaldecoder("utf-8")(), True, 0, 0, 0
    with _open(path) as file:
        start = last = block = file.read(2**22)
        while block:
            size, feeds, returns = size + len(block), feeds + block.count(b"\n"), returns + block.count(b"\r")
            if max(size, path.stat().st_size) > MOST_BYTES:
                raise ValueError(f"{path} holds over {MOST_BYTES >> 30} GB of text, the limit. Use Parquet.")
            try:
                utf8.decode(block if is_utf8 else b"")
            except UnicodeDecodeError:
                is_utf8 = False
            last, block = block, file.read(2**22)
    lines = (feeds or returns) + (not last.rstrip(b"\0").endswith((b"\n", b"\r")))
    if encoding is not None:
        try:
            "".encode(encoding)
        except LookupError as error:
            raise ValueError(
                f"--encoding {encoding!r} is unknown. Try utf-8, cp1251 or shift_jis."
            ) from error
        return encoding, lines
    for mark, name in _MARKS.items():
        if start.startswith(mark):
            return name, lines
    zeros = [start[offset:200:2].count(0) for offset in (0, 1)]
    if max(zeros) > len(start[:200]) / 4 and not min(zeros):
        return "utf-16-le" if zeros[1] else "utf-16-be", lines
    if b"\0" in start[:4096]:
        raise ValueError(f"{path} is no text file, Parquet file or xlsx workbook.")
    return "utf-8-sig" if is_utf8 else "cp1252", lines


def _separator(path: Path, encoding: str, expect: str | None) -> str:
    """The one that finds the expected header and splits the first rows most evenly."""

    def fit(separator: str) -> tuple[bool, bool, float]:
        try:
            rows = head(partial(_rows, path, encoding, separator))
        except _QuotingError:
            return False, False, 0.01 * (separator == ",")
        line = header_line(rows, expect)
        widths = Counter(len(cells) for number, cells in rows if number >= (line or 0) and len(cells) > 1)
        even = max(widths.values(), default=0) / max(len(rows), 1)
        return bool(line and len(dict(rows)[line]) > 1), even > 0.5 and separator != " ", round(even, 1)

    with io.TextIOWrapper(_open(path), encoding, errors="replace") as text:
        declared = re.fullmatch(r'"?sep=(.)"?\n', text.readline(20))  # Excel's own hint
    return declared[1] if declared else max(SEPARATORS, key=fit)


class _QuotingError(ValueError):
    """The quotes of a line make no sense with the separator in use."""


def _rows(path: Path, encoding: str, separator: str) -> Iterator[Row]:
    text: IO[str] = io.TextIOWrapper(_open(path), encoding, newline="")
    with text:
        lines = (line.strip() for line in text) if separator == " " else text
        reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
        try:
            for cells in reader:
                # An unclosed quote swallows the rows that follow it.
                if reader.line_num > number + 1 and any(_holds_rows(c, separator, len(cells)) for c in cells):
                    raise csv.Error("a quote is not closed")
                yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise _QuotingError(f"Line {number} of {path} cannot be read: {error}.") from error
        except UnicodeError as error:
            raise ValueError(f"{path} is not in {encoding}. Name its encoding with --encoding.") from error


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    inner = cell.splitlines()[1:-1]
    return bool(inner) and all(line.count(separator) >= max(width - 1, 1) for line in inner if line)
