"""What the ISIC data holds, as two recorded runs: summary statistics, and a t-SNE (Fig. 3 of the appendix).

The t-SNE is kept as counts on a grid, so that it tells no image's label.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from skimage.color import rgb2lab

from featrace.accuracy import mnist
from featrace.base.messages import with_progress
from featrace.features.lesion_color import as_image, find_patches, overlap, segment_lesion
from featrace.features.lesion_shape import digit_inputs
from featrace.features.lesions import LESION_FEATURES
from featrace_book import isic
from featrace_book.isic.features import (
    MEASURE,
    THUMBNAIL_SIZE,
    measured_test_images,
    mnist_reader,
    of_all_data,
    readable_images,
)
from featrace_book.recording import Recipe, obtain
from featrace_book.shown_code import Function

DIAGNOSES = {False: "nevus", True: "melanoma"}
POOR_OVERLAP = 0.5
POOLING = 4  # pixels a side that are averaged
COMPONENTS = 50
BINS = 44  # a side of the grid


def survey(*, measure: Function | None = None, reuse: bool = True) -> xr.Dataset:
    """What the data holds, and how good the extractors are on it.

    ``images`` and ``lesions`` (part, diagnosis) and ``collected`` (collection, diagnosis) are counts. On the
    test images, ``known`` and ``mean`` (feature, diagnosis) describe the features, and ``overlap_*`` is the
    intersection over union of :func:`segment_lesion` with the ``masks`` of the data. ``patch_*`` rates the
    patch detector on all annotated images, and ``digit_accuracy`` the MNIST classifier on MNIST's test set.
    ``measure`` is a notebook's own version of the chapter's ``measure_lesions``.
    """
    return obtain(SURVEY.using(measure), {}, reuse=reuse)


def _survey(workspace: Path, measure: Function) -> xr.Dataset:
    table, tested = readable_images(), measured_test_images(measure)
    by_part = table.groupby(["part", "diagnosis"])["lesion"]
    features = tested[list(LESION_FEATURES)].groupby(tested["melanoma"].map(DIAGNOSES).rename("diagnosis"))
    tables = {
        "images": by_part.size().unstack(fill_value=0).reindex(list(isic.PARTS), fill_value=0),
        "lesions": by_part.nunique().unstack(fill_value=0).reindex(list(isic.PARTS), fill_value=0),
        "collected": pd.crosstab(table["collection"], table["diagnosis"]),
        "known": features.count().T.rename_axis("feature"),
        "mean": features.mean(numeric_only=True).T.reindex(LESION_FEATURES).rename_axis("feature"),
    }
    digits = mnist.load(mnist.MNIST)
    return xr.Dataset(
        {
            **{name: _as_array(values) for name, values in tables.items()},
            **_rate_segmentation(table[(table["part"] == "test") & table["mask"].notna()]),
            **_rate_patch_detector(table.dropna(subset="patches")),
            "digit_accuracy": mnist_reader().score(digit_inputs(digits.test_images), digits.test_labels),
            "test_patches": int(tested["patches"].sum()),
        },
        attrs={"data": f"{len(table):,} ISIC images"},
    )


def _as_array(table: pd.DataFrame) -> xr.DataArray:
    table = table.reindex(columns=list(DIAGNOSES.values()))
    axes = [(axis.name, axis.to_numpy(str)) for axis in table.axes]
    return xr.DataArray(table.to_numpy(), axes)


def _rate_segmentation(table: pd.DataFrame) -> dict[str, float]:
    pairs = with_progress(isic.pictures(table), "Segmenting", len(table))
    overlaps = pd.Series(
        [overlap(segment_lesion(image), mask) for image, mask in pairs if mask is not None], dtype=float
    )
    return {
        "masks": len(overlaps),
        "overlap_mean": overlaps.mean(),
        "overlap_median": overlaps.median(),
        "overlap_poor": (overlaps < POOR_OVERLAP).mean(),
    }


def _rate_patch_detector(table: pd.DataFrame) -> dict[str, float]:
    paths = with_progress(table["image"], "Finding patches")
    found = np.array([find_patches(rgb2lab(as_image(isic.read_image(path)))).any() for path in paths], bool)
    marked = table["patches"].to_numpy() == 1
    return {
        "patch_annotated": len(table),
        "patch_marked": marked.sum(),
        "patch_precision": marked[found].mean() if found.any() else np.nan,
        "patch_recall": found[marked].mean() if marked.any() else np.nan,
    }


SURVEY = Recipe("isic-survey", 1, _survey, of_all_data, MEASURE)


def image_map(*, seed: int = 0, reuse: bool = True) -> xr.Dataset:
    """Embed the images' pixels, at 24 x 24 and reduced to 50 principal components, in the plane.

    ``count`` (collection, diagnosis, y, x) is the number of images in each bin of a grid, and ``color``
    (y, x, channel) is their mean colour.
    """
    return obtain(IMAGE_MAP, {"seed": seed}, reuse=reuse)


def _embed(workspace: Path, seed: int) -> xr.Dataset:
    from skimage.measure import block_reduce
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    table = isic.load().fillna({"collection": "unknown"})
    images, readable = isic.thumbnails(table["image"], THUMBNAIL_SIZE)
    table, rows = table[readable], np.flatnonzero(readable)
    pixels = np.array([block_reduce(images[row], (POOLING, POOLING, 1), np.mean) for row in rows], np.float32)
    reduced = PCA(min(COMPONENTS, len(rows)), random_state=seed).fit_transform(pixels.reshape(len(rows), -1))
    places = TSNE(perplexity=min(30, len(rows) / 4), random_state=seed).fit_transform(reduced)

    x, y = (pd.cut(axis, BINS, labels=False) for axis in places.T)
    collection, collections = pd.factorize(table["collection"], sort=True)
    count = np.zeros((len(collections), 2, BINS, BINS), np.int32)
    np.add.at(count, (collection, table["melanoma"].to_numpy(int), y, x), 1)
    color = np.zeros((BINS, BINS, 3))
    np.add.at(color, (y, x), pixels.mean(axis=(1, 2)))
    color /= np.maximum(count.sum(axis=(0, 1)), 1)[..., None]
    return xr.Dataset(
        {
            "count": (("collection", "diagnosis", "y", "x"), count),
            "color": (("y", "x", "channel"), color.round().astype(np.uint8)),
        },
        coords={"collection": collections.to_numpy(str), "diagnosis": ["nevus", "melanoma"]},
        attrs={"data": f"{len(rows):,} ISIC images"},
    )


IMAGE_MAP = Recipe("isic-map", 1, _embed, of_all_data)
