"""Figures of a result: usage per step, the feature x step map, and effects with their intervals."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Protocol

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.figure import Figure

from featrace.base.arguments import check_choice
from featrace.independence.registry import REGISTERED, title_of
from featrace.inputs.columns import from_tensor
from featrace.typing import Curve, Name, Shown
from featrace.viz.drawing import draw_curves, draw_intervals, label_steps, marker, positions, stacked_axes
from featrace.viz.names import label_rows, plain, plain_labels, with_fonts
from featrace.viz.style import GREY, PALETTE, STYLE, axes_or_new

PROTOCOL_NAMES = {"robust": "default protocol", "paper": "paper's protocol"}
MOST_LABELS = 40


class Usage(Protocol):
    """What the figures read of a :class:`featrace.Usage`. It imports them, to draw itself."""

    data: xr.Dataset

    @property
    def relative_usage(self) -> pd.Series: ...

    @property
    def usage_by_test(self) -> pd.DataFrame: ...

    @property
    def rejections(self) -> pd.DataFrame: ...


def read_curve(metric: Any, usage: Usage) -> np.ndarray | None:
    """A number per step, given in their order or as a dict of step to value, which may lack some."""
    if metric is None:
        return None
    steps = usage.data["step"].values.tolist()
    if isinstance(metric, Mapping):
        if not any(step in metric for step in steps):
            raise ValueError(f"metric is a dict, but none of its keys is a step, such as {steps[0]!r}.")
        metric = [metric.get(step, np.nan) for step in steps]
    try:
        values = np.atleast_1d(np.asarray(from_tensor(metric), float))
    except (TypeError, ValueError) as error:
        raise ValueError(f"metric must hold a number per step ({error}).") from error
    if values.shape != (len(steps),):
        raise ValueError(f"metric has shape {values.shape}, but there are {len(steps)} steps.")
    return values


def leading(data: xr.Dataset, most: int = MOST_LABELS) -> np.ndarray:
    """The places of the features that a map has room for: all in their order, or the strongest first."""
    if data.sizes["feature"] <= most:
        return np.arange(data.sizes["feature"])
    return np.argsort(-strengths(data), kind="stable")[:most]


def strengths(data: xr.Dataset) -> np.ndarray:
    """Each feature's largest effect at any step, or -1 if it was never tested."""
    return np.nan_to_num(data["effect"].values, nan=-1).max(axis=0)


def effect_limit(*results: xr.Dataset) -> float:
    """Where a scale of their effects ends."""
    return float(max(np.ceil(10 * strengths(data).max()) / 10 for data in results).clip(0.1))


def color_of(test: str) -> str:
    """The same in every figure."""
    return PALETTE[REGISTERED.index(test) % (len(PALETTE) - 1)] if test in REGISTERED else GREY


def plot_usage(
    usage: Usage,
    metric: Curve | None = None,
    *,
    metric_name: str = "accuracy",
    show: Shown = "tests",
    step_name: str = "step",
    figure: Figure | None = None,
) -> Figure:
    """Relative usage, a metric of the model if there is one, and the map, on one axis of steps."""
    check_choice("show", show, ("tests", "effect"))
    curve, steps = read_curve(metric, usage), usage.data["step"].values
    map_height = max(0.17 * min(usage.data.sizes["feature"], MOST_LABELS), 1.4)
    heights = [1.6, *([] if curve is None else [1.0]), map_height]
    with mpl.rc_context(STYLE):
        figure, axes = stacked_axes(figure, heights, sum(heights) + 0.9, sharex=True)
        plot_usage_curves(usage, ax=axes[0], step_name="")
        if curve is not None:
            axes[1].plot(positions(steps), curve, color="black", marker=marker(steps))
            axes[1].set_ylabel(plain(metric_name))
            with_fonts(axes[1])
        plot_usage_map(usage, ax=axes[-1], show=show, step_name=step_name)
    return figure


def plot_usage_curves(
    usage: Usage,
    *,
    ax: Axes | None = None,
    by_test: bool = True,
    step_name: str = "step",
    label: str = "vote",
    color: str = "black",
    legend: bool = True,
) -> Axes:
    """The share of dependent features per step, for the vote.

    Parameters
    ----------
    usage : Usage
        The result to draw.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    by_test : bool
        Adds a curve for each test.
    step_name : str
        What a step is called, such as "epoch".
    label : str
        The name of the vote's curve in the legend.
    color : str
        The colour of that curve.
    legend : bool
        Whether to draw one.
    """
    ax, steps = axes_or_new(ax), usage.data["step"].values
    draw = partial(ax.plot, positions(steps), marker=marker(steps))
    # A step at which nothing could be tested is left out. Its usage is not 0.
    untested = np.where(usage.rejections.isna().all(axis=1), np.nan, 0)
    if by_test and usage.data.sizes["test"] > 1:
        for test, share in usage.usage_by_test.items():
            draw(share + untested, label=title_of(str(test)), color=color_of(str(test)), lw=1, alpha=0.85)
    draw(usage.relative_usage + untested, color=color, label=label)
    ax.set_ylabel("relative usage")
    ax.set_ylim(-0.03 * ax.dataLim.y1 if ax.dataLim.y1 > 0 else -0.03, max(1.06 * ax.dataLim.y1, 0.05))
    if legend:
        ax.legend(ncols=4, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, borderpad=0.2)
    return label_steps(ax, steps, step_name)


