"""The MNIST experiment's recorded runs: a CNN's predictions per epoch, and the prototype distances."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import expit

from featrace.accuracy import mnist
from featrace.features.prototypes import class_prototypes, prototype_distances
from featrace.usage.analysis import feature_usage
from featrace.usage.result import Usage
from featrace_book.recording import Recipe, obtain, obtain_all

if TYPE_CHECKING:
    from featrace_book.training import History

# The usual standardisation: the pixel mean and deviation of the whole training set.
PIXEL_MEAN, PIXEL_DEVIATION = 33.32, 78.57


def training_run(digits: Sequence[int], *, epochs: int, seed: int, reuse: bool = True) -> xr.Dataset:
    """Train the CNN of Table 1 to tell two digits apart, or load the recorded run.

    ``log_odds`` (epoch, image) is the logit of the larger digit minus that of the smaller one, on the
    test images of the two. ``accuracy`` (epoch) and ``label`` (image) come with it.
    """
    return obtain(TRAINING, {"digits": digit_pair(digits), "epochs": epochs, "seed": seed}, reuse=reuse)


def training_runs(
    repeats: Sequence[tuple[Sequence[int], int]], *, epochs: int, reuse: bool = True
) -> list[xr.Dataset]:
    """A :func:`training_run` for each (digits, seed), side by side on a :func:`featrace.cluster`."""
    each = [{"digits": digit_pair(digits), "epochs": epochs, "seed": seed} for digits, seed in repeats]
    return obtain_all(TRAINING, each, reuse=reuse)


def distance_features(digits: Sequence[int], *, reuse: bool = True) -> xr.Dataset:
    """The 20 prototype distances of the test images of two digits.

    Holds ``distance`` (image, prototype), ``label`` (image), the prototypes as ``picture`` and the mean
    test image, on which all are centred, as ``center``.
    """
    return obtain(FEATURES, {"digits": digit_pair(digits)}, reuse=reuse)


def distance_usage(run: xr.Dataset, features: xr.Dataset, protocol: str) -> Usage:
    """Test a run against :func:`distance_features`. The paper's protocol reads probabilities."""
    outputs = expit(run["log_odds"].values) if protocol == "paper" else run["log_odds"].values
    distances, seed = features["distance"].to_pandas(), json.loads(run.attrs["parameters"])["seed"]
    return feature_usage(distances, outputs, run["label"].values, protocol=protocol, seed=seed)


def digit_pair(digits: Sequence[int]) -> list[int]:
    """Checked and sorted, so that both orders name one recorded run."""
    if len(digits) != 2 or digits[0] == digits[1] or not set(digits) <= set(range(10)):
        raise ValueError(f"digits must be two different digits from 0 to 9, not {list(digits)}.")
    return sorted(int(digit) for digit in digits)


def train_on_digits(
    model: Any, digits: list[int], epochs: int, seed: int, workspace: Path, *, also_watch: Any = ()
) -> tuple["History", xr.Dataset]:
    """Train ``model``, and return its history and the result of :func:`training_run`.

    The history covers the test images of the two digits, and then the training rows ``also_watch``.
    """
    from featrace_book.training import train  # loading a recorded run needs no torch

    data = mnist.load(mnist.MNIST)
    in_train, in_test = np.isin(data.train_labels, digits), np.isin(data.test_labels, digits)
    watched = np.concatenate([data.test_images[in_test], data.train_images[list(also_watch)]])
    history = train(
        model,
        (data.train_images[in_train, None] - PIXEL_MEAN) / PIXEL_DEVIATION,
        data.train_labels[in_train] == digits[1],
        watch=(watched[:, None] - PIXEL_MEAN) / PIXEL_DEVIATION,
        epochs=epochs,
        seed=seed,
        mixed_precision=True,
        checkpoint=workspace / "checkpoint.pt",
    )
    labels = data.test_labels[in_test]
    log_odds = history.logits[:, : len(labels), 1] - history.logits[:, : len(labels), 0]
    return history, xr.Dataset(
        {
            "log_odds": (("epoch", "image"), log_odds),
            "accuracy": ("epoch", ((log_odds > 0) == (labels == digits[1])).mean(axis=1)),
            "label": ("image", labels),
        },
        coords={"epoch": np.arange(epochs + 1)},
        attrs={
            "seconds": history.seconds,
            "data": f"{data_name(mnist.MNIST, data)}, {in_train.sum():,} training and {in_test.sum():,} test "
            f"images, trained in {history.precision}",
        },
    )


def _train(workspace: Path, digits: list[int], epochs: int, seed: int) -> xr.Dataset:
    from featrace_book.training import mnist_cnn

    return train_on_digits(mnist_cnn(seed=seed), digits, epochs, seed, workspace)[1]


def _measure(workspace: Path, digits: list[int]) -> xr.Dataset:
    sets = {source: mnist.load(source) for source in (mnist.MNIST, mnist.FASHION_MNIST)}
    prototypes = {
        name: picture
        for source, data in sets.items()
        for name, picture in zip(
            source.classes, class_prototypes(data.train_images, data.train_labels).values(), strict=True
        )
    }
    data = sets[mnist.MNIST]
    in_test = np.isin(data.test_labels, digits)
    center = data.test_images[in_test].mean(axis=0)
    distances = prototype_distances(data.test_images[in_test], prototypes, center=center)
    return xr.Dataset(
        {
            "distance": (("image", "prototype"), distances.to_numpy(np.float32)),
            "label": ("image", data.test_labels[in_test]),
            "picture": (("prototype", "y", "x"), np.array(list(prototypes.values()), np.float32)),
            "center": (("y", "x"), center.astype(np.float32)),
        },
        coords={"prototype": list(prototypes)},
        attrs={"data": " and ".join(data_name(source, data) for source, data in sets.items())},
    )


def data_name(source: mnist.Source, data: mnist.ImageSet) -> str:
    """For a run's provenance, which must say so where the files are not the published ones."""
    return (
        f"the official {source.name}" if data.official else f"files that are NOT the official {source.name}"
    )


def _fingerprint(*sources: mnist.Source) -> str | None:
    if not all(mnist.is_present(source) for source in sources):
        return None
    return "-".join(mnist.load(source).fingerprint for source in sources)


TRAINING = Recipe("mnist-training", 1, _train, lambda: _fingerprint(mnist.MNIST))
FEATURES = Recipe("mnist-features", 1, _measure, lambda: _fingerprint(mnist.MNIST, mnist.FASHION_MNIST))
