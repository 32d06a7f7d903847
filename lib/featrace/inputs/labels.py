"""What labels say beside each row's class: that a row has none, and the order of the classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featrace.inputs.columns import (
    Column,
    as_categories,
    as_column,
    as_series,
    check_complete,
    from_polars,
    is_plain,
)

SMALLEST_CLASS = 4
FEW_VALUES = 10
IGNORED = -100  # torch's losses skip rows with this label, and so do Hugging Face's
_OTHER_MARKS = (-1, -9, -99, -999, -9999, 99, 255, 999, 9999)


@dataclass(frozen=True, eq=False)
class Labels:
    """``column`` holds the rows that have a label, which ``kept`` marks unless they are all. ``declared`` are
    the labels' own categories in their order, and ``remarks`` are notes on the reading, with their kinds.
    """

    column: Column
    kept: np.ndarray | None = None
    declared: tuple[Any, ...] | None = None
    remarks: tuple[tuple[str, str], ...] = ()


def read_labels(labels: Any, task: str = "auto", classes: Sequence[Any] | None = None) -> Labels:
    """A label per row, as classes or as amounts."""
    column, kept = without_ignored(as_label(labels, "labels", task), classes)
    if kept is None:
        remarks = ()
    else:
        why = f"{np.count_nonzero(~kept):,} rows are left out: their label is {IGNORED}, which means none."
        remarks = ((why, "rows left out"),)
    return Labels(column, kept, declared_order(labels) if column.categorical else None, remarks)


def without_ignored(label: Column, classes: Sequence[Any] | None) -> tuple[Column, np.ndarray | None]:
    """The label on the rows that have one, and those as a mask where they are not all."""
    levels = label.levels or ()
    marks = [code for code, level in enumerate(levels) if level in (IGNORED, str(IGNORED))]
    others = [level for code, level in enumerate(levels) if code not in marks]
    if not marks or levels[marks[0]] in (classes or ()) or any(_is_number(v) and v < -1 for v in others):
        return label, None
    if not others:
        raise ValueError(f"Every label is {IGNORED}, which marks a row without one.")
    kept = ~np.isin(label.values, marks)
    codes = label.values[kept]
    return Column(codes - np.searchsorted(marks, codes), tuple(others)), kept


def odd_labels(levels: Sequence[Any]) -> list[Any]:
    """Numbers that some data sets use for "no label", where they stand apart from the classes."""
    if len(levels) < 3 or not all(map(_is_number, levels)):
        return []
    ordered = sorted(levels)
    lowest = [ordered[0]] * (ordered[0] < 0 <= ordered[1])
    highest = [ordered[-1]] * (ordered[-1] > ordered[-2] + 20)
    return [level for level in lowest + highest if level in (IGNORED, *_OTHER_MARKS)]


def declared_order(labels: Any) -> tuple[Any, ...] | None:
    """The categories of a pandas categorical, or of a Polars enum. Polars' categoricals have no order."""
    converted = from_polars(labels)
    kind = (
        converted.dtypes.iloc[0] if isinstance(converted, pd.DataFrame) else getattr(converted, "dtype", None)
    )
    if isinstance(kind, pd.CategoricalDtype) and (kind.ordered or converted is labels):
        return tuple(name for name in kind.categories.tolist() if name != IGNORED)
    return None


def _is_number(level: object) -> bool:
    return isinstance(level, int | float)


def as_label(values: Any, argument: str, task: str = "auto") -> Column:
    """Labels as classes, or as numbers for regression.

    Under ``task="auto"`` floats are numbers, unless they repeat as classes do. Every other type is classes.
    """
    if task != "regression" and is_plain(values, "biu"):
        return as_categories(values, argument)
    series = as_series(values, argument)
    classes = as_categories(series, argument)
    check_complete(classes.missing, argument)
    if task == "auto":
        floats = pd.api.types.infer_dtype(series) in ("floating", "mixed-integer-float", "decimal")
        counts = np.bincount(classes.values.astype(int))
        repeated = counts[counts >= SMALLEST_CLASS].sum() >= 0.9 * len(series)
        few_whole = floats and len(counts) <= FEW_VALUES and (series == series // 1).all()
        task = "regression" if floats and not (repeated or few_whole) else "classification"
    if task == "classification":
        return classes
    numbers = as_column(series, argument)
    if numbers.categorical:
        raise ValueError(f"{argument} must be numbers for task='regression', but holds {series.iloc[0]!r}.")
    return numbers
