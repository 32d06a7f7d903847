"""Four views of a dependence, from two kernels a side: a line in the normal scores, and a smooth one.

A kernel that sees every shape spreads its attention, and finds a plain trend late. So each pairing of the two
kernels is tested at its own share of alpha. In order, they suit a trend, a spread that grows along the
feature, any curve in the feature, and all the rest.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from featrace.independence.compiled import compiled
from featrace.independence.factors import Factor, centred_factor
from featrace.independence.variables import Pattern

VIEWS = 4
TREND_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class TwoKernels(Factor):
    """The first row is the linear kernel's factor, and the others are the smooth one's.

    ``untied_variance`` is the first row's variance in each class without ties, and 0 in the others.
    """

    trend_share: float
    untied_variance: np.ndarray

    @cached_property
    def parts(self) -> tuple[Factor, Factor]:
        return Factor(self.columns[:1], self.bounds), Factor(self.columns[1:], self.bounds)


def with_trend(pattern: Pattern, smooth: Factor) -> TwoKernels:
    """Categories have no trend, and on two values it is the smooth kernel again. Both get zeros."""
    steps = np.r_[False, pattern.scores[1:] != pattern.scores[:-1]]
    steps[pattern.bounds[:-1]] = False
    distinct, sizes = 1 + np.add.reduceat(steps, pattern.bounds[:-1]), smooth.sizes
    ordered = not pattern.categorical and distinct.max() > 2
    scores = ndtri(pattern.scores) if ordered else np.zeros(len(steps))
    trend = centred_factor(scores[None], pattern.bounds)
    columns, variance = np.vstack([trend.columns, smooth.columns]), trend.covariances[:, 0, 0]
    return TwoKernels(columns, pattern.bounds, TREND_SHARE * ordered, variance * (distinct == sizes))


@compiled
def unbounded(square: float, size: int) -> float:
    """A squared correlation of untied normal scores, as a chi-square with one degree of freedom.

    (size - 1) * square cannot pass size - 1, so even a perfect trend in a rare class would drown in the noise
    of the others. This is Bartlett's form of the likelihood ratio, held finite at a square of 1.
    """
    shrink = 1 - 1 / size
    return -(size - 2.5) * math.log1p(-shrink * square) / shrink


def view_shares(a: TwoKernels, b: TwoKernels) -> np.ndarray:
    """Each view's share of alpha. They add up to 1."""
    return np.outer([a.trend_share, 1 - a.trend_share], [b.trend_share, 1 - b.trend_share]).ravel()
