"""Making one wide table of a long one, of a file per step, and of features that have a file of their own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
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
class Part:
    """The rows of a table that belong to one step: their ``places`` in it, by id."""

    title: str
    table: Table
    columns: dict[str, pa.ChunkedArray]
    places: pd.Series

    def column(self, name: str, ids: pd.Index) -> pa.ChunkedArray:
        return self.columns[self.table.find(name, self.title)].take(self.places.loc[ids].to_numpy())


def joined(
    tables: Mapping[str, Table],
    beside: Mapping[str, Table],
    request: Request,
    id_name: str,
    step_name: str | None,
) -> tuple[Table, Request]:
    """A row per id, in the order of the ids, and the request in its terms. ``tables`` are by their files'
    names.
    """
    notes = [note for table in [*tables.values(), *beside.values()] for note in table.notes]
    steps: dict[Any, Part] = {}
    titles = (
        steps_in_names(list(tables)) if len(tables) > 1 and step_name is None else dict(enumerate(tables))
    )
    for number, title in titles.items():
        for step, part in _parts(title, tables[title], id_name, step_name).items():
            if steps.setdefault(number if step is None else step, part) is not part:
                raise ValueError(f"The step {step} is in more than one file, such as {title}.")
    first = next(iter(steps.values()))
    ids = pd.Index(sorted(set().union(*(part.places.index for part in steps.values()))), object)
    others = [_parts(title, table, id_name, None)[None] for title, table in beside.items()]
    for part in [*steps.values(), *others]:
        if len(absent := ids.difference(part.places.index)):
            raise ValueError(f"{part.title} has no row for the id {listed(absent)}.")
        if len(part.places) > len(ids):
            notes.append(
                f"{len(part.places) - len(ids):,} ids of {part.title} have no predictions, and are left out."
            )

    keys = {first.table.find(name, "") for name in (id_name, step_name) if name}
    fixed = {name for each in (request.label, request.groups) if each for name in first.table.like(each)}
    outputs = [
        n for n in match_columns(first.table, request.predictions, "--predictions") if n not in keys | fixed
    ]
    by_step = len(steps) > 1 or step_name is not None
    if by_step and len(outputs) > 1 and not request.per_class:
        raise ValueError(
            f"--predictions matches {listed(outputs)} at each step. Choose one, or add --per-class."
        )
    columns: dict[str, pa.ChunkedArray] = {}
    for name in first.table.names:
        if name in keys - fixed or (by_step and name in outputs):
            continue
        own = first.column(name, ids)
        changes = (_first_change(name, first, part, ids) for part in steps.values() if part is not first)
        change = next(filter(None, changes), "")
        if change and (name in fixed or name_key(name) in map(name_key, [*request.features, *request.given])):
            raise ValueError(f"Column {name!r} must be the same at every step, but {change}.")
        if change:
            notes.append(f"Column {name!r} is skipped: {change}.")
        else:
            columns[name] = own
    for part in others:
        for name in part.table.names:
            if not first.table.like(name):
                columns[name] = part.column(name, ids)
            elif first.table.find(name, "") in columns and (change := _first_change(name, first, part, ids)):
                raise ValueError(f"Column {name!r} is in both files, but {change}.")
    if by_step:
        unit = step_name or next(
            iter(re.findall(r"epoch|batch|iter|checkpoint|round", " ".join(tables).lower())), "step"
        )
        named = {step: [f"{unit} {step}, {name}" for name in outputs] for step in steps}
        for step, part in steps.items():
            columns |= {
                title: part.column(name, ids) for title, name in zip(named[step], outputs, strict=True)
            }
        request = replace(
            request, predictions=[name for names in named.values() for name in names], steps=named
        )
    arrays = list(columns.values())
    table = Table(
        list(columns),
        len(ids),
        lambda at: ([arrays[i] for i in at], ids.to_numpy()),
        "id",
        first.table.delimiter,
        notes,
    )
    return table, replace(request, ids=first.places.index)


def _parts(title: str, table: Table, id_name: str, step_name: str | None) -> dict[Any, Part]:
    check_limits(table.rows, len(table.names), 0)
    arrays, lines = table.load(range(len(table.names)))
    columns = dict(zip(table.names, arrays, strict=True))
    loaded = replace(table, load=lambda at: ([arrays[i] for i in at], lines), notes=[])
    ids = as_ids(columns[table.find(id_name, f"--id, in {title}")].to_pandas())
    steps = pd.Series(0, ids.index)
    if step_name is not None:
        step_column = table.find(step_name, f"--step, in {title}")
        steps = typed_columns(loaded, [step_column])[step_column].reset_index(drop=True)
    for what, missing in {"id": ids.str.lower().isin(MISSING), "step": steps.isna()}.items():
        if missing.any():
            raise ValueError(f"{title} has no {what} in {table.unit} {listed(lines[missing].tolist())}.")
    parts = {}
    for value, own in ids.groupby(steps, sort=pd.api.types.is_numeric_dtype(steps)):
        step = (
            None
            if step_name is None
            else int(value)
            if isinstance(value, float) and value.is_integer()
            else value
        )
        name = title if step is None else f"{title} at {step_name} {step}"
        if own.duplicated().any():
            repeated = own[own == own[own.duplicated()].iloc[0]]
            hint = " If the table has a row per id and step, name the steps' column with --step." * (
                step is None
            )
            where = f"{table.unit} {listed(lines[repeated.index].tolist())}"
            raise ValueError(f"{name} has the id {repeated.iloc[0]!r} in {where}.{hint}")
        parts[step] = Part(name, loaded, columns, pd.Series(own.index, own.to_numpy(object)))
    return parts


def as_ids(values: Any) -> pd.Series:
    """As text, in which the 7 of one file and the 7.0 of another are the same."""
    texts = pd.Series(values, dtype=object).fillna("")
    spelled = {value: re.sub(r"^(\d+)\.0$", r"\1", tidy(str(value))) for value in texts.unique()}
    return texts.map(spelled).astype(object)


def _first_change(name: str, first: Part, other: Part, ids: pd.Index) -> str:
    """Words on where two parts differ in a column, or "". Another spelling of a value is no difference."""
    if not other.table.like(name):
        return f"{other.title} lacks it"
    if first.column(name, ids).equals(other.column(name, ids)):
        return ""

    def typed(part: Part) -> pd.Series:
        alone = replace(
            part.table, names=[name], load=lambda _: ([part.column(name, ids)], ids.to_numpy()), unit="id"
        )
        values = typed_columns(alone, [name], optional=[name])[name]
        return (
            values.astype(float)
            if pd.api.types.is_numeric_dtype(values)
            else values.astype(object).map(str, na_action="ignore").str.casefold()
        )

    a, b = typed(first), typed(other)
    same = np.isclose(a, b, rtol=1e-6, atol=0) if a.dtype == b.dtype == float else a == b
    differing = ids[~(same | (a.isna() & b.isna()))]
    return (
        f"for the id {differing[0]!r} it differs between {first.title} and {other.title}"
        if len(differing)
        else ""
    )


def refuse_long(table: Table, request: Request) -> None:
    """A table with a row per example and step would pass for many times the examples."""
    named = {name_key(name) for name in [*request.features, *request.given]}
    label = table.find(request.label, "--label")
    for name in table.names:
        if re.fullmatch(STEP_NAME, name_key(name)) and name_key(name) not in named and name != label:
            steps = table.load([table.names.index(name)])[0][0].to_pandas().value_counts()
            if len(steps) > 1 and steps.min() >= max(0.8 * steps.max(), 8):
                raise ValueError(
                    f"The table seems to have a row per example and {name}, and would count each example "
                    f"{len(steps)} times. Add --step {name!r}, and name the examples' column with --id. If "
                    f"{name!r} is a property of the examples, list it in --features."
                )
