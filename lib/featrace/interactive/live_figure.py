"""A plotly figure that a kernel can redraw.

plotly's own FigureWidget sends 5 MB of script with each figure, and sends edits, which a browser can miss
while it loads that script. This one shares the script, and its state always holds the whole picture.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import ipywidgets as widgets
import traitlets
from anywidget import AnyWidget
from plotly.graph_objects import Figure
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from featrace.interactive.theme import CONFIG, Spec


class LiveFigure(AnyWidget):
    """``mark`` draws a line at ``x``, and a frame round the row ``y`` of the axis ``yref``, in ``color``."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    library = traitlets.Instance(widgets.Widget).tag(sync=True, **widgets.widget_serialization)
    base = traitlets.Unicode().tag(sync=True)
    values = traitlets.Unicode('{"traces": []}').tag(sync=True)
    mark: traitlets.Dict = traitlets.Dict().tag(sync=True)

    def __init__(self, spec: Spec) -> None:
        if _plotly_script().comm is None:  # someone has closed all widgets
            _plotly_script.cache_clear()
        super().__init__(library=_plotly_script(), base=to_json_plotly({**spec, "config": CONFIG}))
        self.on_msg(self._send_again)

    def _send_again(self, _figure: AnyWidget, message: Spec, _buffers: object) -> None:
        """A browser that was still loading may have missed a change."""
        if message.get("ready"):
            self.send_state(["values", "mark"])

    def redraw(self, traces: Sequence[Spec] = (), layout: Spec | None = None) -> None:
        """Show the figure as it was made, with these changes to its first traces and to its layout."""
        self.values = to_json_plotly({"traces": traces, "layout": layout or {}})

    def on_click(self, trace: int, callback: Callable[[float, float], None]) -> None:
        """Call ``callback(x, y)`` with the point of that trace that is clicked."""

        def clicked(_figure: AnyWidget, point: Spec, _buffers: object) -> None:
            if point.get("trace") == trace:
                callback(point["x"], point["y"])

        self.on_msg(clicked)

    def to_figure(self) -> Figure:
        """What is on show, as an ordinary plotly figure."""
        base, values = json.loads(self.base), json.loads(self.values)
        figure = Figure(base["data"], base["layout"]).update_layout(values.get("layout"))
        for trace, changes in zip(figure.data, values["traces"], strict=False):
            trace.update(changes)
        return figure


@cache
def _plotly_script() -> widgets.Widget:
    """A widget that is never shown, and carries plotly.js to the browser once."""
    return widgets.Label(get_plotlyjs())
