"""The 19 statistics that describe a set of labelled embeddings (Chamand and Risser-Maroix 2022).

The paper names eight of them. The other eleven, and the exact definitions of all, are featrace's own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special
from sklearn.neighbors import NearestNeighbors

from featrace.base.messages import listed
from featrace.inputs.columns import from_tensor
from featrace.inputs.labels import read_labels
from featrace.typing import Embeddings, Values

BLOCK_ROWS = 2048  # bounds the memory of intermediate arrays


@dataclass(frozen=True)
class LabelledEmbeddings:
    """Rows of unit length as ``center + deviations``, without the dimensions that never vary.

    ``deviations`` is (n, live dimensions) in float32, which loses nothing that matters once the center is
    out. ``classes`` (n,) counts from 0, and ``dim`` includes the dead dimensions.
    """

    deviations: np.ndarray
    center: np.ndarray
    classes: np.ndarray
    dim: int

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.classes)

    @cached_property
    def class_means(self) -> np.ndarray:
        """The (classes, live dimensions) means of the deviations."""
        return class_means(self.deviations, self.classes)

    @property
    def is_wide(self) -> bool:
        return self.deviations.shape[1] > self.deviations.shape[0]

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The deviations, rotated into at most n dimensions so that a square matrix of them stays small."""
        return np.transpose(np.linalg.qr(self.deviations.T, mode="r")) if self.is_wide else self.deviations

    @cached_property
    def scatter(self) -> np.ndarray:
        """The sum of the outer products of the coordinates."""
        return gram_matrix(self.coordinates)

    @cached_property
    def coordinate_means(self) -> np.ndarray:
        return class_means(self.coordinates, self.classes) if self.is_wide else self.class_means

    @cached_property
    def within_scatter(self) -> np.ndarray:
        """The same sum for the coordinates less their class's mean."""
        return self.scatter - (self.coordinate_means.T * self.counts) @ self.coordinate_means

    @property
    def noise_unit(self) -> float:
        """The mean eigenvalue of ``within_scatter``, with a floor for classes that have no spread."""
        return max(np.trace(self.within_scatter), 1e-3 * np.trace(self.scatter)) / len(self.scatter)


