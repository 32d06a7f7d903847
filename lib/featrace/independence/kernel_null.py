"""The test on the statistic of :mod:`kernel_test`, by its chi-square limit or by shuffling."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from featrace.base.machine import compiled
from featrace.independence.kernel_test import (
    TwoKernels,
    pooling_weight,
    view_shares,
    view_statistics,
    with_trend,
)
from featrace.independence.kernels import Factor, MakeFactor, by_pattern, class_products, stack
from featrace.independence.nulls import Draw, ShuffleNull, samples, shuffles, weighted_chisquare_tail
from featrace.independence.registry import Test
from featrace.independence.settings import Settings
from featrace.independence.strata import bounds_of
from featrace.independence.variables import Pattern, Variable

Null = Callable[[np.ndarray], np.ndarray]

# The chi-square limit is used inside these bounds, and shuffling outside them.
FEWEST_ROWS = 100
MOST_WEIGHTS = 400
MOST_EXCESS_KURTOSIS = 0.01
# With more weights than that, the limit serves only where shuffling is slow and nearly all classes are large.
MANY_ROWS, LARGE_CLASS, MOST_SMALL_CLASSES = 20_000, 30, 0.05
RARE_SHARE = 0.25  # of the rows lie outside each class's largest tie
SHUFFLED_VALUES = 2**18  # at once


def classwise_test(
    features: Sequence[Variable], kernel: object, make_factor: MakeFactor, settings: Settings
) -> Test:
    """It reports the statistic of the test's own kernel on both sides, which ``kernel`` names."""

    def kernels(pattern: Pattern) -> TwoKernels:
        return pattern.once(kernel, lambda _: with_trend(pattern, make_factor(pattern)))

    factors = by_pattern(features, kernels)
    stacked, offsets = stack(features, factors, settings.workers)
    bounds, variances = factors[0].bounds, np.array([factor.untied_variance for factor in factors])
    sharing: dict[TwoKernels, list[int]] = {}
    for index, factor in enumerate(factors):
        sharing.setdefault(factor, []).append(index)

    @lru_cache(maxsize=2)  # outputs without ties have one pattern for the whole run
    def prepare(pattern: Pattern) -> tuple[TwoKernels, list[Null]]:
        b = kernels(pattern)
        return b, [
            _shared_null(features[at[0]].pattern, a, pattern, b, settings) for a, at in sharing.items()
        ]

    def test(output: Variable) -> tuple[np.ndarray, np.ndarray]:
        factor, nulls = prepare(output.pattern)
        products = class_products(stacked, factor.of(output), bounds)
        statistics = view_statistics(products, offsets, bounds, variances * factor.untied_variance)
        pvalues = np.empty(len(statistics))
        for members, null in zip(sharing.values(), nulls, strict=True):
            pvalues[members] = null(statistics[members])
        return statistics[:, -1], pvalues

    return test


def _shared_null(feature: Pattern, a: TwoKernels, output: Pattern, b: TwoKernels, settings: Settings) -> Null:
    """That of two variables without ties serves every batch of features."""
    if feature is output:
        return output.once((a, settings), lambda _: _null(feature, a, b, settings))
    return _null(feature, a, b, settings)


