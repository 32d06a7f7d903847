"""Opening a text, Parquet or xlsx table by what it holds, whatever its name says."""

import csv
import gzip
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featrace.base.messages import listed, nearest
from featrace.tables.table import Row, Table, column_names, head, header_line, table_of

MOST_TEXT_BYTES, MOST_WORKBOOK_BYTES = 4 * 2**30, 2**30
# On a tie the earlier one wins, since commas and spaces also occur inside values.
SEPARATORS = ("\t", ";", "|", ",", " ")

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


def open_table(
    path: Path, *, expect: str | None = None, encoding: str = "utf-8-sig", sheet: str | None = None
) -> Table:
    """``expect`` names a column, which helps to find the header and, in a workbook, the sheet."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is {'a folder, not a table' if path.is_dir() else 'no file'}.")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _open_parquet(path)
    if start == b"PK\x03\x04":
        return _open_workbook(path, expect, sheet)
    if start == b"\xd0\xcf\x11\xe0":
        raise ValueError(f"{path} is an old or password-protected Excel file. Save it as plain xlsx or CSV.")
    opener: Any = gzip.open if start.startswith(b"\x1f\x8b") else open
    text = partial(opener, path, "rt", encoding=encoding)
    lines, separator = _count_lines(text, path), _separator(text, expect)
    return table_of(partial(_rows, text, separator), lines, expect, "line", separator)


def _open_parquet(path: Path) -> Table:
    from pyarrow import parquet

    def read(reader: Any, *arguments: Any) -> Any:
        try:
            return reader(*arguments)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is a damaged Parquet file ({error}).") from error

    file = read(parquet.ParquetFile, path)
    names, rows = column_names(file.schema_arrow.names), file.metadata.num_rows
    stored = dict(zip(names, file.schema_arrow.names, strict=True))

    def load(wanted: Sequence[str]) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
        body = read(file.read, [stored[name] for name in wanted])
        return {name: body[stored[name]] for name in wanted}, np.arange(1, rows + 1)

    return Table(names, rows, load)


def _count_lines(text: partial[IO[str]], path: Path) -> int:
    """This first pass also finds what cannot be decoded."""
    size, lines, last = 0, 0, ""
    try:
        with text() as file:
            while block := file.read(2**22):
                if (
                    not size and block[:200].count("\0") > len(block[:200]) / 10
                ):  # UTF-16 of plain letters is valid UTF-8
                    raise UnicodeError
                size, lines, last = size + len(block), lines + block.count("\n"), block[-1]
                if max(size, path.stat().st_size) > MOST_TEXT_BYTES:
                    raise ValueError(f"{path} holds over 4 GB of text, the limit. Use Parquet.")
    except LookupError as error:
        raise ValueError(f"--encoding {text.keywords['encoding']!r} is unknown. Try cp1252.") from error
    except UnicodeError as error:
        raise ValueError(
            f"{path} is no text file in {text.keywords['encoding'].removesuffix('-sig')}. Save it as UTF-8, "
            "or name its encoding with --encoding. Excel on Windows writes cp1252, or utf-16 as Unicode text."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is a damaged gzip file ({error}).") from error
    return lines + (last != "\n")


def _separator(text: partial[IO[str]], expect: str | None) -> str:
    """The one that finds the expected header and splits the first rows most evenly."""

    def fit(separator: str) -> tuple[bool, bool, float]:
        try:
            rows = head(partial(_rows, text, separator))
        except ValueError:  # the quotes make no sense with this separator
            return False, False, 0.01 * (separator == ",")
        line = header_line(rows, expect)
        widths = Counter(
            len(entries) for number, entries in rows if number >= (line or 0) and len(entries) > 1
        )
        even = max(widths.values(), default=0) / max(len(rows), 1)
        return bool(line and len(dict(rows)[line]) > 1), even > 0.5 and separator != " ", round(even, 1)

    with text() as file:
        declared = re.fullmatch(r'"?sep=(.)"?\n', file.readline(20))  # Excel's own hint
    return declared[1] if declared else max(SEPARATORS, key=fit)


def _rows(text: partial[IO[str]], separator: str) -> Iterator[Row]:
    with text(newline="") as file:
        lines = (line.strip() for line in file) if separator == " " else file
        reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
        for entries in reader:
            # An unclosed quote swallows the rows that follow it.
            if reader.line_num > number + 1 and any(_holds_rows(e, separator, len(entries)) for e in entries):
                raise ValueError(f"Line {number} of {text.args[0]} cannot be read: a quote is not closed.")
            yield number, entries
            number = reader.line_num + 1


def _holds_rows(entry: str, separator: str, width: int) -> bool:
    inner = entry.splitlines()[1:-1]
    return bool(inner) and all(line.count(separator) >= max(width - 1, 1) for line in inner if line)


def _open_workbook(path: Path, expect: str | None, sheet: str | None) -> Table:
    """Without ``sheet``, read the one that has the column ``expect``, or else the first that is not empty."""
    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):  # about styles
            if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
                raise ValueError("it unpacks to over 1 GB, the limit. Use Parquet")
            sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # zipfile, the XML parser and openpyxl share no base class
        raise ValueError(f"{path} cannot be read as an xlsx workbook: {error}.") from error
    rows = {title: partial(_sheet_rows, cells) for title, cells in sheets.items()}
    if sheet is None:
        holding = [title for title in sheets if header_line(head(rows[title]), expect)]
        if len(holding) > 1:
            raise ValueError(
                f"The sheets {listed(holding)} each have a column {expect!r}. Choose with --sheet."
            )
        sheet = (holding or [title for title in sheets if head(rows[title])] or list(sheets))[0]
    elif sheet not in sheets:
        raise ValueError(f"--sheet: the workbook has no sheet {sheet!r}. {nearest(sheet, sheets)}")
    table = table_of(rows[sheet], len(sheets[sheet]), expect, "row")
    if len(sheets) > 1:
        table.notes.append(f"Of the workbook's {len(sheets)} sheets, {sheet!r} is read.")
    return table


def _sheet_rows(cells: pd.DataFrame) -> Iterator[Row]:
    for number, values in enumerate(cells.to_numpy(), 1):
        yield number, list(map(_as_text, values))


def _as_text(value: Any) -> str:
    """The number 1.234 becomes 1.2340, which cannot be taken for a thousand."""
    return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value)) if isinstance(value, float) else str(value)
