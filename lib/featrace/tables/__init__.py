"""Tables as people save them: CSV, TSV, Parquet and xlsx.

``files`` opens one and finds its header, ``values`` gives each column its type, and ``selection`` picks the
columns of an analysis. What is ambiguous is an error that names the line, the value and the remedy.
"""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

import pandas as pd

from featrace.tables.files import open_table
from featrace.tables.values import typed_columns


def read_table(path: str | PathLike[str], *, as_written: Collection[str] = ()) -> pd.DataFrame:
    """Every column with its type, indexed by the file's line numbers. ``as_written`` stay text."""
    table = open_table(Path(path))
    return typed_columns(table, table.names, as_written=as_written)
