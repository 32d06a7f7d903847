"""plotly.js and KaTeX for pages that must work with no network. This is a Sphinx extension too."""

import base64
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from featrace_book.paths import PROJECT_ROOT

FIGURE_MARK = '<figure class="interactive-figure"'  # as featrace.interactive.theme writes it
_FILE_NAME = "plotly.min.js"


def inline_plotly(page: str) -> str:
    """A script element with all of plotly.js if the HTML ``page`` needs it, and otherwise nothing."""
    return f"<script>{_library()}</script>" if FIGURE_MARK in page else ""


def setup(app: Any) -> dict[str, bool]:
    app.connect("html-page-context", _add_script)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def _add_script(app: Any, _page: str, _template: str, context: dict[str, Any], _doctree: Any) -> None:
    if FIGURE_MARK in context.get("body", ""):
        path, library = Path(app.outdir, "_static", _FILE_NAME), _library().encode()
        if not path.exists() or path.read_bytes() != library:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(library)
        app.add_js_file(_FILE_NAME, loading_method="defer")


def _library() -> str:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs()


_RENDER = """document.addEventListener("DOMContentLoaded", () => renderMathInElement(document.body, {
    delimiters: [{left: "$$", right: "$$", display: true}, {left: "$", right: "$", display: false}],
    ignoredClasses: ["jp-RenderedHTML"], throwOnError: false}));"""


def offline_maths() -> str:
    folder = PROJECT_ROOT / "book" / "_static" / "katex"

    def embed(match: re.Match[str]) -> str:
        return f"url(data:font/woff2;base64,{base64.b64encode((folder / match[1]).read_bytes()).decode()})"

    style = re.sub(r"url\((fonts/[^)]+)\)", embed, (folder / "katex.min.css").read_text(encoding="utf-8"))
    package = metadata.distribution("sphinxcontrib-katex")
    files = [package.locate_file(f"sphinxcontrib/{name}.min.js") for name in ("katex", "auto-render")]
    scripts = [Path(str(file)).read_text(encoding="utf-8") for file in files]
    return f"<style>{style}</style>" + "".join(f"<script>{script}</script>" for script in [*scripts, _RENDER])
