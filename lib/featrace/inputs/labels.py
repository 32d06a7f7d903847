"""Labels, read once: classes or amounts, the rows that have none, and the order of the classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from featrace.base.messages import listed
from featrace.inputs.columns import Column, as_categories, as_column, as_series, check_complete, from_polars

SMALLEST_CLASS = 4
FEW_VALUES = 10
IGNORED = -100  # torch's losses skip rows with this label, and so do Hugging Face's
UNLABELLED = -1  # as in scikit-learn's semi-supervised models, and in many data sets
_MARKS = {spell(mark): mark for mark in (IGNORED, UNLABELLED) for spell in (int, str)}
_OTHER_MARKS = (-9, -99, -999, -9999, 99, 255, 999, 9999)


@dataclass(frozen=True, eq=False)
class Labels:
    """``column`` holds the rows that have a label, which ``kept`` marks unless they are all. The others have
    one of the ``marks``. ``declared`` are the labels' own categories in their order, and ``remarks`` are
    notes on the reading, with their kinds.
    """

    column: Column
    kept: np.ndarray | None
    marks: tuple[Any, ...]
    declared: tuple[Any, ...] | None
    remarks: tuple[tuple[str, str], ...]


def read_labels(
    labels: Any, task: str = "auto", classes: Sequence[Any] | None = None, outputs: np.ndarray | None = None
) -> Labels:
    """A label per row. Whatever ``classes`` names is a class.

    A model's (n, columns) ``outputs`` settle what the labels alone leave open: whether -1 is a class, and
    whether whole numbers are amounts.
    """
    series = as_series(labels, "labels")
    column, remarks = as_categories(series, "labels"), []
    check_complete(column.missing, "labels")
    respelled = {} if types.is_numeric_dtype(series) else _stray_spellings(column, classes or ())
    if respelled:
        series = series.astype(object).replace(respelled)
        column = as_categories(series, "labels")
        pairs = "; ".join(f"{stray!r} is read as {usual!r}" for stray, usual in list(respelled.items())[:5])
        why = (
            f"Some labels differ only in letter case or spaces: {pairs}. To part them, name both in classes=."
        )
        remarks.append((why, "odd label"))
    marks, kept = _marks(column, task, classes or (), outputs), None
    if marks:
        kept = ~series.isin(marks).to_numpy(bool)
        if not kept.any():
            raise ValueError(f"Every label is {listed(marks)}, which marks a row without one.")
        series, outputs = series[kept], None if outputs is None else outputs[kept]
        column = as_categories(series, "labels")
        why = f"{(~kept).sum():,} rows are left out: their label is {listed(marks)}, which means none."
        remarks.append((why, "rows left out"))
    if task == "auto" and classes is not None and set(column.levels or ()) <= set(classes):
        task = "classification"
    label = _for_task(series, column, "labels", task, outputs)
    declared = _declared_order(labels, {*marks, IGNORED, *respelled}) if label.categorical else None
    return Labels(label, kept, marks, declared, tuple(remarks))


def sorted_classes(classes: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(classes, key=lambda name: (isinstance(name, str), name)))


def spelling_key(name: Any) -> Any:
    """What the spellings of one class have in common."""
    return " ".join(name.split()).casefold() if isinstance(name, str) else name


def _stray_spellings(column: Column, classes: Sequence[Any]) -> dict[str, str]:
    """Each with its usual one. Letters and genotypes, such as a and A, differ unless one is rare."""
    sizes = zip(column.levels or (), np.bincount(column.values.astype(int)).tolist(), strict=True)
    counts = {name: size for name, size in sizes if isinstance(name, str)}
    usual = {spelling_key(name): name for name in [*sorted(counts, key=counts.__getitem__), *classes]}
    named, strays = set(classes), {}
    for name, count in counts.items():
        if (other := usual[spelling_key(name)]) != name and name not in named:
            is_short = len(name.strip()) <= 2 and name.strip() != other.strip()
            if not is_short or count < 0.02 * counts.get(other, np.inf):
                strays[name] = other
    return strays


def _marks(column: Column, task: str, classes: Sequence[Any], outputs: np.ndarray | None) -> tuple[Any, ...]:
    """Those of the labels -100 and -1 that mark a row without one."""
    levels, marks = column.levels or (), []
    found = {_MARKS[name]: at for at, name in enumerate(levels) if name in _MARKS and name not in classes}
    if not found:
        return ()
    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").to_numpy(float)
    if IGNORED in found and not (np.delete(numbers, found[IGNORED]) < IGNORED / 2).any():
        marks.append(levels[found[IGNORED]])
    others = np.delete(numbers, list(found.values()))
    if UNLABELLED not in found or (others < 0).any():
        return tuple(marks)
    if classes:
        return (*marks, levels[found[UNLABELLED]])
    if len(others) < 2 or (task == "regression" and len(others) < FEW_VALUES):  # such as -1 and +1
        return tuple(marks)
    if outputs is None and set(others) == {0, 1}:
        raise ValueError(
            "labels holds -1, 0 and 1, which could be three classes, or two with -1 for rows without a "
            f"label. Add 1 to three classes or name them in classes=, or write {IGNORED} for no label."
        )
    is_class = outputs is not None and _predicts_minus_one(
        outputs, numbers[column.values.astype(int)], others
    )
    return tuple(marks) if is_class else (*marks, levels[found[UNLABELLED]])


def _predicts_minus_one(outputs: np.ndarray, labels: np.ndarray, others: np.ndarray) -> bool:
    """Whether a model knows -1 as a class, beside the ``others``."""
    if outputs.shape[1] > 1:
        return outputs.shape[1] == len(others) + 1 and not (others > len(others) - 1).any()
    scores = pd.to_numeric(pd.Series(outputs[:, 0]), errors="coerce").astype(float)
    if (scores.dropna() % 1 == 0).all():
        return bool((scores == UNLABELLED).any())
    # Unlabelled rows are a mix of the classes. A class of its own lies below them on the model's scale.
    marked, lowest, highest = (scores[labels == label] for label in (UNLABELLED, others.min(), others.max()))
    return bool(marked.median() < lowest.quantile(0.25) and lowest.median() < highest.median())


def odd_labels(levels: Sequence[Any]) -> list[Any]:
    """Other numbers that some data sets use for "no label", where they stand apart from the classes."""
    if len(levels) < 3 or not all(isinstance(level, int | float) for level in levels):
        return []
    ordered = sorted(levels)
    lowest = [ordered[0]] * (ordered[0] < 0 <= ordered[1])
    highest = [ordered[-1]] * (ordered[-1] > ordered[-2] + 20)
    return [level for level in lowest + highest if level in _OTHER_MARKS]


def _declared_order(labels: Any, no_classes: set[Any]) -> tuple[Any, ...] | None:
    """The categories of a pandas categorical, or of a Polars enum. Polars' categoricals have no order."""
    converted = from_polars(labels)
    kind = (
        converted.dtypes.iloc[0] if isinstance(converted, pd.DataFrame) else getattr(converted, "dtype", None)
    )
    if isinstance(kind, pd.CategoricalDtype) and (kind.ordered or converted is labels):
        return tuple(name for name in kind.categories.tolist() if name not in no_classes)
    return None


