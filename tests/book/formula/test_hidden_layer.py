"""The hidden-layer chapter, and the code that it shows."""

import idx_files
import numpy as np
import pytest
import torch

from featrace.interactive.theme import PLOTLY_TYPE
from featrace_book.formula.hidden_layer import NOTEBOOK, hidden_layer_run, hidden_layer_usage
from featrace_book.mnist.runs import training_run
from featrace_book.shown_code import book_function


def outputs(notebook, kind):
    every = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    assert not [output for output in every if output.get("name") == "stderr"]
    return ["".join(output["data"][kind]) for output in every if kind in output.get("data", {})]


def test_the_hidden_layer(run_notebook):
    notebook = run_notebook(NOTEBOOK)
    assert " ".join(outputs(notebook, "text/markdown")).count("Loaded the book's recorded run") == 3
    assert len(outputs(notebook, "image/png")) == len(outputs(notebook, PLOTLY_TYPE)) == 1


def test_the_hidden_units_are_what_the_last_layer_receives():
    model, received = book_function("mnist", "make_cnn")(0), []
    images = torch.from_numpy(np.random.default_rng(0).random((5, 1, 28, 28), np.float32))
    read = book_function(NOTEBOOK, "read_hidden_layer")(model, images)
    model[-1].register_forward_pre_hook(lambda _, inputs: received.extend(inputs))
    assert torch.equal(read, torch.cat([model(images), *received], dim=1))


@pytest.mark.filterwarnings("ignore:.*not the official")
def test_the_network_is_that_of_the_mnist_chapter(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(idx_files.write_sets(tmp_path)))
    hidden, plain = (make([3, 8], epochs=1, seed=1) for make in (hidden_layer_run, training_run))
    # The test images share their batch with others here, which can change the last bits.
    np.testing.assert_allclose(hidden["log_odds"], plain["log_odds"], atol=1e-6)
    assert hidden["measures"].sel(measure=["dim", "samples_per_class"]).values.tolist() == [[128, 30]] * 2
    assert hidden_layer_usage(hidden, protocol="paper")["verdict"].shape == (2, 20)
