"""Excel workbooks, as rows of text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from featrace.names import listed, nearest
from featrace.tables.rows import HEAD_ROWS, Row, head, header_line, table_of
from featrace.tables.table import Table

MOST_BYTES = 2**30


def open_workbook(path: Path, expect: str | None, sheet: str | None) -> Table:
    """Without ``sheet``, read the one that has the column ``expect``, or else the first that is not empty."""
    values, formulas = _load(path, data_only=True), _load(path, data_only=False)
    titles = [page.title for page in values.worksheets]
    if sheet is not None and sheet not in titles:
        raise ValueError(f"--sheet: the workbook has no sheet {sheet!r}. {nearest(sheet, titles)}")
    counts = {title: values[title].max_row or 0 for title in titles}
    rows = {title: partial(_rows, values[title], formulas[title], path) for title in titles}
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
        if size <= MOST_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
                return openpyxl.load_workbook(
                    io.BytesIO(path.read_bytes()), read_only=True, data_only=data_only
                )
    except Exception as error:  # zipfile, the XML parser and openpyxl share no base class
        raise ValueError(f"{path} is damaged, or an archive that is no xlsx workbook ({error}).") from error
    raise ValueError(f"{path} unpacks to over {MOST_BYTES >> 30} GB, the limit. Use Parquet.")


def _rows(values: Any, formulas: Any, path: Path) -> Iterator[Row]:
    values.reset_dimensions()  # some programs state a wrong size
    formulas.reset_dimensions()
    # A header that begins with "=" is a formula without a value, so the first rows are read both ways.
    typed = chain(islice(formulas.iter_rows(values_only=True), HEAD_ROWS), repeat(()))
    try:
        for number, (cells, written) in enumerate(zip(values.iter_rows(), typed, strict=False), 1):
            pairs = zip(cells, chain(written, repeat(None)), strict=False)
            yield number, [_text(cell.value if _has_value(cell) else formula) for cell, formula in pairs]
    except Exception as error:
        raise ValueError(f"{path} is a damaged workbook ({error}).") from error


def _has_value(cell: Any) -> bool:
    """A formula that gives empty text, as =IF(A1>0, A1, "") does, shows it by its type alone."""
    return cell.value is not None or cell.data_type == "str"


def _text(value: Any) -> str:
    if isinstance(value, float):  # as 1.2340, 1.234 cannot be taken for a thousand
        text = repr(value)
        return str(int(value)) if value.is_integer() else f"{text}0" if re.search(r"\.\d{3}$", text) else text
    return "" if value is None else str(value)
