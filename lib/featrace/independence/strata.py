"""What a test conditions on, and the rows it uses, laid out class by class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from featrace.base.arguments import stream
from featrace.inputs.columns import Column
from featrace.inputs.labels import FEW_VALUES, SMALLEST_CLASS

MOST_ROWS_LOST = 0.2
PAPER_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Conditions:
    """The label, further variables to condition on, and ids of rows that belong together.

    Where ``sampled``, and under the ``paper``'s protocol, one row stands for each group. With ``gaps``, the
    default protocol also tests whether a feature's value is missing.
    """

    label: Column
    given: Sequence[Column] = ()
    groups: Column | None = None
    sampled: bool = False
    paper: bool = False
    gaps: bool = True

    @cached_property
    def units(self) -> np.ndarray | None:
        """A number for each row's group, or None where every row that is used stands alone."""
        if self.groups is None or self.sampled or self.paper:
            return None
        rows = np.arange(len(self.groups.values))
        units = pd.factorize(np.where(self.groups.missing, -1 - rows, self.groups.values))[0]
        return units if units.max(initial=0) + 1 < len(units) else None

    @cached_property
    def classes(self) -> np.ndarray:
        """A number for each combination of the label's class and the discrete conditions."""
        return _crossed([column for column, discrete in self._kinds if discrete], len(self.label.values))

    @cached_property
    def continuous(self) -> np.ndarray:
        """The other conditions, as (rows, conditions)."""
        columns = [column.values for column, discrete in self._kinds if not discrete]
        return np.array(columns).reshape(len(columns), len(self.label.values)).T

    @cached_property
    def complete(self) -> np.ndarray:
        """Rows in which every condition is known."""
        return ~np.any([column.missing for column, _ in self._kinds], axis=0)

    @cached_property
    def _kinds(self) -> list[tuple[Column, bool]]:
        """Numbers with few values split the classes too, unless that would leave many rows in tiny ones."""
        kinds = [(self.label, self.label.categorical), *((c, _is_discrete(c)) for c in self.given)]
        for index in range(len(kinds) - 1, 0, -1):
            classes = _crossed([column for column, discrete in kinds if discrete], len(self.label.values))
            if np.mean(np.bincount(classes)[classes] < SMALLEST_CLASS) <= MOST_ROWS_LOST:
                break
            if len(kinds[index][0].levels or ()) <= 2:
                kinds[index] = kinds[index][0], False
        return kinds


@dataclass(frozen=True, eq=False)
class Strata:
    """``rows[bounds[c]:bounds[c + 1]]`` are the rows of class c, sorted by their random ``keys``.

    Any first rows of a class are therefore a random sample of it. ``units`` numbers their groups, if any.
    """

    rows: np.ndarray
    bounds: np.ndarray
    keys: np.ndarray
    seed: int
    units: np.ndarray | None = None

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    @cached_property
    def classes(self) -> np.ndarray:
        """The class of each position, in the narrowest type, which NumPy sorts fastest."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self.sizes))), self.sizes)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each position's place within its class."""
        return np.arange(len(self.rows)) - self.bounds[self.classes]

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each position's mid-rank within its class, on (0, 1)."""
        return (self.offsets + 0.5) / self.sizes[self.classes]


def independent_rows(conditions: Conditions, seed: int) -> np.ndarray:
    """The complete rows, and of each group a single one, as a mask.

    Rows of one group may depend on each other in any way, so a test that knows nothing of groups gets one. It
    is drawn without a look at features or outputs, and favours rare classes. A row with no id is its own
    group.
    """
    if conditions.groups is None:
        return conditions.complete
    n, ids = len(conditions.complete), conditions.groups.values
    race = stream(seed, "groups").exponential(size=n) * np.bincount(conditions.classes)[conditions.classes]
    order = np.argsort(np.where(conditions.complete, race, np.inf))
    chosen = np.isnan(ids)
    chosen[order[np.unique(ids[order], return_index=True)[1]]] = True
    return chosen & conditions.complete


def used_rows(conditions: Conditions, seed: int) -> np.ndarray:
    """The rows that the tests start from, as a mask."""
    return independent_rows(conditions, seed) if conditions.units is None else conditions.complete


def class_sizes(classes: np.ndarray, usable: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
    """How many usable rows each class has, or how many groups."""
    size, members = classes.max(initial=0) + 1, classes[usable]
    return np.bincount(
        members if units is None else pd.unique(units[usable] * size + members) % size, minlength=size
    )


def stratify(classes: np.ndarray, usable: np.ndarray, seed: int, units: np.ndarray | None = None) -> Strata:
    """Lay out the usable rows by class, leaving out classes that are too small to test."""
    large = class_sizes(classes, usable, units) >= SMALLEST_CLASS
    rows = np.flatnonzero(usable & large[classes])
    keys = stream(seed, "rows").random(len(classes))
    rows = rows[np.argsort(keys[rows])]
    rows = rows[np.argsort(classes[rows].astype(np.min_scalar_type(len(large))), kind="stable")]
    bounds = bounds_of(class_sizes(classes, usable)[large])
    return Strata(rows, bounds, keys[rows], seed, None if units is None else units[rows])


def random_sample_sizes(strata: Strata, rows: int = PAPER_ROWS) -> np.ndarray:
    """How many rows each class has in a random sample. A class enters with its smallest testable size."""
    if len(strata.rows) <= rows:
        return strata.sizes
    entry = strata.keys[strata.bounds[:-1] + SMALLEST_CLASS - 1]
    keys = np.maximum(strata.keys, entry[strata.classes])
    drawn = keys <= np.partition(keys, rows - 1)[rows - 1]
    return np.bincount(strata.classes[drawn], minlength=len(strata.sizes))


def bounds_of(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def slices(bounds: np.ndarray) -> Iterator[slice]:
    return (slice(start, stop) for start, stop in pairwise(bounds.tolist()))


def class_means(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Means over the last axis, one per class."""
    return np.add.reduceat(values, bounds[:-1], axis=-1) / np.diff(bounds)


def center_classes(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Subtract each class's mean along the last axis."""
    return values - np.repeat(class_means(values, bounds), np.diff(bounds), axis=-1)


def _crossed(columns: Sequence[Column], n: int) -> np.ndarray:
    codes = np.zeros(n, np.int64)
    for column in columns:
        values, distinct = pd.factorize(column.values, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + values)[0] if codes.any() else values
    return codes


def _is_discrete(column: Column) -> bool:
    return column.categorical or len(np.unique(column.values[~column.missing])) <= FEW_VALUES
