"""The default protocol's kernel statistic, and its null. cHSIC and RCoT differ only in their factors.

With Z_c the cross-product of the two factors in class c, over sqrt(n_c - 1), and p_c the class's share,

    T = sum_c |Z_c|^2 + w |sum_c sqrt(p_c) Z_c|^2.

The first term gives each class an equal voice, so opposite signs cannot cancel and a rare class counts.
The second adds up what the classes have in common, which the first would lose among many classes.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from featrace.independence.chisquare import weighted_chisquare_tail
from featrace.independence.compiled import compiled
from featrace.independence.factors import Factor, MakeFactor, by_pattern, class_products, stack
from featrace.independence.settings import Settings
from featrace.independence.shuffles import ShuffleNull
from featrace.independence.variables import Pattern, Variable

# A test, prepared for some features: it takes an output, and returns their statistics and p-values.
Test = Callable[[Variable], tuple[np.ndarray, np.ndarray]]
Null = Callable[[np.ndarray], np.ndarray]

# The chi-square limit is used inside these bounds, and shuffling outside them.
FEWEST_ROWS = 100
MOST_WEIGHTS = 400
MOST_EXCESS_KURTOSIS = 0.01


def classwise_test(features: Sequence[Variable], make_factor: MakeFactor, settings: Settings) -> Test:
    factors = by_pattern(features, make_factor)
    stacked, offsets = stack(features, factors)
    bounds = factors[0].bounds
    sharing: dict[Factor, list[int]] = {}
    for index, factor in enumerate(factors):
        sharing.setdefault(factor, []).append(index)

    @lru_cache(maxsize=2)  # outputs without ties have one pattern for the whole run
    def prepare(pattern: Pattern) -> tuple[Factor, list[Null]]:
        output_factor = make_factor(pattern)
        return output_factor, [_null(factor, output_factor, settings) for factor in sharing]

    def test(output: Variable) -> tuple[np.ndarray, np.ndarray]:
        factor, nulls = prepare(output.pattern)
        statistics = _statistics(stacked, offsets, factor.of(output), bounds, pooling_weight(bounds))
        pvalues = np.empty(len(statistics))
        for members, null in zip(sharing.values(), nulls, strict=True):
            pvalues[members] = null(statistics[members])
        return statistics, pvalues

    return test


def pooling_weight(bounds: np.ndarray) -> float:
    """w grows as the first term's noise does, with the effective number of classes. It is 0 for one."""
    shares = np.diff(bounds) / bounds[-1]
    return 0.5 * float(np.sqrt(max(1 / (shares @ shares) - 1, 0)))


def _null(a: Factor, b: Factor, settings: Settings) -> Null:
    weights = _limit_weights(a, b)
    if weights is not None:
        return lambda statistics: weighted_chisquare_tail(statistics, weights)
    weight = pooling_weight(a.bounds)
    null = ShuffleNull(
        lambda shuffles: _shuffled(a.columns, b.columns, shuffles, a.bounds, weight), a.bounds, settings.seed
    )
    return lambda statistics: null.pvalues(statistics, settings)


def _limit_weights(a: Factor, b: Factor) -> np.ndarray | None:
    """The weights of T's chi-square limit, or None where that limit is unsafe or too costly.

    Under shuffling, Z_c has exactly the Kronecker product of the two covariances as its covariance. It is
    far from normal only where both variables rest on a few rows, such as two rare flags.
    """
    (a_values, a_vectors), (b_values, b_vectors) = a.spectrum, b.spectrum
    variances = a_values[:, :, None] * b_values[:, None, :]
    influence = variances.sum(axis=(1, 2)) / max(variances.sum(), 1e-300)
    excess = np.maximum(a.kurtosis - 1.5, 0) * np.maximum(b.kurtosis - 1.5, 0) / a.sizes
    strong = variances > 1e-3 * variances.max()
    if a.bounds[-1] < FEWEST_ROWS or strong.sum() > MOST_WEIGHTS or influence @ excess > MOST_EXCESS_KURTOSIS:
        return None
    pooling = pooling_weight(a.bounds) * a.sizes / a.bounds[-1]
    c, i, j = np.nonzero(strong)
    left, right = a_vectors[c, :, i], b_vectors[c, :, j]
    loading = np.sqrt(pooling[c] * variances[strong])
    form = np.diag(variances[strong]) + np.outer(loading, loading) * (left @ left.T) * (right @ right.T)
    weak = (variances * (1 + pooling)[:, None, None])[~strong]  # these matter through their mean alone
    return np.concatenate([np.linalg.eigvalsh(form), weak])


@compiled
def _statistic(a: np.ndarray, b: np.ndarray, bounds: np.ndarray, weight: float) -> float:
    products = class_products(a, b, bounds)
    pooled = np.zeros((len(a), len(b)))
    total = 0.0
    for c in range(len(products)):
        size = bounds[c + 1] - bounds[c]
        share = np.sqrt(size / bounds[-1] / (size - 1))
        for i in range(len(a)):
            for j in range(len(b)):
                total += products[c, i, j] ** 2 / (size - 1)
                pooled[i, j] += share * products[c, i, j]
    return total + weight * (pooled * pooled).sum()


@compiled
def _statistics(
    stacked: np.ndarray, offsets: np.ndarray, b: np.ndarray, bounds: np.ndarray, weight: float
) -> np.ndarray:
    statistics = np.empty(len(offsets) - 1)
    for f in range(len(statistics)):
        statistics[f] = _statistic(stacked[offsets[f] : offsets[f + 1]], b, bounds, weight)
    return statistics


@compiled
def _shuffled(
    a: np.ndarray, b: np.ndarray, shuffles: np.ndarray, bounds: np.ndarray, weight: float
) -> np.ndarray:
    statistics, moved = np.empty(len(shuffles)), np.empty_like(b)
    for draw in range(len(shuffles)):
        for j in range(len(b)):
            for row in range(b.shape[1]):
                moved[j, row] = b[j, np.uint32(shuffles[draw, row])]
        statistics[draw] = _statistic(a, moved, bounds, weight)
    return statistics
