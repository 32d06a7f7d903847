"""From a table's columns of predictions to the steps of an analysis."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from featrace.names import listed
from featrace.tables.table import Table, name_key
from featrace.tables.values import TRUTHS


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
    steps = _steps(list(columns))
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
    steps = _steps(list(by_step)).items()
    predictions = {step: outputs[[by_step[name][c] for c in classes]] for step, name in steps}
    return {"predictions": predictions, "classes": classes}


def _sum_to_one(outputs: pd.DataFrame) -> bool:
    """As the probabilities of the classes do, and the scores of several steps do not."""
    return np.allclose(outputs.select_dtypes("number").sum(axis=1), 1, rtol=0, atol=0.02)


def _steps(names: list[str]) -> dict[Any, str]:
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
