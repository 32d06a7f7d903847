"""Picking the columns of an analysis from a table, within the limits on its size, and ordering its steps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from featrace.base.messages import listed, nearest
from featrace.inputs.labels import FEW_VALUES
from featrace.tables.outputs import per_class, per_step, without_renamed_copies
from featrace.tables.table import Table, holds_identifiers, name_key
from featrace.tables.values import MISSING_NUMBERS, as_class, codes_in, equal_as_numbers, typed_columns

LIMITS = {
    "rows": 5_000_000,
    "features": 5_000,
    "steps": 5_000,
    "values (rows x columns)": 200_000_000,
    "cells (features x steps)": 2_000_000,
}
_INDEX_NAME = r"unnamed:_\d+(\.\d+)?|__index_level_\d+__|index|level_0|\.\.\.1|#"


@dataclass(frozen=True)
class Request:
    """Columns as the user named them. ``predictions``, ``features`` and ``given`` may be patterns.

    ``verbatim`` are features of running text. ``steps`` sorts the predictions' columns where their names
    do not tell, and a join adds the ``ids`` in the order of their file.
    """

    label: str | None
    predictions: Sequence[str]
    features: Sequence[str] = ()
    given: Sequence[str] = ()
    groups: str | None = None
    categorical: Sequence[str] = ()
    per_class: bool = False
    classes: Sequence[str] | None = None
    task: str = "auto"
    decimal: str | None = None
    verbatim: Sequence[str] = ()
    features_needed: bool = True
    steps: Mapping[Any, Sequence[str]] | None = None
    ids: pd.Index | None = None


def select(table: Table, request: Request) -> dict[str, Any]:
    """The arguments for :func:`featrace.feature_usage`. What was skipped goes to the table's notes."""
    label = None if request.label is None else table.find(request.label, "--label")
    groups = [] if request.groups is None else [table.find(request.groups, "--groups")]
    outputs = [
        n for n in match_columns(table, request.predictions, "--predictions") if n not in (label, *groups)
    ]
    if request.predictions and not outputs:
        raise ValueError("--predictions matches nothing but the label or the groups.")
    labelling = [label] if label else []
    taken = {*labelling, *outputs, *groups}
    given = match_columns(table, request.given, "--given")
    if taken & set(given):
        raise ValueError(f"--given names {listed(taken & set(given))}, which is in use as something else.")
    named = match_columns(table, request.features, "--features")
    verbatim = match_columns(table, request.verbatim, "--text")
    offered = named or (table.names if request.features_needed and not verbatim else [])
    in_use = {*taken, *given, *verbatim}
    features = [name for name in offered if name not in in_use]
    check_limits(table.rows, len(features) + len(given), len(outputs))

    categorical = match_columns(table, request.categorical, "--categorical")
    wanted = list(dict.fromkeys([*labelling, *outputs, *groups, *given, *features]))
    optional = () if named else set(features)
    table = table.holding(*table.load([*wanted, *verbatim]))
    codes = {name: codes_in(table.column(name)) for name in wanted}
    as_coded = _as_coded(codes, label, outputs, categorical, request, table)
    frame = typed_columns(
        table,
        wanted,
        as_text=groups,
        as_written=categorical,
        verbatim=as_coded,
        optional=optional,
        decimal=request.decimal,
    )
    frame = _labelled_rows(frame, label, codes[label], table) if label else frame
    if request.steps is None and not request.per_class:
        by_name = not set("".join(request.predictions)) & set("*?[")
        outputs = without_renamed_copies(frame, outputs, table, by_name=by_name)
    if not named:
        features = [
            name for name in features if name in categorical or _is_feature(frame[name], table, taken)
        ]
    if request.features_needed and not features + verbatim:
        raise ValueError("The table has no feature column besides the label, predictions and identifiers.")
    texts = {name: table.column(name)[: len(frame)].cast(pa.string()).to_pylist() for name in verbatim}
    text = [name for name in [*features, *given] if frame[name].dtype == object]
    if text:
        table.notes.append(f"Read as categories: {listed(text, 20)}.")
    if len(outputs) == 1 and label and request.ids is None and not groups:
        _refuse_repeats(frame[[label, *features]])
    labels = _as_labels(frame[label], request) if label else None
    return {
        "features": pd.concat(
            [pd.DataFrame(texts, frame.index, dtype=object), frame[[*features, *given]]], axis=1
        ),
        "labels": labels,
        "given": given,
        "groups": frame[groups[0]] if groups else None,
        "classes": [as_class(name, labels) for name in request.classes] if request.classes else None,
        **(_predictions(frame[outputs], labels, request, table) if outputs else {}),
    }


def _as_labels(labels: pd.Series, request: Request) -> pd.Series:
    """A table's whole numbers are floats, which could pass for a regression."""
    are_classes = request.per_class or labels.nunique() <= FEW_VALUES
    whole = types.is_float_dtype(labels) and (labels % 1 == 0).all()
    return labels.astype(int) if are_classes and whole else labels


def _predictions(
    outputs: pd.DataFrame, labels: pd.Series | None, request: Request, table: Table
) -> dict[str, Any]:
    """``predictions`` by step, and with a column per class their ``classes``."""
    if labels is None and request.per_class and not request.classes:
        raise ValueError("Without --label, --per-class needs the names of the classes in --classes.")
    if labels is None:
        labels = pd.Series(request.classes or outputs.select_dtypes(object).stack().dropna(), dtype=object)
    read = per_class if request.per_class else per_step
    if request.steps is None:
        return read(outputs, labels, table)
    by_step = {}
    for step, names in request.steps.items():
        found = read(outputs[match_columns(table, names, "--predictions")], labels, table)
        by_step[step], *others = found["predictions"].values()
        if others:
            raise ValueError(f"{listed(names)} matches several predictions. Name each one by itself.")
    return found | {"predictions": by_step}


