"""The arguments of an analysis, from files as people log them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from featrace.tables.arrays import array_files, files_like, read_arrays
from featrace.tables.files import open_table
from featrace.tables.joining import joined, refuse_long
from featrace.tables.selection import Request, match_columns, select
from featrace.tables.table import Table


@dataclass(frozen=True)
class Logs:
    """The files, and how they fit together, as the command line names them."""

    table: Sequence[str]
    features_file: Sequence[str] = ()
    id: str | None = None
    step: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None

    def paths(self, request: Request) -> list[Path]:
        return [*self._files(self.table), *self._files(self.features_file), *array_files(request.predictions)]

    def read(self, request: Request) -> tuple[dict[str, Any], list[str], str]:
        """The arguments for :func:`featrace.feature_usage`, notes on the reading, and the steps' unit."""
        tables, beside = (self._open(each, request) for each in (self.table, self.features_file))
        arrays, columns = array_files(request.predictions), request
        if arrays:
            if len(tables) > 1 or self.step:
                raise ValueError(
                    "With predictions in .npy or .npz files, give one table with a row per example."
                )
            columns = replace(request, predictions=())
        if self.id is not None:
            table, columns = joined(tables, beside, columns, self.id, self.step)
        elif len(tables) > 1 or beside or self.step:
            raise ValueError("Rows are matched by their id. Name that column with --id.")
        else:
            (table,) = tables.values()
            refuse_long(table, request)
        inputs = select(table, columns)
        if arrays:
            inputs["predictions"] = read_arrays(arrays, inputs["features"].index, columns, self.id)
        names = [*match_columns(table, columns.predictions, "--predictions"), *(path.name for path in arrays)]
        names += [str(path) for path in tables if len(tables) > 1]
        units = set(
            re.findall(r"(epoch|batch|iteration|iter|checkpoint|round)[\W_]*\d", " ".join(names).lower())
        )
        return inputs, list(dict.fromkeys(table.notes)), units.pop() if len(units) == 1 else "step"

    def _open(self, patterns: Sequence[str], request: Request) -> dict[Path, Table]:
        expect = self.id or request.label or next(iter(request.predictions), None)
        return {
            path: open_table(path, expect=expect, encoding=self.encoding, sheet=self.sheet)
            for path in self._files(patterns)
        }

    @staticmethod
    def _files(patterns: Sequence[str]) -> list[Path]:
        return [path for pattern in patterns for path in files_like(pattern, "table")]
