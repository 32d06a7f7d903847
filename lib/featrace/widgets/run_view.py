"""One run's overview in the explorer: usage, metric and map, with a mark on the chosen cell."""

from collections.abc import Callable, Sequence

import numpy as np

from featrace.usage.result import Usage
from featrace.usage.rules import Judgement
from featrace.viz.interactive import cells
from featrace.viz.interactive.overview import (
    FIRST_MAP_AXIS,
    Names,
    Run,
    overview,
    step_cursor,
    usage_line_values,
)
from featrace.viz.interactive.steps import step_axis
from featrace.viz.interactive.theme import CURSOR, axis_id
from featrace.widgets.live_figure import LiveFigure


class RunView:
    """``beside`` holds all runs on show, whose effects share one scale. Cells go by their positions."""

    def __init__(self, run: Run, names: Names, beside: Sequence[Usage]) -> None:
        self.usage, self._beside = run.usage, beside
        self.axis = step_axis(run.usage, names.step)
        spec = overview([run], self.axis, names, show="verdict")
        across = {
            "xref": "x domain",
            "x0": 0,
            "x1": 1,
            "yref": axis_id("y", FIRST_MAP_AXIS),
            "y0": 0,
            "y1": 0,
        }
        frame = {"type": "rect", **across, "line": {"color": CURSOR, "width": 2}}
        spec["layout"]["shapes"][:0] = [step_cursor(self.axis.places[-1]), frame]
        spec["layout"]["uirevision"] = "kept"  # a zoom outlasts a redraw
        self.figure = LiveFigure(spec)

    def on_click(self, choose: Callable[[int, int], None]) -> None:
        """Call ``choose(step, feature)`` at a click on the map."""

        self.figure.on_click(0, lambda x, y: choose(int(np.abs(self.axis.places - x).argmin()), round(y)))

    def show(self, judgement: Judgement, show: str) -> None:
        traces = [cells.map_values(self.usage, judgement, show, self.axis)]
        traces += usage_line_values(self.usage, judgement)
        colors = cells.map_colors(show, len(judgement.rule.tests), self._beside)
        self.figure.redraw(traces, {"coloraxis": colors})

    def mark(self, step: int | None, feature: int | None) -> None:
        """None hides that mark."""
        place, middle = float(self.axis.places[step or 0]), feature or 0
        self.figure.marks = [
            {"x0": place, "x1": place, "visible": step is not None},
            {"y0": middle - 0.5, "y1": middle + 0.5, "visible": feature is not None},
        ]
