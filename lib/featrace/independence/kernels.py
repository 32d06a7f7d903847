"""Low-rank factors of kernels on one variable. Factors are (rank, rows): the Gram matrix is F.T @ F."""

from functools import cache

import numpy as np
from scipy.special import ndtr

from featrace.independence.compiled import compiled
from featrace.independence.strata import Strata
from featrace.independence.variables import Pattern, Variable

RANK_BANDWIDTH = 1 - np.sqrt(0.5)  # the median distance between two uniform ranks
BANDWIDTH_ROWS = 500
# The tests compare normal scores of the ranks, which keeps the tails apart. On plain ranks they found a U
# shape or a change in spread about half as often.
SCORE_BANDWIDTH = 0.85
# Functions of a rank are tabulated at these normal scores, which are these ranks and hold this much mass.
SCORES = np.linspace(-5.5, 5.5, 1025)
RANKS = ndtr(SCORES)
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
        return indicators(pattern.scores)
    return np.array([np.interp(pattern.scores, RANKS, function) for function in functions])


@cache
def gaussian_functions(*, of_scores: bool) -> np.ndarray:
    """Six functions that carry 99% of the centred Gaussian kernel on normal scores, or on ranks."""
    points = SCORES / SCORE_BANDWIDTH if of_scores else RANKS / RANK_BANDWIDTH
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
