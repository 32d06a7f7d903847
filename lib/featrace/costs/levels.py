"""A column as a few levels: its own values, or ranges of its numbers. A gap is a level too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featrace.base.messages import shortened
from featrace.inputs.columns import Column
from featrace.inputs.labels import FEW_VALUES

RARE = 10  # categories with fewer rows count as one
MISSING, POOLED = "missing", "rare categories"


@dataclass(frozen=True, eq=False)
class Levels:
    """``codes`` point into ``names``. The first ``ordered`` levels are rising ranges."""

    codes: np.ndarray
    names: list[object]
    ordered: int = 0

    def __len__(self) -> int:
        return len(self.names)


def is_discrete(column: Column) -> bool:
    return column.categorical or len(pd.unique(column.values[~column.missing])) <= FEW_VALUES


def levels_of(column: Column, ranges: int, *, pool: bool = True) -> Levels:
    """Numbers with many values are cut into at most so many ``ranges``, with about equally many rows."""
    known = ~column.missing
    values, place, counts = np.unique(column.values[known], return_inverse=True, return_counts=True)
    names: list[object]
    if column.levels is not None:
        rare = (counts < RARE) & (len(counts) > 2) & pool
        names = [column.levels[int(value)] for value in values[~rare]] + [POOLED] * bool(rare.any())
        codes, ordered = np.where(rare, len(names) - 1, np.cumsum(~rare) - 1), 0
    elif len(values) <= FEW_VALUES:
        names, codes, ordered = [_number(value) for value in values], np.arange(len(values)), 0
    else:
        middles = (np.cumsum(counts) - counts / 2) / counts.sum()  # equal values share a range
        _, firsts, codes = np.unique((middles * ranges).astype(int), return_index=True, return_inverse=True)
        lasts = np.r_[firsts[1:], len(values)] - 1
        names = [_range(low, high) for low, high in zip(values[firsts], values[lasts], strict=True)]
        ordered = len(names)
    all_codes = np.full(len(known), len(names))
    all_codes[known] = codes[place]
    return Levels(all_codes, names + [MISSING] * (not known.all()), ordered)


def crossed(parts: Sequence[Levels]) -> Levels:
    """A level for each combination that occurs, named by a tuple of its parts."""
    if len(parts) == 1:
        return parts[0]
    codes = np.zeros(len(parts[0].codes), np.int64)
    for part in parts:
        _, rows, codes = np.unique(codes * len(part) + part.codes, return_index=True, return_inverse=True)
    return Levels(codes, [tuple(part.names[part.codes[row]] for part in parts) for row in rows])


def described(features: Sequence[object], level: object) -> str:
    """As in "age = 20 to 35, sex = female"."""
    parts = level if len(features) > 1 and isinstance(level, tuple) else (level,)
    return ", ".join(f"{name} = {shortened(part, 60)}" for name, part in zip(features, parts, strict=True))


def classes_of(label: Column, ranges: int) -> Levels:
    """The label's classes, with their own codes. A regression's label is cut into ranges."""
    if label.levels is None:
        return levels_of(label, ranges)
    return Levels(label.values.astype(int), list(label.levels))


def _number(value: float) -> float:
    return int(value) if value.is_integer() else float(value)


def _range(low: float, high: float) -> str:
    """With as many digits as it takes to tell the ends apart."""
    for digits in range(3, 18):
        ends = [np.format_float_positional(end, digits, fractional=False, trim="-") for end in (low, high)]
        if ends[0] != ends[1]:
            return " to ".join(ends)
    return str(_number(low))
