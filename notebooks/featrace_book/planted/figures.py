"""Figures of the chapter on planted shortcuts."""

import pandas as pd
import seaborn as sns
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featrace.viz.style import GREY, PALETTE, axes_or_new
from featrace_book.planted.findings import NEAR, OURS, PLAIN, YARDSTICK, mean_table


def plot_errors(checked: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    plain = checked[checked["method"] == PLAIN]
    ax = axes_or_new(ax, figsize=(7.5, 1 + 0.45 * plain["shortcut"].nunique()))
    ax.axvspan(-NEAR, NEAR, color="0.92", zorder=0)
    ax.axvline(0, color="black", linewidth=0.8)
    style = {"whis": (2.5, 97.5), "width": 0.55, "fliersize": 2.5, "fill": False, "color": PALETTE[0]}
    sns.boxplot(plain, x="error", y="shortcut", ax=ax, **style)
    ax.set(xlabel="estimated minus measured accuracy", ylabel="")
    return ax


def plot_accuracies(accuracies: pd.DataFrame) -> Figure:
    independent, turned = (mean_table(accuracies, case) for case in ("independent", "reversed"))
    methods, columns = independent.index.drop(YARDSTICK), min(3, independent.shape[1])
    rows = -(-independent.shape[1] // columns)
    figure, axes = plt.subplots(rows, columns, figsize=(7.5, 0.4 + 1.9 * rows), sharey=True, squeeze=False)
    colors, places = [PALETTE[0] if method in OURS else GREY for method in methods], range(len(methods))
    for ax, shortcut in zip(axes.flat, independent, strict=False):
        ends = independent[shortcut][methods], turned[shortcut][methods]
        ax.axvline(independent[shortcut][YARDSTICK], color="black", linewidth=0.8)
        ax.hlines(places, *ends, colors=colors, linewidth=1)
        ax.scatter(ends[1], places, s=22, facecolors="white", edgecolors=colors, zorder=3)
        ax.scatter(ends[0], places, s=22, c=colors, zorder=4)
        ax.locator_params(axis="x", nbins=3)
        ax.set(title=shortcut, yticks=places, yticklabels=methods, ylim=(len(methods) - 0.5, -0.5))
    for ax in axes.flat[independent.shape[1] :]:
        ax.set_visible(False)
    figure.supxlabel("accuracy", fontsize="medium")
    return figure
