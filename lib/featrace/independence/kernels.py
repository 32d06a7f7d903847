"""Low-rank factors of kernels on one variable. Factors are (rank, rows): the Gram matrix is F.T @ F."""

from functools import cache

import numpy as np
from scipy.spatial.distance import pdist

from featrace.independence.compiled import compiled
from featrace.independence.strata import Strata
from featrace.independence.variables import Pattern, Variable

RANK_BANDWIDTH = 1 - np.sqrt(0.5)  # the median distance between two uniform ranks
BANDWIDTH_ROWS = 500
GRID = np.linspace(0, 1, 257)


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
    distances = pdist(sample[:, None], "cityblock")
    bandwidth = np.median(distances[distances > 0]) if distances.any() else 1.0
    return np.clip(values - np.median(sample), -1e12 * bandwidth, 1e12 * bandwidth) / bandwidth


def indicators(codes: np.ndarray) -> np.ndarray:
    """The factor of the delta kernel on categories."""
    return (codes == np.unique(codes)[:, None]).astype(float)


def rank_factor(pattern: Pattern, functions: np.ndarray) -> np.ndarray:
    """``functions``, tabulated on ``GRID``, at the pattern's mid-ranks. Categories get indicators."""
    if pattern.categorical:
        return indicators(pattern.scores)
    return np.array([np.interp(pattern.scores, GRID, function) for function in functions])


@cache
def gaussian_functions() -> np.ndarray:
    """Six functions on ``GRID`` that carry all but 1e-4 of the centred Gaussian kernel on ranks."""
    nodes = GRID[::8]
    basis = np.exp(-0.5 * ((nodes[:, None] - GRID) / RANK_BANDWIDTH) ** 2)
    strength, directions = np.linalg.eigh(basis[:, ::8])
    return principal_functions((directions[:, -10:] / np.sqrt(strength[-10:])).T @ basis, 6)


def principal_functions(functions: np.ndarray, count: int) -> np.ndarray:
    """The ``count`` combinations of tabulated functions that vary most over uniform ranks, in order."""
    centred = functions - functions.mean(axis=1, keepdims=True)
    return np.linalg.eigh(centred @ centred.T)[1][:, ::-1][:, :count].T @ centred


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
