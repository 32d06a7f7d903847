"""Figures of harms and costs: the features ranked at one step, and the first of them over a run."""

from typing import Literal

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featrace.viz.drawing import draw_curves, draw_intervals, stacked_axes
from featrace.viz.names import label_rows, plain, plain_labels, with_fonts
from featrace.viz.style import PALETTE, STYLE, axes_or_new

MOST_RANKED, MOST_CURVES = 15, 5


def plot_reliance(
    ranked: pd.DataFrame,
    table: pd.DataFrame,
    titles: tuple[str, str],
    *,
    step_name: str = "step",
    figure: Figure | None = None,
) -> Figure:
    """``ranked`` is a ``summary()``, ``table`` its ``to_frame()``, and ``titles`` measure harm and cost."""
    several = table["step"].nunique() > 1
    heights = [1.3 + 0.26 * min(len(ranked), MOST_RANKED), *[2.5] * several]
    with mpl.rc_context(STYLE):
        figure, axes = stacked_axes(figure, heights, sum(heights), ncols=2, squeeze=False)
        plot_harms(ranked, ax=axes[0, 0], metric_name=titles[0])
        plot_costs(ranked, ax=axes[0, 1], metric_name=titles[1]).tick_params(labelleft=False)
        if several:
            axes[0, 0].set_title(plain(f"At {step_name} {ranked['step'].iloc[0]}"))
            with_fonts(axes[0, 0])
            first = table[table["feature"].isin(ranked["feature"][:MOST_CURVES])]
            plot_cost_curves(first, ax=axes[1, 0], step_name=step_name, show="harm").get_legend().remove()  # type: ignore[union-attr]
            plot_cost_curves(first, ax=axes[1, 1], step_name=step_name)
    return figure


def plot_harms(ranked: pd.DataFrame, *, ax: Axes | None = None, metric_name: str = "accuracy") -> Axes:
    """The first rows of ``Reliance.summary()``: each harm with its interval, grey where none is shown.

    Parameters
    ----------
    ranked, ax, metric_name
        As for :func:`featrace.viz.cost_figures.plot_costs`.
    """
    ax = _plot_ranked(ranked, ax, "harm", metric_name)
    assumed = ranked["harm"][:MOST_RANKED].where(ranked["harm_is_assumed"]).to_numpy()
    if not np.isnan(assumed).all():
        ax.plot(
            assumed,
            range(len(assumed)),
            "o",
            color=PALETTE[1],
            mfc="white",
            ms=7.5,
            label="assumed",
            zorder=4,
        )
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def plot_costs(ranked: pd.DataFrame, *, ax: Axes | None = None, metric_name: str = "accuracy") -> Axes:
    """The first rows of ``Reliance.summary()``: each cost with its interval, or its bounds hatched.

    Parameters
    ----------
    ranked : DataFrame
        Its first 15 rows are drawn.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    metric_name : str
        For the axis.
    """
    return _plot_ranked(ranked, ax, "cost", metric_name)


def _plot_ranked(ranked: pd.DataFrame, ax: Axes | None, column: str, metric_name: str) -> Axes:
    shown = ranked[:MOST_RANKED]
    ax = axes_or_new(ax, figsize=(7.5, 1.2 + 0.26 * len(shown)))
    value, low, high = shown[[column, f"{column}_low", f"{column}_high"]].to_numpy(float).T
    ends = np.abs(np.r_[low, high])
    high = np.minimum(high, 1.3 * ends[np.isfinite(ends)].max(initial=1e-3))  # a loss has no upper bound
    draw_intervals(ax, value, np.where(np.isnan(value), np.nan, low), high, (low > 0) | (high < 0))
    if len(bounded := np.flatnonzero(np.isnan(value) & ~np.isnan(high))):
        start = np.nan_to_num(low[bounded])
        width = high[bounded] - start
        ax.barh(bounded, width, 0.6, start, fill=False, ec=PALETTE[1], hatch="////", label="bounds only")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    for place in np.flatnonzero(np.isnan(high)):
        ax.annotate(" unknown", (0, place), va="center", fontsize=9)
    label_rows(ax, plain_labels(shown["feature"]))
    left_out = f" ({len(shown)} of {len(ranked):,} features)" * (len(ranked) > len(shown))
    ax.set(xlabel=plain(f"{column} in {metric_name}{left_out}", 80), ylim=(len(shown) - 0.4, -0.6))
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=4)
    return ax


def plot_cost_curves(
    table: pd.DataFrame,
    *,
    ax: Axes | None = None,
    step_name: str = "step",
    show: Literal["cost", "harm"] = "cost",
) -> Axes:
    """Rows of ``Reliance.to_frame()``: each feature's cost or harm per step, with its 95% band.

    Parameters
    ----------
    table : DataFrame
        With the rows of the features to draw.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    step_name : str
        What a step is called, such as "epoch".
    show : "cost" or "harm"
        Which of them to draw.
    """
    ax, steps = axes_or_new(ax), pd.Index(table["step"].unique())
    ax.axhline(0, color="black", linewidth=0.8)
    curves = {
        name: rows.set_index("step").reindex(steps)[[show, f"{show}_low", f"{show}_high"]].to_numpy(float).T
        for name, rows in table.groupby("feature", sort=False)
    }
    ax.set_ylabel(show)
    return draw_curves(ax, steps.to_numpy(), curves, step_name)
