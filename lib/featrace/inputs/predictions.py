"""One step's predictions as a plain record. Code above ``inputs`` sees no other form of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types
from scipy.special import expit, logit

from featrace.base.messages import listed, nearest
from featrace.inputs.columns import NUMBER_KINDS, Column, from_polars, from_tensor
from featrace.inputs.labels import IGNORED, odd_labels
from featrace.inputs.study import Study
from featrace.typing import Outputs, Step

Kind: TypeAlias = Literal["logits", "probabilities", "classes", "scores", "amounts"]


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's outputs for the rows of a study, and what they mean.

    Logits and probabilities have a column for each of ``classes``, or a single one for the second of two.
    Predicted classes have a single column, in which the numbers ``codes`` stand for ``classes``. Scores are
    higher for their class, on an unknown scale. Amounts speak for no class, and have only :attr:`values`.

    ``named`` is true where the outputs themselves name their classes, and ``note`` tells what was assumed.
    ``table`` is the user's own array, and ``rows`` those of it that count, so that a long run is not copied.
    """

    kind: Kind
    table: np.ndarray
    classes: tuple[Any, ...] = ()
    codes: tuple[float, ...] = ()
    rows: np.ndarray | None = None
    named: bool = False
    note: str = ""

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @property
    def values(self) -> np.ndarray:
        """A new (n, columns) array of floats."""
        return self._numbers().astype(float)

    @property
    def missing(self) -> np.ndarray:
        """(n,): the rows that hold a NaN."""
        missing = missing_rows(self.table)
        return missing if self.rows is None else missing[self.rows]

    def take(self, rows: np.ndarray) -> "Prediction":
        """The predictions for the rows at these positions."""
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def places(self, label: Column) -> np.ndarray:
        """(n,): each row's true class, as a place in ``classes``."""
        return self.places_of(label.levels or ())[label.values.astype(int)]

    def places_of(self, names: Any) -> np.ndarray:
        place = {name: at for at, name in enumerate(self.classes)}
        return np.array([place[name] for name in names], int)

    def predicted(self) -> np.ndarray:
        """(n,): each row's predicted class, as a place in ``classes``, or -1 where there is none."""
        numbers = self._numbers()
        if self.kind == "classes":
            return pd.Index(self.codes, float).get_indexer(numbers[:, 0].astype(float))
        if self.kind in ("scores", "amounts"):
            return np.full(len(numbers), -1)
        threshold = 0.5 if self.kind == "probabilities" else 0
        places = numbers.argmax(axis=1) if self.width > 1 else numbers[:, 0] > threshold
        return np.where(self.missing, -1, places)

    def log_odds(self, places: np.ndarray | int) -> np.ndarray:
        """(n,): the log-odds of the class at each row's place. Of scores, only their order has a meaning."""
        if self.kind == "classes":
            predicted = self.predicted()
            return np.where(predicted < 0, np.nan, np.where(predicted == places, np.inf, -np.inf))
        if self.width > 1:
            return _against_the_others(self._logits(), places)
        second = logit(self.values[:, 0]) if self.kind == "probabilities" else self.values[:, 0]
        return np.where(places == 1, second, -second)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def each_log_odds(self) -> np.ndarray:
        """(n, classes): :meth:`log_odds` of every class, in one pass."""
        if self.kind == "classes":
            return self.log_odds(np.arange(len(self.classes))[:, None]).T
        if self.width == 1:
            return self.log_odds(1)[:, None] * [-1, 1]
        logits = self._logits()
        rows, top = np.arange(len(logits)), logits.argmax(axis=1)
        shifted = np.where(logits == logits[rows, top, None], 0, logits - logits[rows, top, None])
        powers = np.exp(shifted)
        odds = shifted - np.log(powers.sum(axis=1, keepdims=True) - powers)
        odds[rows, top] = _against_the_others(logits, top)  # only the largest is imprecise as a difference
        return odds

    def probabilities(self) -> np.ndarray:
        """(n, classes). A predicted class has the probability 1."""
        return expit(self.each_log_odds())

    def _numbers(self) -> np.ndarray:
        return self.table if self.rows is None else self.table[self.rows]

    @np.errstate(divide="ignore")
    def _logits(self) -> np.ndarray:
        return np.log(self.values) if self.kind == "probabilities" else self.values


