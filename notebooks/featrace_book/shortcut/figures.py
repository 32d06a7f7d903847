"""Figures of the shortcut chapter."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from featrace.viz.style import PALETTE, axes_or_new


def plot_stamps(sets: Mapping[str, np.ndarray], labels: np.ndarray, stamp: np.ndarray) -> Figure:
    """A row per set of (n, 64) images. Five of each class show the range of the last set's stamps."""
    stamped = {name: (images * stamp == stamp).all(axis=1) for name, images in sets.items()}
    ranked = np.argsort(list(stamped.values())[-1], kind="stable")
    by_class = [ranked[labels[ranked] == label] for label in (0, 1)]
    shown = np.concatenate([rows[np.linspace(0, len(rows) - 1, 5).astype(int)] for rows in by_class])
    figure, axes = plt.subplots(len(sets), len(shown), figsize=(7.5, 0.3 + 0.85 * len(sets)), squeeze=False)
    for row, (name, images) in zip(axes, sets.items(), strict=True):
        for ax, index in zip(row, shown, strict=True):
            ax.imshow(images[index].reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
            for y, x in np.argwhere(stamp.reshape(8, 8) * stamped[name][index]):
                ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, color=PALETTE[1]))
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set(visible=True, color="0.8")
        row[0].set_ylabel(name, fontsize=9)
    for ax, index in zip(axes[0], shown, strict=True):
        ax.set_title("high" if labels[index] else "low", fontsize=9, loc="center")
    return figure


def plot_intervention(called_high: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A curve per model over the stamp's darkness, which is the index."""
    ax = axes_or_new(ax, figsize=(6, 3))
    for (name, share), marker in zip(called_high.items(), "o^sd", strict=False):
        ax.plot(share, marker=marker, label=name)
    ax.set(xlabel="darkness of the stamp", ylabel="share of images called high")
    ax.legend()
    return ax
