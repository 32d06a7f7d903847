"""Low-rank factors of kernels on one variable, centred within classes, and their class-wise products.

Factors are (rank, rows): the Gram matrix is F.T @ F.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
from scipy.special import ndtr

from featrace.independence.machine import compiled
from featrace.independence.strata import Strata, bounds_of, center_classes, class_means, slices
from featrace.independence.variables import Pattern, Variable

RANK_BANDWIDTH = 1 - np.sqrt(0.5)  # the median distance between two uniform ranks
BANDWIDTH_ROWS = 500
# The tests compare normal quantiles of the ranks, which keeps the tails apart. On plain ranks they found a U
# shape or a change in spread about half as often.
QUANTILE_BANDWIDTH = 0.85
# Functions of a rank are tabulated at these normal quantiles, which are these ranks and hold this much mass.
QUANTILES = np.linspace(-5.5, 5.5, 1025)
RANKS = ndtr(QUANTILES)
_MASS = np.gradient(RANKS)


def in_bandwidths(variable: Variable, strata: Strata) -> np.ndarray:
    """The values in units of the median non-zero distance between random rows.

    The plain median, as in the paper's Eq. 2, is 0 for nearly every binary variable.
    """
    values = variable.values
    if np.abs(values[np.isfinite(values)]).max(initial=0) > 1e280:  # leave room for the sums below
        values = values * 2.0**-100
    finite = values[np.isfinite(values)]
    if len(finite) < len(values):  # put infinite logits beyond the others
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        values = np.clip(values, low - (high - low + 1), high + (high - low + 1))
    sample = values[np.argsort(strata.keys)[:BANDWIDTH_ROWS]]
    if sample.min() == sample.max():
        sample = np.unique(values)[:BANDWIDTH_ROWS]
    bandwidth = median_distance(np.sort(sample)) or 1.0
    return np.clip(values - np.median(sample), -1e12 * bandwidth, 1e12 * bandwidth) / bandwidth


@compiled
def median_distance(ordered: np.ndarray) -> float:
    """The median of the non-zero distances between sorted values, or 0, without listing the pairs."""
    tied, pairs = _pairs_within(ordered, 0.0), len(ordered) * (len(ordered) - 1) // 2
    median = 0.0
    for place in ((pairs + tied + 1) // 2, (pairs + tied) // 2 + 1):  # the two middle ones, counted from 1
        # Positive floats sort as their bits do, so bisecting the bits finds a distance exactly.
        distance = np.zeros(1)
        bits = distance.view(np.int64)
        for bit in range(62, -1, -1):
            bits[0] += (1 << bit) - 1
            bits[0] += 1 if _pairs_within(ordered, distance[0]) < place else 1 - (1 << bit)
        median += distance[0] / 2
    return median if tied < pairs else 0.0


@compiled
def _pairs_within(ordered: np.ndarray, distance: float) -> int:
    pairs = low = 0
    for high in range(len(ordered)):
        while ordered[high] - ordered[low] > distance:
            low += 1
        pairs += high - low
    return pairs


def indicators(codes: np.ndarray) -> np.ndarray:
    """The factor of the delta kernel on categories."""
    return (codes == np.unique(codes)[:, None]).astype(float)


def rank_factor(pattern: Pattern, functions: np.ndarray) -> np.ndarray:
    """``functions``, tabulated on ``RANKS``, at the pattern's mid-ranks. Categories get indicators."""
    if pattern.categorical:
        return indicators(pattern.ordered)
    return np.array([np.interp(pattern.ordered, RANKS, function) for function in functions])


@cache
def gaussian_functions(*, of_quantiles: bool) -> np.ndarray:
    """Six functions that carry 99% of the centred Gaussian kernel on normal quantiles, or on ranks."""
    points = QUANTILES / QUANTILE_BANDWIDTH if of_quantiles else RANKS / RANK_BANDWIDTH
    return principal_functions(gaussian_factor(points, 1e-6), 6)


def principal_functions(functions: np.ndarray, count: int) -> np.ndarray:
    """The ``count`` combinations of tabulated functions that vary most over uniform ranks, in order."""
    centred = functions - (functions @ _MASS)[:, None]
    return np.linalg.eigh(centred * _MASS @ centred.T)[1][:, ::-1][:, :count].T @ centred


def standardised(functions: np.ndarray) -> np.ndarray:
    """Centred, tabulated functions, scaled to variance 1 over uniform ranks."""
    return functions / np.sqrt(functions**2 @ _MASS)[:, None]


