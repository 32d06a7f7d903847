"""What a model's numbers mean: logits, probabilities, classes or amounts, and which class is which."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, expit

from featrace.base.messages import listed
from featrace.inputs.forms import RawStep
from featrace.inputs.labels import FEW_VALUES, IGNORED, UNLABELLED, odd_labels, spelling_key
from featrace.inputs.predictions import Prediction
from featrace.inputs.study import Study

SUM_TOLERANCE = 0.02  # probabilities may be in half precision, or rounded for a table
LARGEST_LOGIT, LARGEST_OVERSHOOT = 30, 3


def decoded(steps: Sequence[RawStep], study: Study) -> list[Prediction]:
    """The predictions of some steps in one coding, for the study's rows."""
    if not study.multilabel and steps[0].values.shape[1] == 1:
        _check_named(study)
    rows = None if study.kept is None else study.positions
    texts = [step for step in steps if step.values.dtype == object]
    singles = [step for step in steps if step.values.shape[1] == 1 and step.values.dtype != object]
    found = dict(zip(texts, _of_text(texts, study), strict=True))
    if singles and not study.multilabel:
        coding = single_coding([step.values[study.positions, 0] for step in singles], study)
        found |= {step: replace(coding, table=step.values) for step in singles}
    return [replace(found.get(step) or _of_columns(step, study), rows=rows) for step in steps]


def _check_named(study: Study) -> None:
    levels = study.label.levels if study.labelled else None
    if study.options.classes and (unknown := set(levels or ()) - set(study.options.classes)):
        raise ValueError(f"labels holds {listed(sorted(unknown, key=str))}, which classes does not name.")


def _known_classes(study: Study) -> tuple[Any, ...]:
    """In order. Where all rows have one label, the other class may be known all the same."""
    order = study.class_order if study.labelled else ()
    if len(order) == 1:
        order = study.options.declared or ((0, 1) if order[0] in (0, 1) else order)
    return study.options.classes or order


def _of_text(steps: list[RawStep], study: Study) -> list[Prediction]:
    """Predicted classes by name. A name that no label has is a wrong answer, if it can be no misspelling."""
    if not steps:
        return []
    texts = pd.Series(np.concatenate([step.values[study.positions, 0] for step in steps])).dropna().unique()
    known = _known_classes(study)
    spellings = {spelling_key(name): name for name in known} | {name: name for name in known}
    meant = {text: spellings.get(text, spellings.get(spelling_key(text), text)) for text in texts}
    others = sorted(set(meant.values()) - set(known), key=str)
    never_predicted = set(study.label.levels or ()) - set(meant.values())
    if others and study.labelled and (never_predicted or not study.label.categorical):
        raise ValueError(
            f"{steps[0].where} must hold real numbers, or a class of labels per row, but has {others[0]!r}. "
            "If that is a class which no row has, name all of them in classes=."
        )
    # The codes are tested. Of two classes they rise toward the second, and renaming more changes nothing.
    first = known if len(known) == 2 or not study.labelled else study.label.levels or ()
    classes = tuple(dict.fromkeys([*first, *known, *others]))
    place = {name: at for at, name in enumerate(classes)}
    codes = {text: place[name] for text, name in meant.items()}
    tables = (pd.Series(step.values[:, 0]).map(codes).to_numpy(float)[:, None] for step in steps)
    return [Prediction("classes", table, classes, tuple(place.values()), named=True) for table in tables]


def single_coding(columns: Sequence[np.ndarray], study: Study) -> Prediction:
    """What single columns of numbers mean, as a record without rows. Only a whole run tells, since logits
    can lie within 0 and 1 for a while.
    """
    empty, classes, output = np.empty((0, 1)), _known_classes(study), study.options.output
    columns = [column for column in columns if not np.isnan(column).all()]
    unnamed = study.labelled and not set(study.label.levels or ()) <= set(classes)
    if not study.label.categorical or not columns or unnamed:
        return Prediction("amounts", empty)
    if coding := _of_whole_numbers(columns, classes, study):
        return coding
    if len(classes) != 2:
        return Prediction("amounts", empty)
    if isinstance(output, tuple) and output[0] == classes[0]:  # a stored score of that class
        classes = classes[::-1]
    low, high = min(map(np.nanmin, columns)), max(map(np.nanmax, columns))
    coding = Prediction("probabilities" if 0 <= low <= high <= 1 else "logits", empty, classes)
    if coding.kind == "logits" and not _can_be_logits(columns, coding, max(-float(low), high), study):
        note = (
            f"The predictions run from {low:.3g} to {high:.3g}, so they are no probabilities, and 0 does not "
            "part the classes as it does for logits. Pass probabilities (divide percentages by 100), or "
            "two columns of logits, or use metric='roc_auc'."
        )
        return replace(coding, kind="scores", note=note)
    return replace(coding, note=f"The predictions are read as {coding.kind} of the class {classes[1]!r}.")


def _can_be_logits(columns: Sequence[np.ndarray], coding: Prediction, reach: float, study: Study) -> bool:
    """Whether 0 can be their threshold. Large logits give nearly all rows one class only if it is common."""
    above, below = (max(np.mean(sign * column > 0) for column in columns) for sign in (1.0, -1.0))
    one_sided = reach > 1 and min(above, below) <= 0.02
    if not study.labelled or len(study.label.levels or ()) == 1:
        return not one_sided or reach < LARGEST_LOGIT
    second = coding.places(study.label) == 1
    if not one_sided:
        return reach > LARGEST_OVERSHOOT or not _fit_zero_and_one(columns, second)
    share = second.mean() if above > below else 1 - second.mean()
    losses = [np.nanmean(np.logaddexp(0, np.where(second, -1.0, 1.0) * column)) for column in columns]
    return bool(share >= 0.75 and min(losses) < 2 * entr([share, 1 - share]).sum())