def missing_rows(table: np.ndarray) -> np.ndarray:
    gaps = pd.isna(table)
    return gaps.any(axis=1) if gaps.any() else np.zeros(len(table), bool)  # the second is far quicker


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _against_the_others(logits: np.ndarray, places: np.ndarray | int) -> np.ndarray:
    """Summing the other classes keeps the precision where the own probability is 1. Overwrites ``logits``."""
    rows = np.arange(len(logits))
    own = logits[rows, places]
    logits[rows, places] = -np.inf
    top = logits.max(axis=1)
    shift = np.where(np.isfinite(top), top, 0)
    logits -= shift[:, None]
    return own - shift - np.log(np.exp(logits, out=logits).sum(axis=1))


# What follows goes once its callers read the record.
SUM_TOLERANCE = 0.02  # probabilities may be in half precision, or rounded for a table
# By default each class's score is tested too, up to so many classes and so many values a step.
MOST_CLASSES, MOST_VALUES = 100, 1_000_000
TRUE_CLASS = "the true class"


def step_place(steps: np.ndarray, step: Step | None) -> int:
    """Where a step stands among a result's. None is the last."""
    names = steps.tolist()
    if step is not None and step not in names:
        raise ValueError(f"step {step!r} is not among the result's steps: {listed(names)}.")
    return len(names) - 1 if step is None else names.index(step)


def all_scores(
    steps: np.ndarray, parts: list[Outputs], study: Study, *, each_class: bool = True
) -> np.ndarray:
    """(steps, n, outputs). Costs need no score for ``each_class``."""
    by_step = []
    for step, part in zip(steps.tolist(), parts, strict=True):
        where = f"predictions at step {step}"
        by_step.append(scores(part, study, where, each_class=each_class))
        if by_step[-1].shape != by_step[0].shape:
            raise ValueError(
                f"{where} has {by_step[-1].shape[1]} outputs, not {by_step[0].shape[1]} as before."
            )
    return np.array(by_step)


def scores(
    predictions: Any, study: Study, where: str = "predictions", *, each_class: bool = True
) -> np.ndarray:
    """One step's predictions as (n, outputs) scores. They are NaN where a prediction is."""
    values = as_numbers(predictions, study, where)[0]
    output = study.options.output
    if study.multilabel:
        return _by_label(predictions, values, study, where)
    if values.shape[1] == 1:
        if output not in (None, "all"):
            raise ValueError(f"output chooses among columns, but {where} has a single one.")
        return values
    names = column_names(predictions, values.shape[1], study, where)
    if isinstance(output, tuple):
        for name in output:
            if name not in names:
                raise ValueError(f"output names {name!r}, which is no class. {nearest(name, names)}")
        picks = [np.full(study.n, names.index(name)) for name in output]
    elif len(names) == 2 and study.label.categorical:
        # One log-odds says it all. The second class's is what a single column holds by convention.
        second = _all_in_order(names, study)[1]
        picks = [np.full(study.n, names.index(second))]
    elif output == "all":
        in_order = _all_in_order(names, study)
        picks = [np.full(study.n, names.index(name)) for name in in_order]
    else:
        place = {name: column for column, name in enumerate(names)}
        picks = [np.array([place[name] for name in study.label.levels or ()])[study.label.values.astype(int)]]

    rows = np.arange(study.n)
    if not study.label.categorical or (study.options.protocol == "paper" and _are_probabilities(values)):
        return np.column_stack([values[rows, pick] for pick in picks])
    logits = logits_of(values)
    found = [log_odds(logits, pick) for pick in picks]
    if each_class and len(names) > 2 and tests_each_class(study):
        found += list(_each_log_odds(logits)[:, [names.index(name) for name in study.label.levels or ()]].T)
    return np.column_stack(found)


def tests_each_class(study: Study) -> bool:
    """The true class's log-odds hides what a feature does among the other classes."""
    options, classes = study.options, len(study.label.levels or ())
    usual = options.output is None and options.protocol == "robust"
    return usual and classes <= MOST_CLASSES and classes * study.n <= MOST_VALUES


