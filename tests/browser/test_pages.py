"""Every page of the built book in Chromium, and small broken pages to show that each check can fail."""

import ast
import json

import pytest
from browser.page_faults import MAX_BYTES, PLOTLY, WIDGET, faults
from PIL import Image

from featrace_book.paths import PROJECT_ROOT

CHAPTERS = {
    f"notebooks/{path.stem}.html": path
    for path in (PROJECT_ROOT / "notebooks").glob("*.ipynb")
    if path.stem != "introduction"
}


def test_a_page_is_sound(page, book_folder, book_url, book_page):
    found = faults(page, book_folder, book_url, book_page)
    assert not found, json.dumps(found, indent=1, ensure_ascii=False)
    if book_page in CHAPTERS:
        check_opening(page, CHAPTERS[book_page])


def check_opening(page, notebook):
    """A chapter opens with its answer and its figure, offers its notebook, and links its terms."""
    answer, figure = page.locator("article .cell").all()[:2]
    assert answer.locator("strong").count() and figure.locator("figcaption").count() == 1
    offered = page.request.get(page.locator("article a.download").first.evaluate("link => link.href"))
    assert offered.body() == notebook.read_bytes()
    assert page.locator("article a[href*='glossary.html#term-']").count()


def test_each_chapter_is_there_with_its_executed_notebook(book_folder):
    """Otherwise the test above would pass by having nothing to compare."""
    for notebook in (PROJECT_ROOT / "notebooks").glob("*.ipynb"):
        assert (book_folder / "notebooks" / f"{notebook.stem}.html").is_file()
        executed = (book_folder / "_sources" / "notebooks" / notebook.name).read_text(encoding="utf-8")
        assert any(cell.get("outputs") for cell in json.loads(executed)["cells"])


@pytest.mark.parametrize(("term", "is_found"), [("melanoma", True), ("zeppelin", False)])
def test_search_from_the_first_page(page, book_url, term, is_found):
    page.goto(f"{book_url}/index.html")
    page.locator(".search-button__button:visible").first.click()
    box = page.locator("input[type=search]:visible").first
    box.fill(term)
    box.press("Enter")
    page.wait_for_url("**/search.html?*")
    page.locator(".search-summary", has_text="Search finished" if is_found else "did not match").wait_for()
    assert bool(page.locator("#search-results a[href*='notebooks/isic.html']").count()) == is_found
    assert not page.console_errors + page.failed_loads + page.outside_requests


@pytest.mark.parametrize(
    ("term", "wanted"),
    [("ft.discover", "api.html"), ("spurious correlation", "glossary"), ("fairness", "adult")],
)
def test_search_leads_with_a_useful_page(page, book_url, term, wanted):
    page.goto(f"{book_url}/search.html?q={term}")
    page.locator(".search-summary", has_text="Search finished").wait_for()
    links = page.locator("#search-results li > a").evaluate_all("links => links.map(link => link.href)")
    assert any(wanted in link for link in links[:3]), links
    if term.startswith("ft."):
        page.goto(links[0])
        assert page.locator("dl:has(> dd :target) > dt").last.get_attribute("id") == "featrace.discover"


def test_a_wide_table_scrolls_on_a_phone_and_breaks_no_name(page, book_url):
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(f"{book_url}/book/speed.html")
    lines = page.locator("table.table span.pre").evaluate_all(
        "all => all.map(s => s.getClientRects().length)"
    )
    assert set(lines) == {1}


def test_the_copy_button_leaves_out_prompts_and_outputs(page, book_url):
    page.add_init_script("addEventListener('copy', () => window.copied = document.activeElement.value)")
    page.goto(f"{book_url}/book/api.html")
    block = page.locator("div.highlight", has_text=">>>").first
    block.hover()
    block.locator("button.copybtn").click()
    copied = page.wait_for_function("window.copied").json_value()
    assert ">>>" not in copied and ast.parse(copied).body


