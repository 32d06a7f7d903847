"""The default protocol's kernel statistic, and its null. cHSIC and RCoT differ only in their factors.

With Z_c the cross-product of two factors in class c, over sqrt(n_c - 1), and p_c the class's share,

    T = sum_c |Z_c|^2 + w |sum_c sqrt(p_c) Z_c|^2.

The first term gives each class an equal voice, so opposite signs cannot cancel and a rare class counts.
The second adds up what the classes have in common, which the first would lose among many classes.

Each variable has two kernels: a line in its normal quantiles, and a smooth one.
A kernel that sees every shape spreads its attention, and finds a plain trend late. So T is tested for
each of the four pairings, at its own share of alpha. In order, they suit a trend, a spread that grows along
the feature, any curve in the feature, and all the rest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtri

from featrace.independence.kernels import (
    Factor,
    MakeFactor,
    by_pattern,
    centred_factor,
    class_products,
    stack,
)
from featrace.independence.machine import compiled
from featrace.independence.nulls import ShuffleNull, weighted_chisquare_tail
from featrace.independence.registry import Test
from featrace.independence.settings import Settings
from featrace.independence.variables import Pattern, Variable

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
    steps = np.r_[False, pattern.ordered[1:] != pattern.ordered[:-1]]
    steps[pattern.bounds[:-1]] = False
    distinct, sizes = 1 + np.add.reduceat(steps, pattern.bounds[:-1]), smooth.sizes
    ordered = not pattern.categorical and distinct.max() > 2
    quantiles = ndtri(pattern.ordered) if ordered else np.zeros(len(steps))
    trend = centred_factor(quantiles[None], pattern.bounds)
    columns, variance = np.vstack([trend.columns, smooth.columns]), trend.covariances[:, 0, 0]
    return TwoKernels(columns, pattern.bounds, TREND_SHARE * ordered, variance * (distinct == sizes))


@compiled
def unbounded(square: float, size: int) -> float:
    """A squared correlation of untied normal quantiles, as a chi-square with one degree of freedom.

    (size - 1) * square cannot pass size - 1, so even a perfect trend in a rare class would drown in the noise
    of the others. This is Bartlett's form of the likelihood ratio, held finite at a square of 1.
    """
    shrink = 1 - 1 / size
    return -(size - 2.5) * math.log1p(-shrink * square) / shrink


def view_shares(a: TwoKernels, b: TwoKernels) -> np.ndarray:
    """Each view's share of alpha. They add up to 1."""
    return np.outer([a.trend_share, 1 - a.trend_share], [b.trend_share, 1 - b.trend_share]).ravel()


Null = Callable[[np.ndarray], np.ndarray]

# The chi-square limit is used inside these bounds, and shuffling outside them.
FEWEST_ROWS = 100
MOST_WEIGHTS = 400
MOST_EXCESS_KURTOSIS = 0.01


def classwise_test(features: Sequence[Variable], make_factor: MakeFactor, settings: Settings) -> Test:
    """The statistic that it reports is that of the test's own kernel on both sides."""

    @lru_cache(maxsize=2)
    def kernels(pattern: Pattern) -> TwoKernels:
        return with_trend(pattern, make_factor(pattern))

    factors = by_pattern(features, kernels)
    stacked, offsets = stack(features, factors)
    bounds = factors[0].bounds
    weight, variances = pooling_weight(bounds), np.array([factor.untied_variance for factor in factors])
    sharing: dict[TwoKernels, list[int]] = {}
    for index, factor in enumerate(factors):
        sharing.setdefault(factor, []).append(index)

    @lru_cache(maxsize=2)  # outputs without ties have one pattern for the whole run
    def prepare(pattern: Pattern) -> tuple[TwoKernels, list[Null]]:
        output_factor = kernels(pattern)
        return output_factor, [_null(factor, output_factor, settings) for factor in sharing]

    def test(output: Variable) -> tuple[np.ndarray, np.ndarray]:
        factor, nulls = prepare(output.pattern)
        untied = variances * factor.untied_variance
        statistics = _statistics(stacked, offsets, factor.of(output), bounds, weight, untied)
        pvalues = np.empty(len(statistics))
        for members, null in zip(sharing.values(), nulls, strict=True):
            pvalues[members] = null(statistics[members])
        return statistics[:, -1], pvalues

    return test


def pooling_weight(bounds: np.ndarray) -> float:
    """w grows as the first term's noise does, with the effective number of classes. It is 0 for one."""
    shares = np.diff(bounds) / bounds[-1]
    return 0.5 * float(np.sqrt(max(1 / (shares @ shares) - 1, 0)))