def output_names(study: Study, count: int) -> list[str]:
    """The class that each of so many scores speaks for, or "" where none is known."""
    options, levels = study.options, study.label.levels or ()
    names: Sequence[Any] = ()
    if isinstance(options.output, tuple):
        names = options.output
    elif options.output is None and count > 1 and not study.multilabel:
        names = [TRUE_CLASS, *levels]
    elif count > 1 or study.multilabel:
        names = options.classes or (_all_in_order(levels, study) if options.revision > 1 else ())
    elif len(options.classes or levels) == 2:
        names = _all_in_order(levels, study)[-1:] if options.classes is None else options.classes[-1:]
    elif len(levels) > 2 and options.output is None:
        names = [TRUE_CLASS]
    return (
        list(map(str, names)) if len(names) == count else [f"column {i}" * (count > 1) for i in range(count)]
    )


def _all_in_order(names: Sequence[Any], study: Study) -> Sequence[Any]:
    """In the labels' order, where the columns are just their classes, so a stored result can name them."""
    if study.options.classes is not None or set(names) != set(study.label.levels or ()):
        return names
    place = {name: at for at, name in enumerate(study.options.declared or ())}
    return sorted(names, key=lambda name: (place.get(name, 0), isinstance(name, str), name))


def _by_label(predictions: Any, values: np.ndarray, study: Study, where: str) -> np.ndarray:
    """A column for each of several labels. Named columns may come in any order."""
    names, output = list(study.options.classes or ()), study.options.output
    if values.shape[1] != len(names):
        raise ValueError(f"{where} has {values.shape[1]} columns, but labels has {len(names)}.")
    if isinstance(predictions := from_polars(predictions), pd.DataFrame):
        named = (
            list(predictions.columns)
            if set(predictions.columns) == set(names)
            else _classes_in_names(predictions.columns, names)
        )
        values = values[:, [(named or names).index(name) for name in names]]
    for name in output if isinstance(output, tuple) else ():
        if name not in names:
            raise ValueError(f"output names {name!r}, which is no label. {nearest(name, names)}")
    return values[:, [names.index(name) for name in output]] if isinstance(output, tuple) else values


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _each_log_odds(logits: np.ndarray) -> np.ndarray:
    """:func:`log_odds` of every column. Only the largest would be imprecise as a part of the total."""
    rows, top = np.arange(len(logits)), logits.argmax(axis=1)
    shifted = np.where(logits == logits[rows, top, None], 0, logits - logits[rows, top, None])
    powers = np.exp(shifted)
    odds = shifted - np.log(powers.sum(axis=1, keepdims=True) - powers)
    odds[rows, top] = log_odds(logits, top)
    return odds


def _are_probabilities(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and np.allclose(values.sum(axis=1), 1, rtol=0, atol=SUM_TOLERANCE))


@np.errstate(divide="ignore")
def logits_of(values: np.ndarray) -> np.ndarray:
    """For (n, classes) logits or probabilities."""
    return np.log(values) if _are_probabilities(values) else values


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def log_odds(logits: np.ndarray, pick: np.ndarray) -> np.ndarray:
    """Against the sum of the other classes, which keeps its precision where the own probability is 1."""
    rows, others = np.arange(len(logits)), logits.copy()
    others[rows, pick] = -np.inf
    top = others.max(axis=1)
    shift = np.where(np.isfinite(top), top, 0)
    return logits[rows, pick] - shift - np.log(np.exp(others - shift[:, None]).sum(axis=1))


