"""Showing a figure in a notebook so that it also works in the book, with no kernel and no network."""

import base64
import gzip
import html
import json

from IPython.display import display
from plotly.graph_objects import Figure

from featrace.interactive.theme import CONFIG

PLOTLY_TYPE = "application/vnd.plotly.v1+json"

# The page brings plotly.js (see runner/plotly_script.py). A figure's layout.meta.narrow replaces parts of its
# layout on a phone, where dragging must scroll the page and not zoom.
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
  if (narrow) Object.assign(layout, {dragmode: false}, layout.meta?.narrow);
  plot.style.height = layout.height + "px";
  delete layout.height;
  Plotly.newPlot(plot, data, layout, narrow ? {...config, displayModeBar: false} : config);
};
const start = () => new ResizeObserver(() => requestAnimationFrame(draw)).observe(plot);
window.Plotly ? start() : document.addEventListener("DOMContentLoaded", start);
})();"""


def show(figure: Figure, *, alt: str, caption: str) -> None:
    """Show a plotly figure in JupyterLab, in the book and in a notebook's HTML copy.

    ``alt`` says what it shows to a reader who cannot see it. Both texts are plain.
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
