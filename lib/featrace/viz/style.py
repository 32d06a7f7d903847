"""One look for all figures, in colours that readers with any colour vision can tell apart."""

from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axes import Axes

from featrace.messages import shortened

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

    return plt.subplots(**figure_options)[1]


def plain(text: object, longest: int = 40) -> str:
    """A user's name as a label: short, and never read as mathematics."""
    return shortened(text, longest).replace("$", r"\$")
