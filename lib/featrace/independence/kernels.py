"""Low-rank factors of kernels on one variable, centred within classes, and their class-wise products.

Factors are (rank, rows): the Gram matrix is F.T @ F.
"""

import struct
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
from scipy.special import ndtr

from featrace.base.machine import FEWEST_ROWS_FOR_THREADS, compiled, in_threads
from featrace.independence.strata import Strata, bounds_of, center_classes, class_means, slices
from featrace.independence.variables import UNCACHED_ROWS, Pattern, Variable

RANK_BANDWIDTH = 1 - np.sqrt(0.5)  # the median distance between two uniform ranks
BANDWIDTH_ROWS = 500
CACHED_ROWS = 2048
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


def median_distance(ordered: np.ndarray) -> float:
    """The median of the non-zero distances between sorted values, or 0, without listing the pairs."""
    tied, pairs = _pairs_within(ordered, 0.0), len(ordered) * (len(ordered) - 1) // 2
    median = 0.0
    for place in {(pairs + tied + 1) // 2, (pairs + tied) // 2 + 1}:  # the middle ones, counted from 1
        # Positive floats sort as their bits do, so bisecting the bits finds a distance exactly.
        bits = bisect_left(range(2**63 - 2**52), place, key=lambda b: _pairs_within(ordered, _as_float(b)))
        median += _as_float(bits) / (2 - (pairs + tied) % 2)
    return median if tied < pairs else 0.0


def _as_float(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]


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
    """``functions``, tabulated on ``RANKS``, at the pattern's mid-ranks. Categories get indicators.

    On two values, a centred kernel is fixed by how far apart it puts them. So a flag needs one row alone.
    """
    if pattern.categorical:
        return indicators(pattern.ordered)
    if pattern.distinct.max() > 2:
        return _interpolated(functions, pattern.ordered)
    low, high = pattern.ordered[pattern.bounds[:-1]], pattern.ordered[pattern.bounds[1:] - 1]
    distances = np.linalg.norm(_interpolated(functions, high) - _interpolated(functions, low), axis=0)
    sizes = np.diff(pattern.bounds)
    return (np.repeat(distances, sizes) * (pattern.ordered > np.repeat(low, sizes)))[None]


def _interpolated(functions: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    values = np.empty((len(functions), len(ranks)))
    for row, function in zip(values, functions, strict=True):
        row[:] = np.interp(ranks, RANKS, function)
    return values


def padded(factor: np.ndarray, rank: int) -> np.ndarray:
    """With rows of zeros, for a loop that is compiled for this rank."""
    return factor if len(factor) == rank else np.pad(factor, ((0, rank - len(factor)), (0, 0)))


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


def gaussian_factor(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Pivoted Cholesky factor of exp(-(v - w)^2 / 2), to an error whose trace is below ``tolerance``."""
    n = len(values)
    factor, residual, rank = np.empty((min(n, 32), n)), np.ones(n), 0
    while rank < n and residual.sum() > tolerance:
        if rank == len(factor):
            factor = np.concatenate((factor, factor))
        pivot = residual.argmax()
        row = np.exp(-0.5 * (values - values[pivot]) ** 2) - factor[:rank, pivot] @ factor[:rank]
        factor[rank] = row / np.sqrt(residual[pivot])
        residual = np.maximum(residual - factor[rank] ** 2, 0)
        rank += 1
    return factor[:rank]


@dataclass(frozen=True, eq=False)
class Factor:
    """A (rank, rows) factor of a pattern, so in sorted order. Variables that share the pattern share it."""

    columns: np.ndarray
    bounds: np.ndarray

    def of(self, variable: Variable, out: np.ndarray | None = None) -> np.ndarray:
        """The factor in the variable's own row order."""
        if len(variable.places) < UNCACHED_ROWS or not variable.pattern.untied:
            return self.columns.take(variable.places, 1, out, "clip")
        out = np.empty_like(self.columns) if out is None else out
        _gather(self._by_row, variable.places, out)
        return out

    @cached_property
    def _by_row(self) -> np.ndarray:
        """A row's values side by side, so that one trip to the memory fetches them all."""
        return np.ascontiguousarray(self.columns.T)

    @cached_property
    def covariances(self) -> np.ndarray:
        """(classes, rank, rank)."""
        return class_products(self.columns, self.columns, self.bounds) / (self.sizes - 1)[:, None, None]

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The centred kernel's diagonal: each row's squared length."""
        return np.einsum("rn,rn->n", self.columns, self.columns, dtype=float)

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


@compiled
def _gather(by_row: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(places), 256):  # the first column's loads overlap, and bring the others along
        stop = start + 256 if start + 256 < len(places) else len(places)
        for column in range(len(out)):
            for row in range(np.uint64(start), np.uint64(stop)):
                out[column, row] = by_row[np.uint64(places[row]), column]


MakeFactor = Callable[[Pattern], Factor]
AnyFactor = TypeVar("AnyFactor")


def centred_factor(columns: np.ndarray, bounds: np.ndarray) -> Factor:
    """Single precision halves the memory; every sum over it is taken in double precision."""
    # Measuring from each class's first row makes a class without variation exactly zero.
    centred, sizes = np.empty(columns.shape, np.float32), np.diff(bounds)
    for rows in slices(np.arange(len(columns) + 1) if bounds[-1] > 100_000 else np.array([0, len(columns)])):
        shifted = columns[rows] - np.repeat(columns[rows, bounds[:-1]], sizes, axis=1)
        centred[rows] = center_classes(shifted, bounds)
    return Factor(centred, bounds)


def normalised(factor: Factor, regularisation: float) -> Factor:
    """The factor of R = G (G + (n - 1) regularisation I)^-1 in each class, times n - 1.

    The whitening is symmetric, so that a column means the same in every class.
    """
    values, vectors = factor.spectrum
    whitening = vectors / np.sqrt(values + regularisation)[:, None, :] @ vectors.transpose(0, 2, 1)
    columns = np.empty_like(factor.columns)
    for w, rows in zip(whitening, slices(factor.bounds), strict=True):
        columns[:, rows] = w @ factor.columns[:, rows]
    return Factor(columns, factor.bounds)


def by_pattern(variables: Sequence[Variable], make: Callable[[Pattern], AnyFactor]) -> list[AnyFactor]:
    """Each variable's factor, made once per pattern."""
    factors = {pattern: make(pattern) for pattern in {variable.pattern for variable in variables}}
    return [factors[variable.pattern] for variable in variables]


def stack(
    variables: Sequence[Variable], factors: Sequence[Factor], workers: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """All factors in row order, one below the other, and the bounds between them."""
    offsets, n = bounds_of([len(factor.columns) for factor in factors]), len(variables[0].places)
    stacked = np.empty((offsets[-1], n), np.float32)

    def fill(at: int) -> None:
        factors[at].of(variables[at], stacked[offsets[at] : offsets[at + 1]])

    in_threads(fill, range(len(factors)), workers if n >= FEWEST_ROWS_FOR_THREADS else 1)
    return stacked, offsets


def class_products(a: np.ndarray, b: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """a @ b.T over the rows of each class, as (classes, len(a), len(b)).

    Unlike BLAS, it sums single precision in double, and each sum in one order wherever its rows stand.
    """
    products = np.zeros((len(bounds) - 1, len(a) + 2, len(b) + 2))
    _add_products(np.ascontiguousarray(a), np.ascontiguousarray(b), bounds, products)
    return products[:, :-2, :-2]


@compiled
def _add_products(a: np.ndarray, b: np.ndarray, bounds: np.ndarray, products: np.ndarray) -> None:
    """Three by three sums at once, which stay in registers, over as many rows as stay in the cache."""
    for c in range(len(bounds) - 1):
        for start in range(bounds[c], bounds[c + 1], CACHED_ROWS):
            stop = start + CACHED_ROWS if start + CACHED_ROWS < bounds[c + 1] else bounds[c + 1]
            for i in range(0, len(a), 3):
                i1, i2 = i + (i + 1 < len(a)), i + 2 * (i + 2 < len(a))  # past the end, the sums are dropped
                for j in range(0, len(b), 3):
                    j1, j2 = j + (j + 1 < len(b)), j + 2 * (j + 2 < len(b))
                    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
                    for row in range(np.uint64(start), np.uint64(stop)):  # unsigned indexes vectorise
                        a0, a1, a2 = np.float64(a[i, row]), np.float64(a[i1, row]), np.float64(a[i2, row])
                        b0, b1, b2 = np.float64(b[j, row]), np.float64(b[j1, row]), np.float64(b[j2, row])
                        s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                        s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                        s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
                    sums = s00, s01, s02, s10, s11, s12, s20, s21, s22
                    for at in range(9):
                        products[c, i + at // 3, j + at % 3] += sums[at]