def as_numbers(predictions: Any, study: Study, where: str) -> tuple[np.ndarray, bool]:
    """(n, columns) floats, and whether they are the labels' codes, as for predicted classes that are text."""
    is_pandas = isinstance(predictions, pd.Series | pd.DataFrame)
    array = from_polars(from_tensor(predictions))
    array = np.array(array, object) if isinstance(array, list | tuple) else np.asarray(array)
    n, kept = study.rows_given, slice(None) if study.kept is None else study.kept
    if array.ndim not in (1, 2) or len(array) != n or not array.size:
        raise ValueError(
            f"{where} has shape {array.shape}, but labels has {n} rows. One step's predictions must "
            f"be ({n},) or ({n}, classes)."
        )
    if is_pandas and study.index is not None and not predictions.index.equals(study.index):
        raise ValueError(
            f"{where} has another pandas index than features and labels, so their rows may not match. "
            "Align them, or pass plain arrays."
        )
    array = array.reshape(n, -1)[kept]
    if array.dtype.kind in "biufV":
        numbers = array.astype(float)
        if np.ma.isMA(predictions):
            numbers[np.ma.getmaskarray(predictions).reshape(n, -1)[kept]] = np.nan
        return numbers, False
    known = ~pd.isna(array)
    numbers = np.full(array.shape, np.nan)
    if types.infer_dtype(array[known]) in NUMBER_KINDS:
        numbers[known] = array[known]
        return numbers, False
    codes = pd.Index(study.label.levels or (), dtype=object).get_indexer(array[known])
    if array.shape[1] > 1 or (codes < 0).any():
        odd = next((v for v in array[known][codes < 0].tolist() if not isinstance(v, float)), array[known][0])
        raise ValueError(f"{where} must hold real numbers, or a class of labels per row, but has {odd!r}.")
    numbers[known] = codes
    return numbers, True


def column_names(predictions: Any, count: int, study: Study, where: str) -> list[Any]:
    """The class that each column stands for."""
    present, classes, predictions = study.label.levels, study.options.classes, from_polars(predictions)
    if classes is not None and len(classes) != count:
        raise ValueError(f"classes names {len(classes)} columns, but {where} has {count}.")
    if present is None:
        if study.options.output is None:
            raise ValueError(
                f"{where} has {count} columns, but labels are numbers (regression). Choose a column, or "
                f"'all', with output=. If the columns are steps, pass them as (steps, {study.n})."
            )
        return list(classes or range(count))
    if classes is not None:
        unknown = set(present) - set(classes)
        if unknown:
            raise ValueError(f"labels holds {listed(sorted(unknown, key=str))}, which classes does not name.")
        return list(classes)
    named = isinstance(predictions, pd.DataFrame) and not isinstance(predictions.columns, pd.RangeIndex)
    if named and set(present) <= set(predictions.columns):
        return list(predictions.columns)
    if len(declared := study.options.declared or ()) == count:
        return (named and _classes_in_names(predictions.columns, declared)) or list(declared)
    if len(present) == count:
        return (named and _classes_in_names(predictions.columns, present)) or ordered_classes(study)
    # Labels may number the columns, with some absent. If most are absent, the columns are likelier steps.
    if set(present) <= set(range(count)) and (2 * len(present) > count + 1 or count == 2):
        return list(range(count))
    raise ValueError(
        f"{where} has shape ({study.n}, {count}), but labels holds {len(present)} classes. Name the class of "
        f"each column with classes=. If the columns are steps, pass them as ({count}, {study.n})."
        + "".join(
            f" If {odd} marks rows without a label, write {IGNORED} there." for odd in odd_labels(present)
        )
    )


def _classes_in_names(columns: Sequence[Any], classes: Sequence[Any]) -> list[Any] | None:
    """The classes of columns such as ``p_fox`` or ``Fox score``, if each names another one."""
    by_text = {str(name).casefold(): name for name in classes}
    found = []
    for column in (str(column).casefold() for column in columns):
        breaks = [match.start() for match in re.finditer(r"[\W_]|(?<=\D)(?=\d)", column)]
        starts = sorted({0, *breaks, *(at + 1 for at in breaks)})
        pieces = [column[start:stop] for start in starts for stop in [*breaks, len(column)]]
        found += [max(filter(by_text.__contains__, pieces), key=len, default="")]
    return (
        [by_text[text] for text in found]
        if set(found) == set(by_text) and len(by_text) == len(found)
        else None
    )


def ordered_classes(study: Study) -> list[Any]:
    """Those of the labels, in the order that they declare, or else sorted."""
    classes = study.label.levels or ()
    if study.options.declared:
        return [name for name in study.options.declared if name in classes]
    try:
        return sorted(classes)
    except TypeError as error:
        raise ValueError(
            f"labels mixes types ({listed(classes)}), so give their order as classes=."
        ) from error
