"""Cosine distances to class prototypes (Penzel et al., section 4.2)."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from featrace.inputs.class_order import sorted_classes
from featrace.inputs.columns import from_tensor
from featrace.inputs.labels import read_labels


def class_prototypes(images: ArrayLike, labels: ArrayLike) -> dict[Hashable, np.ndarray]:
    """The mean image of each class, by label, in sorted order.

    Parameters
    ----------
    images : (n, ...)
        All of one shape.
    labels : (n,)
        Classes of any type. Rows with the label -1 or -100 have none, and are left out.

    Examples
    --------
    >>> import featrace as ft
    >>> ft.features.class_prototypes([[0, 2], [2, 4], [9, 9]], ["a", "a", "b"])
    {'a': array([1., 3.]), 'b': array([9., 9.])}
    """
    images, read = np.asarray(from_tensor(images)), read_labels(labels, "classification")
    rows = np.arange(len(read.column.values)) if read.kept is None else np.flatnonzero(read.kept)
    if (count := len(rows if read.kept is None else read.kept)) != len(images):
        raise ValueError(f"images has shape {images.shape}, but labels has shape ({count},).")
    levels, members = read.column.levels or (), pd.Series(rows).groupby(read.column.values.astype(int))
    means = {levels[code]: images[each.to_numpy()].mean(axis=0, dtype=float) for code, each in members}
    return {label: means[label] for label in sorted_classes(levels)}


def prototype_distances(
    images: ArrayLike,
    prototypes: Mapping[Any, ArrayLike] | ArrayLike,
    *,
    center: ArrayLike | bool | None = True,
) -> pd.DataFrame:
    """The cosine distance, from 0 to 2, of each image to each prototype.

    Parameters
    ----------
    images : (n, ...) array
        Images or embeddings, all of one shape.
    prototypes : mapping of name to image, or (prototypes, ...) array
        Of that shape too, as from :func:`class_prototypes`.
    center : image, True, or False
        Subtracted from images and prototypes alike. True takes the mean of ``images``, as the paper does.
        Without centring, all images of non-negative pixels point in much the same direction.

    Returns
    -------
    DataFrame
        A column per prototype. An image equal to the centre has no direction, and its distances are missing.

    References
    ----------
    Penzel, Reimers, Bodesheim and Denzler (2022), *Investigating neural network training on a feature level
    using conditional independence*.

    Examples
    --------
    >>> import featrace as ft
    >>> ft.features.prototype_distances([[1, 0], [0, 1], [-1, 0]], {"east": [1, 0]}, center=False)
       east
    0   0.0
    1   1.0
    2   2.0
    """
    images = np.asarray(from_tensor(images), dtype=float)
    named = prototypes if isinstance(prototypes, Mapping) else dict(enumerate(np.asarray(prototypes)))
    if images.ndim < 2 or not len(images) or not named:
        raise ValueError(f"Need images and prototypes; got shape {images.shape} and {len(named)} prototypes.")
    if center is None or isinstance(center, bool):
        center = images.mean(axis=0) if center else np.zeros(images.shape[1:])
    shapes = {f"prototypes[{name!r}]": np.shape(image) for name, image in named.items()}
    for argument, shape in {**shapes, "center": np.shape(center)}.items():
        if shape != images.shape[1:]:
            raise ValueError(f"{argument} has shape {shape}, but each of images has {images.shape[1:]}.")
    stacked = np.array(list(named.values()), dtype=float)
    cosines = _directions(images - np.asarray(center)) @ _directions(stacked - np.asarray(center)).T
    return pd.DataFrame(1 - np.clip(cosines, -1, 1), columns=list(named))


def _directions(images: np.ndarray) -> np.ndarray:
    vectors = images.reshape(len(images), -1)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, np.nan)
