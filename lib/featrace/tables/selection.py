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

from featrace.independence.strata import FEW_VALUES
from featrace.messages import listed, nearest
from featrace.tables.table import Table, holds_identifiers, name_key
from featrace.tables.values import TRUTHS, typed_columns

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

    ``verbatim`` are features of running text. A join adds the predictions' columns by step, and the ``ids``
    in the order of their file.
    """

    label: str
    predictions: Sequence[str]
    features: Sequence[str] = ()
    given: Sequence[str] = ()
    groups: str | None = None
    categorical: Sequence[str] = ()
    per_class: bool = False
    decimal: str | None = None
    verbatim: Sequence[str] = ()
    features_needed: bool = True
    steps: Mapping[Any, Sequence[str]] | None = None
    ids: pd.Index | None = None


def select(table: Table, request: Request) -> dict[str, Any]:
    """The arguments for :func:`featrace.feature_usage`. What was skipped goes to the table's notes."""
    label = table.find(request.label, "--label")
    groups = [] if request.groups is None else [table.find(request.groups, "--groups")]
    outputs = [
        n for n in match_columns(table, request.predictions, "--predictions") if n not in (label, *groups)
    ]
    if request.predictions and not outputs:
        raise ValueError("--predictions matches nothing but the label or the groups.")
    taken = {label, *outputs, *groups}
    given = match_columns(table, request.given, "--given")
    if taken & set(given):
        raise ValueError(f"--given names {listed(taken & set(given))}, which is in use as something else.")
    named = match_columns(table, request.features, "--features")
    verbatim = match_columns(table, request.verbatim, "--text")
    offered = named or (table.names if request.features_needed and not verbatim else [])
    features = [name for name in offered if name not in {*taken, *given, *verbatim}]
    check_limits(table.rows, len(features) + len(given), len(outputs))

    categorical = match_columns(table, request.categorical, "--categorical")
    wanted = list(dict.fromkeys([label, *outputs, *groups, *given, *features]))
    optional = () if named else set(features)
    frame = typed_columns(
        table, wanted, as_text=groups, as_written=categorical, optional=optional, decimal=request.decimal
    )
    if not named:
        features = [name for name in features if name in categorical or _is_feature(frame[name], table)]
    if request.features_needed and not features + verbatim:
        raise ValueError("The table has no feature column besides the label, predictions and identifiers.")
    texts = {
        name: table.load([table.names.index(name)])[0][0].cast(pa.string()).to_pylist() for name in verbatim
    }
    text = [name for name in [*features, *given] if frame[name].dtype == object]
    if text:
        table.notes.append(f"Read as categories: {listed(text, 20)}.")
    for name in [label, *outputs]:
        lines = frame.index[frame[name].isna()].tolist()
        if lines:
            raise ValueError(f"Column {name!r} has no value in {table.unit} {listed(lines)}.")
    labels = frame[label]
    are_classes = request.per_class or labels.nunique() <= FEW_VALUES
    if are_classes and types.is_float_dtype(labels) and labels.map(float.is_integer).all():
        labels = labels.astype(int)  # a table's whole numbers are floats, which could pass for a regression
    if len(outputs) == 1 and request.ids is None and not groups:
        _refuse_repeats(frame[[label, *features]])

    def read(names: Sequence[str]) -> dict[str, Any]:
        return per_class(frame[names], labels) if request.per_class else per_step(frame[names], labels, table)

    predictions = read(outputs) if outputs and request.steps is None else {}
    if request.steps is not None:
        steps = {step: read(names) for step, names in request.steps.items()}
        predictions = next(iter(steps.values())) | {
            "predictions": {s: next(iter(each["predictions"].values())) for s, each in steps.items()}
        }
    return {
        "features": pd.concat(
            [pd.DataFrame(texts, frame.index, dtype=object), frame[[*features, *given]]], axis=1
        ),
        "labels": labels,
        "given": given,
        "groups": frame[groups[0]] if groups else None,
        **predictions,
    }


def _refuse_repeats(rows: pd.DataFrame) -> None:
    """A long table with unnamed steps. Its most varied column repeats each value equally often."""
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


def step_name(table: Table, request: Request, *files: str) -> str:
    """The unit of training that the predictions' columns or ``files`` name, such as "epoch"."""
    names = " ".join([*match_columns(table, request.predictions, "--predictions"), *files]).lower()
    units = set(re.findall(r"(epoch|batch|iteration|iter|checkpoint|round)[\W_]*\d", names))
    return units.pop() if len(units) == 1 else "step"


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