def as_label(values: Any, argument: str) -> Column:
    """A condition of any kind, in which every value counts: classes, or amounts."""
    series = as_series(values, argument)
    classes = as_categories(series, argument)
    check_complete(classes.missing, argument)
    return _for_task(series, classes, argument, "auto", None)


def _for_task(
    series: pd.Series, classes: Column, argument: str, task: str, outputs: np.ndarray | None
) -> Column:
    if task == "classification" or (task == "auto" and not _are_amounts(series, classes, outputs)):
        return classes
    numbers = as_column(series, argument)
    if numbers.categorical:
        raise ValueError(f"{argument} must be numbers for task='regression', but holds {series.iloc[0]!r}.")
    return numbers


def _are_amounts(series: pd.Series, classes: Column, outputs: np.ndarray | None) -> bool:
    """Numbers are classes if they repeat as classes do, or if they are whole and number a model's classes."""
    kind = types.infer_dtype(series)
    if kind not in ("integer", "floating", "mixed-integer-float", "decimal"):
        return False
    levels, counts = np.array(classes.levels, float), np.bincount(classes.values.astype(int))
    repeated = counts[counts >= SMALLEST_CLASS].sum() >= 0.9 * len(series)
    if (levels != np.floor(levels)).any():
        return not repeated
    if len(levels) <= FEW_VALUES or (repeated and len(levels) <= 100):
        return False
    unlike_classes = not repeated and (kind != "integer" or np.ptp(levels) > 1.2 * len(levels))
    if outputs is None:
        return bool(unlike_classes)
    if outputs.shape[1] > 1 or outputs.dtype == object:
        return bool(unlike_classes and outputs.shape[1] < len(levels) and kind != "integer")
    predicted, labels = pd.Series(outputs[:, 0], dtype=float), pd.Series(levels[classes.values.astype(int)])
    if (predicted.dropna() % 1 == 0).all():  # predicted classes are often exactly right, and amounts seldom
        return bool(unlike_classes and (predicted == labels).mean() < 0.2)
    return bool(unlike_classes or predicted.rank().corr(labels.rank()) > 0.3)
