"""The figures of the melanoma chapter: training side by side, effects by run, and the map of the images."""

from collections.abc import Sequence
from itertools import accumulate
from typing import cast

import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import ScalarFormatter
from matplotlib.transforms import offset_copy

from featrace.features.lesions import LESION_FEATURES, LESION_GROUPS
from featrace.usage.result import Usage
from featrace.viz.names import plain
from featrace.viz.style import GREY, PALETTE, axes_or_new
from featrace.viz.usage_figures import plot_usage_curves, plot_usage_map
from featrace_book.isic.plan import plan_of, run_name

LINEAR_BATCHES = 10  # the axis of batches is logarithmic beyond
ARM_COLORS = {"pretrained": PALETTE[0], "from scratch": PALETTE[1]}


def plot_training(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> Figure:
    """Fig. 5, with a column per run: relative usage, balanced accuracy, and the map in its three groups."""
    figure, axes = plt.subplots(
        3, len(runs), figsize=(9, 6.2), sharex=True, sharey="row", height_ratios=[3, 2, 6], squeeze=False
    )
    for (top, middle, bottom), run, usage in zip(axes.T, runs, usages, strict=True):
        plot_usage_curves(usage, ax=top, step_name="")
        top.set_ylim(-0.03, 1.03)
        top.legend().remove()  # one for the figure is enough
        top.set_title(plain(run_name(run), 60))
        middle.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
        middle.plot(
            run["batch"], run["balanced_accuracy"], color="black", marker="." * (len(run["batch"]) < 3)
        )
        middle.set_ylabel("balanced\naccuracy")
        _plot_map(bottom, usage)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), ncols=4, loc="outside upper center")
    _finish(figure, axes)
    return figure


