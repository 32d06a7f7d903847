"""Figures of the accuracy formula's chapters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from featrace.viz.names import plain
from featrace.viz.style import PALETTE, axes_or_new

MARKERS = "o^sDv"


def short_name(extractor: str) -> str:
    """An extractor's name without its library and publisher."""
    name = extractor.rpartition(":")[2].rpartition("/")[2]
    return f"untrained {name}" if extractor.startswith("untrained:") else name


def plot_accuracy_map(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The probe's accuracy in percent, by extractor and data set. A missing pair stays blank."""
    grid = table.pivot(index="extractor", columns="dataset", values="accuracy")
    grid = grid.loc[table["extractor"].unique(), table["dataset"].unique()]
    ax = axes_or_new(ax, figsize=(7.5, 1.6 + 0.22 * len(grid)))
    ax.imshow(grid, vmin=0, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(grid):
        if np.isfinite(value):
            color = "black" if value > 0.6 else "white"
            ax.text(column, row, f"{100 * value:.0f}", ha="center", va="center", color=color, size=8)
    classes = table.groupby("dataset")["n_classes"].first()
    names = [f"{plain(name.rpartition('/')[2], 24)} ({classes[name]:,.0f})" for name in grid.columns]
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", size=9)
    ax.set_yticks(range(len(grid)), [plain(short_name(name), 44) for name in grid.index], size=9)
    ax.set(xlabel="data set (classes)", ylabel="extractor")
    ax.spines[:].set_visible(False)
    return ax


def plot_bars(values: pd.Series, label: str, *, marked: Any = (), ax: Axes | None = None) -> Axes:
    """A bar per statistic, in a second colour for those ``marked`` as part of the published formula."""
    ax = axes_or_new(ax, figsize=(7.5, 0.8 + 0.19 * len(values)))
    is_marked = values.index.isin(list(marked))
    for chosen, name, color in (
        (is_marked, "in the published formula", PALETTE[1]),
        (~is_marked, "others", PALETTE[0]),
    ):
        ax.barh(np.flatnonzero(chosen), values[chosen], color=color, label=name)
    ax.set_yticks(range(len(values)), values.index, size=9)
    ax.set(xlabel=label, ylim=(len(values) - 0.4, -0.6))
    ax.legend(loc="lower right")
    return ax


def plot_complexity(summary: pd.DataFrame, others: Mapping[str, tuple[int, float]]) -> Figure:
    """Each run's test r2 against its nodes and its statistics. ``others`` gives (statistics, r2) by name."""
    figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.3))
    floor = min(0.5, *(r2 for _, r2 in others.values()))  # one wild run must not flatten the rest
    r2_shown, style = summary["r2"].clip(lower=floor), {"alpha": 0.6, "linewidths": 0, "color": PALETTE[0]}
    left.scatter(summary["nodes"], r2_shown, **style)
    right.scatter(summary["statistics"].map(len), r2_shown, label="gplearn runs", **style)
    for number, (name, (count, r2)) in enumerate(others.items(), start=1):
        area = 180 / number**1.5  # shrinking, so that equal formulas all show
        right.scatter(
            count, r2, area, PALETTE[number], marker=MARKERS[number], label=name, edgecolors="black"
        )
        left.axhline(r2, color=PALETTE[number], linewidth=1, zorder=0)
    clipped = f" (at least {floor:.1f})" if (summary["r2"] < floor).any() else ""
    left.set(xlabel="nodes in the program", ylabel=f"$r^2$ on the test rows{clipped}")
    right.set_xlabel("statistics in the simplified formula")
    for ax in (left, right):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper right", ncols=4, markerscale=0.8)
    return figure


def plot_fold_errors(errors: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each method's error on each held-out fold."""
    ax = axes_or_new(ax, figsize=(7.5, 1.4 + 0.22 * len(errors)))
    names = [plain(str(name).rpartition("/")[2], 24) for name in errors.index]
    for number, (method, values) in enumerate(errors.items()):
        places = np.arange(len(names)) + 0.12 * (number - (errors.shape[1] - 1) / 2)  # so that none is hidden
        ax.plot(values, places, MARKERS[number], label=method, alpha=0.85, markersize=5.5)
    ax.set_yticks(range(len(names)), names)
    ax.set(xscale="log", xlabel="mean absolute error", ylim=(len(names) - 0.5, -0.5))
    ax.set_xticks([tick for tick in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if ax.viewLim.containsx(tick)])
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.grid(axis="y", linewidth=0.4)
    ax.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, handletextpad=0.1)
    return ax


def plot_hidden_layer(curves: pd.DataFrame, usages: Mapping[str, Any]) -> Figure:
    """SEP and COR, predicted and real accuracies, and relative usage, over the same epochs."""
    figure, (parts, accuracy, usage) = plt.subplots(
        3, sharex=True, figsize=(7.5, 6.2), height_ratios=[2, 3, 2]
    )
    parts.plot(curves["SEP"], label="SEP", color=PALETTE[2])
    parts.plot(curves["COR"], label="COR", color=PALETTE[4])
    accuracy.fill_between(
        curves.index, curves["low"], curves["high"], color=PALETTE[0], alpha=0.15, linewidth=0
    )
    accuracy.plot(curves["predicted"], label="predict_accuracy, with its interval", color=PALETTE[0])
    accuracy.plot(curves["published_accuracy"], label="published formula, calibrated", color=PALETTE[1])
    accuracy.plot(curves["probe"], label="linear probe", color="black", linestyle="--", linewidth=1.2)
    accuracy.plot(curves["network"], label="the network itself", color="black", linewidth=1.2)
    for (name, shares), color in zip(usages.items(), (PALETTE[3], PALETTE[5]), strict=False):
        usage.plot(curves.index, np.asarray(shares), label=name, color=color)
    parts.set_ylabel("part of the formula")
    accuracy.set_ylabel("test accuracy")
    usage.set(xlabel="epoch", ylabel="relative usage", ylim=(-0.03, 1.05))
    usage.xaxis.set_major_locator(MaxNLocator(integer=True))
    for ax in (parts, accuracy, usage):
        ax.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return figure
