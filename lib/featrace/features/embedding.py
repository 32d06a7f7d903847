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
    "prototypes_spread": "standard deviation of the rows about their prototype, towards that nearest one",
    "prototypes_rank": "effective rank of the covariance between the classes",
    "effective_rank": "effective rank of the covariance: the exponential of its eigenvalues' entropy",
    "pca_50": "share of the principal components that holds 50% of the variance",
    "pca_75": "the same for 75%",
    "pca_99": "the same for 99%",
    "values_density": "mean absolute value over the root mean square: 1 if all are equally large",
    "values_kurtosis": "kurtosis of all the values: 3 for a normal distribution",
}


def embedding_statistics(embeddings: Any, labels: Any) -> dict[str, float]:
    """The 19 statistics of (n, dim) embeddings with n class labels, after scaling each row to unit length.

    Dimensions that never vary count in ``dim`` only. The cost is that of one covariance matrix and its
    eigenvalues, and the memory that of one float32 copy (two for a moment, if dimensions are dead).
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
        **_moments(data),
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
        **{f"pca_{share}": float(np.sum(explained < share / 100) + 1) / live for share in (50, 75, 99)},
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
    means, prototypes = data.class_means, data.class_means + data.center
    nearest = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(means).kneighbors()[1][:, 0]
    steps = means[nearest] - means
    directions, squares = _unit(steps), 0.0
    for block in row_blocks(len(data.classes)):
        own = data.classes[block]
        squares += np.sum(np.einsum("ij,ij->i", data.deviations[block] - means[own], directions[own]) ** 2)
    return {
        "prototypes_cos_sim": _mean_cosine(prototypes),
        "prototypes_corr": _mean_cosine(prototypes - prototypes.mean(axis=1, keepdims=True)),
        "prototypes_gap": np.linalg.norm(steps, axis=1).mean(),
        "prototypes_spread": np.sqrt(squares / len(data.classes)),
    }


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)


def _mean_cosine(vectors: np.ndarray) -> float:
    unit = _unit(vectors)
    return (np.sum(unit.sum(axis=0) ** 2) - np.sum(unit**2)) / (len(unit) * (len(unit) - 1))


def _moments(data: LabelledEmbeddings) -> dict[str, float]:
    mean, sums = data.center.mean(), np.zeros(3)
    for block in row_blocks(len(data.classes)):
        values = data.deviations[block] + data.center
        squares = np.square(values - mean).ravel()
        sums += np.abs(values).sum(), squares.sum(), squares @ squares
    absolute, second, fourth = sums / data.deviations.size
    return {"values_density": absolute / np.sqrt(second + mean**2), "values_kurtosis": fourth / second**2}