@compiled
def gaussian_factor(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Pivoted Cholesky factor of exp(-(v - w)^2 / 2), to an error whose trace is below ``tolerance``."""
    n = len(values)
    factor, residual = np.empty((min(n, 16), n)), np.ones(n)
    rank = 0
    while rank < n and residual.sum() > tolerance:
        if rank == len(factor):
            factor = np.concatenate((factor, factor))
        pivot = residual.argmax()
        row = np.exp(-0.5 * (values - values[pivot]) ** 2)
        for earlier in range(rank):
            for i in range(n):
                row[i] -= factor[earlier, pivot] * factor[earlier, i]
        scale = 1 / np.sqrt(residual[pivot])
        for i in range(n):
            factor[rank, i] = row[i] * scale
            residual[i] = max(residual[i] - factor[rank, i] ** 2, 0.0)
        rank += 1
    return factor[:rank]


@dataclass(frozen=True, eq=False)
class Factor:
    """A (rank, rows) factor of a pattern, so in sorted order. Variables that share the pattern share it."""

    columns: np.ndarray
    bounds: np.ndarray

    def of(self, variable: Variable) -> np.ndarray:
        """The factor in the variable's own row order."""
        return self.columns.take(variable.places, axis=1)

    @cached_property
    def covariances(self) -> np.ndarray:
        """(classes, rank, rank)."""
        return class_products(self.columns, self.columns, self.bounds) / (self.sizes - 1)[:, None, None]

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The centred kernel's diagonal: each row's squared length."""
        return np.square(self.columns, dtype=float).sum(axis=0)

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariances' eigenvalues (classes, rank) and eigenvectors (classes, rank, rank)."""
        values, vectors = np.linalg.eigh(self.covariances)
        return np.maximum(values, 0), vectors

    @cached_property
    def excess_kurtosis(self) -> np.ndarray:
        """Per class: 0 for tails up to a normal's, and near 1 / share where a small share carries it all."""
        values = self.spectrum[0]
        second = np.maximum(class_means(self.diagonal, self.bounds) ** 2, 1e-30)
        normal = 1 + 2 * (values**2).sum(axis=1) / np.maximum(values.sum(axis=1) ** 2, 1e-30)
        return np.maximum(class_means(self.diagonal**2, self.bounds) / second - normal, 0)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)


MakeFactor = Callable[[Pattern], Factor]
AnyFactor = TypeVar("AnyFactor", bound=Factor)


def centred_factor(columns: np.ndarray, bounds: np.ndarray) -> Factor:
    """Single precision halves the memory; every sum over it is taken in double precision."""
    # Measuring from each class's first row makes a class without variation exactly zero.
    shifted = columns - np.repeat(columns[:, bounds[:-1]], np.diff(bounds), axis=1)
    return Factor(np.ascontiguousarray(center_classes(shifted, bounds), dtype=np.float32), bounds)


def normalised(factor: Factor, regularisation: float) -> Factor:
    """The factor of R = G (G + (n - 1) regularisation I)^-1 in each class, times n - 1.

    The whitening is symmetric, so that a column means the same in every class.
    """
    values, vectors = factor.spectrum
    whitening = vectors / np.sqrt(values + regularisation)[:, None, :] @ vectors.transpose(0, 2, 1)
    parts = [w @ factor.columns[:, rows] for w, rows in zip(whitening, slices(factor.bounds), strict=True)]
    return Factor(np.hstack(parts).astype(np.float32), factor.bounds)


def by_pattern(variables: Sequence[Variable], make: Callable[[Pattern], AnyFactor]) -> list[AnyFactor]:
    """Each variable's factor, made once per pattern."""
    factors = {pattern: make(pattern) for pattern in {variable.pattern for variable in variables}}
    return [factors[variable.pattern] for variable in variables]


def stack(variables: Sequence[Variable], factors: Sequence[Factor]) -> tuple[np.ndarray, np.ndarray]:
    """All factors in row order, one below the other, and the bounds between them."""
    parts = [factor.of(variable) for variable, factor in zip(variables, factors, strict=True)]
    return np.concatenate(parts), bounds_of([len(part) for part in parts])


@compiled
def class_products(a: np.ndarray, b: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """a @ b.T over the rows of each class, as (classes, len(a), len(b))."""
    products = np.empty((len(bounds) - 1, len(a), len(b)))
    for c in range(len(bounds) - 1):
        start, stop = np.uint64(bounds[c]), np.uint64(bounds[c + 1])  # unsigned indexes vectorise
        for i in range(len(a)):
            for j in range(len(b)):
                total = 0.0
                for row in range(start, stop):
                    total += np.float64(a[i, row]) * np.float64(b[j, row])
                products[c, i, j] = total
    return products