def _fit_zero_and_one(columns: Sequence[np.ndarray], second: np.ndarray) -> bool:
    """As a regression on the labels does, which overshoots them a little. Its threshold is one half."""
    as_they_are = min(np.nanmean((column - 1.0 * second) ** 2) for column in columns)
    as_logits = min(np.nanmean((expit(column) - second) ** 2) for column in columns)
    return bool(as_they_are < 0.7 * min(as_logits, second.var()))


def _of_whole_numbers(
    columns: Sequence[np.ndarray], classes: tuple[Any, ...], study: Study
) -> Prediction | None:
    """Predicted classes: the labels' own numbers, or places among the classes as ``argmax`` gives them."""
    if any((np.isinf(c) | (c > np.floor(c))).any() for column in columns for c in (column[:9], column)):
        return None
    seen = {int(v) for column in columns for v in pd.unique(column).tolist() if not np.isnan(v)}
    every = (*classes, *sorted(seen - set(classes)))
    own = Prediction("classes", np.empty((0, 1)), every, every)
    if not classes:  # without labels
        return own if len(seen) <= FEW_VALUES or columns[0].dtype.kind in "iu" else None
    places = _as_places(seen, classes)
    if not all(isinstance(name, int | float) for name in classes):
        return places
    lone = len(study.label.levels or ()) == 1
    if every == classes and (places is None or study.options.classes is None or lone):
        return own
    if places and (not lone or study.options.classes):
        # Where the model has a class that no row has, its own numbers may look like places.
        if len(classes) == 2 and every != classes:
            return places
        return max(places, own, key=lambda coding: _best_recall(coding, columns, study))
    # Against two classes, other whole numbers are likelier votes or rounded scores than a third class.
    if len(classes) == 2 and (min(seen) < 0 or not (lone or _best_recall(own, columns, study) >= 0.6)):
        return None
    return None if seen.isdisjoint(classes) else own


def _as_places(seen: set[int], classes: tuple[Any, ...]) -> Prediction | None:
    for first in (0, 1):
        codes = tuple(range(first, first + len(classes)))
        if len(classes) > 1 and seen <= set(codes) and codes != classes:
            note = f"The predictions are read as places, counted from {first}, among: {listed(classes)}."
            return Prediction("classes", np.empty((0, 1)), classes, codes, note=note)
    return None


def _best_recall(coding: Prediction, columns: Sequence[np.ndarray], study: Study) -> float:
    """The balanced accuracy of the best step."""
    true, label = coding.places(study.label), study.label.values.astype(int)
    right = (replace(coding, table=column[:, None]).predicted() == true for column in columns)
    sizes = np.maximum(np.bincount(label), 1)
    return max(float(np.mean(np.bincount(label, each) / sizes)) for each in right)


def _of_columns(step: RawStep, study: Study) -> Prediction:
    """A column per class, or per label."""
    values, count, stated = step.values, step.values.shape[1], study.options.classes
    if study.multilabel:
        if count != len(stated or ()):
            raise ValueError(f"{step.where} has {count} columns, but labels has {len(stated or ())}.")
        labels = _classes_in_names(step.names, stated or ())
        return Prediction("scores", values, labels or stated or (), named=bool(labels))
    classes, named = column_classes(count, step.names, study, step.where)
    if not study.label.categorical:
        return Prediction("amounts", values, classes)
    shares = _are_shares(values if study.kept is None else values[study.kept])
    return Prediction("probabilities" if shares else "logits", values, classes, named=named)


def _are_shares(values: np.ndarray) -> bool:
    """Whether each row that holds no NaN sums to 1, or to 100 as percentages do."""
    if (values[:9] < 0).any() or (values < 0).any():  # the first rows spare logits a pass
        return False
    sums = values.sum(axis=1, dtype=float)
    return any(not (np.abs(sums / total - 1) > SUM_TOLERANCE).any() for total in (1, 100))


def column_classes(
    count: int, names: Sequence[Any], study: Study, where: str
) -> tuple[tuple[Any, ...], bool]:
    """The class of each of ``count`` columns, which may have ``names``, and whether they tell it."""
    present, stated, declared = study.label.levels, study.options.classes, study.options.declared or ()
    if stated is not None and len(stated) != count:
        raise ValueError(f"classes names {len(stated)} columns, but {where} has {count}.")
    if present is None:
        if study.options.output is None:
            raise ValueError(
                f"{where} has {count} columns, but labels are numbers (regression). Choose a column, or "
                f"'all', with output=. If the columns are steps, pass them as (steps, {study.n}). If they "
                "are classes, pass task='classification'."
            )
        return stated or tuple(range(count)), True
    if stated is not None:
        _check_named(study)
        return stated, False
    if not study.labelled or set(present) <= set(names):
        return tuple(names) or tuple(range(count)), True
    if {UNLABELLED, str(UNLABELLED)} & set(study.marks) and set(present) == set(range(count - 1)):
        raise ValueError(
            f"{where} has a column more than labels has classes, since the label -1 was taken to mean none. "
            "If it is a class, name all of them in classes=."
        )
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