def _null(feature: Pattern, a: TwoKernels, b: TwoKernels, settings: Settings) -> Null:
    """From (cells, views) statistics to one p-value a cell."""
    shares, weight = view_shares(a, b), pooling_weight(a.bounds)
    views, limits = np.flatnonzero(shares), []
    for view in views[::-1]:  # the last is the likeliest to have no limit
        if (weights := _limit_weights(a.kernels[view // 2], b.kernels[view % 2], weight)) is None:
            null = ShuffleNull(_shuffler(feature, a, b, views), settings.seed, shares[views])
            return lambda statistics: null.pvalues(statistics[:, views], settings)
        limits.append((view, weights))

    def from_limits(statistics: np.ndarray) -> np.ndarray:
        tails = [weighted_chisquare_tail(statistics[:, view], w) / shares[view] for view, w in limits]
        return np.min(tails, axis=0, initial=1)

    return from_limits


def _limit_weights(a: Factor, b: Factor, weight: float) -> np.ndarray | None:
    """The weights of T's chi-square limit, or None where that limit is unsafe or too costly.

    Under shuffling, Z_c has exactly the Kronecker product of the two covariances as its covariance. It is
    far from normal only where both variables rest on a few rows, such as two rare flags.
    """
    (a_values, a_vectors), (b_values, b_vectors) = a.spectrum, b.spectrum
    variances = a_values[:, :, None] * b_values[:, None, :]
    influence = variances.sum(axis=(1, 2))
    excess = influence @ (a.excess_kurtosis * b.excess_kurtosis / a.sizes) / max(influence.sum(), 1e-300)
    if a.bounds[-1] < FEWEST_ROWS or excess > MOST_EXCESS_KURTOSIS:
        return None
    strong = variances > 1e-3 * variances.max()
    c, i, j = np.nonzero(strong)
    if len(c) > MOST_WEIGHTS:
        large = a.bounds[-1] >= MANY_ROWS and np.mean(a.sizes < LARGE_CLASS) <= MOST_SMALL_CLASSES
        return _weights_of_many_classes(a, b, variances.ravel(), weight) if large else None
    pooling = weight * a.sizes / a.bounds[-1]
    left, right = a_vectors[c, :, i], b_vectors[c, :, j]
    loading = np.sqrt(pooling[c] * variances[strong])
    form = np.diag(variances[strong]) + loading[:, None] * loading * (left @ left.T) * (right @ right.T)
    weak = (variances * (1 + pooling)[:, None, None])[~strong]  # these matter through their mean alone
    return np.concatenate([np.linalg.eigvalsh(form), weak])


def _weights_of_many_classes(a: Factor, b: Factor, variances: np.ndarray, weight: float) -> np.ndarray:
    """The pooled term lifts the few weights along which all classes move together, and leaves the others.

    That is exact where the classes have one covariance. Otherwise the mean still is (Rayleigh and Ritz).
    """

    def mean_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        outer = np.tensordot(left * (a.sizes / a.bounds[-1])[:, None, None], right, (0, 0))
        return outer.transpose(0, 2, 1, 3).reshape(len(a.columns) * len(b.columns), -1)

    pooled, vectors = np.linalg.eigh(mean_product(a.covariances, b.covariances))
    kept = pooled > 1e-6 * pooled.max()
    basis = vectors[:, kept] / np.sqrt(pooled[kept])
    own = basis.T @ mean_product(a.covariances @ a.covariances, b.covariances @ b.covariances) @ basis
    lifted = np.linalg.eigvalsh(own + weight * np.diag(pooled[kept]))
    others = variances[variances > 1e-6 * variances.max()]
    return np.concatenate([lifted, others * (variances.sum() - own.trace()) / others.sum()])


def _shuffler(feature: Pattern, a: TwoKernels, b: TwoKernels, views: np.ndarray) -> Draw:
    """Draws of some ``views``."""
    bounds, untied, rank = a.bounds, a.untied_variance * b.untied_variance, len(b.columns)
    usual = (bounds[:-1] + bounds[1:]) // 2  # a value that most rows have covers the middle
    unusual = feature.ordered != np.repeat(feature.ordered[usual], a.sizes)
    counts = np.add.reduceat(unusual, bounds[:-1])
    # Where a feature mostly has one value, as a word does, only the partners of its other rows are drawn.
    is_flag = len(a.columns) == 2 and not feature.categorical
    rare = is_flag or unusual.mean() <= RARE_SHARE
    columns, taken, constant = a.columns, bounds, np.zeros((len(usual), 1, 1, 1))
    if rare:
        columns = a.columns[:, unusual] - np.repeat(a.columns[:, usual], counts, axis=1)
        totals = np.add.reduceat(b.columns, bounds[:-1], axis=1, dtype=float)  # zero but for rounding
        taken, constant = bounds_of(counts), np.einsum("jc,ic->cji", totals, a.columns[:, usual])[:, None]

    def of_any(orders: np.ndarray) -> np.ndarray:
        count, moved = len(orders), b.columns.take(orders, axis=1, mode="clip")
        products = class_products(moved.reshape(rank * count, -1), columns, taken)
        # The draws stand where features would, so the two sides of the views trade places.
        by_draw = products.reshape(len(usual), rank, count, -1).transpose(0, 2, 1, 3) + constant
        offsets = rank * np.arange(count + 1)
        found = view_statistics(by_draw.reshape(len(usual), count * rank, -1), offsets, bounds, untied[None])
        return found[:, [0, 2, 1, 3]][:, views]

    def of_flag(orders: np.ndarray) -> np.ndarray:
        """It has no trend, and its products are plain sums, in the classes where it is set at all."""
        starts, sizes = taken[:-1][counts > 0], a.sizes[counts > 0]
        sums = np.zeros((rank, len(orders), len(starts)))
        for row in range(not b.trend_share, rank):
            _sum_by_class(b.columns[row], orders, np.r_[starts, taken[-1]], sums[row])
        sums *= columns[1, starts]
        sums += constant[counts > 0, 0, :, 1].T[:, None]
        terms = np.einsum("jdc,jdc,c->jd", sums, sums, 1 / (sizes - 1))
        terms += pooling_weight(bounds) * (sums @ np.sqrt(sizes / bounds[-1] / (sizes - 1))) ** 2
        return np.column_stack([terms[0], terms[1:].sum(axis=0)])[:, views - 2]

    def draw(count: int, rng: np.random.Generator) -> np.ndarray:
        if count > 1 and count * max(taken[-1], rank * len(usual)) > SHUFFLED_VALUES:
            return np.concatenate([draw(count // 2, rng), draw(count - count // 2, rng)])
        orders = samples(bounds, taken, count, rng) if rare else shuffles(bounds, count, rng)
        return of_flag(orders) if is_flag else of_any(orders)

    return draw


@compiled
def _sum_by_class(values: np.ndarray, orders: np.ndarray, bounds: np.ndarray, sums: np.ndarray) -> None:
    for draw in range(len(orders)):
        for c in range(len(bounds) - 1):
            total = 0.0
            for place in range(np.uint64(bounds[c]), np.uint64(bounds[c + 1])):
                total += values[np.uint64(orders[draw, place])]
            sums[draw, c] = total
