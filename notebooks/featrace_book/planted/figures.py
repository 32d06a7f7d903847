"""Figures of the chapter on planted shortcuts."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featrace.viz.style import GREY, PALETTE, axes_or_new
from featrace_book.planted.findings import NEAR, OURS, PLAIN, YARDSTICK, mean_table


def plot_errors(checked: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    errors = dict(iter(checked[checked["method"] == PLAIN].groupby("shortcut", sort=False)["error"]))
    ax, rng = axes_or_new(ax, figsize=(7.5, 1 + 0.4 * len(errors))), np.random.default_rng(0)
    ax.axvspan(-NEAR, NEAR, color="0.92")
    ax.axvline(0, color="black", linewidth=0.8)
    for place, values in enumerate(errors.values()):
        ax.scatter(
            values,
            place + rng.uniform(-0.25, 0.25, len(values)),
            s=8,
            color=PALETTE[0],
            alpha=0.5,
            linewidths=0,
        )
    ax.set_yticks(range(len(errors)), list(errors))
    ax.set(xlabel="estimated minus measured accuracy", ylim=(len(errors) - 0.5, -0.5))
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
        ax.set(title=shortcut, yticks=places, yticklabels=methods, ylim=(len(methods) - 0.5, -0.5))
    for ax in axes.flat[independent.shape[1] :]:
        ax.set_visible(False)
    figure.supxlabel("accuracy", fontsize="medium")
    return figure
