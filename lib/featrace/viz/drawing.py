"""What the figures share: panels, an axis of steps, curves with bands, and dots with intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from featrace.viz.names import plain, plain_labels, with_fonts
from featrace.viz.style import GREY, PALETTE, legend_beside


def stacked_axes(
    figure: Figure | None, ratios: Sequence[float], height: float, **options: Any
) -> tuple[Figure, Any]:
    """Rows of panels, in ``figure`` or in a new one of pyplot."""
    if figure is None:
        from matplotlib import pyplot as plt

        figure = plt.figure()
    figure.set_layout_engine("constrained")
    figure.set_size_inches(7.5, height)
    return figure, figure.subplots(len(ratios), height_ratios=ratios, **options)


def positions(steps: np.ndarray) -> np.ndarray:
    return steps if steps.dtype.kind in "iuf" else np.arange(len(steps))


def marker(steps: np.ndarray) -> str:
    return "." if len(steps) <= 15 else ""


def label_steps(ax: Axes, steps: np.ndarray, step_name: str) -> Axes:
    ax.set_xlabel(step_name and plain(step_name))
    if steps.dtype.kind != "f" and ax.get_xscale() == "linear":
        ticks = 8 if steps.dtype.kind in "iu" else 5
        ax.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if steps.dtype.kind not in "iuf":
        names = dict(enumerate(plain_labels(steps, 16)))
        ax.xaxis.set_major_formatter(lambda place, _: names.get(round(place), "") if place % 1 == 0 else "")
    return with_fonts(ax, steps.tolist())


def draw_curves(ax: Axes, steps: np.ndarray, curves: Mapping[Any, Any], step_name: str) -> Axes:
    """Each of the named ``curves`` has three values per step: its own, and the ends of its band."""
    lines = []
    for values, low, high in curves.values():
        lines += ax.plot(positions(steps), values, marker=marker(steps))
        ax.fill_between(positions(steps), low, high, color=lines[-1].get_color(), alpha=0.18, linewidth=0)
    legend_beside(ax, lines, plain_labels(curves, 30))
    return label_steps(ax, steps, step_name)


def draw_intervals(ax: Axes, values: Any, low: Any, high: Any, sure: Any) -> None:
    """A row for each value, grey unless it is ``sure``."""
    places, colors = np.arange(len(values)), np.where(sure, PALETTE[0], GREY).tolist()
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(places, low, high, colors=colors, linewidth=2)
    ax.scatter(values, places, c=colors, zorder=3)
