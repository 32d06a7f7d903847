"""KaTeX with its fonts as one piece of HTML, so that a single page renders its maths with no network."""

import base64
import re
from importlib import metadata
from pathlib import Path

from featrace_book.paths import PROJECT_ROOT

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
