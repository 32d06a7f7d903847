"""The notebooks on feature usage with tiny parameters, through real training, and the form of all of them."""

import json
import re

import idx_files
import pytest

from featrace.accuracy import mnist
from featrace.interactive.theme import PLOTLY_TYPE
from featrace_book.runner.notebooks import NOTEBOOKS
from featrace_book.runner.parameters import declared_parameters


def shown(notebook, kind):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    return ["".join(output["data"][kind]) for output in outputs if kind in output.get("data", {})]


def prose(notebook):
    return " ".join(" ".join(shown(notebook, "text/markdown")).split())


@pytest.mark.parametrize(
    "path",
    sorted(NOTEBOOKS.glob("*.ipynb")) + sorted(NOTEBOOKS.glob("live/*.ipynb")),
    ids=lambda path: path.stem,
)
def test_a_notebook_is_committed_clean_with_typed_parameters(path):
    assert declared_parameters(path)
    assert not any(cell.get("outputs") for cell in json.loads(path.read_text(encoding="utf-8"))["cells"])


def test_introduction(run_notebook):
    notebook = run_notebook("introduction", epochs=2)
    assert len(shown(notebook, "image/png")) == 1
    assert "a throw of a die" in shown(notebook, "text/html")[0]


def test_method(run_notebook):
    assert "Given the label, the tests find **darkness**" in prose(run_notebook("method", n=200))


def test_toy(run_notebook):
    sizes = {
        "dimensions": 6,
        "train_size": 300,
        "test_size": 100,
        "epochs": 2,
        "tilt_seeds": 2,
        "tilt_sets": 2,
    }
    notebook = run_notebook("toy", **sizes)
    assert "54 tests on 3 checkpoints" in prose(notebook)
    assert len(shown(notebook, "image/png")) == 4
    assert len(shown(notebook, PLOTLY_TYPE)) == 1


def test_shortcut(run_notebook):
    text = prose(run_notebook("shortcut", epochs=10, planted_at=7, repeats=1))
    assert int(re.search(r"finds the stamp \*\*from epoch (\d+)", text)[1]) in (7, 8, 9)
    assert "Given the stamp it is **not detected**" in text


def test_mnist(run_notebook, tmp_path, monkeypatch):
    real = mnist.is_present(mnist.MNIST) and mnist.is_present(mnist.FASHION_MNIST)
    if not real:
        monkeypatch.setenv("FEATRACE_DATA", str(idx_files.write_sets(tmp_path / "data")))
    notebook = run_notebook(
        "mnist", digits=[1, 7], epochs=1, other_seeds=[], other_digits=[0, 7], reuse=False
    )
    assert prose(notebook).count("Computed now: mnist-training") == 2
    assert ("NOT the official" not in prose(notebook)) == real
    assert len(shown(notebook, "image/png")) == 6
    assert len(shown(notebook, PLOTLY_TYPE)) == 1


def test_trust(run_notebook):
    notebook = run_notebook("trust", peers=[], null_draws=2, power_draws=1, studies=1, rows=160)
    text = prose(notebook)
    assert "Computed now: calibration-traps" in text
    assert "No peer was run" in text
    assert "Of featrace's 84 rates" in text
    assert len(shown(notebook, "image/png")) == 5
