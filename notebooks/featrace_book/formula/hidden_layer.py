"""Where the two papers meet: the statistics of the MNIST CNN's hidden layer over training."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from featrace.accuracy import mnist
from featrace.accuracy.baselines import BASELINES
from featrace.accuracy.predictor import correlation, load_predictor, separability
from featrace.accuracy.probe import SCHEDULES, probe_accuracy
from featrace.features.embeddings import labelled_embeddings, statistics_of, unit_rows
from featrace_book.mnist.runs import (
    FEATURES,
    TRAINING,
    digit_pair,
    distance_features,
    distance_usage,
    train_on_digits,
)
from featrace_book.recording import Recipe, obtain, obtain_analysis

MEASURED_IMAGES = 1200  # as many as a row of the meta-dataset trains on


def hidden_layer_run(digits: Sequence[int], *, epochs: int, seed: int, reuse: bool = True) -> xr.Dataset:
    """Train the MNIST CNN on two digits and measure its 128 hidden units, or load the recorded run.

    ``measures`` (epoch, measure) holds the statistics and scores of 1,200 training images. ``probe`` (epoch)
    is the test accuracy of a softmax classifier trained on those, and ``accuracy`` the network's own.
    ``log_odds`` (epoch, image) and ``label`` (image) are those of the test images.
    """
    return obtain(HIDDEN_LAYER, {"digits": digit_pair(digits), "epochs": epochs, "seed": seed}, reuse=reuse)


def hidden_layer_usage(run: xr.Dataset, *, protocol: str, reuse: bool = True) -> xr.Dataset:
    """That run's usage of the prototype distances. The paper's protocol reads probabilities."""
    parameters = {**json.loads(run.attrs["parameters"]), "protocol": protocol}
    return obtain_analysis(USAGE, parameters, [run], lambda: _usage_of(run, protocol), reuse=reuse)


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


def _train(workspace: Path, digits: list[int], epochs: int, seed: int) -> xr.Dataset:
    from featrace_book.formula.probe_hidden import WithHiddenLayer
    from featrace_book.training import mnist_cnn  # loading a recorded run needs no torch

    train_labels = mnist.load(mnist.MNIST).train_labels
    in_train = np.flatnonzero(np.isin(train_labels, digits))
    measured = np.random.default_rng(seed).permutation(in_train)[:MEASURED_IMAGES]
    model = WithHiddenLayer(mnist_cnn(seed=seed))
    history, run = train_on_digits(model, digits, epochs, seed, workspace, also_watch=measured)
    classes = (np.concatenate([run["label"].values, train_labels[measured]]) == digits[1]).astype(int)
    hidden, tested = history.logits[..., 2:], np.arange(len(classes)) < run.sizes["image"]
    measures = pd.DataFrame(_measure(layer[~tested], classes[~tested]) for layer in hidden)
    probes = [
        probe_accuracy(unit_rows(layer), classes, tested, SCHEDULES["fast"], seed=seed) for layer in hidden
    ]
    run = run.assign_coords(measure=list(measures.columns))
    return run.assign(measures=(("epoch", "measure"), measures.to_numpy()), probe=("epoch", probes))


def _measure(hidden: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    data = labelled_embeddings(hidden, classes)
    return {**statistics_of(data), **{name: score(data) for name, score in BASELINES.items()}}


def _test_usage(_workspace: Path, digits: list[int], epochs: int, seed: int, protocol: str) -> xr.Dataset:
    return _usage_of(hidden_layer_run(digits, epochs=epochs, seed=seed), protocol)


def _usage_of(run: xr.Dataset, protocol: str) -> xr.Dataset:
    features = distance_features(json.loads(run.attrs["parameters"])["digits"])
    return distance_usage(run, features, protocol).without_inputs().data


USAGE = Recipe("formula-hidden-usage", 2, _test_usage, FEATURES.fingerprint)
HIDDEN_LAYER = Recipe("formula-hidden-layer", 1, _train, TRAINING.fingerprint)
