"""The book's look in plotly, and showing a figure so that it works with no kernel and no network."""

import base64
import gzip
import html
import json
from collections.abc import Iterable
from typing import Any

from featrace.base.extras import needing
from featrace.base.messages import distinct_labels
from featrace.viz.style import PALETTE

with needing("explore", "An interactive figure"):
    from IPython.display import display
    from plotly.graph_objects import Figure as Figure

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


def literals(names: Iterable[object], longest: int = 60) -> list[str]:
    """Users' names for plotly or HTML: short, distinct, and never markup, mathematics or a template."""
    escaped = (html.escape(label, quote=False) for label in distinct_labels(names, longest))
    return [label.replace("$", "&#36;").replace("%", "&#37;") for label in escaped]


def literal(text: object, longest: int = 60) -> str:
    return literals([text], longest)[0]


def axis_id(letter: str, number: int) -> str:
    """plotly counts axes as x, x2, x3, and their layout keys as xaxis, xaxis2."""
    return letter if number == 1 else f"{letter}{number}"


def heading(text: str, x: str, y: str) -> Spec:
    """A title above the left corner of the panel with the axes ``x`` and ``y``."""
    place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1}
    return {**place, "text": text, "xanchor": "left", "yanchor": "bottom", "align": "left"}


PLOTLY_TYPE = "application/vnd.plotly.v1+json"

# The page brings plotly.js. A figure's layout.meta.narrow replaces parts of its layout on a phone. Under a
# finger, dragging must scroll the page, and no tap may rescale an axis.
_DRAW = """(async () => {
const source = document.currentScript.previousElementSibling, plot = source.previousElementSibling;
const bytes = new Blob([Uint8Array.from(atob(source.textContent), letter => letter.charCodeAt(0))]);
const text = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).text();
let wasNarrow;
const draw = () => {
  const narrow = plot.clientWidth < 480;
  if (!plot.clientWidth) return;
  if (narrow === wasNarrow) return void Plotly.Plots.resize(plot);
  wasNarrow = narrow;
  const {data, layout, config} = JSON.parse(text);
  if (narrow) Object.assign(layout, layout.meta?.narrow);
  if (narrow || matchMedia("(pointer: coarse)").matches) {
    Object.assign(config, {displayModeBar: false, doubleClick: false, showAxisDragHandles: false});
    layout.dragmode = false;
  }
  plot.style.height = layout.height + "px";
  delete layout.height;
  Plotly.newPlot(plot, data, layout, config);
};
const start = () => new ResizeObserver(() => requestAnimationFrame(draw)).observe(plot);
window.Plotly ? start() : document.addEventListener("DOMContentLoaded", start);
})();"""


def show(figure: Figure, *, alt: str, caption: str) -> None:
    """Show a plotly figure in JupyterLab, in the book and in a notebook's HTML copy.

    Parameters
    ----------
    figure : plotly Figure
        Its values are stored in the page.
    alt : str
        Says what it shows to a reader who cannot see it, in plain text.
    caption : str
        Plain text to stand below it.
    """
    display(bundle(figure, alt=alt, caption=caption), raw=True)


def bundle(figure: Figure, *, alt: str, caption: str) -> dict[str, object]:
    """The figure by MIME type: JupyterLab draws plotly's own, and pages take the HTML."""
    if not alt.strip() or not caption.strip():
        raise ValueError("A figure needs both an alt text and a caption.")
    content = {**json.loads(figure.to_json()), "config": CONFIG}
    # Hover texts repeat each other, so packing them saves most of a long run's page.
    source = base64.b64encode(gzip.compress(json.dumps(content).encode(), 6, mtime=0)).decode()
    fragment = (
        '<figure class="interactive-figure" style="margin: 0; width: 100%">'
        f'<div role="img" aria-label="{html.escape(alt)}" style="height: {figure.layout.height or 450}px">'
        f'</div><script type="text/plain">{source}</script><script>{_DRAW}</script>'
        f"<figcaption><p>{html.escape(caption)}</p></figcaption></figure>"
    )
    return {PLOTLY_TYPE: content, "text/html": fragment, "text/plain": alt}


def slider_style(prefix: str) -> Spec:
    """A slider below a figure, which names its own position after ``prefix``."""
    return {
        "currentvalue": {"prefix": prefix, "font": {"size": 12, "color": "black"}},
        "font": {"size": 1, "color": "rgba(0,0,0,0)"},  # the figure's axis already names the stops
        "ticklen": 0,
        "minorticklen": 0,
        "tickwidth": 0,
        "bgcolor": CURSOR,
        "activebgcolor": CURSOR,
        "borderwidth": 0,
        "len": 1,
        "pad": {"t": 46, "b": 0},
        "transition": {"duration": 0},
    }
