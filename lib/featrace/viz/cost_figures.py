"""Figures of costs: the features ranked at one step, and the costliest over a run."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from featrace.viz.names import label_rows, plain, plain_labels, with_fonts
from featrace.viz.style import GREY, PALETTE, STYLE, axes_or_new, legend_beside

MOST_RANKED, MOST_CURVES = 15, 5


def plot_reliance(
    ranked: pd.DataFrame,
    table: pd.DataFrame,
    metric_name: str,
    *,
    step_name: str = "step",
    figure: Figure | None = None,
) -> Figure:
    """``ranked`` is a result's ``summary()``, and ``table`` its ``to_frame()``."""
    several = table["step"].nunique() > 1
    heights = [0.6 + 0.26 * min(len(ranked), MOST_RANKED), *[2.0] * several]
    with mpl.rc_context(STYLE):
        if figure is None:
            from matplotlib import pyplot as plt

            figure = plt.figure()
        figure.set_layout_engine("constrained")
        figure.set_size_inches(7.5, sum(heights) + 0.7 * len(heights))
        axes = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        plot_costs(ranked, ax=axes[0], metric_name=metric_name)
        if several:
            axes[0].set_title(f"At {step_name} {plain(ranked['step'].iloc[0])}")
            with_fonts(axes[0])
            known = ranked["feature"][ranked["cost"].notna()][:MOST_CURVES].tolist()
            plot_cost_curves(table[table["feature"].isin(known)], ax=axes[1], step_name=step_name)
    return figure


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
    shown = ranked[:MOST_RANKED]
    ax, places = axes_or_new(ax, figsize=(7.5, 1.2 + 0.26 * len(shown))), np.arange(len(shown))
    cost, low, high = (shown[name].to_numpy(float) for name in ("cost", "cost_low", "cost_high"))
    bounded = np.isnan(cost) & ~np.isnan(low)
    ends = np.abs(np.r_[low, high])
    high = np.minimum(high, 1.3 * ends[np.isfinite(ends)].max(initial=1e-3))  # a loss has no upper bound
    colors = np.where((low > 0) | (high < 0), PALETTE[0], GREY)[~bounded].tolist()
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(places[~bounded], low[~bounded], high[~bounded], colors=colors, linewidth=2)
    ax.scatter(cost[~bounded], places[~bounded], c=colors, zorder=3)
    if bounded.any():
        style: dict[str, Any] = {
            "facecolor": "none",
            "edgecolor": PALETTE[1],
            "hatch": "////",
            "label": "bounds only",
        }
        ax.barh(places[bounded], (high - low)[bounded], 0.6, left=low[bounded], **style)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    names = zip(plain_labels(shown["feature"]), np.isnan(low).tolist(), strict=True)
    label_rows(ax, [name + " (unknown)" * unknown for name, unknown in names])
    left_out = f" (the first {len(shown)} of {len(ranked):,} features)" if len(ranked) > len(shown) else ""
    ax.set(xlabel=f"cost in {metric_name}{left_out}", ylim=(len(shown) - 0.4, -0.6))
    ax.use_sticky_edges = False
    return ax


def plot_cost_curves(table: pd.DataFrame, *, ax: Axes | None = None, step_name: str = "step") -> Axes:
    """Rows of ``Reliance.to_frame()``: each feature's cost per step, with its 95% band.

    Parameters
    ----------
    table : DataFrame
        With the rows of the features to draw.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    step_name : str
        What a step is called, such as "epoch".
    """
    ax, lines, names = axes_or_new(ax), [], []
    ax.axhline(0, color="black", linewidth=0.8)
    numbered = pd.api.types.is_numeric_dtype(table["step"])
    for name, rows in table.groupby("feature", sort=False):
        steps = rows["step"] if numbered else range(len(rows))
        lines += ax.plot(steps, rows["cost"], marker="." * (len(rows) <= 15))
        ax.fill_between(
            steps, rows["cost_low"], rows["cost_high"], color=lines[-1].get_color(), alpha=0.18, linewidth=0
        )
        names.append(name)
    if not numbered:
        labels = dict(enumerate(plain_labels(table["step"].unique(), 16)))
        ax.xaxis.set_major_formatter(lambda at, _: labels.get(round(at), ""))
    if not pd.api.types.is_float_dtype(table["step"]):
        ax.xaxis.set_major_locator(MaxNLocator(8 if numbered else 5, integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel=step_name, ylabel="cost")
    legend_beside(ax, lines, plain_labels(names, 24))
    return with_fonts(ax, table["step"].unique().tolist())
