"""CMIknn: conditional mutual information from nearest neighbours (Runge 2018), on ranks within classes.

The estimate, in nats, is mean(psi(k) + psi(n_class) - psi(k_x) - psi(k_s)), where k_x and k_s count the rows
of the class that are closer, in that one variable, than the k-th neighbour is in the maximum norm. Ties are
broken at random. The null then depends on the class sizes alone, and all features and steps share it.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import digamma

from featrace.independence.neighbours import marginal_sums
from featrace.independence.nulls import STAGES, ShuffleNull, shuffles
from featrace.independence.registry import Test
from featrace.independence.settings import Settings
from featrace.independence.strata import Strata, bounds_of, random_sample_sizes
from featrace.independence.variables import Variable

TITLE = "CMIknn"
ROBUST_NEIGHBOURS = 0.2
PAPER_NEIGHBOURS = 0.1
# The default protocol samples large classes down to these sizes. The search's table grows as size squared.
MOST_ROWS = 4000
MOST_ROWS_PER_CLASS = 2000
FEWEST_ROWS_PER_CLASS = 20


def robust(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    """k is a share of each class, which gives every class an equal voice."""
    caps = np.arange(FEWEST_ROWS_PER_CLASS, MOST_ROWS_PER_CLASS + 1)
    ordered = np.sort(strata.sizes)
    smaller = np.searchsorted(ordered, caps)
    totals = bounds_of(ordered)[smaller] + caps * (len(ordered) - smaller)
    sizes = np.minimum(strata.sizes, caps[totals <= MOST_ROWS].max(initial=FEWEST_ROWS_PER_CLASS))
    return _test(features, strata, sizes, np.ceil(ROBUST_NEIGHBOURS * sizes).astype(int), settings)


def paper(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    """On 1,000 random rows. k is a tenth of them, and at most half of a class."""
    sizes = random_sample_sizes(strata)
    neighbours = np.minimum(max(1, int(PAPER_NEIGHBOURS * sizes.sum())), sizes // 2)
    return _test(features, strata, sizes, neighbours, settings)


def information(arrangements: np.ndarray, bounds: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The estimate for each row of ``arrangements``: the output's ranks in the feature's order.

    Ranks count on from class to class, so that a row is a shuffle within ``bounds``.
    """
    sizes = np.diff(bounds)
    psi = digamma(np.maximum(np.arange(sizes.max() + 1), 1))
    marginal = marginal_sums(np.ascontiguousarray(arrangements, np.int32), bounds, neighbours, psi)
    return (sizes @ (psi[neighbours] + psi[sizes]) - marginal) / bounds[-1]


def _test(
    features: Sequence[Variable], strata: Strata, sizes: np.ndarray, k: np.ndarray, settings: Settings
) -> Test:
    sample = strata.offsets < sizes[strata.classes]
    sizes, k = sizes[sizes > 0], k[sizes > 0]
    bounds = bounds_of(sizes)
    null = shared_null(tuple(sorted(zip(sizes.tolist(), k.tolist(), strict=True))), settings.seed)
    rows = np.flatnonzero(sample)

    def order_of(variable: Variable) -> np.ndarray:
        return np.argsort(variable.places[rows])

    orders = np.array(list(map(order_of, features)))

    def test(output: Variable) -> tuple[np.ndarray, np.ndarray]:
        ranks = np.empty(len(rows), np.int32)
        ranks[order_of(output)] = np.arange(len(rows))
        statistics = information(ranks.take(orders), bounds, k)
        return statistics, null.pvalues(statistics, settings)

    if settings.eager:
        null.draws(STAGES[-1], settings.workers)
    return test


@lru_cache(maxsize=256)
def shared_null(classes: tuple[tuple[int, int], ...], seed: int) -> ShuffleNull:
    bounds, k = bounds_of([size for size, _ in classes]), np.array([k for _, k in classes])
    return ShuffleNull(lambda count, rng: information(shuffles(bounds, count, rng), bounds, k), seed)
