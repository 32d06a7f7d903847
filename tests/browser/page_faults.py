"""What is wrong with one page of a book, from a single visit."""

import json
import re
import time
from functools import cache
from html import unescape
from urllib.parse import unquote, urlsplit

MAX_BYTES = 10_000_000
PHONE = {"width": 360, "height": 740}
PLOTLY = "application/vnd.plotly.v1+json"
WIDGET = "application/vnd.jupyter.widget-view+json"
NOISE = re.compile(r"\w+Warning: |^WARNING\b|\d+%\||\d(it/s|s/it)\b|\r(?!\n)", re.MULTILINE)
FONT_CACHE = "Matplotlib is building the font cache"  # said once on a new machine, and left out of the page

# The first line of an element's cell tells the reader of a failure where to look.
WHERE = """const where = node => {
    const code = node.closest(".cell")?.querySelector(".cell_input pre")?.textContent.trim().split("\\n")[0];
    return code ? ` in the cell "${code}"` : "";
};"""
UNRENDERED = r"""
const found = [...document.querySelectorAll(".katex-error, .math:not(:has(.katex))")];
const tex = /\\[([]|\\[a-zA-Z]{2,}|\$\$|\$[^\s$]([^$]*[^\s$])?\$(?!\d)/;
const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (walker.nextNode()) {
    const {data, parentElement: parent} = walker.currentNode;
    if (tex.test(data) && !parent.closest("pre, code, script, style, .math, .katex")) found.push(parent);
}
return found.map(node => node.textContent.trim().slice(0, 80) + where(node));"""
FIGURES = """
return [...document.querySelectorAll("article img:not(.toggler), .interactive-figure > [role=img]")]
    .map(node => ({
        kind: node.tagName === "IMG" ? "image" : "interactive",
        alt: node.getAttribute("alt") ?? node.getAttribute("aria-label") ?? "",
        drawn: Boolean(node.naturalWidth || node.querySelector(".main-svg") && node.data?.length),
        computed: Boolean(node.closest(".cell_output")),
        where: where(node),
    }));"""
LINKS = (
    "return [...document.querySelectorAll('a[href]:not(svg a)')].map(a => [a.getAttribute('href'), a.href]);"
)
WEIGHT = "return performance.getEntries().reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0);"
OVERHANG = "return document.documentElement.scrollWidth - document.documentElement.clientWidth;"
MENU_IS_OPEN = """return [...document.querySelectorAll("nav.bd-docs-nav a")].some(link => {
    const box = link.getBoundingClientRect();
    return link.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
});"""


def faults(page, folder, url, name, *, patience=20.0):
    """The faults of the page ``name`` by kind. Its scripts get ``patience`` seconds for each task."""

    def ask(script):
        return page.evaluate(f"() => {{{WHERE}{script}}}")

    def soon(condition):
        deadline = time.monotonic() + patience
        while not (met := condition()) and time.monotonic() < deadline:
            page.wait_for_timeout(50)
        return met

    page.goto(f"{url}/{name}")
    soon(lambda: all(figure["drawn"] for figure in ask(FIGURES)))
    page.evaluate("document.fonts.ready.then(() => {})")
    outputs = _outputs(folder / "_sources" / name.replace(".html", ".ipynb"))
    weight = ask(WEIGHT)
    found = {
        "link": sorted({href for href, target in ask(LINKS) if _is_broken(href, target, folder, url)}),
        "formula": ask(UNRENDERED),
        "figure": list(_figure_faults(ask(FIGURES), outputs)),
        "widget": [f"cell [{cell}]" for cell, output in outputs if WIDGET in output.get("data", {})]
        + ["on the page"] * page.locator(f"script[type='{WIDGET}']").count(),
        "noise": [f"cell [{cell}]: {text[:200]}" for cell, output in outputs if (text := _noise(output))],
        "weight": [] if 0 < weight < MAX_BYTES else [f"{weight:,} bytes"],
        "sideways": [],
    }
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        if not soon(lambda: ask(OVERHANG) <= 0):
            found["sideways"].append(f"{ask(OVERHANG)} px at a width of {size['width']}")

    button = page.locator(".primary-toggle:visible").first
    if soon(lambda: not ask(MENU_IS_OPEN)) and button.count():
        button.click()
        found["menu"] = [] if soon(lambda: ask(MENU_IS_OPEN)) else ["does not open"]
    else:
        found["menu"] = ["has no button, or covers the page"]
    found |= {"outside": page.outside_requests, "load": page.failed_loads, "console": page.console_errors}
    return {kind: details for kind, details in found.items() if details}


def _outputs(notebook):
    """(cell number, output) of all that an executed notebook means to show."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"] if notebook.is_file() else []
    shown = [c for c in cells if not {"remove-cell", "remove-output"} & set(c["metadata"].get("tags", []))]
    return [(cell["execution_count"], output) for cell in shown for output in cell.get("outputs", [])]


def _figure_faults(figures, outputs):
    for figure in figures:
        if not figure["drawn"]:
            yield f"not drawn: {figure['alt']!r}{figure['where']}"
        # Without an alt text, Sphinx gives the file's name and matplotlib "<Figure size ...>".
        if len(figure["alt"].split()) < 3 or figure["alt"].startswith("<Figure"):
            yield f"no real alt text: {figure['alt']!r}{figure['where']}"
    made = {"image": [], "interactive": []}
    for cell, output in outputs:
        if PLOTLY in output.get("data", {}):
            made["interactive"].append(cell)
        elif any(kind.startswith("image/") for kind in output.get("data", {})):
            made["image"].append(cell)
        else:  # such as the thumbnails of findings
            made["image"] += [cell] * "".join(output.get("data", {}).get("text/html", "")).count("<img ")
    for kind, cells in made.items():
        shown = sum(figure["computed"] and figure["kind"] == kind for figure in figures)
        if outputs and shown != len(cells):
            yield f"{shown} {kind} figures are shown, but the cells {cells} made {len(cells)}"


def _noise(output):
    """The text of an output that is an error, stderr, a warning or a progress bar."""
    if output["output_type"] == "error":
        return output["ename"]
    text = "".join(output.get("text") or output.get("data", {}).get("text/plain", ""))
    if output.get("name") == "stderr":
        return "\n".join(line for line in text.splitlines() if not line.startswith(FONT_CACHE))
    return text if NOISE.search(text) else ""


def _is_broken(href, target, folder, url):
    if not target.startswith(f"{url}/"):
        return urlsplit(target).scheme not in ("http", "https", "mailto")
    parts = urlsplit(target)
    path = folder / unquote(parts.path).lstrip("/")
    if href.startswith("/") or not path.is_file():  # a published book is not at its host's root
        return True
    return bool(parts.fragment) and unquote(parts.fragment) not in _anchors(path)


@cache
def _anchors(path):
    return {unescape(name) for name in re.findall(r'<[^<>]*\sid="([^"]+)"', path.read_text(encoding="utf-8"))}