SOUND = """<!doctype html><meta charset="utf-8">
<button class="primary-toggle" onclick="this.nextElementSibling.hidden = false">Menu</button>
<nav class="bd-docs-nav" hidden><a href="page.html#end">End</a></nav>
<article>
<span class="math"><span class="katex">x</span></span> costs $5 or $6 as <code>\\alpha</code>.
<div class="cell_output"><img src="dot.png" alt="A black dot."></div>
{more}
</article><p id="end"></p>"""
PICTURE = {"output_type": "display_data", "data": {"image/png": "", "text/plain": "<Figure size 1x1>"}}


def shows(kind):
    return {"output_type": "display_data", "data": {kind: {}}}


def prints(text, stream="stdout"):
    return {"output_type": "stream", "name": stream, "text": [text]}


# What is added to the sound page (HTML) or to its notebook (an output), and the faults that this must cause.
DAMAGE = {
    "nothing": ("", ""),
    "plain output": (prints("Accuracy: 98%\n"), ""),
    "outside script": ('<script src="{outside}/empty.js"></script>', "outside load console"),
    "outside socket": ('<script>new WebSocket("{outside}".replace("http", "ws"))</script>', "outside"),
    "lost style": ('<link rel="stylesheet" href="lost.css">', "load console"),
    "logged error": ("<script>console.error('no')</script>", "console"),
    "thrown error": ("<script>undefinedFunction()</script>", "console"),
    "lost page": ('<a href="lost.html">x</a>', "link"),
    "lost anchor": ('<a href="#lost">x</a>', "link"),
    "link from the root": ('<a href="/page.html">x</a>', "link"),
    "KaTeX error": ('<span class="katex-error">x^</span>', "formula"),
    "unrendered formula": ('<div class="math">x^2</div>', "formula"),
    "raw dollars": ("<td>$r^2$</td>", "formula"),
    "raw command": ("<p>\\alpha</p>", "formula"),
    "corrupt image": ('<img src="empty.js" alt="A black dot.">', "figure"),
    "file name as alt": ('<img src="dot.png" alt="../_images/dot.png">', "figure"),
    "blank plot": ('<figure class="interactive-figure"><div role="img" aria-label="A b c">', "figure"),
    "dropped image": (PICTURE, "figure"),
    "dropped plot": (shows(PLOTLY), "figure"),
    "widget in the notebook": (shows(WIDGET), "widget"),
    "widget on the page": (f'<script type="{WIDGET}"></script>', "widget"),
    "stderr": (prints("careful", "stderr"), "noise"),
    "warning": (prints("a.py:1: UserWarning: careful"), "noise"),
    "progress bar": (prints(" 50%|#####     | 1/2"), "noise"),
    "heavy script": ('<script src="heavy.js"></script>', "weight"),
    "too wide for a phone": ('<p style="width: 500px">x</p>', "sideways"),
    "dead menu": ("<script>document.querySelector('button').onclick = null</script>", "menu"),
    "no menu button": ("<style>button { display: none }</style>", "menu"),
}


@pytest.mark.parametrize(("damage", "kinds"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_found(page, serve, tmp_path, damage, kinds):
    url = serve(tmp_path)
    more, outputs = (damage, [PICTURE]) if isinstance(damage, str) else ("", [PICTURE, damage])
    outside = url.replace("127.0.0.1", "outside.localhost")  # counts as outside, yet is this very server
    (tmp_path / "page.html").write_text(SOUND.format(more=more.replace("{outside}", outside)))
    (tmp_path / "empty.js").touch()
    if "heavy.js" in more:
        (tmp_path / "heavy.js").write_text(" " * MAX_BYTES)
    Image.new("L", (1, 1)).save(tmp_path / "dot.png")
    (tmp_path / "_sources").mkdir()
    cell = {"metadata": {}, "execution_count": 1, "outputs": outputs}
    (tmp_path / "_sources" / "page.ipynb").write_text(json.dumps({"cells": [cell]}))
    assert set(faults(page, tmp_path, url, "page.html", patience=0.3)) == set(kinds.split())


def test_the_books_own_runs_judge_the_papers(page, book_url):
    page.goto(f"{book_url}/book/comparison.html")
    last_headers = page.locator("table.claims thead th:last-child").all_inner_texts()
    assert len(last_headers) == 6 and set(last_headers) == {"Agrees"}
