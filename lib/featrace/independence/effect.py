"""The effect size: the kernel correlation of ranks within classes, with a 95% interval.

With H_c the HSIC in class c under a Gaussian kernel on ranks (a delta kernel on categories), and p_c the
class's share, the population quantity is

    effect^2 = sum p_c H_c(x, s) / sqrt(sum p_c H_c(x, x) * sum p_c H_c(s, s)).

It is 0 only under conditional independence, and 1 where either variable is a monotone function of the other
in every class. Each H_c is estimated by its unbiased U-statistic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from featrace.base.machine import compiled
from featrace.independence.kernels import (
    CACHED_ROWS,
    Factor,
    by_pattern,
    centred_factor,
    class_products,
    gaussian_functions,
    padded,
    rank_factor,
    stack,
)
from featrace.independence.strata import class_means, slices
from featrace.independence.variables import Pattern, Variable

Z_95 = 1.959964


@dataclass(frozen=True)
class _Side:
    """One pattern's part in the estimate.

    ``extra`` holds the kernel's diagonal, and each row's part in ``plug_in``, over that total. ``traces``
    sums the diagonal by class. ``norms`` are the plug-in H_c(x, x). ``plug_in`` and ``unbiased`` estimate
    sum p_c H_c(x, x).
    """

    factor: Factor
    extra: Factor
    traces: np.ndarray
    norms: np.ndarray
    plug_in: float
    unbiased: float


def effect_estimator(features: Sequence[Variable], workers: int = 1) -> Callable[[Variable], np.ndarray]:
    """A function from an output to (3, features): the effects and their lower and upper limits."""
    sides = by_pattern(features, lambda pattern: pattern.once(_Side, _side))
    stacked, offsets = stack(features, [side.factor for side in sides], workers)
    extra = stack(features, [side.extra for side in sides], workers)[0]
    traces, norms, plug_in, unbiased = (
        np.array([getattr(s, f) for s in sides]) for f in ("traces", "norms", "plug_in", "unbiased")
    )
    output_side = lru_cache(maxsize=2)(lambda pattern: pattern.once(_Side, _side))

    def estimate(output: Variable) -> np.ndarray:
        b, bounds = output_side(output.pattern), output.pattern.bounds
        sizes, n, moved = np.diff(bounds), bounds[-1], padded(b.factor.of(output), 6)
        products, scales = class_products(stacked, moved, bounds), np.sqrt(plug_in * b.plug_in)
        squares = np.add.reduceat(np.einsum("cij,cij->ic", products, products), offsets[:-1])
        square = (squares / sizes).sum(axis=1) / scales / n
        sums = np.zeros((3, *squares.shape))
        weights = products / sizes[:, None, None] / np.repeat(scales, np.diff(offsets))[:, None]
        arrays = stacked, extra, moved, b.extra.of(output), np.ascontiguousarray(weights, np.float32)
        _add_influences(*arrays, offsets, bounds, square, np.empty(CACHED_ROWS, np.float32), sums)
        hsic = _unbiased_hsic(squares, sums[0], traces * b.traces, sizes)
        # A class's share enters the effect once and its moments twice: its mean counts a quarter.
        spread = (sums[2] - 0.75 * sums[1] ** 2 / sizes).sum(axis=1)
        slope = spread / n**2 / np.where(square > 0, square, np.inf)
        # A variable that differs in a single row has no unbiased estimate, and nothing is known.
        known = (unbiased > 1e-4 * plug_in) & (b.unbiased > 1e-4 * b.plug_in)
        norm = np.sqrt(np.where(known, unbiased * b.unbiased, 1))
        floor = (norms * b.norms * 2 * sizes / (sizes - 3)).sum(axis=1) / n**2 / norm**2
        return np.where(known, with_interval(hsic / norm, slope, floor), [[0.0], [0.0], [1.0]])

    return estimate


def with_interval(square: np.ndarray, slope: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The estimate of effect^2 has variance floor + slope * effect^2. The interval holds every value that
    lies within 1.96 of its own standard deviations of the estimate, which also works next to 0."""
    square = np.clip(square, 0, 1)
    shift = Z_95**2 * slope / 2
    reach = np.sqrt(shift**2 + 2 * shift * square + Z_95**2 * floor)
    return np.sqrt(np.clip([square, square + shift - reach, square + shift + reach], 0, 1))


def _side(pattern: Pattern) -> _Side:
    bounds = pattern.bounds
    factor = centred_factor(rank_factor(pattern, gaussian_functions(of_quantiles=False)), bounds)
    columns, sizes, extra = factor.columns, factor.sizes, np.empty((2, bounds[-1]), np.float32)
    products, own = class_products(columns, columns, bounds), np.empty(bounds[-1])
    for moments, at in zip(products / sizes[:, None, None], slices(bounds), strict=True):
        own[at] = np.einsum("rn,rn->n", moments @ columns[:, at], columns[:, at])
    plug_in = max(float(own.mean()), 1e-150)
    extra[0], extra[1] = factor.diagonal, own / plug_in
    traces, both = (np.add.reduceat(extra[0].astype(float) ** power, bounds[:-1]) for power in (1, 2))
    unbiased = float(_unbiased_hsic(np.square(products).sum(axis=(1, 2)), both, traces**2, sizes))
    return _Side(
        Factor(columns, bounds), Factor(extra, bounds), traces, class_means(own, bounds), plug_in, unbiased
    )


def _unbiased_hsic(squares: np.ndarray, both: np.ndarray, traces: np.ndarray, n: np.ndarray) -> np.ndarray:
    """sum p_c H_c, from sums by class: of the centred factors' squared products, and of the two kernels'
    diagonals, multiplied before the sum (``both``) and after it.
    """
    return ((squares - both * n / (n - 2) + traces / ((n - 1) * (n - 2))) / (n - 3)).sum(axis=-1) / n.sum()


@compiled
def _add_influences(
    a: np.ndarray,
    a_extra: np.ndarray,
    b: np.ndarray,
    b_extra: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    squares: np.ndarray,
    joint: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum by feature and class: the diagonals' product, each row's influence on the effect, and its square.

    An output is a number, so ``b`` has the six rows of :func:`gaussian_functions`.
    """
    for c in range(len(bounds) - 1):
        for first in range(bounds[c], bounds[c + 1], CACHED_ROWS):
            start, left = np.uint64(first), bounds[c + 1] - first
            count = np.uint64(left if left < CACHED_ROWS else CACHED_ROWS)
            for f in range(len(squares)):
                for at in range(count):
                    joint[at] = 0
                for i in range(offsets[f], offsets[f + 1]):
                    w0, w1, w2 = weights[c, i, 0], weights[c, i, 1], weights[c, i, 2]
                    w3, w4, w5 = weights[c, i, 3], weights[c, i, 4], weights[c, i, 5]
                    for at in range(count):
                        row = start + at
                        mixed = w0 * b[0, row] + w1 * b[1, row] + w2 * b[2, row]
                        joint[at] += a[i, row] * (mixed + w3 * b[3, row] + w4 * b[4, row] + w5 * b[5, row])
                both = linear = quadratic = 0.0
                square = squares[f]
                for at in range(count):
                    row = start + at
                    both += np.float64(a_extra[2 * f, row]) * b_extra[0, row]
                    influence = 2 * joint[at] - square * (a_extra[2 * f + 1, row] + b_extra[1, row])
                    linear += influence
                    quadratic += influence * influence
                sums[0, f, c] += both
                sums[1, f, c] += linear
                sums[2, f, c] += quadratic
