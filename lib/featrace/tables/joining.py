"""Making one wide table of a long one, of a file per step, and of features that have a file of their own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os.path import commonpath, relpath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featrace.base.messages import listed
from featrace.tables.outputs import steps_in_names
from featrace.tables.selection import Request, check_limits, match_columns
from featrace.tables.table import Table, name_key, tidy
from featrace.tables.values import MISSING, typed_columns

STEP_NAME = r"(.*_)?(epoch|step|iteration|iter|checkpoint|ckpt|round)s?(_(id|no|nr|num|number|idx|index))?"


@dataclass(frozen=True)
class StepRows:
    """The rows of a loaded table that belong to one step: their ``places`` in it, by id."""

    title: str
    table: Table
    places: pd.Series

    def column(self, name: str, ids: pd.Index) -> pa.ChunkedArray:
        return self.table.column(self.table.find(name, self.title)).take(self.places.loc[ids].to_numpy())


def joined(
    tables: Mapping[Path, Table],
    beside: Mapping[Path, Table],
    request: Request,
    id_name: str,
    step_name: str | None,
) -> tuple[Table, Request]:
    """A row per id, in the order of the ids, and the request in its terms."""
    steps: dict[Any, StepRows] = {}
    for file_step, path in steps_of_files(list(tables)).items():
        for step, rows in _by_step(path, tables[path], id_name, step_name):
            if steps.setdefault(file_step if step is None else step, rows) is not rows:
                raise ValueError(f"The step {step} is in more than one file, such as {path}.")
    others = [rows for path, table in beside.items() for _, rows in _by_step(path, table, id_name, None)]
    notes = [note for table in [*tables.values(), *beside.values()] for note in table.notes]
    first, *later = steps.values()
    ids = pd.Index(sorted(set().union(*(rows.places.index for rows in steps.values()))), object)
    for rows in [*steps.values(), *others]:
        if len(absent := ids.difference(rows.places.index)):
            raise ValueError(f"{rows.title} has no row for the id {listed(absent)}.")
        if surplus := len(rows.places) - len(ids):
            notes.append(f"{surplus:,} ids of --features-file have no predictions, and are left out.")

    keys = {first.table.find(name, "") for name in (id_name, step_name) if name}
    fixed = {name for each in (request.label, request.groups) if each for name in first.table.like(each)}
    named = {name_key(name) for name in [*request.features, *request.given]}
    outputs = [
        n for n in match_columns(first.table, request.predictions, "--predictions") if n not in keys | fixed
    ]
    by_step = bool(later) or step_name is not None
    if by_step and len(outputs) > 1 and not request.per_class:
        raise ValueError(
            f"--predictions matches {listed(outputs)} at each step. Choose one, or add --per-class."
        )
    columns: dict[str, pa.ChunkedArray] = {}
    for name in first.table.names:
        if name in keys - fixed or (by_step and name in outputs):
            continue
        change = next(filter(None, (_first_change(name, first, rows, ids) for rows in later)), "")
        if not change:
            columns[name] = first.column(name, ids)
        elif name in fixed or name_key(name) in named:
            raise ValueError(f"Column {name!r} must be the same at every step, but {change}.")
        else:
            notes.append(f"Column {name!r} is skipped: it changes from step to step.")
    for rows in others:
        for name in rows.table.names:
            if not first.table.like(name):
                columns[name] = rows.column(name, ids)
            elif first.table.find(name, "") in columns and (change := _first_change(name, first, rows, ids)):
                raise ValueError(f"Column {name!r} is in both files, but {change}.")
    if by_step:
        titles = {step: [f"{step_name or 'step'} {step}, {name}" for name in outputs] for step in steps}
        for step, rows in steps.items():
            columns |= {t: rows.column(name, ids) for t, name in zip(titles[step], outputs, strict=True)}
        request = replace(request, predictions=[t for each in titles.values() for t in each], steps=titles)
    table = replace(first.table.holding(columns, ids.to_numpy()), unit="id", notes=notes)
    return table, replace(request, ids=first.places.index)


def steps_of_files(paths: Sequence[Path]) -> dict[Any, Path]:
    """Each file under its step. A step's name is saved with the result, so it tells no more of a path than
    where it differs from the others.
    """
    if len(paths) == 1:
        return {0: paths[0]}
    folder = commonpath([path.absolute().parent for path in paths])
    by_name = {relpath(path, folder): path for path in paths}
    return {step: by_name[name] for step, name in steps_in_names(list(by_name)).items()}


def _by_step(path: Path, table: Table, id_name: str, step_name: str | None) -> Iterator[tuple[Any, StepRows]]:
    """The step is None where the table has no column of steps."""
    check_limits(table.rows, len(table.names), 0)
    columns, lines = table.load(table.names)
    table, id_column = table.holding(columns, lines), table.find(id_name, f"--id, in {path}")
    steps = pd.Series(np.zeros(len(lines), int))
    if step_name is not None:
        steps = typed_columns(table, [table.find(step_name, f"--step, in {path}")]).iloc[:, 0]
        steps = steps.reset_index(drop=True)
    check_limits(0, 0, steps.nunique())
    ids = as_ids(columns[id_column].to_pandas())
    for what, missing in {"id": ids.str.lower().isin(MISSING), "step": steps.isna()}.items():
        if missing.any():
            raise ValueError(f"{path} has no {what} in {table.unit} {listed(lines[missing].tolist())}.")
    for value, own in ids.groupby(steps, sort=pd.api.types.is_numeric_dtype(steps)):
        step = int(value) if isinstance(value, float) and value.is_integer() else value
        title = str(path) if step_name is None else f"{path} at {step_name} {step}"
        if own.duplicated().any():
            repeated = own[own == own[own.duplicated()].iloc[0]]
            where = f"{table.unit} {listed(lines[repeated.index].tolist())}"
            hint = "" if step_name else " If it has a row per id and step, name the steps with --step."
            raise ValueError(f"{title} has the id {repeated.iloc[0]!r} in {where}.{hint}")
        yield step if step_name else None, StepRows(title, table, pd.Series(own.index, own.to_numpy(object)))


def as_ids(values: Any) -> pd.Series:
    """As text, in which the 7 of one file and the 7.0 of another are the same."""
    texts = pd.Series(values, dtype=object).fillna("")
    spelled = {value: re.sub(r"^(\d+)\.0$", r"\1", tidy(str(value))) for value in texts.unique()}
    return texts.map(spelled).astype(object)


def _first_change(name: str, first: StepRows, other: StepRows, ids: pd.Index) -> str:
    """Words on where two steps differ in a column, or "". Another spelling of a value is no difference."""
    if not other.table.like(name):
        return f"{other.title} lacks it"
    if first.column(name, ids).equals(other.column(name, ids)):
        return ""

    def typed(rows: StepRows) -> pd.Series:
        alone = rows.table.holding({name: rows.column(name, ids)}, ids.to_numpy())
        values = typed_columns(replace(alone, unit="id", notes=[]), [name], optional=[name])[name]
        if pd.api.types.is_numeric_dtype(values):
            return values.astype(float)
        return values.astype(object).map(lambda value: str(value).casefold(), na_action="ignore")

    a, b = typed(first), typed(other)
    same = np.isclose(a, b, rtol=1e-6, atol=0) if a.dtype == b.dtype == float else a == b
    if not len(differing := ids[~(same | (a.isna() & b.isna()))]):
        return ""
    return f"for the id {differing[0]!r} it differs between {first.title} and {other.title}"


def refuse_long(table: Table, request: Request) -> None:
    """A table with a row per example and step would pass for many times the examples."""
    named = {name_key(name) for name in [*request.features, *request.given, request.label or ""]}
    for name in table.names:
        if re.fullmatch(STEP_NAME, name_key(name)) and name_key(name) not in named:
            steps = table.column(name).to_pandas().value_counts()
            if len(steps) > 1 and steps.min() >= max(0.8 * steps.max(), 8):
                raise ValueError(
                    f"The table seems to have a row per example and {name}, and would count each example "
                    f"{len(steps)} times. Add --step {name!r}, and name the examples' column with --id. If "
                    f"{name!r} is a property of the examples, list it in --features."
                )
