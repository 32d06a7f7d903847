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

from featrace.independence.kernels import (
    Factor,
    centred_factor,
    class_products,
    gaussian_functions,
    rank_factor,
)
from featrace.independence.machine import compiled
from featrace.independence.strata import bounds_of, class_means, slices
from featrace.independence.variables import Pattern, Variable

Z_95 = 1.959964


@dataclass(frozen=True)
class _Side:
    """One pattern's part in the estimate.

    ``rows`` is its factor, then the kernel's diagonal, then each row's part in ``plug_in``, over that total.
    ``norms`` are the plug-in H_c(x, x). ``plug_in`` and ``unbiased`` estimate sum p_c H_c(x, x).
    """

    rows: Factor
    norms: np.ndarray
    plug_in: float
    unbiased: float


def effect_estimator(features: Sequence[Variable]) -> Callable[[Variable], np.ndarray]:
    """A function from an output to (3, features): the effects and their lower and upper limits."""
    by_pattern = {pattern: _side(pattern) for pattern in {feature.pattern for feature in features}}
    sides = [by_pattern[feature.pattern] for feature in features]
    stacked = np.concatenate([side.rows.of(feature) for side, feature in zip(sides, features, strict=True)])
    offsets = bounds_of([len(side.rows.columns) for side in sides])
    norms, plug_in, unbiased = (
        np.array([getattr(s, f) for s in sides]) for f in ("norms", "plug_in", "unbiased")
    )
    output_side = lru_cache(maxsize=2)(_side)

    def estimate(output: Variable) -> np.ndarray:
        b, bounds = output_side(output.pattern), output.pattern.bounds
        sizes = np.diff(bounds)
        scales = np.sqrt(plug_in * b.plug_in)
        hsic, slope = _moments(stacked, offsets, b.rows.of(output), bounds, scales)
        # A variable that differs in a single row has no unbiased estimate, and nothing is known.
        known = (unbiased > 1e-4 * plug_in) & (b.unbiased > 1e-4 * b.plug_in)
        norm = np.sqrt(np.where(known, unbiased * b.unbiased, 1))
        floor = (norms * b.norms * 2 * sizes / (sizes - 3)).sum(axis=1) / bounds[-1] ** 2 / norm**2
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
    columns = factor.columns
    second_moments = class_products(columns, columns, bounds) / factor.sizes[:, None, None]
    parts = [
        (m @ columns[:, at] * columns[:, at]).sum(axis=0)
        for m, at in zip(second_moments, slices(bounds), strict=True)
    ]
    own = np.concatenate(parts)
    plug_in = max(float(own.mean()), 1e-150)
    rows = np.vstack([columns, factor.diagonal, own / plug_in]).astype(np.float32)
    unbiased = _unbiased_hsic(class_products(columns, columns, bounds), rows[-2], rows[-2], bounds)
    return _Side(Factor(rows, bounds), class_means(own, bounds), plug_in, unbiased)


@compiled
def _unbiased_hsic(products: np.ndarray, a: np.ndarray, b: np.ndarray, bounds: np.ndarray) -> float:
    """sum p_c H_c, from the centred factors' class-wise products and the two kernels' diagonals."""
    total = 0.0
    for c in range(len(products)):
        n = float(bounds[c + 1] - bounds[c])
        a_sum = b_sum = both = 0.0
        for row in range(np.uint64(bounds[c]), np.uint64(bounds[c + 1])):
            a_sum += a[row]
            b_sum += b[row]
            both += np.float64(a[row]) * b[row]
        squares = 0.0
        for product in products[c].ravel():
            squares += product * product
        total += (squares - both * n / (n - 2) + a_sum * b_sum / ((n - 1) * (n - 2))) / (n - 3)
    return total / bounds[-1]


@compiled
def _moments(
    stacked: np.ndarray, offsets: np.ndarray, b: np.ndarray, bounds: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """For each feature, the unbiased HSIC and the slope of the variance, from each row's influence."""
    moments, n = np.zeros((2, len(scales))), bounds[-1]
    joint = np.empty(n, np.float32)
    for f in range(len(scales)):
        a = stacked[offsets[f] : offsets[f + 1]]
        products = class_products(a[:-2], b[:-2], bounds)
        moments[0, f] = _unbiased_hsic(products, a[-2], b[-2], bounds)
        joint[:] = 0
        square = 0.0
        for c in range(len(products)):
            size = bounds[c + 1] - bounds[c]
            for i in range(len(a) - 2):
                for j in range(len(b) - 2):
                    weight = np.float32(products[c, i, j] / size / scales[f])
                    square += weight * products[c, i, j] / n
                    for row in range(np.uint64(bounds[c]), np.uint64(bounds[c + 1])):
                        joint[row] += weight * a[i, row] * b[j, row]
        spread, a_own, b_own = 0.0, a[-1], b[-1]
        for c in range(len(products)):
            first = second = 0.0
            for row in range(np.uint64(bounds[c]), np.uint64(bounds[c + 1])):
                influence = 2 * joint[row] - square * (a_own[row] + b_own[row])
                first += influence
                second += influence * influence
            # A class's share enters the effect once and its moments twice: its mean counts a quarter.
            spread += second - 0.75 * first * first / (bounds[c + 1] - bounds[c])
        moments[1, f] = spread / n**2 / square if square > 0 else 0.0
    return moments
