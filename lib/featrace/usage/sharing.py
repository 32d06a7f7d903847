"""A result that can be shared: it holds aggregates alone, and names nothing that only a few rows have.

Names are hidden in the inputs, before any sentence or table is made of them. So none of those can give one
away, whatever it says.
"""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from featrace.costs.answers import NoMetricError
from featrace.inputs.columns import Column
from featrace.usage import dataset, directions
from featrace.usage.notes import with_notes, write_notes

FEWEST_ROWS = 5  # that must share a category or a class for it to be named


def with_rare_names_hidden(data: xr.Dataset) -> xr.Dataset:
    """The same result, in which rare categories and classes are numbered and no note lists rows."""
    study = dataset.study_of(data)
    classes = () if study.multilabel else _public_levels(study.label, study.groups, "class")
    public = {
        old: new for old, new in zip(study.label.levels or (), classes or (), strict=False) if old != new
    }
    if public:
        with suppress(NoMetricError):  # a predicted class is told by its name, so grade it first
            answers = dataset.answers_of(data)
            data = dataset.with_grades(data, np.array([answers.correct, answers.log_odds]).swapaxes(0, 1))
    options = replace(
        study.options,
        classes=_renamed(study.options.classes, public),
        output=_renamed(study.options.output, public),
        declared=_renamed(study.class_order, public) if public or study.options.declared else None,
    )
    levels = {
        "feature": [_public_levels(column, study.groups, "value") for column in study.features.values()],
        "given": [_public_levels(column, study.groups, "value") for column in study.given.values()],
        "label": classes or study.label.levels,
    }
    # A remark names rows and values only after its opening.
    remarks = [(re.split(r"[:.] |\.$", text)[0] + ".", kind) for text, kind in study.remarks]
    hidden = {"levels": levels, "options": vars(options), "remarks": remarks}
    data = data.assign_attrs({name: dataset.as_json(value) for name, value in hidden.items()})
    return with_notes(data, write_notes(dataset.study_of(data), data))


def aggregates(data: xr.Dataset) -> xr.Dataset:
    """Of a result whose rare names are hidden, only what has a value for each step, feature or test."""
    of_rows = [name for name in data.variables if not set(data[name].dims) <= {*dataset.CELL, "test"}]
    kept = data.drop_vars([*of_rows, *dataset.SPARSE], errors="ignore").assign(directions.of_result(data))
    kept.attrs = {name: value for name, value in data.attrs.items() if name not in ("levels", "remarks")}
    return kept


def _public_levels(column: Column, groups: Column | None, what: str) -> tuple[Any, ...] | None:
    """A level is hidden if few rows have it, or those of one group alone, as a patient's name is."""
    if column.levels is None:
        return None
    known = ~column.missing
    codes, count = column.values[known].astype(int), len(column.levels)
    rare = np.bincount(codes, minlength=count) < FEWEST_ROWS
    if groups is not None:
        owners = pd.Series(groups.values[known]).groupby(codes).nunique()
        rare[owners.index[owners == 1]] = True
    numbers = np.cumsum(rare)
    return tuple(f"rare {what} {numbers[at]}" if rare[at] else name for at, name in enumerate(column.levels))


def _renamed(names: Any, public: dict[Any, Any]) -> Any:
    return tuple(public.get(name, name) for name in names) if isinstance(names, tuple) else names
