"""Pictures of lesions with the values of their features: drawn ones, and real ones from the data folder.

Drawn lesions explain and test the features, and are never data.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featrace.features.lesions import lesion_features
from featrace_book import isic

Color = tuple[int, int, int]


def draw_lesion(
    *,
    radius: float = 42,
    stretch: float = 1,
    angle: float = 0,
    points: int = 0,
    depth: float = 0.25,
    lopsided: float = 0,
    colors: Sequence[Color] = ((120, 75, 50),),
    skin: Color = (225, 190, 170),
    patch: Color | None = None,
    shape: tuple[int, int] = (160, 213),
) -> tuple[np.ndarray, np.ndarray]:
    """An image as (height, width, 3) bytes, and its mask.

    The lesion is a disc of ``radius`` pixels, made ``stretch`` times as long as wide and turned anticlockwise
    by ``angle`` degrees. A star has ``points`` that reach ``depth`` radii beyond it, and ``lopsided`` adds
    bulges with no axis of symmetry. The ``colors`` fill equal sectors. ``patch`` puts a sticker at the edge.
    """
    rows, columns = np.indices(shape)
    plane = (columns - (shape[1] - 1) / 2) - 1j * (rows - (shape[0] - 1) / 2)
    turned = plane * np.exp(-1j * np.radians(angle))
    round_again = turned.real / np.sqrt(stretch) + 1j * turned.imag * np.sqrt(stretch)
    bearing = np.angle(round_again)
    star = depth * np.cos(points * bearing) if points else 0
    bulges = lopsided * (np.cos(2 * bearing) + np.sin(3 * bearing + 0.8))
    mask = np.abs(round_again) <= radius * (1 + star + bulges)

    image = np.full((*shape, 3), skin, np.uint8)
    if patch is not None:
        image[np.abs(plane - (shape[1] + 1j * shape[0]) / 2) < 0.4 * min(shape)] = patch
    sector = ((bearing / (2 * np.pi) + 0.5) * len(colors)).astype(int) % len(colors)
    image[mask] = np.array(colors, np.uint8)[sector[mask]]
    return image, mask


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
            image, mask = draw_lesion(**options)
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
