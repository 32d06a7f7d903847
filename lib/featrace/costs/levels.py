"""A column as a few levels: its own values, or ranges of its numbers. A missing value is a level too."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from featrace.base.messages import shortened
from featrace.inputs.columns import Column
from featrace.inputs.labels import FEW_VALUES

RARE = 10  # categories with fewer rows count as one
FEWEST_NAMED = 5  # A number that fewer rows have is not shown, as it could identify someone.
MISSING, POOLED = "missing", "rare categories"


@dataclass(frozen=True, eq=False)
class Levels:
    """``codes`` point into ``names``. The first ``ordered`` levels are rising ranges."""

    codes: np.ndarray
    names: list[object]
    ordered: int = 0

    def __len__(self) -> int:
        return len(self.names)


@lru_cache(maxsize=2)  # One column is cut in several ways in a row, and sorting it takes most of that time.
def _distinct(column: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its values in order, how many rows have each, and each row's place. Missing ones come last."""
    values, place, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    known = np.count_nonzero(~np.isnan(values))
    return values[:known], counts[:known], place


def is_discrete(column: Column) -> bool:
    return column.categorical or len(_distinct(column)[0]) <= FEW_VALUES


def levels_of(column: Column, ranges: int | Sequence[float], *, pool: bool = True) -> Levels:
    """Numbers with many values are cut into at most so many equal ``ranges``, or at these quantiles."""
    values, counts, place = _distinct(column)
    names: list[object]
    if column.levels is not None:
        rare = (counts < RARE) & (len(counts) > 2) & pool
        names = [column.levels[int(value)] for value in values[~rare]] + [POOLED] * bool(rare.any())
        codes, ordered = np.where(rare, len(names) - 1, np.cumsum(~rare) - 1), 0
    elif len(values) <= FEW_VALUES:
        shown = (counts >= FEWEST_NAMED) | np.isin(values, [0, 1])
        names = [_number(value) if shown[at] else f"rare value {at + 1}" for at, value in enumerate(values)]
        codes, ordered = np.arange(len(values)), 0
    else:
        middles = (np.cumsum(counts) - counts / 2) / counts.sum()  # equal values share a range
        edges = np.arange(1, ranges) / ranges if isinstance(ranges, int) else np.array(ranges)
        firsts = np.unique([0, *np.searchsorted(middles, edges), len(values)])
        names = _range_names(
            values[firsts[:-1]], values[firsts[1:] - 1], np.add.reduceat(counts, firsts[:-1])
        )
        codes, ordered = np.repeat(np.arange(len(names)), np.diff(firsts)), len(names)
    has_missing = bool(counts.sum() < len(place))
    return Levels(np.append(codes, len(names))[place], names + [MISSING] * has_missing, ordered)


def repeats(column: Column) -> bool:
    """Whether a column of numbers could be ids: its values recur, and whole ones need to do so less often."""
    values, counts, _ = _distinct(column)
    return counts.mean() >= RARE or (counts.mean() >= 3 and not (values % 1).any())


def jumps(column: Column, classes: np.ndarray) -> bool:
    """Whether the classes' shares jump from one number to the next, as they do for ids and not for ages.

    This is Pearson's chi-square test of value against class, within each run of four neighbouring values.
    On many rows it would notice a steep but smooth trend too, so the jumps must also be of some size.
    """
    known = ~column.missing
    value, classes = _distinct(column)[2][known], classes[known]
    run = value // 4

    def rows_like(codes: np.ndarray) -> np.ndarray:
        codes = pd.factorize(codes)[0]
        return np.bincount(codes)[codes]

    of_value, of_class = rows_like(value), rows_like(run * len(known) + classes)
    expected = of_value * of_class / rows_like(run)
    statistic = (rows_like(value * len(known) + classes) / expected - 1).sum()
    freedom = (np.bincount(run, 1 / of_value) - 1) @ (np.bincount(run, 1 / of_class) - 1)
    return bool(
        freedom > 0.5 and statistic - freedom > 0.005 * len(value) and chdtrc(freedom, statistic) < 0.001
    )


def named(column: Column) -> Column:
    """Each number as a category."""
    codes, values = pd.factorize(column.values)
    return Column(np.where(codes < 0, np.nan, codes), tuple(map(_number, values)))


def crossed(factors: Sequence[Levels]) -> Levels:
    """A level for each combination that occurs, named by a tuple of the factors' levels."""
    if len(factors) == 1:
        return factors[0]
    codes = np.zeros(len(factors[0].codes), np.int64)
    for each in factors:
        _, rows, codes = np.unique(codes * len(each) + each.codes, return_index=True, return_inverse=True)
    return Levels(codes, [tuple(each.names[each.codes[row]] for each in factors) for row in rows])


def described(features: Sequence[object], level: object) -> str:
    """As in "age = 20 to 35, sex = female"."""
    values = level if len(features) > 1 and isinstance(level, tuple) else (level,)
    text = ", ".join(f"{name} = {shortened(each, 60)}" for name, each in zip(features, values, strict=True))
    return text.replace(" = up to ", " up to ")


def classes_of(label: Column, ranges: int) -> Levels:
    """The label's classes, with their own codes. A regression's label is cut into ranges."""
    if label.levels is None:
        return levels_of(label, ranges)
    return Levels(label.values.astype(int), list(label.levels))


def _number(value: float) -> float:
    return int(value) if value.is_integer() else float(value)


def _range_names(lows: np.ndarray, highs: np.ndarray, rows: np.ndarray) -> list[object]:
    """The least and the greatest value are one row's, so words stand for them."""
    names = [_range(low, high) for low, high in zip(lows, highs, strict=True)]
    if " to " in names[0]:
        names[0] = "up to " + names[0].split(" to ")[1]
    if " to " in names[-1]:
        names[-1] = names[-1].split(" to ")[0] + " or more"
    return [name if rows[at] >= FEWEST_NAMED else f"rare range {at + 1}" for at, name in enumerate(names)]


def _range(low: float, high: float) -> str:
    """With as many digits as it takes to tell the ends apart."""
    for digits in range(3, 18):
        ends = [np.format_float_positional(end, digits, fractional=False, trim="-") for end in (low, high)]
        if ends[0] != ends[1]:
            return " to ".join(ends)
    return str(_number(low))
