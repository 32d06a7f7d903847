"""The toy problem's decision boundary under an epoch slider."""

from typing import Any

import ipywidgets as widgets
import numpy as np

from featrace.interactive.live_figure import LiveFigure
from featrace.interactive.parts import FULL_LABEL, Panel, row
from featrace_book.toy.boundary import boundary_figure, boundary_values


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
        self.epoch.observe(self._draw, "value")
        self._draw()
        super().__init__([row(self.epoch, self.readout), self.figure], layout={"max_width": "720px"})

    def _draw(self, _change: Any = None) -> None:
        self.figure.redraw(boundary_values(self._log_odds[self.epoch.value]))
        self.readout.value = f"test accuracy {self._accuracy[self.epoch.value]:.3f}"