def plot_usage_map(
    usage: Usage,
    *,
    ax: Axes | None = None,
    show: Shown = "tests",
    groups: Mapping[str, Sequence[Name]] | None = None,
    step_name: str = "step",
    colorbar: bool = True,
) -> Axes:
    """Features down, steps across. Untestable is grey.

    Parameters
    ----------
    usage : Usage
        The result to draw.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    show : "tests" or "effect"
        The map's colour: how many tests reject, or the effect.
    groups : dict of title to features, optional
        Draws these in that order, with a line between groups. The default is all features, or the 40
        strongest.
    step_name : str
        What a step is called, such as "epoch".
    colorbar : bool
        Whether to draw one.
    """
    check_choice("show", show, ("tests", "effect"))
    ax, data, count = axes_or_new(ax), usage.data, usage.data.sizes["test"]
    every = data["feature"].values
    names = [name for group in groups.values() for name in group] if groups else every[leading(data)].tolist()
    if show == "tests":
        values = usage.rejections.to_numpy()
        norm: Normalize = BoundaryNorm(np.arange(count + 2) - 0.5, 256)
    else:
        values, norm = data["effect"].values, Normalize(0, effect_limit(data))
    values = pd.DataFrame(values, columns=data["feature"].values)[names].to_numpy().T
    colors = mpl.colormaps["viridis"].with_extremes(bad="0.8")
    edges = _edges(positions(data["step"].values)), np.arange(len(names) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, values, cmap=colors, norm=norm, rasterized=True)
    label_rows(ax, plain_labels(names), fontsize=9)
    cut = not groups and len(names) < len(every)
    ax.set_ylabel(f"the {len(names)} strongest of {len(every):,} features" if cut else "feature")
    ax.spines[:].set_visible(False)
    for end in list(accumulate(map(len, (groups or {}).values())))[:-1]:
        ax.axhline(end - 0.5, color="white", linewidth=2.5)
    if colorbar:
        label, ticks = ("tests that reject", range(count + 1)) if show == "tests" else ("effect", None)
        ax.figure.colorbar(mesh, ax=ax, label=label, ticks=ticks, pad=0.015, aspect=25).minorticks_off()
    return label_steps(ax, data["step"].values, step_name)


def plot_effects(
    usage: Usage, features: Sequence[Name] | None = None, *, ax: Axes | None = None, step_name: str = "step"
) -> Axes:
    """The effect of some features per step, with its 95% band.

    Parameters
    ----------
    usage : Usage
        The result to draw.
    features : names, optional
        The default is the six strongest.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    step_name : str
        What a step is called, such as "epoch".
    """
    if features is None:
        features = usage.data["effect"].fillna(0).max("step").to_series().nlargest(6).index.tolist()
    bands = usage.data[["effect", "effect_low", "effect_high"]].to_dataarray()
    curves = {feature: bands.sel(feature=feature).values for feature in features}
    ax = draw_curves(axes_or_new(ax), usage.data["step"].values, curves, step_name)
    ax.set(ylabel="effect", ylim=(0, None))
    return ax


def plot_differences(comparison: pd.DataFrame, *, ax: Axes | None = None, label: str = "a - b") -> Axes:
    """The table of :func:`featrace.compare`: each difference with its interval, grey where that holds 0.

    Parameters
    ----------
    comparison : DataFrame
        With the columns ``feature``, ``difference``, ``low``, ``high`` and ``differs``.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    label : str
        Says on the axis what was subtracted from what.
    """
    ax = axes_or_new(ax, figsize=(7.5, 1 + 0.3 * len(comparison)))
    draw_intervals(ax, *(comparison[name] for name in ("difference", "low", "high", "differs")))
    ax.set_xlabel(f"difference in effect ({plain(label, 80)})")
    label_rows(ax, plain_labels(comparison["feature"]))
    return ax


def _edges(places: np.ndarray) -> np.ndarray:
    if len(places) == 1:
        return places[0] + np.array([-0.5, 0.5])
    middles = (places[1:] + places[:-1]) / 2
    return np.r_[2 * places[0] - middles[0], middles, 2 * places[-1] - middles[-1]]
