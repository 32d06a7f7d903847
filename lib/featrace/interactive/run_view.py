"""One run's overview in the explorer: usage, metric and map, with a mark on the chosen cell."""

from collections.abc import Callable, Sequence

import numpy as np

from featrace.interactive import cells
from featrace.interactive.live_figure import LiveFigure
from featrace.interactive.overview import FIRST_MAP_AXIS, Names, Run, overview, usage_line_values
from featrace.interactive.steps import step_axis
from featrace.interactive.theme import CURSOR, axis_id
from featrace.usage.result import Usage
from featrace.usage.rules import Judgement


class RunView:
    """``beside`` holds all runs on show, whose effects share one scale. Cells go by their positions."""

    def __init__(self, run: Run, names: Names, beside: Sequence[Usage]) -> None:
        self.usage, self._beside = run.usage, beside
        self.axis = step_axis(run.usage, names.step)
        spec = overview([run], self.axis, names, show="verdict")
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
        x = None if step is None else float(self.axis.places[step])
        self.figure.mark = {"x": x, "y": feature, "yaxis": axis_id("yaxis", FIRST_MAP_AXIS), "color": CURSOR}