def _null(a: TwoKernels, b: TwoKernels, settings: Settings) -> Null:
    """From (cells, views) statistics to one p-value a cell."""
    shares, weight = view_shares(a, b), pooling_weight(a.bounds)
    views = np.flatnonzero(shares)
    pairs = [(a.parts[view // 2], b.parts[view % 2]) for view in views]
    limits = [weights for pair in pairs if (weights := _limit_weights(*pair, weight)) is not None]
    if len(limits) == len(pairs):

        def from_limits(statistics: np.ndarray) -> np.ndarray:
            by_view = np.ascontiguousarray(statistics.T[views])
            tails = np.array([weighted_chisquare_tail(*view) for view in zip(by_view, limits, strict=True)])
            return (tails / shares[views, None]).min(axis=0, initial=1)

        return from_limits

    def shuffled(shuffles: np.ndarray) -> np.ndarray:
        untied = a.untied_variance * b.untied_variance
        return _shuffled(a.columns, b.columns, shuffles, a.bounds, weight, untied)[:, views]

    null = ShuffleNull(shuffled, a.bounds, settings.seed, shares[views])
    return lambda statistics: null.pvalues(statistics[:, views], settings)


def _limit_weights(a: Factor, b: Factor, weight: float) -> np.ndarray | None:
    """The weights of T's chi-square limit, or None where that limit is unsafe or too costly.

    Under shuffling, Z_c has exactly the Kronecker product of the two covariances as its covariance. It is
    far from normal only where both variables rest on a few rows, such as two rare flags.
    """
    (a_values, a_vectors), (b_values, b_vectors) = a.spectrum, b.spectrum
    variances = a_values[:, :, None] * b_values[:, None, :]
    influence = variances.sum(axis=(1, 2))
    excess = influence @ (a.excess_kurtosis * b.excess_kurtosis / a.sizes) / max(influence.sum(), 1e-300)
    strong = variances > 1e-3 * variances.max()
    c, i, j = np.nonzero(strong)
    if a.bounds[-1] < FEWEST_ROWS or len(c) > MOST_WEIGHTS or excess > MOST_EXCESS_KURTOSIS:
        return None
    pooling = weight * a.sizes / a.bounds[-1]
    left, right = a_vectors[c, :, i], b_vectors[c, :, j]
    loading = np.sqrt(pooling[c] * variances[strong])
    form = np.diag(variances[strong]) + loading[:, None] * loading * (left @ left.T) * (right @ right.T)
    weak = (variances * (1 + pooling)[:, None, None])[~strong]  # these matter through their mean alone
    return np.concatenate([np.linalg.eigvalsh(form), weak])


@compiled
def _add_views(
    a: np.ndarray, b: np.ndarray, bounds: np.ndarray, weight: float, untied: np.ndarray, views: np.ndarray
) -> None:
    products = class_products(a, b, bounds)
    pooled = np.zeros((len(a), len(b)))
    own = np.zeros((len(a), len(b)))
    for c in range(len(products)):
        size = bounds[c + 1] - bounds[c]
        share, scale = np.sqrt(size / bounds[-1] / (size - 1)), 1 / (size - 1)
        for i in range(len(a)):
            for j in range(len(b)):
                own[i, j] += scale * products[c, i, j] ** 2
                pooled[i, j] += share * products[c, i, j]
        if untied[c] > 0:
            plain = scale * products[c, 0, 0] ** 2
            own[0, 0] += untied[c] * unbounded(scale * plain / untied[c], size) - plain
    for i in range(len(a)):
        for j in range(len(b)):
            views[2 * (i > 0) + (j > 0)] += own[i, j] + weight * pooled[i, j] ** 2


@compiled
def _statistics(
    stacked: np.ndarray,
    offsets: np.ndarray,
    b: np.ndarray,
    bounds: np.ndarray,
    weight: float,
    untied: np.ndarray,
) -> np.ndarray:
    statistics = np.zeros((len(offsets) - 1, VIEWS))
    for f in range(len(statistics)):
        _add_views(stacked[offsets[f] : offsets[f + 1]], b, bounds, weight, untied[f], statistics[f])
    return statistics


@compiled
def _shuffled(
    a: np.ndarray, b: np.ndarray, shuffles: np.ndarray, bounds: np.ndarray, weight: float, untied: np.ndarray
) -> np.ndarray:
    statistics, moved = np.zeros((len(shuffles), VIEWS)), np.empty_like(b)
    for draw in range(len(shuffles)):
        for j in range(len(b)):
            for row in range(b.shape[1]):
                moved[j, row] = b[j, np.uint32(shuffles[draw, row])]
        _add_views(a, moved, bounds, weight, untied, statistics[draw])
    return statistics
