"""Directions and clusters of any embedding, for what no ready-made feature names."""

from typing import Any

import numpy as np
import pandas as pd

from featrace.base.arguments import check_seed
from featrace.inputs.columns import from_polars, from_tensor
from featrace.typing import Embeddings

TYPICAL_ROWS, MOST_FITTED_ROWS = 8, 20_000
CLUSTERED_DIMENSIONS = 32


def embedding_slices(
    embeddings: Embeddings, *, directions: int = 10, clusters: int = 20, seed: int = 0
) -> pd.DataFrame:
    """Features from (n, dimensions) embeddings: the principal ``directions``, and a flag for each k-means
    cluster.

    Their names, such as ``"direction 1"`` and ``"cluster 7"``, say nothing. So the table's
    ``attrs["typical"]`` gives for each the positions of its most typical rows: those furthest along it, or
    nearest its centre. Look at those rows to see what a slice is.

    Parameters
    ----------
    embeddings : (n, dimensions)
        A vector of any kind for each row.
    directions : int
        How many principal directions to make.
    clusters : int
        How many clusters to make.
    seed : int
        Fixes every random choice.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> embeddings = np.random.default_rng(0).normal(size=(100, 5))
    >>> embeddings[:10] += 20
    >>> slices = ft.features.embedding_slices(embeddings, directions=1, clusters=2)
    >>> slices.columns.tolist()
    ['direction 1', 'cluster 1', 'cluster 2']
    >>> max(slices.attrs["typical"]["cluster 2"]) < 10
    True
    """
    slicer = Slicer(embeddings, directions, clusters, seed)
    table = slicer.columns(embeddings)
    if isinstance(embeddings, pd.DataFrame):
        table.index = embeddings.index
    table.attrs["typical"] = {
        name: np.argsort(-values.to_numpy(), kind="stable")[
            : min(TYPICAL_ROWS, values.notna().sum())
        ].tolist()
        for name, values in slicer.typicality(embeddings).items()
    }
    return table


class Slicer:
    """Slices that were fitted once, for any rows. The clusters are numbered from the largest down."""

    def __init__(self, embeddings: Embeddings, directions: int, clusters: int, seed: int) -> None:
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA

        if min(directions, clusters) < 0 or not directions + clusters:
            raise ValueError(
                f"directions and clusters must be 0 or more, and not both 0: {directions} and {clusters}."
            )
        values = np.random.default_rng(check_seed(seed)).permutation(read_embeddings(embeddings))[
            :MOST_FITTED_ROWS
        ]
        if (values == values[0]).all():
            raise ValueError("All rows of embeddings are equal, so they have no slices.")
        self._pca = PCA(min(max(directions, CLUSTERED_DIMENSIONS), *values.shape), random_state=seed).fit(
            values
        )
        points, self._directions = self._pca.transform(values), directions
        self._centres = points[:0]
        if count := min(clusters, len(np.unique(values, axis=0))):
            means = KMeans(count, n_init=2, random_state=seed).fit(points)
            self._centres = means.cluster_centers_[np.argsort(-np.bincount(means.labels_), kind="stable")]

    def columns(self, embeddings: Embeddings) -> pd.DataFrame:
        table = self.typicality(embeddings)
        return table.assign(**{name: table[name].notna() for name in table.filter(like="cluster")})

    def typicality(self, embeddings: Embeddings) -> pd.DataFrame:
        """Higher for more typical rows, and NaN outside a cluster."""
        from scipy.spatial.distance import cdist

        values = read_embeddings(embeddings)
        if values.shape[1] != self._pca.n_features_in_:
            raise ValueError(
                f"embeddings has {values.shape[1]} dimensions, not {self._pca.n_features_in_} as before."
            )
        points = self._pca.transform(values)
        table = {f"direction {at + 1}": along for at, along in enumerate(points.T[: self._directions])}
        distances = cdist(self._centres, points)
        nearest = distances.argmin(axis=0) if len(distances) else 0
        table |= {
            f"cluster {at + 1}": np.where(nearest == at, -each, np.nan) for at, each in enumerate(distances)
        }
        return pd.DataFrame(table)


def read_embeddings(embeddings: Any) -> np.ndarray:
    values = np.asarray(from_polars(from_tensor(embeddings)), np.float32)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"embeddings must be (n, dimensions), but has shape {values.shape}.")
    if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise ValueError(f"embeddings holds NaN or infinite values, first in row {rows[0]}.")
    return values
