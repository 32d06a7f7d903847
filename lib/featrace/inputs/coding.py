"""What a model's numbers mean: logits, probabilities, classes or amounts, and which class is which."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.messages import listed
from featrace.inputs.forms import RawStep
from featrace.inputs.labels import IGNORED, odd_labels
from featrace.inputs.predictions import Kind, Prediction
from featrace.inputs.study import Study

SUM_TOLERANCE = 0.02  # probabilities may be in half precision, or rounded for a table


def decoded(steps: Sequence[RawStep], study: Study) -> list[Prediction]:
    """The predictions of some steps in one coding, for the study's rows."""
    rows = None if study.kept is None else study.positions
    texts = [step for step in steps if step.values.dtype == object]
    singles = [step for step in steps if step.values.shape[1] == 1 and step not in texts]
    found = dict(zip(texts, _of_text(texts, study), strict=True))
    if singles and not study.multilabel:
        coding = single_coding([step.values[study.positions, 0] for step in singles], study)
        found |= {step: replace(coding, table=step.values) for step in singles}
    return [replace(found.get(step) or _of_columns(step, study), rows=rows) for step in steps]


def _of_text(steps: list[RawStep], study: Study) -> list[Prediction]:
    """Predicted classes by name."""
    names, predictions = study.label.levels or (), []
    for step in steps:
        texts = step.values[:, 0]
        codes = pd.Index(names, dtype=object).get_indexer(texts)
        if len(odd := texts[study.positions][((codes < 0) & ~pd.isna(texts))[study.positions]]):
            raise ValueError(
                f"{step.where} must hold real numbers, or a class of labels per row, but has {odd[0]!r}."
            )
        table = np.where(codes < 0, np.nan, codes)[:, None]
        predictions.append(Prediction("classes", table, names, tuple(range(len(names))), stated=True))
    return predictions


def single_coding(columns: Sequence[np.ndarray], study: Study) -> Prediction:
    """What single columns of numbers mean, as a record without rows. Only a whole run tells, since logits
    can lie within 0 and 1 for a while.
    """
    empty, levels = np.empty((0, 1)), study.label.levels
    if levels is None or not study.labelled:
        return Prediction("amounts", empty)
    known = [column[~np.isnan(column)] for column in columns]
    if all(isinstance(level, int | float) for level in levels):
        whole = len(levels) > 2 and all(np.isfinite(c).all() and (c % 1 == 0).all() for c in known)
        if whole or all(np.isin(column, levels).all() for column in known):
            classes = tuple(dict.fromkeys([*levels, *np.unique(np.concatenate(known)).tolist()]))
            return Prediction("classes", empty, classes, classes)
    classes = study.options.classes or study.class_order
    if len(classes) != 2 or not set(levels) <= set(classes):
        return Prediction("amounts", empty)
    kind: Kind = "logits" if any(((c < 0) | (c > 1)).any() for c in known) else "probabilities"
    return Prediction(
        kind, empty, classes, note=f"The predictions are read as {kind} of the class {classes[1]!r}."
    )


def _of_columns(step: RawStep, study: Study) -> Prediction:
    """A column per class, or per label."""
    values, count, given = step.values, step.values.shape[1], study.options.classes
    if study.multilabel:
        if count != len(given or ()):
            raise ValueError(f"{step.where} has {count} columns, but labels has {len(given or ())}.")
        named = _classes_in_names(step.names, given or ())
        return Prediction("scores", values, named or given or (), stated=bool(named))
    classes, stated = column_classes(count, step.names, study, step.where)
    if not study.label.categorical:
        return Prediction("amounts", values, classes)
    kept = values if study.kept is None else values[study.kept]
    shares = kept.min() >= 0 and np.allclose(kept.sum(axis=1, dtype=float), 1, rtol=0, atol=SUM_TOLERANCE)
    return Prediction("probabilities" if shares else "logits", values, classes, stated=stated)


def column_classes(
    count: int, names: Sequence[Any], study: Study, where: str
) -> tuple[tuple[Any, ...], bool]:
    """The class of each of ``count`` columns, which may have ``names``, and whether it was stated."""
    present, given, declared = study.label.levels, study.options.classes, study.options.declared or ()
    if given is not None and len(given) != count:
        raise ValueError(f"classes names {len(given)} columns, but {where} has {count}.")
    if present is None:
        if study.options.output is None:
            raise ValueError(
                f"{where} has {count} columns, but labels are numbers (regression). Choose a column, or "
                f"'all', with output=. If the columns are steps, pass them as (steps, {study.n}). If they "
                "are classes, pass task='classification'."
            )
        return given or tuple(range(count)), True
    if given is not None:
        if study.labelled and (unknown := set(present) - set(given)):
            raise ValueError(f"labels holds {listed(sorted(unknown, key=str))}, which classes does not name.")
        return given, True
    if not study.labelled or set(present) <= set(names):
        return tuple(names) or tuple(range(count)), True
    for classes in (declared, study.class_order):
        if len(classes) == count:
            if named := _classes_in_names(names, classes):
                return named, True
            if not declared and len({isinstance(name, str) for name in classes}) > 1:
                raise ValueError(f"labels mixes types ({listed(classes)}), so give their order as classes=.")
            return classes, False
    # Labels may number the columns, with some absent. If most are absent, the columns are likelier steps.
    if set(present) <= set(range(count)) and (2 * len(present) > count + 1 or count == 2):
        return tuple(range(count)), False
    raise ValueError(
        f"{where} has shape ({study.n}, {count}), but labels holds {len(present)} classes. Name the class of "
        f"each column with classes=. If the columns are steps, pass them as ({count}, {study.n})."
        + "".join(
            f" If {odd} marks rows without a label, write {IGNORED} there." for odd in odd_labels(present)
        )
    )


def _classes_in_names(names: Sequence[Any], classes: Sequence[Any]) -> tuple[Any, ...]:
    """The classes of columns such as ``p_fox`` or ``Fox score``, or none unless each names another one."""
    if set(names) == set(classes):
        return tuple(names)
    by_text = {str(name).casefold(): name for name in classes}
    found = []
    for column in (str(name).casefold() for name in names):
        breaks = [match.start() for match in re.finditer(r"[\W_]|(?<=\D)(?=\d)", column)]
        starts = sorted({0, *breaks, *(at + 1 for at in breaks)})
        pieces = [column[start:stop] for start in starts for stop in [*breaks, len(column)]]
        found += [max(filter(by_text.__contains__, pieces), key=len, default="")]
    matched = set(found) == set(by_text) and len(by_text) == len(found)
    return tuple(by_text[text] for text in found) if matched else ()
