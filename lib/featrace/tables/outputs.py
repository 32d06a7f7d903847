"""A table's columns of predictions: the step and the class that each one's name stands for."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from featrace.base.messages import listed
from featrace.inputs.labels import UNLABELLED, read_labels, sorted_classes, spelling_key
from featrace.tables.table import Table, name_key
from featrace.tables.values import TRUTHS

_JOINTS = "_.:-"


def per_step(outputs: pd.DataFrame, labels: pd.Series, table: Table) -> dict[str, Any]:
    """A column per step, of scores or of predicted classes."""
    classes = {spell(str(name)): name for spell in (spelling_key, str) for name in labels.unique()}
    columns = {}
    for name, values in outputs.items():
        has_lists = any(isinstance(value, np.ndarray) for value in values.dropna().iloc[:1])  # from Parquet
        if not types.is_numeric_dtype(values) and not has_lists:  # predicted classes
            known = (
                values.map(lambda value: classes.get(value, classes.get(spelling_key(str(value)))))
                if values.dtype == object
                else None
            )
            if known is None or (unknown := known.isna() & values.notna()).any():
                line = values.index[0] if known is None else unknown.idxmax()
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


def per_class(outputs: pd.DataFrame, labels: pd.Series, table: Table) -> dict[str, Any]:
    """Columns named <step>_<class>, such as epoch_3_cat."""
    marks = [UNLABELLED, str(UNLABELLED)]  # a class only if it has a column
    has_column = any(re.search(rf"(^|[{_JOINTS}]){UNLABELLED}$", name_key(name)) for name in outputs)
    labels = labels if has_column else labels[~labels.isin(marks)]
    classes = list(read_labels(labels, "classification", marks).column.levels or ())
    spelled = {c: name_key(str(int(c) if isinstance(c, float) and c.is_integer() else c)) for c in classes}
    endings = {text: c for c, text in spelled.items()}
    if len(endings) < len(classes):
        raise ValueError("--per-class cannot tell classes apart by their letter case alone. Number them.")
    if set(classes) <= {0, 1}:  # labels such as yes and no were read as 1 and 0
        endings |= {word: c for c in classes for word, truth in TRUTHS.items() if truth == c}
    by_step: dict[str, dict[Any, str]] = {}
    for name in outputs.columns:
        fitting = [end for end in endings if re.search(rf"(^|[^a-z\d]){re.escape(end)}$", name_key(name))]
        if ending := max(fitting, key=len, default=""):
            by_step.setdefault(name_key(name).removesuffix(ending).rstrip(_JOINTS), {})[endings[ending]] = (
                name
            )
    whole = {step: names for step, names in by_step.items() if len(names) == len(classes)}
    taken = {name for names in whole.values() for name in names.values()}
    unseen = _classes_without_rows([name for name in outputs if name not in taken], whole, classes)
    for step, names in (whole or by_step).items():
        if absent := [spelled.get(c, c) for c in [*classes, *unseen] if c not in names]:
            raise ValueError(f"--per-class: {step!r} has no column for the class {listed(absent)}.")
    for name in outputs:
        if not any(name in names.values() for names in whole.values()):
            own = next((step for step, names in by_step.items() if name in names.values()), None)
            absent = [] if own is None else [spelled[c] for c in classes if c not in by_step[own]]
            raise ValueError(
                f"--per-class: {own!r} has no column for the class {listed(absent)}."
                if absent
                else f"--per-class: column {name!r} ends in none of the classes {listed(spelled.values())}."
            )
    if unseen:
        table.notes.append(
            f"No row has the class {listed(unseen)}. If that is no class, leave it out of --predictions."
        )
    classes = list(sorted_classes([*classes, *unseen]))
    steps = steps_in_names(list(whole)).items()
    predictions = {step: outputs[[whole[name][c] for c in classes]] for step, name in steps}
    return {"predictions": predictions, "classes": classes}


def _classes_without_rows(
    names: list[str], steps: dict[str, dict[Any, str]], classes: list[Any]
) -> list[Any]:
    """Add to the ``steps`` those columns that begin like one, and return the classes that they end in."""
    unseen: dict[Any, Any] = {}
    for name in names:
        key = name_key(name)
        fitting = [step for step in steps if re.match(rf"{re.escape(step)}[{_JOINTS}]+.", key) or not step]
        if fitting:
            step = max(fitting, key=len)
            ending: Any = key.removeprefix(step).lstrip(_JOINTS)
            ending = int(ending) if ending.isdecimal() and not isinstance(classes[0], str) else ending
            if ending not in steps[step]:
                steps[step][ending], unseen[ending] = name, None
    return list(unseen)


def without_renamed_copies(
    frame: pd.DataFrame, names: list[str], table: Table, *, by_name: bool
) -> list[str]:
    """pandas and R call a second epoch_2 epoch_2.1, which would pass for the step 2.1.

    Real tenths run on to .9. ``by_name`` says that the user listed each column.
    """
    originals = {name: match[1] for name in names if (match := re.fullmatch(r"(.*)\.[1-8]", name))}
    copies = {name: original for name, original in originals.items() if original in names}
    copies = {name: original for name, original in copies.items() if f"{original}.1" in names}
    if any(re.search(r"\d\.\d+$", name) for name in names if name not in copies):
        return names
    for copy, original in copies.items():
        if frame[copy].equals(frame[original]):
            table.notes.append(f"Column {copy!r} is skipped: it is a duplicate of {original!r}.")
        elif by_name:
            table.notes.append(
                f"{copy!r} is taken as a step, and not as a renamed duplicate of {original!r}."
            )
        else:
            raise ValueError(
                f"Column {copy!r} could be a step of its own, or a duplicate of {original!r} that pandas has "
                "renamed. Remove or rename one, or list the steps one by one in --predictions."
            )
    return [name for name in names if name not in copies or not frame[name].equals(frame[copies[name]])]


def _sum_to_one(outputs: pd.DataFrame) -> bool:
    """As the probabilities of the classes do, and the scores of several steps do not."""
    return np.allclose(outputs.select_dtypes("number").sum(axis=1), 1, rtol=0, atol=0.02)


def steps_in_names(names: list[str]) -> dict[Any, str]:
    """Each name under its step, in natural order: the one number in which the names differ, or the name."""
    pieces = {name: re.split(r"(\d+(?:\.\d+)?)", name_key(name)) for name in names}
    ordered = sorted(names, key=lambda name: [float(p) if i % 2 else p for i, p in enumerate(pieces[name])])
    numbers = [[float(piece) for piece in pieces[name][1::2]] for name in ordered]
    if len({tuple(pieces[name][::2]) for name in names}) == 1:
        columns = list(zip(*numbers, strict=True))
        varying = [column for column in columns if len(set(column)) > 1] or columns
        if len(varying) == 1 and len(set(varying[0])) == len(names):
            return {
                int(s) if s.is_integer() else s: name for s, name in zip(varying[0], ordered, strict=True)
            }
    # Names without numbers, such as before and after, keep the order in which they were given.
    return {name: name for name in (ordered if all(numbers) else names)}
