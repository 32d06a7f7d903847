"""Pictures of lesions with the values of their features: drawn ones, and real ones from the data folder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featrace.features.lesions import lesion_features
from featrace_book import isic

BROWN, TAN, BLACK, SLATE = (120, 75, 50), (195, 145, 105), (35, 27, 27), (85, 88, 105)
# For each feature, how to draw a lesion with a low value and one with a high value.
DRAWINGS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "asymmetry": ({"stretch": 1.5}, {"lopsided": 0.22}),
    "border": ({}, {"points": 11}),
    "colors": ({}, {"colors": (BROWN, TAN, BLACK, SLATE)}),
    "skin_color": ({"skin": (150, 105, 75), "colors": [BLACK]}, {"skin": (240, 215, 200), "colors": [BLACK]}),
    "patches": ({"radius": 28}, {"radius": 28, "patch": (20, 110, 200)}),
    "rotation": ({"stretch": 2, "angle": -45}, {"stretch": 2, "angle": 20}),
}


def plot_drawn_lesions() -> Figure:
    """Drawings with a low and a high value of six features, each measured by ``lesion_features``."""
    figure, axes = plt.subplots(2, len(DRAWINGS), figsize=(9, 3.1))
    for column, (name, pair) in zip(axes.T, DRAWINGS.items(), strict=True):
        for ax, options in zip(column, pair, strict=True):
            image, mask = isic.draw_lesion(**options)
            _show(ax, image, None, _value(name, lesion_features(image, mask)[name]))
    figure.suptitle("Drawings, not patients' lesions", x=0.005, ha="left", fontsize=11)
    return figure


def plot_extreme_lesions(
    table: pd.DataFrame, features: pd.DataFrame, names: Sequence[str] = tuple(DRAWINGS)
) -> Figure:
    """The real images with the lowest and the highest value of some features, with their masks' outlines.

    ``table`` is from ``isic.load``, and ``features`` is the ``lesion_table`` of some of its rows.
    """
    figure, axes = plt.subplots(2, len(names), figsize=(1.5 * len(names), 3.5), squeeze=False)
    for column, name in zip(axes.T, names, strict=True):
        ids = [features[name].idxmin(), features[name].idxmax()]
        for ax, image_id, (image, mask) in zip(column, ids, isic.pictures(table.loc[ids]), strict=True):
            _show(ax, image, mask, _value(name, features.loc[image_id, name]))
            ax.set_xlabel(image_id, fontsize=7)
    figure.suptitle(f"The extremes of {len(features):,} real images", x=0.005, ha="left", fontsize=11)
    return figure


def _value(name: str, value: float) -> str:
    return f"{name} {value:.{2 if name in ('asymmetry', 'border', 'random_symmetry') else 0}f}"


def _show(ax: Axes, image: np.ndarray, mask: np.ndarray | None, title: str) -> None:
    ax.imshow(image)
    if mask is not None and 0 < mask.mean() < 1:
        ax.contour(mask, [0.5], colors="cyan", linewidths=0.6)
    ax.set(xticks=[], yticks=[], anchor="N")
    ax.set_title(title, fontsize=9)
    ax.spines[:].set_visible(False)
