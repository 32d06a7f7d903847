"""The toy problem's decision boundary in a plane, under an epoch slider."""

from typing import Any

import ipywidgets as widgets
import numpy as np
from scipy.special import expit

from featrace.interactive.controls import FULL_LABEL, Panel, row, with_failure_shown
from featrace.interactive.live_figure import LiveFigure
from featrace.interactive.theme import SYMBOLS, TEMPLATE, Spec, literal
from featrace.viz.style import PALETTE

_SHADES = [[0, "#80B8D8"], [0.5, "white"], [1, "#EAAE80"]]  # the two classes' colours at half strength


def boundary_figure(plane: np.ndarray, points: np.ndarray, labels: np.ndarray) -> Spec:
    """The first two traces, the shading and the boundary, take the values of :func:`boundary_values`."""
    side = round(len(plane) ** 0.5)
    grid = {"x": plane[:side, 0].astype(float), "y": plane[::side, 1].astype(float)}
    bar = {"title": {"text": "probability of class 1", "side": "right"}, "thickness": 10, "outlinewidth": 0}
    shading = {"type": "heatmap", "zmin": 0, "zmax": 1, "colorscale": _SHADES, "zsmooth": "best"}
    hover = {"hovertemplate": "probability %{z:.2f}<extra></extra>"}
    line = {
        "type": "contour",
        "line": {"color": "black", "width": 2},
        "name": "boundary",
        "hoverinfo": "skip",
    }
    level = {"contours": {"start": 0, "end": 0, "size": 1, "coloring": "none"}, "autocontour": False}
    traces: list[Spec] = [{**shading, **grid, **hover, "colorbar": bar}, {**line, **grid, **level}]
    for label, color, symbol in zip(np.unique(labels), PALETTE, SYMBOLS, strict=False):
        x, y = points[labels == label].T.astype(float, order="C")
        dots = {"type": "scatter", "mode": "markers", "marker": {"color": color, "symbol": symbol, "size": 4}}
        traces.append({**dots, "x": x, "y": y, "name": f"class {literal(label)}", "hoverinfo": "skip"})
    axes = {
        f"{letter}axis": {"title": {"text": f"{nth} principal component"}, "range": grid[letter][[0, -1]]}
        for letter, nth in (("x", "first"), ("y", "second"))
    }
    return {"data": traces, "layout": {"template": TEMPLATE, "height": 440, **axes}}


def boundary_values(log_odds: np.ndarray) -> list[Spec]:
    """For one epoch's log-odds on the plane."""
    surface = np.nan_to_num(log_odds.astype(float)).reshape(round(len(log_odds) ** 0.5), -1).clip(-1e6, 1e6)
    return [{"z": expit(surface).round(3)}, {"z": surface}]


class BoundaryExplorer(Panel):
    """The boundary among the (n, 2) ``points`` of two classes.

    ``log_odds`` is (epochs, len(plane)), on a grid from :func:`featrace_book.toy.figures.plane_around`.
    ``accuracy`` has a value per epoch.
    """

    def __init__(
        self,
        plane: np.ndarray,
        log_odds: np.ndarray,
        points: np.ndarray,
        labels: np.ndarray,
        accuracy: np.ndarray,
    ) -> None:
        if np.shape(log_odds) != (len(accuracy), len(plane)):
            raise ValueError(
                f"log_odds has shape {np.shape(log_odds)}, but accuracy has {len(accuracy)} epochs and plane "
                f"{len(plane)} points."
            )
        self._log_odds, self._accuracy, last = log_odds, accuracy, len(accuracy) - 1
        self.epoch = widgets.IntSlider(
            last, max=last, description="epoch", style=FULL_LABEL, layout={"flex": "1 1 220px"}
        )
        self.readout = widgets.Label()
        self.figure = LiveFigure(boundary_figure(plane, points, labels))
        status = widgets.HTML()
        self.epoch.observe(with_failure_shown(status, self._draw), "value")
        self._draw()
        super().__init__([row(self.epoch, self.readout), status, self.figure], layout={"max_width": "720px"})

    def _draw(self, _change: Any = None) -> None:
        self.figure.redraw(boundary_values(self._log_odds[self.epoch.value]))
        self.readout.value = f"test accuracy {self._accuracy[self.epoch.value]:.3f}"