def _as_coded(
    codes: Mapping[str, list[str]],
    label: str | None,
    outputs: Sequence[str],
    categorical: Sequence[str],
    request: Request,
    table: Table,
) -> list[str]:
    """The label and the predicted classes, where reading them as numbers or as gaps would lose a class."""
    for name, spellings in codes.items():
        if name not in (label, *outputs, *categorical) and equal_as_numbers(spellings):
            table.notes.append(
                f"In column {name!r}, codes like 7 and 007 count as one number, unless it is --categorical."
            )
    if label is None:
        return []
    pair = request.task != "regression" and equal_as_numbers(codes[label])
    padded = request.per_class and any(re.fullmatch(r"0\d+|\d+\.\d*[1-9]0+", each) for each in codes[label])
    if pair and label not in categorical:
        table.notes.append(
            "Labels like 7 and 007 count as two classes. If they are one amount, add --task regression."
        )
    if not (pair or padded or label in categorical):
        return []
    return [label, *(name for name in outputs if codes[name] and set(codes[name]) <= set(codes[label]))]


def _labelled_rows(frame: pd.DataFrame, label: str, spellings: list[str], table: Table) -> pd.DataFrame:
    """All rows, but for a last one of sums or means that has no label."""
    lines = frame.index[frame[label].isna()].tolist()
    if lines == [frame.index[-1]]:
        numbers = frame.select_dtypes("number")
        body, last = numbers.iloc[:-1], numbers.iloc[-1].dropna()
        totals = (
            np.isclose(last, getattr(body[last.index], way)(), rtol=1e-3, atol=1e-3)
            for way in ("sum", "mean")
        )
        if len(last) and np.logical_or(*totals).all():
            table.notes.append(f"Skipped as totals: {table.unit} {lines[0]}.")
            return frame.iloc[:-1]
    if lines:
        words = [each for each in spellings if each.lower() in MISSING_NUMBERS]
        remedy = f" {listed(words)} counts as missing. If it is a class, add --categorical {label!r}."
        raise ValueError(
            f"Column {label!r} has no value in {table.unit} {listed(lines)}.{remedy * bool(words)}"
        )
    return frame


def _refuse_repeats(rows: pd.DataFrame) -> None:
    """A long table with unnamed steps. Its most varied column repeats each value equally often."""
    if any(rows[name].nunique() > len(rows) / 2 for name in rows):
        return
    counts = max((rows[name].value_counts() for name in rows), key=len)
    if (
        len(counts) >= 50
        and counts.min() > 1
        and (counts == counts.min()).mean() > 0.9
        and not (counts % counts.min()).any()
    ):
        same = rows.groupby(counts.index.name).nunique().mean() < 1.1
        if same.iloc[:1].all() and (~same).sum() <= 1:  # the label, and all but the steps' column
            raise ValueError(
                f"Every example seems to be in the table {counts.min()} times, and would count as so many. "
                "For a row per example and step, name those columns with --id and --step. For repeated "
                "measurements, see --groups."
            )


def match_columns(table: Table, patterns: Sequence[str], option: str) -> list[str]:
    """Names, lists with commas and patterns with * or ?. A column's own name always means that column."""
    found: list[str] = []
    for pattern in patterns:
        if "," in pattern and not table.like(pattern):
            found += match_columns(table, [part for part in pattern.split(",") if part.strip()], option)
        elif table.like(pattern) or not set(pattern) & set("*?["):
            found.append(table.find(pattern, option))
        else:
            matches = [name for name in table.names if fnmatchcase(name_key(name), name_key(pattern))]
            if not matches:
                raise ValueError(f"{option}: no column matches {pattern!r}. {nearest(pattern, table.names)}")
            found += matches
    return list(dict.fromkeys(found))


def check_limits(rows: int, features: int, steps: int) -> None:
    sizes = rows, features, steps, rows * (features + steps), features * steps
    for (what, limit), size in zip(LIMITS.items(), sizes, strict=True):
        if size > limit:
            raise ValueError(
                f"The table has {size:,} {what}, and the limit is {limit:,}. Use a random sample of the "
                "rows, or fewer columns with --features and --predictions."
            )


def _is_feature(column: pd.Series, table: Table, taken: set[str]) -> bool:
    name, known = str(column.name), column.dropna()
    if len(known) and isinstance(known.iloc[0], np.ndarray | dict | bytes):
        why = "its values are neither numbers nor text"
    elif name[:-2] in taken and re.search(r"\.[1-9]$", name):
        why = f"it looks like a renamed duplicate of {name[:-2]!r}"
    elif re.fullmatch(_INDEX_NAME, name_key(name)) and (
        name_key(name) != "index"
        or (types.is_numeric_dtype(known) and (known % 1 == 0).all() and known.is_unique)
    ):
        why = "it looks like a saved index"
    elif column.dtype == object and (
        holds_identifiers(name, known.nunique()) or known.nunique() > max(min(len(known) / 2, 100), 10)
    ):
        why = "it looks like an identifier" + ("" if known.is_unique else " (if of patients, see --groups)")
    else:
        return True
    table.notes.append(f"Column {name!r} is skipped: {why}. Name it in --features to test it.")
    return False
