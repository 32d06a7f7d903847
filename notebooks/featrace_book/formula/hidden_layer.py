"""Loading and storing the hidden-layer chapter's runs. The code that makes them is in its notebook."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import xarray as xr

from featrace.accuracy.predictor import correlation, load_predictor, separability
from featrace_book.mnist.runs import FEATURES, TRAINING, as_run, digit_pair, distance_features, setup_in
from featrace_book.recording import Recipe, obtain, obtain_analysis
from featrace_book.shown_code import Function

NOTEBOOK = "formula-hidden-layer"


def hidden_layer_run(
    digits: Sequence[int], *, epochs: int, seed: int, function: Function | None = None, reuse: bool = True
) -> xr.Dataset:
    """Train the MNIST CNN on two digits and measure its 128 hidden units, or load the recorded run.

    ``measures`` (epoch, measure) holds the statistics and baselines of 1,200 training images. ``probe``
    (epoch) is the test accuracy of a softmax classifier trained on those, and ``accuracy`` the network's own.
    ``log_odds`` (epoch, image) and ``label`` (image) are those of the test images. ``function`` is a
    notebook's own ``record_hidden_layer``.
    """
    parameters = {"digits": digit_pair(digits), "epochs": epochs, "seed": seed}
    return obtain(HIDDEN_LAYER.using(function), parameters, reuse=reuse)


def hidden_layer_usage(
    run: xr.Dataset, *, protocol: str, function: Function | None = None, reuse: bool = True
) -> xr.Dataset:
    """That run's usage of the prototype distances. ``function`` is a notebook's own ``distance_usage``."""
    parameters = {**json.loads(run.attrs["parameters"]), "protocol": protocol}
    analyse = partial(_usage_of, run, protocol)
    return obtain_analysis(USAGE, parameters, [run], analyse, function=function, reuse=reuse)


def hidden_layer_curves(run: xr.Dataset) -> pd.DataFrame:
    """Per epoch: SEP, COR, both predicted accuracies, the two real ones, and notes on the fitted range."""
    measures = run["measures"].to_dataframe()["measures"].unstack()
    estimates = [load_predictor().estimate(row) for row in measures.to_dict("records")]
    fields = ("accuracy", "low", "high", "published_accuracy", "notes")
    curves = pd.DataFrame([{name: getattr(e, name) for name in fields} for e in estimates], measures.index)
    return curves.rename(columns={"accuracy": "predicted"}).assign(
        SEP=separability(measures),
        COR=correlation(measures),
        probe=run["probe"].values,
        network=run["accuracy"].values,
    )


def _train(workspace: Path, record: Function, digits: list[int], epochs: int, seed: int) -> xr.Dataset:
    setup = setup_in(workspace)
    log_odds, measures = record(digits, setup, epochs=epochs, seed=seed)
    probe = measures.pop("probe").to_numpy()
    run = as_run(log_odds, digits, setup).assign_coords(measure=list(measures.columns))
    return run.assign(measures=(("epoch", "measure"), measures.to_numpy()), probe=("epoch", probe))


def _test_usage(
    _workspace: Path, distance_usage: Function, digits: list[int], epochs: int, seed: int, protocol: str
) -> xr.Dataset:
    return _usage_of(hidden_layer_run(digits, epochs=epochs, seed=seed), protocol, distance_usage)


def _usage_of(run: xr.Dataset, protocol: str, distance_usage: Function) -> xr.Dataset:
    parameters = json.loads(run.attrs["parameters"])
    distances = distance_features(parameters["digits"])["distance"].to_pandas()
    return distance_usage(run, distances, protocol, parameters["seed"]).without_inputs().data


USAGE = Recipe("formula-hidden-usage", 2, _test_usage, FEATURES.fingerprint, (NOTEBOOK, "distance_usage"))
HIDDEN_LAYER = Recipe(
    "formula-hidden-layer", 1, _train, TRAINING.fingerprint, (NOTEBOOK, "record_hidden_layer")
)
