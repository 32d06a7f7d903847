"""Summary statistics of the ISIC data and of the feature extractors, as a recorded run."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from skimage.color import rgb2lab

from featrace.accuracy import mnist
from featrace.features.lesion_color import find_patches
from featrace.features.lesion_digit import digit_inputs
from featrace.features.lesion_inputs import as_image
from featrace.features.lesion_segmentation import overlap, segment_lesion
from featrace.features.lesions import LESION_FEATURES
from featrace.progress import with_progress
from featrace_book import isic
from featrace_book.isic.features import measured_test_images, mnist_reader, readable_images
from featrace_book.isic.fingerprints import of_all_data
from featrace_book.recording import Recipe, obtain

DIAGNOSES = {False: "nevus", True: "melanoma"}
POOR_OVERLAP = 0.5


def survey(*, reuse: bool = True) -> xr.Dataset:
    """What the data holds, and how good the extractors are on it.

    ``images`` and ``lesions`` (part, diagnosis) and ``collected`` (collection, diagnosis) are counts. On the
    test images, ``known`` and ``mean`` (feature, diagnosis) describe the features, and ``overlap_*`` is the
    intersection over union of :func:`segment_lesion` with the ``masks`` of the data. ``patch_*`` rates the
    patch detector on all annotated images, and ``digit_accuracy`` the MNIST classifier on MNIST's test set.
    """
    return obtain(SURVEY, {}, reuse=reuse)


def _survey(workspace: Path) -> xr.Dataset:
    table, tested = readable_images(), measured_test_images()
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


SURVEY = Recipe("isic-survey", 1, _survey, of_all_data)
