"""The book's look in plotly, and text that plotly shows as it is."""

import html
from typing import Any

from featrace.viz.style import PALETTE, shortened

Spec = dict[str, Any]  # a trace or a part of a layout, in plotly's schema

INK = "#222222"
CURSOR = PALETTE[4]  # no test and no colour of the map is like it
NARROW_LEGEND = {"x": -0.15, "font": {"size": 9}, "entrywidth": 52, "tracegroupgap": 0}
SYMBOLS = ("circle", "triangle-up", "square", "diamond", "triangle-down", "cross", "star", "x")
CONFIG: Spec = {
    "showSendToCloud": False,  # that button would upload the data
    "displaylogo": False,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "autoScale2d", "zoomIn2d", "zoomOut2d"],
}
_AXIS = {
    "automargin": True,
    "linecolor": INK,
    "showgrid": False,
    "showline": True,
    "ticklen": 3,
    "ticks": "outside",
    "title": {"standoff": 6, "font": {"size": 12}},
    "zeroline": False,
}
# White in a dark theme too, as the book's other figures are.
TEMPLATE: Spec = {
    "layout": {
        "annotationdefaults": {"showarrow": False, "font": {"size": 12}},
        "colorway": PALETTE,
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": INK},
        "hoverlabel": {"align": "left", "bgcolor": "white", "bordercolor": INK, "font": {"color": INK}},
        "hovermode": "closest",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "margin": {"l": 50, "r": 12, "t": 50, "b": 45},
        "modebar": {"bgcolor": "white", "color": "#767676", "activecolor": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def literal(text: object, longest: int = 60) -> str:
    """A user's name for plotly or HTML: short, and never read as markup, mathematics or a template."""
    return html.escape(shortened(text, longest), quote=False).replace("$", "&#36;").replace("%", "&#37;")


def axis_id(letter: str, number: int) -> str:
    """plotly counts axes as x, x2, x3, and their layout keys as xaxis, xaxis2."""
    return letter if number == 1 else f"{letter}{number}"


def heading(text: str, x: str, y: str) -> Spec:
    """A title above the left corner of the panel with the axes ``x`` and ``y``."""
    place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1}
    return {**place, "text": text, "xanchor": "left", "yanchor": "bottom", "align": "left"}
