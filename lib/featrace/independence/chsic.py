"""cHSIC, the normalised conditional Hilbert-Schmidt criterion (Fukumizu, Gretton, Sun and Schoelkopf 2007).

With G a centred Gram matrix and R = G (G + n eps I)^-1, let A, B and C be R of (feature, label), of
(output, label) and of the label. The statistic is tr(B (I - C) A (I - C)). No n x n matrix is formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featrace.base.arguments import stream
from featrace.base.machine import compiled
from featrace.independence.groups import grouped_test
from featrace.independence.kernel_null import classwise_test
from featrace.independence.kernels import (
    Factor,
    centred_factor,
    gaussian_factor,
    gaussian_functions,
    in_bandwidths,
    normalised,
    rank_factor,
)
from featrace.independence.nulls import BATCH, beyond_draws, reached_by, shuffles
from featrace.independence.registry import Test
from featrace.independence.settings import Settings
from featrace.independence.strata import (
    Strata,
    bounds_of,
    center_classes,
    class_means,
    random_sample_sizes,
    slices,
)
from featrace.independence.variables import Pattern, Variable

TITLE = "cHSIC"
ROBUST_EPS = 0.02
PAPER_SHUFFLES = 1000
ENOUGH_HITS = 20
# The paper protocol has eps = 1 / n, so an eigenvalue g of G weighs g / (g + 1). Smaller ones are dropped.
NEGLIGIBLE = 1e-3
SINGLE_ROUNDING = 1e-3  # the products are in single precision, which halves their time


def robust(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    """tr(B A) within each class, on normal quantiles, and combined as in :mod:`kernel_test`."""
    return classwise_test(features, TITLE, robust_factor, settings)


def grouped(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    return grouped_test(features, strata, robust_factor)


def robust_factor(pattern: Pattern, components: int | None = None) -> Factor:
    columns = rank_factor(pattern, gaussian_functions(of_quantiles=True)[:components])
    return normalised(centred_factor(columns, pattern.bounds), ROBUST_EPS)


@dataclass(frozen=True)
class _Operator:
    """R of (variable, label), up to a constant that I - C removes.

    The label's delta kernel makes the uncentred R block-diagonal, and centring adds one term u u' to it.
    So R is a factor per class, plus u, which spans all classes and is stored as the last row.
    ``within`` is that with the class means removed, and ``between`` holds those means times sqrt(size).
    """

    within: np.ndarray
    between: np.ndarray


def paper(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    """On the values of 1,000 random rows, with eps = 1 / n and 1,000 shuffles within classes."""
    sizes = random_sample_sizes(strata)
    sample, bounds = strata.offsets < sizes[strata.classes], bounds_of(sizes[sizes > 0])
    leak = _label_leak(np.diff(bounds))
    orders = shuffles(bounds, PAPER_SHUFFLES, stream(settings.seed, "chsic"))

    def prepare(variable: Variable) -> _Operator:
        # Codes this far apart make the Gaussian kernel a delta kernel.
        values = 40 * variable.values if variable.pattern.categorical else in_bandwidths(variable, strata)
        return _operator(values[sample], bounds)

    operators = [prepare(feature) for feature in features]
    stacked = np.concatenate([operator.within for operator in operators], dtype=np.float32)
    offsets = bounds_of([len(operator.within) for operator in operators])

    def test(output: Variable) -> tuple[np.ndarray, np.ndarray]:
        b = prepare(output)
        terms = [_unshuffled_terms(a.between, b.between, leak) for a in operators]
        shifts = np.concatenate([shift for shift, _ in terms], axis=1)
        constants = np.array([constant for _, constant in terms])
        by_row = np.ascontiguousarray(b.within.T, np.float32)

        def statistics(active: np.ndarray, orders: np.ndarray) -> np.ndarray:
            ranks = np.diff(offsets)
            rows, cuts = np.repeat(active, ranks), bounds_of(ranks[active])
            a, sums = stacked[rows], np.zeros((2, active.sum(), len(orders)))
            for part, shift in zip(slices(bounds), shifts[:, rows], strict=True):
                moved = by_row.take(orders[:, part].T, axis=0)  # one product serves all features and shuffles
                products = a[:, part] @ moved.reshape(len(moved), -1)
                _accumulate(products, np.ascontiguousarray(shift), cuts, sums)
            return sums[0] + sums[1] ** 2 + constants[active, None]

        active = np.ones(len(operators), bool)
        observed = statistics(active, np.arange(bounds[-1])[None])[:, 0]
        draws, pvalues = np.full((len(operators), PAPER_SHUFFLES), -np.inf), np.ones(len(operators))
        for done in range(BATCH, PAPER_SHUFFLES + 1, BATCH):
            draws[active, done - BATCH : done] = statistics(active, orders[done - BATCH : done])
            hits = (draws[:, :done] >= reached_by(observed, SINGLE_ROUNDING)[:, None]).sum(axis=1)
            pvalues[active] = (1 + hits[active]) / (1 + done)
            active &= hits < ENOUGH_HITS  # these can no longer be significant
            if not active.any():
                break
        for index in np.flatnonzero((hits == 0) & settings.extrapolate):
            pvalues[index] = beyond_draws(observed[[index]], np.sort(draws[index]))[0]
        return observed, pvalues

    return test


def _operator(values: np.ndarray, bounds: np.ndarray) -> _Operator:
    blocks = []
    for rows in slices(bounds):
        factor = gaussian_factor(values[rows], NEGLIGIBLE)
        strength, directions = np.linalg.eigh(factor @ factor.T)
        kept = strength > NEGLIGIBLE
        blocks.append((directions[:, kept] / np.sqrt(strength[kept] + 1)).T @ factor)
    factor = np.zeros((max(map(len, blocks)) + 1, len(values)))
    for rows, block in zip(slices(bounds), blocks, strict=True):
        factor[: len(block), rows] = block
        factor[-1, rows] = 1 - block.sum(axis=1) @ block
    factor[-1] /= np.sqrt(factor[-1].sum())
    return _Operator(center_classes(factor, bounds), class_means(factor, bounds) * np.sqrt(np.diff(bounds)))


def _label_leak(sizes: np.ndarray) -> np.ndarray:
    """I - C on the centred class means: the little of them that the regularised C leaves."""
    root = np.sqrt(sizes / sizes.sum())
    centring = np.eye(len(sizes)) - np.outer(root, root)
    return centring @ np.linalg.inv(centring * sizes @ centring + np.eye(len(sizes))) @ centring


def _unshuffled_terms(a: np.ndarray, b: np.ndarray, leak: np.ndarray) -> tuple[np.ndarray, float]:
    """What the class means add to each class's product, and to the statistic beyond those products."""
    shift = np.diag(leak)[:, None, None] * a.T[:, :, None] * b.T[:, None, :]
    shift[:, -1, :] = (leak @ a[-1])[:, None] * b.T
    shift[:, :, -1] = (leak @ b[-1])[:, None] * a.T
    # The classes' own factors also meet those of other classes, through the leak's off-diagonal.
    crossing = leak**2 - np.diag(np.diag(leak) ** 2)
    return shift, float(np.square(a[:-1]).sum(axis=0) @ crossing @ np.square(b[:-1]).sum(axis=0))


@compiled
def _accumulate(products: np.ndarray, shift: np.ndarray, cuts: np.ndarray, sums: np.ndarray) -> None:
    """Add one class's squared products to sums[0]. The product of the two u is summed over the classes
    before it is squared, so it goes to sums[1]."""
    rank = shift.shape[1]
    for f in range(len(cuts) - 1):
        for i in range(cuts[f], cuts[f + 1]):
            corner = i == cuts[f + 1] - 1
            for draw in range(sums.shape[2]):
                total = 0.0
                for j in range(rank - corner):
                    total += (products[i, draw * rank + j] + shift[i, j]) ** 2
                sums[0, f, draw] += total
                if corner:
                    sums[1, f, draw] += products[i, draw * rank + rank - 1] + shift[i, rank - 1]
