"""Loading and storing the MNIST chapter's recorded runs. The code that makes them is in its notebook."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from featrace.accuracy import mnist
from featrace_book.recording import Recipe, obtain, obtain_all
from featrace_book.shown_code import Function

if TYPE_CHECKING:
    from featrace_book.training import Setup

_BOTH_SETS = mnist.MNIST, mnist.FASHION_MNIST


def training_run(
    digits: Sequence[int], *, epochs: int, seed: int, function: Function | None = None, reuse: bool = True
) -> xr.Dataset:
    """Train the CNN of Table 1 to tell two digits apart, or load the recorded run.

    ``log_odds`` (epoch, image) is the logit of the larger digit minus that of the smaller one, on the
    test images of the two. ``accuracy`` (epoch) and ``label`` (image) come with it. ``function`` is a
    notebook's own ``record_log_odds``.
    """
    parameters = {"digits": digit_pair(digits), "epochs": epochs, "seed": seed}
    return obtain(TRAINING.using(function), parameters, reuse=reuse)


def training_runs(
    repeats: Sequence[tuple[Sequence[int], int]],
    *,
    epochs: int,
    function: Function | None = None,
    reuse: bool = True,
) -> list[xr.Dataset]:
    """A :func:`training_run` for each (digits, seed), side by side on a :func:`featrace.cluster`."""
    each = [{"digits": digit_pair(digits), "epochs": epochs, "seed": seed} for digits, seed in repeats]
    return obtain_all(TRAINING.using(function), each, reuse=reuse)


def distance_features(
    digits: Sequence[int], *, function: Function | None = None, reuse: bool = True
) -> xr.Dataset:
    """The 20 prototype distances of the test images of two digits.

    Holds ``distance`` (image, prototype), ``label`` (image), the prototypes as ``picture`` and the mean
    test image, on which all are centred, as ``center``. ``function`` is a notebook's own
    ``measure_distances``.
    """
    return obtain(FEATURES.using(function), {"digits": digit_pair(digits)}, reuse=reuse)


def digit_pair(digits: Sequence[int]) -> list[int]:
    """Checked and sorted, so that both orders name one recorded run."""
    if len(digits) != 2 or digits[0] == digits[1] or not set(digits) <= set(range(10)):
        raise ValueError(f"digits must be two different digits from 0 to 9, not {list(digits)}.")
    return sorted(int(digit) for digit in digits)


def setup_in(workspace: Path) -> "Setup":
    """The setup of a run of the CNN, which resumes from its ``workspace``."""
    from featrace_book.training import Setup  # loading a recorded run needs no torch

    return Setup(workspace / "checkpoint.pt", mixed_precision=True)


def as_run(log_odds: np.ndarray, digits: list[int], setup: "Setup") -> xr.Dataset:
    """The result of :func:`training_run`, from the (epochs + 1, test images) log-odds."""
    data = mnist.load(mnist.MNIST)
    labels, trained_on = _test_labels(digits), np.isin(data.train_labels, digits).sum()
    return xr.Dataset(
        {
            "log_odds": (("epoch", "image"), log_odds),
            "accuracy": ("epoch", ((log_odds > 0) == (labels == digits[1])).mean(axis=1)),
            "label": ("image", labels),
        },
        coords={"epoch": np.arange(len(log_odds))},
        attrs={
            "seconds": setup.seconds,
            "data": f"{data_name(mnist.MNIST, data)}, {trained_on:,} training and {len(labels):,} test "
            f"images, trained in {setup.precision}",
        },
    )


def _train(
    workspace: Path, record_log_odds: Function, digits: list[int], epochs: int, seed: int
) -> xr.Dataset:
    setup = setup_in(workspace)
    return as_run(record_log_odds(digits, setup, epochs=epochs, seed=seed), digits, setup)


def _measure(_workspace: Path, measure_distances: Function, digits: list[int]) -> xr.Dataset:
    distances, prototypes, center = measure_distances(digits)
    return xr.Dataset(
        {
            "distance": (("image", "prototype"), distances.to_numpy(np.float32)),
            "label": ("image", _test_labels(digits)),
            "picture": (("prototype", "y", "x"), np.array(list(prototypes.values()), np.float32)),
            "center": (("y", "x"), center.astype(np.float32)),
        },
        coords={"prototype": list(prototypes)},
        attrs={"data": " and ".join(data_name(source, mnist.load(source)) for source in _BOTH_SETS)},
    )


def _test_labels(digits: list[int]) -> np.ndarray:
    labels = mnist.load(mnist.MNIST).test_labels
    return labels[np.isin(labels, digits)]


def data_name(source: mnist.Source, data: mnist.ImageSet) -> str:
    """For a run's provenance, which must say so where the files are not the published ones."""
    return (
        f"the official {source.name}" if data.official else f"files that are NOT the official {source.name}"
    )


def fingerprint(*sources: mnist.Source) -> str | None:
    if not all(mnist.is_present(source) for source in sources):
        return None
    return "-".join(mnist.load(source).fingerprint for source in sources)


TRAINING = Recipe("mnist-training", 1, _train, lambda: fingerprint(mnist.MNIST), ("mnist", "record_log_odds"))
FEATURES = Recipe(
    "mnist-features", 1, _measure, lambda: fingerprint(*_BOTH_SETS), ("mnist", "measure_distances")
)
