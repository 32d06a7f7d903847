"""Opening a table file by what it holds, whatever its name says."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from featrace.tables.delimited import open_delimited
from featrace.tables.table import Table, column_names
from featrace.tables.workbook import open_workbook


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
