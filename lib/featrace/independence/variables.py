"""A column on the rows of some strata, with its ranks within each class."""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri

from featrace.base.arguments import stream
from featrace.independence.strata import Strata

MOST_LEVELS = 64
UNCACHED_ROWS = 250_000  # from here on the memory sets the pace, and not the processor
# Ties that take less than this share of the ranks' variance are broken at random: one tie of a tenth of
# a class, say. That costs no power to speak of, and lets the variable use the null that others share.
LIGHT_TIES = 1e-3
Made = TypeVar("Made")


@dataclass(frozen=True)
class Pattern:
    """A variable's sorted values, class by class: all that its null distribution depends on.

    They are mid-ranks on (0, 1), or the codes of categories. Variables without ties share one pattern.
    ``made`` keeps what the tests derive from it, for as long as it lives.
    """

    key: bytes
    ordered: np.ndarray = field(compare=False)
    bounds: np.ndarray = field(compare=False)
    categorical: bool = field(compare=False)
    untied: bool = field(default=False, compare=False)
    made: dict[object, Any] = field(default_factory=dict, compare=False)

    @cached_property
    def distinct(self) -> np.ndarray:
        """How many values each class has."""
        steps = np.r_[False, self.ordered[1:] != self.ordered[:-1]]
        steps[self.bounds[:-1]] = False
        return 1 + np.add.reduceat(steps, self.bounds[:-1])

    def once(self, key: object, make: Callable[["Pattern"], Made]) -> Made:
        if key not in self.made:
            self.made[key] = make(self)
        return self.made[key]


@dataclass(frozen=True, eq=False)
class Fit:
    """A variable's ``values`` on some scale, and the ``residuals`` that the conditions leave of them.

    ``freedom`` counts what the trend spent on several conditions at once.
    """

    values: np.ndarray
    residuals: np.ndarray
    freedom: float = 0

    @cached_property
    def length(self) -> float:
        return max(float(np.linalg.norm(self.residuals)), 1e-12)


@dataclass(frozen=True, eq=False)
class Variable:
    """``values`` follow the strata's rows. ``order`` sorts them within classes, with ties in random order.

    ``varies`` says for each class whether the variable takes more than one value there. Under continuous
    conditions, the values are ranks given those, and come from the ``fit``.
    """

    values: np.ndarray
    order: np.ndarray
    varies: np.ndarray
    pattern: Pattern
    fit: Fit | None = None

    @cached_property
    def places(self) -> np.ndarray:
        """The inverse of ``order``: where each row stands in the pattern."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return places


def as_variable(values: np.ndarray, strata: Strata, *, categorical: bool, is_output: bool) -> Variable:
    """Rank ``values``, which follow the strata's rows, within each class."""
    if categorical:
        values = _pool_rare_levels(values)
    is_flag = ((values == 0) | (values == 1)).all()  # as bytes, those are sorted in one pass
    order = np.argsort(values == 1, kind="stable") if is_flag else np.argsort(values)
    order = order[np.argsort(strata.classes[order], kind="stable")]
    ordered = values[order]
    differs = ordered[1:] != ordered[:-1]
    ranks = ordered if categorical else strata.ranks
    if not differs.all():
        begins_tie = np.r_[True, differs] | (strata.offsets == 0)
        if not categorical:
            ranks = _mid_ranks(np.flatnonzero(begins_tie), strata)
        dense_ranks = np.empty(len(values), np.int64)
        dense_ranks[order] = np.cumsum(begins_tie)
        # Each variable breaks its ties in its own way. With one order for all features and one for all
        # outputs, a seed at which the two happened to match would raise false alarms in every cell.
        order = _ties_in_order(dense_ranks, np.arange(len(values)))
        rng = stream(strata.seed, "ties", is_output, zlib.crc32(order.astype("<i8").tobytes()))
        order = _ties_in_order(dense_ranks, rng.permutation(len(values)))
    varies = ordered[strata.bounds[:-1]] != ordered[strata.bounds[1:] - 1]
    if ranks is strata.ranks:
        untied = Pattern(strata.bounds.tobytes(), ranks, strata.bounds, categorical=False, untied=True)
        pattern = _UNTIED.setdefault(strata, untied)
    else:
        digest = hashlib.sha256(bytes([categorical]) + strata.bounds.tobytes())
        digest.update(ranks.data)
        pattern = Pattern(digest.digest(), ranks, strata.bounds, categorical)
    return Variable(values, order.astype(np.int32) if len(order) >= UNCACHED_ROWS else order, varies, pattern)


_UNTIED: WeakKeyDictionary[Strata, Pattern] = WeakKeyDictionary()


def _ties_in_order(dense_ranks: np.ndarray, tie_order: np.ndarray) -> np.ndarray:
    """A stable argsort. Sorting rank and place as one number is several times faster."""
    n = len(tie_order)
    return tie_order[np.sort(dense_ranks[tie_order] * n + np.arange(n)) % n]


def _mid_ranks(starts: np.ndarray, strata: Strata) -> np.ndarray:
    """``starts`` are the sorted places at which a new value or a new class begins."""
    lengths = np.diff(starts, append=len(strata.rows))
    lost = np.bincount(strata.classes[starts], lengths**3.0 - lengths) / strata.sizes**3.0
    if lost.max() <= LIGHT_TIES:
        return strata.ranks
    return np.repeat(strata.offsets[starts] + lengths / 2, lengths) / strata.sizes[strata.classes]


def _pool_rare_levels(codes: np.ndarray) -> np.ndarray:
    """Number the levels from the commonest down. The rarest share one code, which bounds the cost."""
    _, levels, counts = np.unique(codes, return_inverse=True, return_counts=True)
    place = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(place, MOST_LEVELS - 1)[levels].astype(float)


def normal_quantiles(values: np.ndarray) -> np.ndarray:
    """Those of the values' mid-ranks. SciPy's ranks would take half a second to import."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(counts) - counts / 2) / len(values))[levels]
