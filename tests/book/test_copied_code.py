"""The code that a reader sees on the first pages runs as a script, on the library alone."""

import json
import shutil

import pytest
from library_alone import run_script

from featrace_book.paths import shipped_folder
from featrace_book.runner.notebooks import NOTEBOOKS

UNSEEN = {"hide-input", "remove-input", "hide-cell", "remove-cell"}


def visible_code(chapter, parameters=""):
    cells = json.loads((NOTEBOOKS / f"{chapter}.ipynb").read_text(encoding="utf-8"))["cells"]
    return "\n".join(
        "".join(cell["source"]) + f"\n{parameters}" * ("parameters" in tags)
        for cell in cells
        if cell["cell_type"] == "code" and not UNSEEN & (tags := set(cell["metadata"].get("tags", [])))
    )


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("line", ["from featrace_book.findings import say", "import IPython.display"])
def test_code_that_needs_the_book_fails(line):
    with pytest.raises(ImportError):
        run_script(line)


def test_the_first_page():
    (check,) = run_script(visible_code("introduction"))["check"].itertuples()
    assert check.harm_a > 0.3 and check.harm_b < 0.1 and not check.reversed


def test_the_sticker():
    shutil.copy(next(shipped_folder().glob("sticker-embeddings-*")), "sticker.nc")
    names = run_script(visible_code("sticker"))
    before, after = (names[each].to_frame()["change"][0] for each in ("proof", "proof_again"))
    assert before < -0.3 and abs(after) < 0.2


def test_the_steps_during_training():
    names = run_script(visible_code("shortcut", "epochs, planted_at, repeats, strengths = 4, 2, 1, []"))
    assert names["measured"]["opposes"]["steered"] > names["measured"]["opposes"]["plain"]


def test_the_method():
    assert run_script(visible_code("method", "n = 200"))["usage"].data.sizes["feature"]
