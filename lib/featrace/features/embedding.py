"""The 19 statistics that describe a set of labelled embeddings (Chamand and Risser-Maroix 2022).

The paper names eight of them. The other eleven, and the exact definitions of all, are featrace's own.
"""

from typing import Any

import numpy as np
from scipy import linalg, special
from sklearn.neighbors import NearestNeighbors

from featrace.features.embedding_inputs import LabelledEmbeddings, labelled_embeddings, row_blocks

STATISTICS = {
    "dim": "number of dimensions",
    "n_classes": "number of classes",
    "sb_trace": "variance between the classes, summed over the dimensions",
    "sw_trace": "variance within the classes, summed over the dimensions",
    "st_trace": "total variance, the sum of those two",
    "feats_cos_sim": "mean cosine between two dimensions",
    "feats_corr": "mean absolute correlation between two dimensions",
    "prototypes_cos_sim": "mean cosine between two prototypes (class means)",
    "samples_per_class": "mean number of rows in a class",
    "prototypes_corr": "mean correlation between two prototypes",
    "prototypes_gap": "mean distance from a prototype to the nearest other one",
    "prototypes_rank": "effective rank of the covariance between the classes",
    "effective_rank": "effective rank of the covariance: the exponential of its eigenvalues' entropy",
    "pca_50": "share of the principal components that holds 50% of the variance",
    "pca_99": "the same for 99%",
    "values_kurtosis": "kurtosis of all the values: 3 for a normal distribution",
    "sb_whitened": "variance between the classes after whitening, less what chance would give",
    "sw_whitened": "variance within the classes after whitening: how many directions are noisy",
    "gap_whitened": "prototypes_gap after whitening",
}
WHITENING_RIDGE = 3.0  # in units of the mean eigenvalue; weaker directions are too poorly known to stretch


def embedding_statistics(embeddings: Any, labels: Any) -> dict[str, float]:
    """The 19 statistics of (n, dim) embeddings with n class labels, after scaling each row to unit length.

    Dimensions that never vary count in ``dim`` only. The cost is that of one covariance matrix and its
    factors, and the memory that of one float32 copy (two for a moment, if dimensions are dead).
    """
    return statistics_of(labelled_embeddings(embeddings, labels))


def statistics_of(data: LabelledEmbeddings) -> dict[str, float]:
    """The statistics of embeddings that are already checked."""
    values = {
        "dim": data.dim,
        "n_classes": len(data.counts),
        "samples_per_class": data.counts.mean(),
        **_variances(data),
        **_dimensions(data),
        **_prototypes(data),
        **_whitened(data),
        "values_kurtosis": _kurtosis(data),
    }
    return {name: float(values[name]) for name in STATISTICS}


def _variances(data: LabelledEmbeddings) -> dict[str, float]:
    rows, live = data.deviations.shape
    spectrum = linalg.eigvalsh(data.scatter)[::-1].clip(min=0) / rows
    between = data.class_means * np.sqrt(data.counts / rows)[:, None]
    between_spectrum = linalg.eigvalsh(between @ between.T if len(between) < live else between.T @ between)
    total = np.trace(data.scatter) / rows
    between_total = min(np.sum(between**2), total)
    explained = np.cumsum(spectrum) / spectrum.sum()
    return {
        "sb_trace": between_total,
        "sw_trace": total - between_total,
        "st_trace": total,
        "effective_rank": _effective_rank(spectrum),
        "prototypes_rank": _effective_rank(between_spectrum.clip(min=0)),
        **{f"pca_{share}": float(np.sum(explained < share / 100) + 1) / live for share in (50, 99)},
    }


def _effective_rank(spectrum: np.ndarray) -> float:
    return np.exp(special.entr(spectrum / spectrum.sum()).sum()) if spectrum.any() else 1.0


def _dimensions(data: LabelledEmbeddings) -> dict[str, float]:
    deviations, (rows, live) = data.deviations, data.deviations.shape
    if live == 1:  # there is no pair, and the one dimension is as redundant as can be
        return {"feats_cos_sim": 1.0, "feats_corr": 1.0}
    squares = sum(np.square(deviations[block], dtype=np.float64).sum(axis=0) for block in row_blocks(rows))
    if data.is_wide:
        standard = (deviations / np.sqrt(squares)).astype(np.float32)
        total = sum(np.abs(standard[:, b].T @ standard).sum(dtype=np.float64) for b in row_blocks(live))
    else:
        total = squares**-0.5 @ np.abs(data.scatter) @ squares**-0.5
    # The cosines of all pairs add up to the squared length of the sum of the unit vectors.
    weights = (squares + rows * data.center**2) ** -0.5
    summed = np.concatenate([deviations[block] @ weights for block in row_blocks(rows)])
    summed += data.center @ weights
    pairs = live * (live - 1)
    return {"feats_cos_sim": (summed @ summed - live) / pairs, "feats_corr": max(total - live, 0) / pairs}


def _prototypes(data: LabelledEmbeddings) -> dict[str, float]:
    prototypes = data.class_means + data.center
    return {
        "prototypes_cos_sim": _mean_cosine(prototypes),
        "prototypes_corr": _mean_cosine(prototypes - prototypes.mean(axis=1, keepdims=True)),
        "prototypes_gap": _mean_gap(data.class_means),
    }


def _whitened(data: LabelledEmbeddings) -> dict[str, float]:
    """A linear classifier can turn down the directions in which classes are noisy, and traces cannot."""
    rows, classes = len(data.classes), len(data.counts)
    ridge = WHITENING_RIDGE * data.noise_unit
    factor = linalg.cholesky(data.within_scatter + ridge * np.eye(len(data.scatter)), lower=True)
    inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
    means = data.coordinate_means @ inverse.T * np.sqrt(rows)
    within = max(len(inverse) - ridge * np.sum(inverse**2), 0)
    between = data.counts @ np.sum(means**2, axis=1) / rows
    return {
        "sb_whitened": between - within * (classes - 1) / (rows - classes),
        "sw_whitened": within,
        "gap_whitened": _mean_gap(means),
    }


def _mean_gap(means: np.ndarray) -> float:
    return NearestNeighbors(n_neighbors=1, algorithm="brute").fit(means).kneighbors()[0].mean()


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)


def _mean_cosine(vectors: np.ndarray) -> float:
    unit = _unit(vectors)
    return (np.sum(unit.sum(axis=0) ** 2) - np.sum(unit**2)) / (len(unit) * (len(unit) - 1))


def _kurtosis(data: LabelledEmbeddings) -> float:
    offset, sums = data.center - data.center.mean(), np.zeros(2)
    for block in row_blocks(len(data.classes)):
        squares = np.square(data.deviations[block] + offset).ravel()
        sums += squares.sum(), squares @ squares
    second, fourth = sums / data.deviations.size
    return fourth / second**2