def plot_maps(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> Figure:
    """The feature x batch maps of several runs, two to a row."""
    rows = (len(runs) + 1) // 2
    figure, axes = plt.subplots(
        rows, 2, figsize=(9, 0.5 + 2.4 * rows), sharex=True, sharey=True, squeeze=False
    )
    for ax, run, usage in zip(axes.flat, runs, usages, strict=False):
        _plot_map(ax, usage)
        ax.set_title(plain(run_name(run), 60))
    if len(runs) % 2:
        axes[-1, -1].set_axis_off()
    _finish(figure, axes, colorbar_beside=axes[0, 0])
    return figure


def plot_validation(runs: Sequence[xr.Dataset], *, ax: Axes | None = None) -> Axes:
    """Each run's balanced accuracy on the validation images, per epoch."""
    ax, lines = axes_or_new(ax, figsize=(7.5, 3.2)), dict[str, Line2D]()
    for run, plan in zip(runs, map(plan_of, runs), strict=True):
        epochs = np.arange(run.sizes["epoch"]) + 1
        (line,) = ax.plot(
            epochs,
            run["validated"],
            color=ARM_COLORS[plan.arm],
            linewidth=0.7,
            marker="o",
            markevery=[-1],
            markersize=4,
        )
        lines.setdefault(plan.arm, line)
    ax.set(xlabel="epoch", ylabel="balanced accuracy")
    ax.xaxis.get_major_locator().set_params(integer=True, steps=[1, 2, 5, 10])  # type: ignore[call-arg]
    ax.legend(lines.values(), lines, loc="lower right")
    return ax


def plot_final_effects(effects: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A dot per run and feature, coloured by arm. ``effects`` is from ``results.final_effects``."""
    ax = axes_or_new(ax, figsize=(7.5, 4.2))
    places = np.arange(len(effects.columns))
    runs = effects.melt(var_name="feature", ignore_index=False).reset_index()
    style = {
        "palette": ARM_COLORS,
        "hue_order": list(ARM_COLORS),
        "dodge": True,
        "jitter": False,
        "alpha": 0.75,
    }
    sns.stripplot(runs, x="value", y="feature", hue="arm", ax=ax, **style)
    for end in list(accumulate(map(len, LESION_GROUPS.values())))[:-1]:
        ax.axhline(end - 0.5, color=GREY, linewidth=0.6)
    ax.set(
        xlabel="effect after the last batch", ylabel="", xlim=(-0.005, None), ylim=(len(places) - 0.5, -0.5)
    )
    ax.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return ax


def plot_image_map(embedding: xr.Dataset) -> Figure:
    """The t-SNE three times: by mean colour, by the share of melanomas, and by the commonest collection."""
    figure, axes = plt.subplots(1, 3, figsize=(9, 4))
    count = embedding["count"]
    total = count.sum(["collection", "diagnosis"]).values
    y, x = np.nonzero(total)
    dots = {"x": x, "y": y, "s": 22 * np.minimum(total[y, x] / np.percentile(total[y, x], 75), 1), "lw": 0}

    axes[0].scatter(c=embedding["color"].values[y, x] / 255, **dots)

    share = count.sel(diagnosis="melanoma").sum("collection").values[y, x] / total[y, x]
    colors = LinearSegmentedColormap.from_list("diagnosis", [PALETTE[5], PALETTE[3], "#7A1F00"])
    shares = axes[1].scatter(c=share, cmap=colors, vmin=0, vmax=1, **dots)
    figure.colorbar(shares, cax=axes[1].inset_axes((0.1, -0.08, 0.8, 0.04)), orientation="horizontal")

    collected = count.sum("diagnosis")
    largest = collected.sum(["y", "x"]).to_series().nlargest(len(PALETTE)).index
    palette = dict(zip(largest, ["0.75", *PALETTE], strict=False))
    commonest = collected.idxmax("collection").values[y, x]
    axes[2].scatter(c=[palette.get(name, "black") for name in commonest], **dots)
    names = {plain(name, 16): color for name, color in palette.items()}
    names |= {"other": "black"} if embedding.sizes["collection"] > len(palette) else {}
    handles = [Line2D([], [], linestyle="", marker="o", color=color) for color in names.values()]
    spacing = {"columnspacing": 0.4, "handletextpad": 0, "fontsize": 8}
    axes[2].legend(handles, names, ncols=3, loc="upper center", bbox_to_anchor=(0.5, 0), **spacing)

    for ax, title in zip(axes, ["mean colour", "share of melanomas", "commonest collection"], strict=True):
        ax.set(title=title, aspect="equal", xticks=[], yticks=[], anchor="N")
        ax.spines[:].set_visible(False)
    return figure


def batch_axis(ax: Axes, last: int) -> None:
    """A run changes fastest at its start, so a long one gets a logarithmic axis."""
    if last > 3 * LINEAR_BATCHES:
        ax.set_xscale("symlog", linthresh=LINEAR_BATCHES, linscale=0.7)
        ax.xaxis.set_major_formatter(ScalarFormatter())
        ax.set_xticks([0, *(tick for tick in (10, 100, 10**3, 10**4, 10**5) if tick <= last)])
        ax.set_xlim(-0.5, max(last, *(max(each.dataLim.x1, 0) for each in ax.figure.axes)))


def _plot_map(ax: Axes, usage: Usage) -> None:
    plot_usage_map(usage, ax=ax, groups=LESION_GROUPS, step_name="batch", colorbar=False)
    ax.set_ylabel("")
    steps = usage.data["step"].values
    batch_axis(ax, steps[-1])
    if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        for group, names in LESION_GROUPS.items():
            middle = np.mean([LESION_FEATURES.index(name) for name in names])
            place = offset_copy(ax.get_yaxis_transform(), cast(Figure, ax.figure), -112, units="points")
            ax.text(0, float(middle), group, transform=place, rotation=90, va="center", size=9, weight="bold")


def _finish(figure: Figure, axes: np.ndarray, colorbar_beside: Axes | None = None) -> None:
    for ax in axes.flat:
        ax.label_outer()
    mesh = (colorbar_beside or axes[-1, 0]).collections[0]
    beside = axes[-1, -1].inset_axes((1.03, 0, 0.04, 1))
    figure.colorbar(mesh, cax=beside, label="tests that reject", ticks=range(4)).minorticks_off()
