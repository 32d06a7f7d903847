"""The live widgets in a real JupyterLab, which listens on loopback only and asks for a token."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import pytest

from featrace_book.runner.notebooks import NOTEBOOKS

PLOT = "document.querySelectorAll('.js-plotly-plot')[{}]"


@pytest.fixture
def lab(tmp_path):
    """``lab(notebook)`` is the URL of a notebook in ``tmp_path``. No setting of the user's is read."""
    token, own = secrets.token_hex(16), tmp_path / ".jupyter"
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "FEATRACE_DATA"]
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with (tmp_path / "lab.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            cwd=tmp_path,
            env=os.environ | dict.fromkeys(folders, str(own)) | {"JUPYTER_TOKEN": token},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in (text := (tmp_path / "lab.log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, text
            time.sleep(0.1)
        port = json.loads(next(own.glob("jpserver-*.json")).read_text())["port"]
        yield lambda notebook: f"http://127.0.0.1:{port}/lab/tree/{notebook}?token={token}"
    finally:
        server.terminate()  # it stops its kernels first
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        server.kill()  # with its kernels gone, it may still wait for ever on an idle thread of AnyIO's
        server.wait()


def run_cells(page, url):
    page.set_viewport_size({"width": 1400, "height": 2600})  # JupyterLab draws only the cells in view
    page.goto(url)
    panel = "window.jupyterapp?.shell.currentWidget"
    page.wait_for_function(f"{panel}?.sessionContext?.kernelDisplayStatus === 'idle'")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")


def changes(page, expression, action):
    """Wait until the action has changed the value of a JavaScript expression."""
    before = page.evaluate(f"JSON.stringify({expression})")
    action()
    page.wait_for_function(f"before => JSON.stringify({expression}) !== before", arg=before)


def test_the_live_notebook_redraws_and_stays_on_this_machine(page, lab, tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "live" / "explore.ipynb", 4)
    notebook.cells[1].source += "\ntoy_epochs = 2"
    nbformat.write(notebook, tmp_path / "explore.ipynb")
    run_cells(page, lab("explore.ipynb"))
    overview, scatter, _, steered, formula, boundary = map(PLOT.format, range(6))
    page.wait_for_function(f"{boundary}?.querySelector('.hm image')", timeout=180_000)

    def picture(plot):
        return f"{plot}.querySelector('.hm image').getAttribute('href')"

    def dots(plot):
        return (
            f"[...{plot}.querySelectorAll('.scatterlayer .point')].map(dot => dot.getAttribute('transform'))"
        )

    page.wait_for_function(f"{dots(scatter)}.length === 899 && {dots(steered)}.length === 899")
    for plot in (overview, scatter, formula, boundary):  # none is cut off, whichever was drawn first
        heights = f"[{plot}.parentNode, {plot}.querySelector('svg')].map(node => node.clientHeight)"
        assert len(set(page.evaluate(heights))) == 1
    assert page.locator("img[alt^='Row ']").count() == 24
    changes(page, picture(overview), lambda: page.get_by_label("map", exact=True).select_option("effect"))
    sliders = page.locator(".noUi-handle")
    changes(page, dots(scatter), lambda: sliders.first.press("Home"))
    page.get_by_text("at epoch 1:").first.wait_for()

    heatmap = page.locator(".hm image").first.bounding_box()
    middle = heatmap["x"] + heatmap["width"] * 10.5 / 20
    page.mouse.click(middle, heatmap["y"] + heatmap["height"] * 2.5 / 4)
    page.get_by_text("ink at epoch 11:").first.wait_for()
    page.wait_for_function(f"{overview}.layout.shapes.at(-2).x0 === 11")  # the mark of the chosen step
    changes(page, picture(overview), lambda: page.get_by_label("search", exact=True).fill("s"))
    page.get_by_label("search", exact=True).fill("")
    page.get_by_label("vote").select_option("any test")
    page.get_by_text("no longer alpha").first.wait_for()

    typed = page.get_by_label("or type")
    typed.fill("log(sb_trace)")
    changes(page, dots(formula), lambda: typed.press("Enter"))
    changes(page, picture(boundary), lambda: sliders.last.press("Home"))

    page.get_by_label("beside").select_option("nothing")
    page.wait_for_function("document.querySelectorAll('.js-plotly-plot .hm image').length === 2")
    assert page.get_by_label("vote").input_value() == "any test"
    assert page.evaluate(f"{overview}._context.showSendToCloud") is False
    assert not page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count()
    assert not page.outside_requests

    page.evaluate("async () => { (await featracePlotly).react = () => { throw new Error('no ink'); }; }")
    page.get_by_label("map", exact=True).select_option("verdict")
    page.get_by_role("alert").filter(has_text="not up to date: no ink").first.wait_for()
