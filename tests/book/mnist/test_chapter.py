"""The MNIST chapter with tiny parameters, through real training, and the code that it shows."""

import linecache
import runpy

import idx_files
import numpy as np
import pytest

from featrace.accuracy import mnist
from featrace.interactive.theme import PLOTLY_TYPE
from featrace_book.mnist import runs
from featrace_book.shown_code import book_function


def shown(notebook, kind):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    return ["".join(output["data"][kind]) for output in outputs if kind in output.get("data", {})]


def test_mnist(run_notebook, tmp_path, monkeypatch):
    real = mnist.is_present(mnist.MNIST) and mnist.is_present(mnist.FASHION_MNIST)
    if not real:
        monkeypatch.setenv("FEATRACE_DATA", str(idx_files.write_sets(tmp_path / "data")))
    notebook = run_notebook(
        "mnist", digits=[1, 7], epochs=1, other_seeds=[], other_digits=[0, 7], reuse=False
    )
    prose = " ".join(shown(notebook, "text/markdown"))
    assert prose.count("Computed now: mnist-training") == 2
    assert "with your changes" not in prose
    assert ("NOT the official" not in prose) == real
    assert len(shown(notebook, "image/png")) == 6
    assert len(shown(notebook, PLOTLY_TYPE)) == 1
    assert "of the other 18 features" in prose


def test_the_cnn_is_that_of_table_1():
    cnn = book_function("mnist", "make_cnn")(0)
    weights = [tuple(p.shape) for name, p in cnn.named_parameters() if name.endswith("weight")]
    assert weights == [(8, 1, 5, 5), (16, 8, 3, 3), (16, 16, 3, 3), (128, 16), (2, 128)]


@pytest.mark.filterwarnings("ignore:.*not the official")
def test_a_readers_changes_to_the_loop_and_the_distances_are_computed(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(idx_files.write_sets(tmp_path / "data")))
    source = "".join(linecache.getlines(book_function("mnist", "fit").__code__.co_filename))
    source = source.replace("learning_rate=0.001", "learning_rate=0.0").replace(
        "center=center", "center=False"
    )
    (tmp_path / "reader.py").write_text(source)
    own = runpy.run_path(tmp_path / "reader.py")

    book = runs.training_run([3, 8], epochs=1, seed=0)["log_odds"].values
    (frozen,) = runs.training_runs([([3, 8], 0)], epochs=1, function=own["record_log_odds"])
    assert not np.array_equal(book[1], book[0])
    np.testing.assert_array_equal(frozen["log_odds"], book[[0, 0]])

    centred = runs.distance_features([3, 8])["distance"]
    assert (
        runs.distance_features([3, 8], function=own["measure_distances"])["distance"].max()
        < 1
        < centred.max()
    )
