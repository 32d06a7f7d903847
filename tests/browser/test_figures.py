"""The interactive figures in a real browser: they are drawn, answer the pointer, and follow their slider."""

import re
from itertools import pairwise

import nbformat
import pytest
from studies import small_study

import featrace as ft
from featrace.interactive.theme import bundle
from featrace.interactive.usage_slider import usage_figure
from featrace_book.runner.notebooks import write_html

MAPS = {
    "toy": "epoch",
    "mnist": "epoch",
    "isic": "batch",
    "shortcut": "epoch",
    "formula-hidden-layer": "epoch",
}
SCATTERS = {"formula-search": 3, "formula-held-out": 1, "formula-predictor": 2}


def figures(page, url):
    page.goto(url)
    found = page.locator(".interactive-figure").all()
    for figure in found:
        figure.locator(".scatterlayer .point").first.wait_for(state="attached")
    return found


def hover_text(page, target, across=0.5, down=0.5):
    target.evaluate("node => node.scrollIntoView({block: 'center', behavior: 'instant'})")
    box = target.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
    label = target.locator("xpath=ancestor::figure[1]").locator(".hovertext")
    label.wait_for()
    return "\n".join(label.locator("tspan.line").all_text_contents())


def drag_to_start(page, figure):
    grip = figure.locator(".slider-grip-rect")
    grip.evaluate("node => node.scrollIntoView({block: 'center', behavior: 'instant'})")
    grip.hover()
    page.mouse.down()
    page.mouse.move(figure.locator("[role=img]").bounding_box()["x"] + 5, grip.bounding_box()["y"], steps=2)
    page.mouse.up()


def check_slider(page, figure, first_step):
    dots = "node => [...node.querySelectorAll('.subplot[class*=x2y] .point')].map(d => d.outerHTML).join()"
    before = figure.evaluate(dots)
    drag_to_start(page, figure)
    figure.get_by_text(re.compile(f"^Effects at {first_step}$")).wait_for()
    page.wait_for_function(f"([node, old]) => ({dots})(node) !== old", arg=[figure.element_handle(), before])
    assert before and figure.evaluate(dots)


@pytest.mark.parametrize(("chapter", "step"), MAPS.items())
def test_a_map_names_its_cell_and_follows_the_slider(page, book_url, chapter, step):
    figure = figures(page, f"{book_url}/notebooks/{chapter}.html")[0]
    text = hover_text(page, figure.locator(".hm image").last, 0.6, 0.13)
    pvalues = "".join(rf"{test} p [=<] [\d.]+\n" for test in ("cHSIC", "RCoT", "CMIknn"))
    prices = r"harm .+\ncost .+\n" if chapter == "shortcut" else r"(harm .+\ncost .+\n)?"
    assert re.fullmatch(
        rf".+, {step} \d+\neffect [\d.]+ \(.+ to .+\)\n{prices}{pvalues}(dependent|not detected)", text
    )
    check_slider(page, figure, f"{step} [01]")
    assert figure.locator("figcaption").inner_text()
    assert not page.console_errors + page.outside_requests


@pytest.mark.parametrize(("chapter", "count"), SCATTERS.items())
def test_a_dot_names_its_data_set_and_extractor(page, book_url, chapter, count):
    found = figures(page, f"{book_url}/notebooks/{chapter}.html")
    assert len(found) == count
    for figure in found:
        text = hover_text(page, figure.locator(".scatterlayer .point").first)
        assert re.match(r"data set: \S.*\nextractor: \S.*\naccuracy: [\d.]+\n", text)


def test_the_strength_slider_moves_the_costs(page, book_url):
    figure = figures(page, f"{book_url}/notebooks/shortcut.html")[1]
    stamp = "plot => plot.data[0].x[0]"
    plain = figure.locator("[role=img]").evaluate(stamp)
    rail = figure.locator(".slider-rail-touch-rect")
    rail.click(position={"x": rail.bounding_box()["width"] - 3, "y": 5})
    figure.get_by_text(re.compile("^Costs at strength 1$")).wait_for()
    assert figure.locator("[role=img]").evaluate(stamp) < plain - 0.05


def test_the_sticker_switch_changes_the_plain_answer_and_not_the_repaired_one(page, book_url):
    page.goto(f"{book_url}/notebooks/sticker.html")
    switch = page.locator(".sticker-switch")
    answers, picture = switch.locator(".case:visible strong"), switch.locator(".case:visible img")
    assert answers.all_inner_texts() == ["melanoma", "melanoma"]
    switch.get_by_label("with a sticker").check()
    assert answers.all_inner_texts() == ["harmless", "melanoma"]
    switch.get_by_label("melanoma 3").check()
    assert picture.get_attribute("alt") == "Melanoma 3 with a pasted sticker"


def test_a_slider_and_its_labels_fit_a_phone(page, book_url):
    page.set_viewport_size({"width": 375, "height": 800})
    for figure in figures(page, f"{book_url}/notebooks/shortcut.html"):
        rail = figure.locator(".slider-rail-rect").bounding_box()
        labels = [label.bounding_box() for label in figure.locator(".slider-labels text").all()]
        assert rail["width"] > 150 and 0 <= rail["x"] < rail["x"] + rail["width"] <= 375
        assert all(left["x"] + left["width"] <= right["x"] for left, right in pairwise(labels))


def test_no_tap_rescales_a_map(browser, book_url):
    if browser.browser_type.name == "firefox":
        pytest.skip("Firefox cannot be made to report a touch screen")
    with browser.new_context(
        viewport={"width": 800, "height": 900}, has_touch=True, is_mobile=True
    ) as tablet:
        figure = figures(tablet.new_page(), f"{book_url}/notebooks/shortcut.html")[0]
        ranges = "plot => JSON.stringify([plot.layout.xaxis.range, plot.layout.yaxis3.range])"
        before = figure.locator("[role=img]").evaluate(ranges)
        for _ in range(3):
            figure.locator(".hm image").tap(force=True)
        figure.page.wait_for_timeout(600)
        assert figure.locator("[role=img]").evaluate(ranges) == before
        assert not figure.locator(".modebar-btn").count()


def test_only_these_pages_load_plotly(book_folder):
    pages = [path for path in book_folder.rglob("*.html") if "plotly.min.js" in path.read_text("utf-8")]
    assert {path.stem for path in pages} == {*MAPS, *SCATTERS}


def test_the_html_copy_of_a_run_shows_names_as_they_are_and_uploads_nothing(page, tmp_path):
    features, predictions, labels = small_study()
    name = "<b>$a$ %{z}</script>"
    usage = ft.feature_usage({name: features["used"]}, predictions, labels, tests="rcot")
    output = nbformat.v4.new_output(
        "display_data", bundle(usage_figure(usage), alt="A map.", caption="A map.")
    )
    cell = nbformat.v4.new_code_cell(outputs=[output])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "run.ipynb")

    (figure,) = figures(page, write_html(tmp_path / "run.ipynb").as_uri())
    assert hover_text(page, figure.locator(".hm image"), 0.9).startswith(f"{name}, step 3\n")
    check_slider(page, figure, "step 0")
    assert figure.locator("[role=img]").evaluate("plot => plot._context.showSendToCloud") is False
    assert not page.console_errors + page.failed_loads + page.outside_requests
