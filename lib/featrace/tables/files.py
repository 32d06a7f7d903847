"""Opening a text, Parquet or xlsx table by what it holds, whatever its name says."""

import codecs
import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from featrace.base.messages import listed, nearest
from featrace.tables.table import HEAD_ROWS, Row, Table, column_names, head, header_line, table_of


def open_table(
    path: Path, *, expect: str | None = None, encoding: str | None = None, sheet: str | None = None
) -> Table:
    """``expect`` names a column, which helps to find the header and, in a workbook, the sheet."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is {'a folder, not a table' if path.is_dir() else 'no file'}.")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _open_parquet(path)
    if start == b"PK\x03\x04":
        return open_workbook(path, expect, sheet)
    if start == b"\xd0\xcf\x11\xe0":
        raise ValueError(f"{path} is an old or password-protected Excel file. Save it as plain xlsx or CSV.")
    return open_delimited(path, expect, encoding)


def _open_parquet(path: Path) -> Table:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is a damaged Parquet file ({error}).") from error
    stored, rows = file.schema_arrow.names, file.metadata.num_rows

    def load(positions: Sequence[int]) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        try:
            body = file.read([stored[position] for position in positions])
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is a damaged Parquet file ({error}).") from error
        return [body[stored[position]] for position in positions], np.arange(1, rows + 1)

    return Table(column_names(stored), rows, load)


MOST_TEXT_BYTES = 4 * 2**30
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
            if max(size, path.stat().st_size) > MOST_TEXT_BYTES:
                raise ValueError(
                    f"{path} holds over {MOST_TEXT_BYTES >> 30} GB of text, the limit. Use Parquet."
                )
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
        widths = Counter(
            len(entries) for number, entries in rows if number >= (line or 0) and len(entries) > 1
        )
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
            for entries in reader:
                # An unclosed quote swallows the rows that follow it.
                if reader.line_num > number + 1 and any(
                    _holds_rows(c, separator, len(entries)) for c in entries
                ):
                    raise csv.Error("a quote is not closed")
                yield number, entries
                number = reader.line_num + 1
        except csv.Error as error:
            raise _QuotingError(f"Line {number} of {path} cannot be read: {error}.") from error
        except UnicodeError as error:
            raise ValueError(f"{path} is not in {encoding}. Name its encoding with --encoding.") from error


def _holds_rows(entry: str, separator: str, width: int) -> bool:
    inner = entry.splitlines()[1:-1]
    return bool(inner) and all(line.count(separator) >= max(width - 1, 1) for line in inner if line)


MOST_WORKBOOK_BYTES = 2**30


def open_workbook(path: Path, expect: str | None, sheet: str | None) -> Table:
    """Without ``sheet``, read the one that has the column ``expect``, or else the first that is not empty."""
    values, formulas = _load(path, data_only=True), _load(path, data_only=False)
    titles = [page.title for page in values.worksheets]
    if sheet is not None and sheet not in titles:
        raise ValueError(f"--sheet: the workbook has no sheet {sheet!r}. {nearest(sheet, titles)}")
    counts = {title: values[title].max_row or 0 for title in titles}
    rows = {title: partial(_sheet_rows, values[title], formulas[title], path) for title in titles}
    if sheet is None:
        heads = {title: head(rows[title]) for title in titles}
        holding = [title for title in titles if header_line(heads[title], expect)]
        if len(holding) > 1:
            raise ValueError(
                f"The sheets {listed(holding)} each have a column {expect!r}. Choose with --sheet."
            )
        sheet = (holding or [title for title in titles if heads[title]] or titles)[0]
    table = table_of(rows[sheet], counts[sheet], expect, "row")
    if len(titles) > 1:
        table.notes.append(f"Of the workbook's {len(titles)} sheets, {sheet!r} is read.")
    return table


def _load(path: Path, *, data_only: bool) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MOST_WORKBOOK_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
                return openpyxl.load_workbook(
                    io.BytesIO(path.read_bytes()), read_only=True, data_only=data_only
                )
    except Exception as error:  # zipfile, the XML parser and openpyxl share no base class
        raise ValueError(f"{path} is damaged, or an archive that is no xlsx workbook ({error}).") from error
    raise ValueError(f"{path} unpacks to over {MOST_WORKBOOK_BYTES >> 30} GB, the limit. Use Parquet.")


def _sheet_rows(values: Any, formulas: Any, path: Path) -> Iterator[Row]:
    values.reset_dimensions()  # some programs state a wrong size
    formulas.reset_dimensions()
    # A header that begins with "=" is a formula without a value, so the first rows are read both ways.
    typed = chain(islice(formulas.iter_rows(values_only=True), HEAD_ROWS), repeat(()))
    try:
        for number, (entries, written) in enumerate(zip(values.iter_rows(), typed, strict=False), 1):
            pairs = zip(entries, chain(written, repeat(None)), strict=False)
            yield number, [_text(entry.value if _has_value(entry) else formula) for entry, formula in pairs]
    except Exception as error:
        raise ValueError(f"{path} is a damaged workbook ({error}).") from error


def _has_value(entry: Any) -> bool:
    """A formula that gives empty text, as =IF(A1>0, A1, "") does, shows it by its type alone."""
    return entry.value is not None or entry.data_type == "str"


def _text(value: Any) -> str:
    if isinstance(value, float):  # as 1.2340, 1.234 cannot be taken for a thousand
        text = repr(value)
        return str(int(value)) if value.is_integer() else f"{text}0" if re.search(r"\.\d{3}$", text) else text
    return "" if value is None else str(value)
