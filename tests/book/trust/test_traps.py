"""The traps that the notebook shows are those behind the recorded run."""

import json
import runpy

import cloudpickle
import numpy as np
import pytest

from featrace_book.runner.notebooks import NOTEBOOKS
from featrace_book.shown_code import book_function
from featrace_book.trust import rates, trap_runs

BOOK = {"studies": 200, "alpha": 0.01, "seed": 0}
MAKERS = [
    "many_cells",
    "patients",
    "proxies",
    "ink_network",
    "wrong_labels",
    "label_causes",
    "two_strengths",
]


@pytest.fixture
def reader(tmp_path):
    """``draw_study`` of a reader who has replaced some text in the notebook."""
    cells = json.loads((NOTEBOOKS / "trust.ipynb").read_text(encoding="utf-8"))["cells"]
    source = "\n".join("".join(c["source"]) for c in cells if "recipe" in c["metadata"].get("tags", []))

    def edit(old, new):
        assert source.count(old) == 1
        (tmp_path / "reader.py").write_text(source.replace(old, new))
        return runpy.run_path(tmp_path / "reader.py")["draw_study"]

    return edit


def test_every_trap_misleads_and_its_remedy_helps():
    table = rates.trap_rates(trap_runs.trap_run(**BOOK)).unstack("outcome")
    assert (table["low"]["misled"] > table["high"]["misled_with_remedy"]).all()
    assert (table["rate"]["real_found"] > 0.9).all()


def test_a_readers_comment_still_finds_the_shipped_run(reader):
    own = reader("# learning rates", "# mine")
    assert trap_runs.trap_run(**BOOK, draw_study=own).attrs["origin"] == "shipped"


def test_an_edit_of_any_trap_or_constant_has_a_key_of_its_own(reader):
    edits = [(f"def {name}(rng", f"def {name}(rng, /") for name in MAKERS]
    edits += [('"bp", ', ""), ("1e-5, 0.05", "1e-4, 0.05"), ("1e-5, 0.05", "1e-5, 0.5")]
    keys = {trap_runs.TRAPS.using(reader(*edit)).edited for edit in edits}
    assert len(keys - {""}) == len(edits)


def test_an_edited_trap_is_what_gets_counted(reader, monkeypatch):
    monkeypatch.setattr(trap_runs, "TRIALS", {"wrong labels": trap_runs.TRIALS["wrong labels"]})
    run = trap_runs.trap_run(**BOOK | {"studies": 2}, draw_study=reader("wrong=0.05", "wrong=0"))
    assert run.attrs["edited"]
    assert not run["misled"].any()
    assert trap_runs.trap_run(**BOOK)["misled"].sel(trap="wrong labels")[:2].all()


def test_the_notebooks_functions_can_be_sent_to_a_worker():
    own = book_function("trust", "draw_study")
    here, there = (
        draw("wrong labels", np.random.default_rng(0))
        for draw in (own, cloudpickle.loads(cloudpickle.dumps(own)))
    )
    np.testing.assert_equal(here, there)
