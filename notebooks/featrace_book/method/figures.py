"""The dependence itself: a feature against the score, by class."""

from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featrace.viz.style import PALETTE


def plot_cells(
    cells: Mapping[str, tuple[np.ndarray, np.ndarray]], labels: np.ndarray, *, lines: bool = True
) -> Figure:
    """A panel per (feature, score). ``lines`` adds least-squares fits within each class and overall."""
    figure, axes = plt.subplots(1, len(cells), figsize=(7.5, 3.2), squeeze=False)
    for ax, (name, (x, score)) in zip(axes[0], cells.items(), strict=True):
        for label, color, marker in zip(np.unique(labels), PALETTE, "o^sdvP*X", strict=False):
            rows = labels == label
            ax.scatter(x[rows], score[rows], 7, color, marker=marker, linewidths=0, alpha=0.5, label=label)
            if lines:
                _fit(ax, x[rows], score[rows], color, "-")
        if lines:
            _fit(ax, x, score, "black", "--")
        ax.set(xlabel="feature", title=name)
    axes[0, 0].set_ylabel("score")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=4, markerscale=2.5
    )
    return figure


def _fit(ax: Axes, x: np.ndarray, score: np.ndarray, color: str, style: str) -> None:
    ends = np.array([x.min(), x.max()])
    ax.plot(ends, np.polynomial.Polynomial.fit(x, score, 1)(ends), style, color=color, linewidth=2)
