"""One look for all figures, in colours that readers with any colour vision can tell apart."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.artist import Artist
from matplotlib.axes import Axes

# Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky blue, yellow, black.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#000000")
GREY = "#8C8C8C"

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "figure.figsize": (7.5, 3.6),
    "font.size": 10,
    "image.cmap": "viridis",
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
}


def use_style() -> None:
    """Apply the book's style to all later figures."""
    mpl.rcParams.update(STYLE)


def axes_or_new(ax: Axes | None, **figure_options: Any) -> Axes:
    """``ax``, or the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot as plt

    return plt.subplots(layout="constrained", **figure_options)[1]


def legend_beside(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Inside the axes where the figure has no layout that makes room, since saving would cut it off."""
    figure = ax.get_figure()
    if figure is not None and figure.figure.get_layout_engine() is not None:
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        ax.legend(handles, labels)