def _is_feature(column: pd.Series, table: Table) -> bool:
    name, known = str(column.name), column.dropna()
    if len(known) and isinstance(known.iloc[0], np.ndarray | dict | bytes):
        why = "its values are neither numbers nor text"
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


def per_step(outputs: pd.DataFrame, labels: pd.Series, table: Table) -> dict[str, Any]:
    """A column per step, of scores or of predicted classes."""
    classes = {spell(str(name)): name for spell in (str.casefold, str) for name in labels.unique()}
    columns = {}
    for name, values in outputs.items():
        if not types.is_numeric_dtype(values):  # predicted classes
            known = (
                values.map(lambda value: classes.get(value, classes.get(str(value).casefold())))
                if values.dtype == object
                else None
            )
            if known is None or known.isna().any():
                line = values.index[0] if known is None else known.isna().idxmax()
                raise ValueError(
                    f"Column {name!r} must hold a number or a class, but has {values[line]!r} in "
                    f"{table.unit} {line}."
                )
            values = known
        columns[str(name)] = values
    steps = steps_in_names(list(columns))
    if len(steps) > 1 and (isinstance(next(iter(steps)), str) or _sum_to_one(outputs)):
        table.notes.append(
            f"Each of {listed(steps.values())} is taken as a step. If they are classes, add --per-class."
        )
    return {"predictions": {step: columns[name] for step, name in steps.items()}}


def per_class(outputs: pd.DataFrame, labels: pd.Series) -> dict[str, Any]:
    """Columns named <step>_<class>, such as epoch_3_cat."""
    classes = labels.unique().tolist()
    spelled = {c: name_key(str(int(c) if isinstance(c, float) and c.is_integer() else c)) for c in classes}
    endings = {text: c for c, text in spelled.items()}
    if len(endings) < len(classes):
        raise ValueError("--per-class cannot tell classes apart by their letter case alone. Number them.")
    if set(classes) <= {0, 1}:  # labels such as yes and no were read as 1 and 0
        endings |= {word: c for c in classes for word, truth in TRUTHS.items() if truth == c}
    by_step: dict[str, dict[Any, str]] = {}
    for name in outputs.columns:
        fitting = [end for end in endings if re.search(rf"(^|[^a-z\d]){re.escape(end)}$", name_key(name))]
        if not fitting:
            raise ValueError(
                f"--per-class: column {name!r} ends in none of the classes {listed(spelled.values())}."
            )
        ending = max(fitting, key=len)
        by_step.setdefault(name_key(name).removesuffix(ending).rstrip("_-.:"), {})[endings[ending]] = name
    for step, names in by_step.items():
        if len(names) < len(classes):
            absent = listed(spelled[c] for c in classes if c not in names)
            raise ValueError(f"--per-class: {step!r} has no column for the class {absent}.")
    classes.sort()
    steps = steps_in_names(list(by_step)).items()
    predictions = {step: outputs[[by_step[name][c] for c in classes]] for step, name in steps}
    return {"predictions": predictions, "classes": classes}


def _sum_to_one(outputs: pd.DataFrame) -> bool:
    """As the probabilities of the classes do, and the scores of several steps do not."""
    return np.allclose(outputs.select_dtypes("number").sum(axis=1), 1, rtol=0, atol=0.02)


def steps_in_names(names: list[str]) -> dict[Any, str]:
    """Each name under its step, in natural order: the one number in which the names differ, or the name."""
    parts = {name: re.split(r"(\d+(?:\.\d+)?)", name_key(name)) for name in names}
    ordered = sorted(names, key=lambda name: [float(p) if i % 2 else p for i, p in enumerate(parts[name])])
    numbers = [[float(part) for part in parts[name][1::2]] for name in ordered]
    if len({tuple(parts[name][::2]) for name in names}) == 1:
        columns = list(zip(*numbers, strict=True))
        varying = [column for column in columns if len(set(column)) > 1] or columns
        if len(varying) == 1 and len(set(varying[0])) == len(names):
            return {
                int(s) if s.is_integer() else s: name for s, name in zip(varying[0], ordered, strict=True)
            }
    # Names without numbers, such as before and after, keep the order in which they were given.
    return {name: name for name in (ordered if all(numbers) else names)}
