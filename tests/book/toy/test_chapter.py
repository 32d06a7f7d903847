"""The toy chapter with tiny parameters, and the training that it shows."""

import json

import numpy as np
import torch

from featrace.interactive.theme import PLOTLY_TYPE
from featrace_book import training
from featrace_book.explore.catalogue import recorded_runs
from featrace_book.runner.notebooks import NOTEBOOKS
from featrace_book.toy.data import toy_problem


def shown(cells, kind):
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return ["".join(output["data"][kind]) for output in outputs if kind in output.get("data", {})]


def test_toy(run_notebook):
    sizes = {"dimensions": 6, "train_size": 300, "test_size": 100, "epochs": 2}
    cells = run_notebook("toy", **sizes, tilt_seeds=2, tilt_sets=2)["cells"]
    prose = " ".join(shown(cells, "text/markdown"))
    assert "54 tests on 3 checkpoints" in prose
    assert len(shown(cells, "image/png")) == 4
    assert len(shown(cells, PLOTLY_TYPE)) == 1
    # After two short epochs the network is still a random function of every input.
    assert "On 10,000 rows, 4 of 4 noise inputs are dependent" in prose


def test_the_plain_loop_trains_the_network_that_the_live_notebook_draws():
    names = {"np": np, "torch": torch, "nn": torch.nn, "dimensions": 5}
    for cell in json.loads((NOTEBOOKS / "toy.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["source"][0].startswith("def "):
            exec("".join(cell["source"]), names)
    x, y = toy_problem(300, 5)
    options = {"watch": x, "epochs": 3, "seed": 4}
    with torch.random.fork_rng(devices=[]):
        plain = names["train"](names["make_network"](4), x, y, **options)
    # The package trains on a GPU where there is one, which rounds otherwise.
    np.testing.assert_allclose(
        plain, training.train(training.mlp(5, seed=4), x, y, **options).logits, atol=1e-5
    )
    assert abs(plain[-1] - plain[0]).max() > 1e-3


def test_two_inputs_run_judge_no_claim_and_reach_the_explorer(run_notebook):
    cells = run_notebook("toy", dimensions=2, train_size=300, test_size=100, epochs=2, tilt_seeds=1)["cells"]
    prose = " ".join(shown(cells, "text/markdown"))
    assert "no noise input" in prose and "`dimensions`, `train_size`, `test_size` and `epochs`, so" in prose
    assert "Agrees" not in "".join(shown(cells, "text/html"))
    (offer,) = (o for name, o in recorded_runs().offers.items() if name.startswith("Yours: Toy problem"))
    assert offer.loaded[0].data.sizes["feature"] == 2 and len(offer.loaded[1]) == 3
