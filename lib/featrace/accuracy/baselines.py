"""Cheap measures of how well embeddings separate their classes: the baselines for a formula."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from featrace.features.embeddings import BLOCK_ROWS, LabelledEmbeddings, class_means

SHRINKAGES = (0.03, 0.3, 3.0)  # added to the covariance within classes, in units of its mean eigenvalue
RATED_ROWS = 10_000  # an accuracy from this many rows is known to 0.005


def centroid_accuracy(data: LabelledEmbeddings) -> float:
    """The leave-one-out accuracy of giving each row the class with the nearest mean."""
    hits = []
    for rows in _rated_rows(data):
        distances = _squared_distances(data.deviations[rows].astype(np.float64), data.class_means)
        own = np.arange(len(rows)), data.classes[rows]
        distances[own] *= _stretch(data, rows) ** 2
        hits.append(_hits(distances, data, rows))
    return float(np.concatenate(hits).mean())


def whitened_centroid_accuracy(data: LabelledEmbeddings) -> float:
    """The same after whitening by the covariance within classes, which is linear discriminant analysis.

    The result is the best of three shrinkages and of always naming the largest class. Leaving a row out
    changes the covariance by rank one, so no refit is needed (Sherman and Morrison).
    """
    total, means = len(data.classes), data.coordinate_means
    within, unit = data.within_scatter, data.noise_unit
    best = data.counts.max() / total
    for shrinkage in SHRINKAGES:
        factor = linalg.cholesky(within + shrinkage * unit * np.eye(len(within)), lower=True)
        white_means, hits = _whiten(factor, means), []
        for rows in _rated_rows(data):
            distances = _left_out_distances(_whiten(factor, data.coordinates[rows]), white_means, data, rows)
            costs = distances * (total - len(means)) / 2 - np.log(data.counts)
            hits.append(_hits(costs, data, rows))
        best = max(best, np.concatenate(hits).mean())
    return float(best)


def h_score(data: LabelledEmbeddings) -> float:
    """The trace of the inverse covariance times the covariance between classes (Bao et al. 2019).

    It reaches its ceiling, the number of classes less one, whenever there are more dimensions than rows.
    """
    spectrum, axes = _principal_axes(data.scatter)
    return float(data.counts @ (data.coordinate_means @ axes) ** 2 @ (1 / spectrum))


def logme(data: LabelledEmbeddings) -> float:
    """The log evidence per row of a Bayesian linear regression on each class's indicator (You et al. 2021).

    The precisions of the weights and of the noise are found by MacKay's fixed-point iteration.
    """
    total, counts = len(data.classes), data.counts
    if data.is_wide:
        rows = data.deviations + data.center
        spectrum, axes = _principal_axes(rows @ rows.T)
        explained = (class_means(axes, data.classes) * counts[:, None]) ** 2
    else:
        spectrum, axes = _principal_axes(data.scatter + total * np.outer(data.center, data.center), 1e-10)
        explained = ((data.class_means + data.center) * counts[:, None] @ axes) ** 2 / spectrum
    unexplained = (counts - explained.sum(axis=1)).clip(min=0)
    ratio = np.ones(len(counts))  # of the weights' precision to the noise's
    for _ in range(100):
        kept = spectrum / (spectrum + ratio[:, None])
        freedom = kept.sum(axis=1)
        weights = np.sum(explained * kept**2 / spectrum, axis=1)
        residual = np.sum(explained * (1 - kept) ** 2, axis=1) + unexplained
        updated = (freedom * residual / ((total - freedom) * weights).clip(min=1e-30)).clip(1e-10, 1e10)
        if np.allclose(updated, ratio, rtol=1e-3, atol=0):
            break
        ratio = updated
    misfit = np.sum(explained / (1 + spectrum / ratio[:, None]), axis=1) + unexplained
    volume = np.log1p(spectrum / ratio[:, None]).sum(axis=1)
    return float(np.mean(-(np.log(2 * np.pi * misfit / total) + 1 + volume / total) / 2))


BASELINES: dict[str, Callable[[LabelledEmbeddings], float]] = {
    "logme": logme,
    "h_score": h_score,
    "centroid": centroid_accuracy,
    "whitened_centroid": whitened_centroid_accuracy,
}


def _principal_axes(scatter: np.ndarray, tolerance: float = 1e-7) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors, without those that are only rounding error."""
    spectrum, axes = linalg.eigh(scatter, driver="evd")
    real = spectrum > tolerance * spectrum[-1]
    return spectrum[real], axes[:, real]


def _rated_rows(data: LabelledEmbeddings) -> Iterator[np.ndarray]:
    rows = np.random.default_rng(0).permutation(len(data.classes))[:RATED_ROWS]
    yield from np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))


def _whiten(factor: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return linalg.solve_triangular(factor, rows.T, lower=True, check_finite=False).T


def _squared_distances(rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.sum(rows**2, axis=1)[:, None] - 2 * rows @ means.T + np.sum(means**2, axis=1)


def _stretch(data: LabelledEmbeddings, rows: np.ndarray) -> np.ndarray:
    """How much further a row is from its class's mean once it is left out of that mean."""
    counts = data.counts[data.classes[rows]]
    return counts / (counts - 1).clip(min=1)


def _left_out_distances(
    white: np.ndarray, means: np.ndarray, data: LabelledEmbeddings, rows: np.ndarray
) -> np.ndarray:
    stretch, own = _stretch(data, rows), (np.arange(len(rows)), data.classes[rows])
    residuals = white - means[own[1]]
    overlaps = np.sum(residuals * white, axis=1)[:, None] - residuals @ means.T
    gain = stretch / (1 - stretch * overlaps[own]).clip(min=1e-12)
    distances = _squared_distances(white, means) + gain[:, None] * overlaps**2
    distances[own] *= stretch**2
    return distances


def _hits(costs: np.ndarray, data: LabelledEmbeddings, rows: np.ndarray) -> np.ndarray:
    """The only row of a class cannot be recognised without itself."""
    classes = data.classes[rows]
    return (costs.argmin(axis=1) == classes) & (data.counts[classes] > 1)
