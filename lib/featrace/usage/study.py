"""What stays fixed during a run: the features, the labels, what else to condition on, and the options."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from featrace.independence.blocks import check_testable_rows
from featrace.independence.columns import (
    Column,
    as_categories,
    as_column,
    as_series,
    check_same_rows,
)
from featrace.independence.grid import Grid
from featrace.independence.settings import check_choice
from featrace.independence.strata import Conditions, as_label
from featrace.names import listed, nearest
from featrace.tensors import from_tensor
from featrace.usage.options import TASKS, Options, as_tuple

Name = str | int


@dataclass(frozen=True, eq=False)
class Study:
    """``index`` is the rows' pandas index, where the inputs had one."""

    features: dict[Name, Column]
    given: dict[Name, Column]
    label: Column
    groups: Column | None
    options: Options
    index: pd.Index | None = None

    @property
    def n(self) -> int:
        return len(self.label.values)

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions(self.label, list(self.given.values()), self.groups)

    def grid(self, *, workers: int = 1, eager: bool = False) -> Grid:
        settings = self.options.settings(workers=workers, eager=eager)
        return Grid(list(self.features.values()), self.conditions, settings)

    def effects_only(self, rows: np.ndarray) -> "Study":
        """The study on some of its rows, with no tests to run."""
        return Study(
            {name: column.take(rows) for name, column in self.features.items()},
            {name: column.take(rows) for name, column in self.given.items()},
            self.label.take(rows),
            self.groups and self.groups.take(rows),
            replace(self.options, tests=()),
        )


def read_study(features: Any, labels: Any, given: Any, groups: Any, task: str, options: Options) -> Study:
    check_choice("task", task, TASKS)
    raw = _named_columns(features)
    argument = {name: f"features[{name!r}]" if isinstance(features, Mapping) else "features" for name in raw}
    columns = {name: as_column(values, f"features[{name!r}]") for name, values in raw.items()}
    label, ids = as_label(labels, "labels", task), None if groups is None else _group_ids(groups)

    inputs = {**{argument[name]: values for name, values in raw.items()}, "labels": labels, "groups": groups}
    lengths = {argument[name]: len(column.values) for name, column in columns.items()}
    lengths |= {"labels": len(label.values), **({} if ids is None else {"groups": len(ids.values)})}
    check_same_rows(inputs, lengths)
    index = next((v.index for v in inputs.values() if isinstance(v, pd.Series | pd.DataFrame)), None)

    conditioned = {name: columns[name] for name in _given_names(given, columns)}
    tested = {name: column for name, column in columns.items() if name not in conditioned}
    if not tested:
        raise ValueError("given names every column of features, so none is left to test.")
    study = Study(tested, conditioned, label, ids, options, index)
    check_testable_rows(study.conditions, options.seed, "labels")
    return study


def _named_columns(features: Any) -> dict[Name, Any]:
    """Names stay as they are if all are whole numbers, and are text otherwise."""
    if isinstance(features, pd.Series):
        features = features.to_frame()
    elif not isinstance(features, Mapping | pd.DataFrame):
        features = from_tensor(features)
        if hasattr(features, "to_pandas"):  # tables of Arrow, Polars and xarray
            return _named_columns(features.to_pandas())
        array = np.array(features, dtype=object) if isinstance(features, list) else np.asanyarray(features)
        if array.ndim not in (1, 2):
            raise ValueError(
                f"features must be a DataFrame, a dict of columns or an (n, features) array, but has shape "
                f"{array.shape}."
            )
        fields = array.dtype.names
        features = {f: array[f] for f in fields} if fields else dict(enumerate(np.atleast_2d(array.T)))
    pairs = list(features.items())
    if not pairs:
        raise ValueError("features has no columns.")
    numbered = all(isinstance(name, Integral) and not isinstance(name, bool) for name, _ in pairs)
    names: list[Name] = [int(name) if numbered else str(name) for name, _ in pairs]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"features has more than one column named {listed(repeated)}.")
    return {name: values for name, (_, values) in zip(names, pairs, strict=True)}


def _given_names(given: Any, columns: Mapping[Name, Column]) -> list[Name]:
    if isinstance(given, Mapping | pd.DataFrame) or len(as_tuple(given)) > len(columns) + 1:
        raise ValueError("given takes names of columns of features. Add the values to features as a column.")
    by_text = {str(name): name for name in columns}
    names = [] if given is None else [str(name) for name in as_tuple(given)]
    for name in names:
        if name not in by_text:
            raise ValueError(
                f"given names {name!r}, which is no column of features. {nearest(name, columns)}"
            )
    return [name for text, name in by_text.items() if text in names]


def _group_ids(groups: Any) -> Column:
    """The ids themselves are dropped: they may name patients, and only their equality matters."""
    ids = as_categories(as_series(groups, "groups"), "groups")
    blank = [code for code, name in enumerate(ids.levels or ()) if isinstance(name, str) and not name.strip()]
    return Column(np.where(np.isin(ids.values, blank), np.nan, ids.values))
