"""Where the two papers meet: the statistics of the MNIST CNN's hidden layer over training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from featrace.datasets import mnist
from featrace.experiments.mnist import (
    FEATURES,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
    TRAINING,
    data_name,
    digit_pair,
    distance_features,
)
from featrace.features.embedding import statistics_of
from featrace.features.embedding_inputs import labelled_embeddings, unit_rows
from featrace.formula.prediction import load_predictor
from featrace.formula.probe import SCHEDULES, probe_accuracy
from featrace.formula.published import correlation, separability
from featrace.formula.scores import SCORES
from featrace.recording import Recipe, obtain

MEASURED_IMAGES = 1200  # as many as a row of the meta-dataset trains on


def hidden_layer_run(digits: Sequence[int], *, epochs: int, seed: int, reuse: bool = True) -> xr.Dataset:
    """Train the MNIST CNN on two digits and measure its 128 hidden units, or load the recorded run.

    ``measures`` (epoch, measure) holds the statistics and scores of 1,200 training images. ``probe`` (epoch)
    is the test accuracy of a softmax classifier trained on those, and ``accuracy`` the network's own.
    ``log_odds`` (epoch, image) and ``label`` (image) are those of the test images.
    """
    return obtain(HIDDEN_LAYER, {"digits": digit_pair(digits), "epochs": epochs, "seed": seed}, reuse=reuse)


def hidden_layer_usage(
    digits: Sequence[int], *, epochs: int, seed: int, protocol: str, reuse: bool = True
) -> xr.Dataset:
    """That run's usage of the prototype distances. The paper's protocol reads probabilities."""
    parameters = {"digits": digit_pair(digits), "epochs": epochs, "seed": seed, "protocol": protocol}
    return obtain(USAGE, parameters, reuse=reuse)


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
    from featrace.nets.models import mnist_cnn  # loading a recorded run needs no torch
    from featrace.nets.probe_hidden import WithHiddenLayer
    from featrace.nets.training import train

    data = mnist.load(mnist.MNIST)
    in_train, in_test = np.isin(data.train_labels, digits), np.isin(data.test_labels, digits)
    measured = np.random.default_rng(seed).permutation(np.flatnonzero(in_train))[:MEASURED_IMAGES]
    watched = np.concatenate([data.test_images[in_test], data.train_images[measured]])
    labels = np.concatenate([data.test_labels[in_test], data.train_labels[measured]])
    history = train(
        WithHiddenLayer(mnist_cnn(seed=seed)),
        (data.train_images[in_train, None] - PIXEL_MEAN) / PIXEL_DEVIATION,
        data.train_labels[in_train] == digits[1],
        watch=(watched[:, None] - PIXEL_MEAN) / PIXEL_DEVIATION,
        epochs=epochs,
        seed=seed,
        mixed_precision=True,
        checkpoint=workspace / "checkpoint.pt",
    )
    tested, classes = np.arange(len(labels)) < in_test.sum(), (labels == digits[1]).astype(int)
    hidden, log_odds = history.logits[..., 2:], history.logits[:, tested, 1] - history.logits[:, tested, 0]
    measures = pd.DataFrame(_measure(layer[~tested], classes[~tested]) for layer in hidden)
    probes = [
        probe_accuracy(unit_rows(layer), classes, tested, SCHEDULES["fast"], seed=seed) for layer in hidden
    ]
    return xr.Dataset(
        {
            "measures": (("epoch", "measure"), measures.to_numpy()),
            "probe": ("epoch", probes),
            "accuracy": ("epoch", ((log_odds > 0) == classes[tested]).mean(axis=1)),
            "log_odds": (("epoch", "image"), log_odds),
            "label": ("image", labels[tested]),
        },
        coords={"epoch": np.arange(epochs + 1), "measure": list(measures.columns)},
        attrs={
            "seconds": history.seconds,
            "data": f"{data_name(mnist.MNIST, data)}, "
            f"{in_train.sum():,} training and {in_test.sum():,} test images, trained in {history.precision}",
        },
    )


def _measure(hidden: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    data = labelled_embeddings(hidden, classes)
    return {**statistics_of(data), **{name: score(data) for name, score in SCORES.items()}}


def _test_usage(_workspace: Path, digits: list[int], epochs: int, seed: int, protocol: str) -> xr.Dataset:
    from featrace.usage.analysis import feature_usage

    run = hidden_layer_run(digits, epochs=epochs, seed=seed)
    outputs = expit(run["log_odds"].values) if protocol == "paper" else run["log_odds"].values
    features = distance_features(digits)["distance"].to_pandas()
    return (
        feature_usage(features, outputs, run["label"].values, protocol=protocol, seed=seed)
        .without_inputs()
        .data
    )


USAGE = Recipe("formula-hidden-usage", 1, _test_usage, FEATURES.fingerprint)
HIDDEN_LAYER = Recipe("formula-hidden-layer", 1, _train, TRAINING.fingerprint)