def rows_and_classes(embeddings: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Check (n, dim) embeddings and n labels of any type, and return :func:`unit_rows` and class codes.

    Rows without a label are left out.
    """
    indexed = isinstance(embeddings, pd.DataFrame) and isinstance(labels, pd.Series | pd.DataFrame)
    if indexed and len(embeddings) == len(labels) and not embeddings.index.equals(labels.index):
        raise ValueError("embeddings and labels have different indexes. Align them, or pass arrays.")
    values, classes = _as_matrix(embeddings), class_codes(labels)
    if len(classes) != len(values):
        raise ValueError(f"embeddings has shape {values.shape}, but there are {len(classes)} labels.")
    rows, labelled = unit_rows(values), classes >= 0
    return (rows, classes) if labelled.all() else (rows[labelled], classes[labelled])


def labelled_embeddings(embeddings: Any, labels: Any) -> LabelledEmbeddings:
    """The :func:`rows_and_classes`, centred and without their dead dimensions."""
    rows, classes = rows_and_classes(embeddings, labels)
    live = np.ptp(rows, axis=0) > 1e-6 * np.maximum(rows.max(axis=0), -rows.min(axis=0))
    if not live.any():
        raise ValueError(
            "All embeddings point in the same direction, so nothing tells the classes apart once they are "
            "scaled to unit length."
        )
    rows = rows if live.all() else rows.compress(live, axis=1)
    center = rows.mean(axis=0, dtype=np.float64)
    rows -= center.astype(np.float32)
    return LabelledEmbeddings(rows, center, classes, len(live))


def class_codes(labels: Any) -> np.ndarray:
    """The labels as numbers from 0, in the order of their first appearance, and -1 for a row without one."""
    read = read_labels(labels)
    column, count = read.column, len(np.unique(read.column.values))
    if count < 2:
        raise ValueError(f"labels must have at least two classes, but has {count}.")
    if count == len(column.values):
        raise ValueError("Every label is different. labels must name classes that have several rows each.")
    if not column.categorical:
        raise ValueError(f"labels holds {count:,} numbers that look like amounts. Pass classes as text.")
    codes = np.full(len(column.values) if read.kept is None else len(read.kept), -1)
    codes[slice(None) if read.kept is None else read.kept] = column.values
    return codes


def unit_rows(values: np.ndarray) -> np.ndarray:
    """A float32 copy with rows of length 1. Rows of zeros stay zero."""
    rows, finite = np.zeros(values.shape, np.float32), np.ones(len(values), bool)
    for block in row_blocks(len(values)):
        part = values[block].astype(np.float64)
        largest = np.maximum(part.max(axis=1), -part.min(axis=1))
        finite[block] = np.isfinite(largest)
        if finite[block].all():
            part /= np.where(largest > 0, largest, 1)[:, None]  # so that no square overflows or vanishes
            rows[block] = part / np.sqrt(np.einsum("ij,ij->i", part, part)).clip(min=1)[:, None]
    if not finite.all():
        first = values[np.argmin(finite)]
        column = np.argmin(np.isfinite(first))
        raise ValueError(
            f"embeddings has NaN or infinite values in {_rows_where(~finite)}. The first is "
            f"{'NaN' if np.isnan(first[column]) else first[column]} in column {column}."
        )
    return rows


def class_means(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The (classes, dim) means of the rows, in float64."""
    members = sparse.csc_array((np.ones(len(rows)), (classes, np.arange(len(rows)))))
    sums = sum(members[:, block] @ rows[block] for block in row_blocks(len(rows)))
    return sums / np.bincount(classes)[:, None]


def gram_matrix(rows: np.ndarray) -> np.ndarray:
    """``rows.T @ rows``, with float32's speed inside a block of rows and float64's precision across them."""
    total = np.zeros((rows.shape[1], rows.shape[1]))
    for block in row_blocks(len(rows)):
        total += rows[block].T @ rows[block]
    return total


def row_blocks(rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS)]


def _as_matrix(embeddings: Any) -> np.ndarray:
    try:
        if isinstance(embeddings, pd.DataFrame) and embeddings.to_numpy().dtype == object:
            embeddings = embeddings.astype("Float64").to_numpy(float, na_value=np.nan)
        values = np.asarray(embeddings.toarray() if sparse.issparse(embeddings) else from_tensor(embeddings))
        values = values if values.dtype.kind in "fiubc" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"embeddings must be numbers, in rows of equal length ({error}).") from error
    if values.dtype.kind == "c":
        raise ValueError("embeddings must be real numbers, not complex ones.")
    if values.ndim != 2 or values.shape[1] < 2:
        raise ValueError(
            f"embeddings must have the shape (n, dim) with two dimensions or more, not {values.shape}."
        )
    return values


def _rows_where(chosen: np.ndarray) -> str:
    return f"row{'s' if chosen.sum() > 1 else ''} {listed(np.flatnonzero(chosen).tolist())}"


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


def embedding_statistics(embeddings: Embeddings, labels: Values) -> dict[str, float]:
    """The 19 statistics of (n, dim) embeddings with n class labels, after scaling each row to unit length.

    Dimensions that never vary count in ``dim`` only. The cost is that of one covariance matrix and its
    factors, and the memory that of one float32 copy (two for a moment, if dimensions are dead).

    Parameters
    ----------
    embeddings : (n, dim)
        A vector of any kind for each row.
    labels : (n,)
        Classes of any type. Rows with the label -100 or -1, which mean none, are left out.

    References
    ----------
    Chamand and Risser-Maroix (2022), *Finding components of a good accuracy with XAI!*

    Examples
    --------
    >>> import featrace as ft
    >>> from sklearn.datasets import load_digits
    >>> statistics = ft.features.embedding_statistics(*load_digits(return_X_y=True))
    >>> len(statistics), statistics["dim"]
    (19, 64.0)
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
