"""Figures of the toy problem."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from featrace.viz.style import GREY, PALETTE, axes_or_new


def plot_classes(points: np.ndarray, labels: np.ndarray, *, ax: Axes | None = None, size: float = 8) -> Axes:
    """(n, 2) points, with a colour and a marker per class."""
    ax = axes_or_new(ax, figsize=(4.6, 3.6))
    for label, color, marker in zip(np.unique(labels), PALETTE, "o^", strict=False):
        x, y = points[labels == label].T
        ax.scatter(x, y, size, color, marker=marker, linewidths=0, label=f"class {label}")
    ax.set_aspect("equal")
    return ax


def plane_around(points: np.ndarray, side: int = 50) -> np.ndarray:
    """A (side * side, 2) grid that covers the (n, 2) points."""
    axes = np.linspace(points.min(axis=0) - 0.05, points.max(axis=0) + 0.05, side).T
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def plot_boundaries(
    plane: np.ndarray, log_odds: np.ndarray, points: np.ndarray, labels: np.ndarray, epochs: Sequence[int]
) -> Figure:
    """A panel per epoch. ``log_odds`` is (all epochs, len(plane)), on a grid from :func:`plane_around`."""
    side, columns = round(len(plane) ** 0.5), min(len(epochs), 3)
    rows = -(-len(epochs) // columns)
    figure, axes = plt.subplots(
        rows, columns, figsize=(7.5, 0.6 + 1.75 * rows), sharex=True, sharey=True, squeeze=False
    )
    x, y = plane.T.reshape(2, side, side)
    for ax, epoch in zip(axes.flat, epochs, strict=False):
        surface = log_odds[epoch].reshape(side, side)
        shade = ax.pcolormesh(x, y, np.tanh(surface / 2) / 2 + 0.5, cmap="RdBu_r", vmin=0, vmax=1, alpha=0.45)
        if surface.min() < 0 < surface.max():
            ax.contour(x, y, surface, [0], colors="black", linewidths=1.2)
        plot_classes(points, labels, ax=ax, size=2.5).set_title(f"epoch {epoch}")
    for ax in axes.flat[len(epochs) :]:
        ax.set_visible(False)
    figure.colorbar(shade, ax=axes, label="probability of class 1", shrink=0.8)
    figure.supxlabel("first principal component", fontsize=10)
    figure.supylabel("second principal component", fontsize=10)
    return figure


def plot_hit_rates(hits: np.ndarray, tilts: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """How often noise inputs are flagged, by the size of their true effect, beside the rate of chance."""
    ax = axes_or_new(ax, figsize=(6, 3))
    own, control = hits.mean(axis=0).reshape(2, -1)
    order = np.argsort(tilts.ravel(), kind="stable")
    parts = [
        part for part in np.split(order, (len(order) * np.array([0.5, 0.8, 0.95])).astype(int)) if len(part)
    ]
    names = [
        f"{tilts.flat[part[0]]:.3f} to {tilts.flat[part[-1]]:.3f}\n({len(part)} inputs)" for part in parts
    ]
    tests = [binomtest(round(own[part].sum() * len(hits)), len(part) * len(hits)) for part in parts]
    rates, low, high = 100 * np.array([(test.statistic, *test.proportion_ci()) for test in tests]).T
    ax.set_xticks(range(len(parts)), names)
    ax.errorbar(range(len(parts)), rates, [rates - low, high - rates], fmt="o", label="noise inputs")
    ax.margins(x=0.15)
    ax.axhline(100 * control.mean(), color=GREY, linestyle="--", label="chance (the control)")
    ax.set(xlabel="effect of the noise input on a large test set", ylabel="test sets that flag it (%)")
    ax.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return ax
