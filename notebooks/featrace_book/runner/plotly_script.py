"""plotly.js for the pages that have an interactive figure, with no network. This is a Sphinx extension."""

from pathlib import Path
from typing import Any

FIGURE_MARK = '<figure class="interactive-figure"'  # as viz/interactive/page.py writes it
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
