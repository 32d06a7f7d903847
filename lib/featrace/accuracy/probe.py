"""The best test accuracy of a softmax classifier on fixed embeddings.

The gradient is one line, and at these sizes NumPy needs no help from torch.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from featrace.accuracy.baselines import BASELINES
from featrace.features.embeddings import (
    LabelledEmbeddings,
    class_codes,
    labelled_embeddings,
    rows_and_classes,
    statistics_of,
)
from featrace.typing import Embeddings, Values

BATCH_SIZE = 2048
MOMENTUM, SQUARES_MOMENTUM, EPSILON = 0.9, 0.999, 1e-8  # Adam's usual settings


@dataclass(frozen=True)
class Schedule:
    """Adam for ``epochs`` or ``steps``, whichever is longer, unless ``patience`` steps bring no new best.

    Each of the ``runs`` is a learning rate, and the share of the training mean that is first subtracted
    from the inputs. The bias can undo that shift, so it changes only how fast Adam converges.
    """

    epochs: int
    runs: tuple[tuple[float, float], ...]
    steps: int = 0
    patience: float = np.inf


ScheduleName = Literal["fast", "reference"]
SCHEDULES = {
    "reference": Schedule(1000, ((0.01, 0.0), (0.1, 0.0), (1.0, 0.0))),
    "fast": Schedule(50, ((0.3, 1.0), (1.0, 0.7)), steps=200, patience=60),
}


def probe_accuracy(
    embeddings: np.ndarray, classes: np.ndarray, in_test: np.ndarray, schedule: Schedule, *, seed: int = 0
) -> float:
    """The best accuracy on the rows ``in_test`` after any epoch of any run.

    ``embeddings`` is (n, dim) with rows of unit length, and ``classes`` (n,) counts from 0.
    """
    train = np.random.default_rng(seed).permutation(np.flatnonzero(~in_test))
    batches = np.array_split(train, range(BATCH_SIZE, len(train), BATCH_SIZE))
    embeddings = embeddings[:, embeddings[train].any(axis=0)]  # the others' weights would stay 0
    most_epochs, peaks = max(schedule.epochs, schedule.steps // len(batches)), []
    for learning_rate, centring in schedule.runs:
        shifted = embeddings - centring * embeddings[train].mean(axis=0)
        inputs = np.column_stack([shifted, np.ones(len(shifted))]).astype(np.float32)  # 1 is the bias's input
        test_inputs, test_classes = inputs[in_test], classes[in_test]
        epochs = adam_epochs([(inputs[b], classes[b]) for b in batches], classes.max() + 1, learning_rate)
        best, best_epoch = 0.0, 0
        for epoch, weights in zip(range(most_epochs), epochs, strict=False):
            accuracy = np.mean((test_inputs @ weights.T).argmax(axis=1) == test_classes)
            if accuracy > best:
                best, best_epoch = float(accuracy), epoch
            if best == 1 or (epoch - best_epoch) * len(batches) >= schedule.patience:
                break
        peaks.append(best)
    return max(peaks)


def adam_epochs(
    batches: list[tuple[np.ndarray, np.ndarray]], classes: int, learning_rate: float
) -> Iterator[np.ndarray]:
    """The (classes, dim) weights after each pass of Adam over the batches, starting from zero."""
    weights, mean, squares = np.zeros((3, classes, batches[0][0].shape[1]), np.float32)
    step = 0
    while True:
        for inputs, targets in batches:
            step += 1
            gradient = _gradient(weights, inputs, targets)
            mean += (1 - MOMENTUM) * (gradient - mean)
            squares += (1 - SQUARES_MOMENTUM) * (gradient**2 - squares)
            scale = np.sqrt(squares / (1 - SQUARES_MOMENTUM**step)) + EPSILON
            weights -= learning_rate / (1 - MOMENTUM**step) * mean / scale
        yield weights


def _gradient(weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The gradient of the mean cross-entropy."""
    errors = weights @ inputs.T
    errors -= errors.max(axis=0)
    # Probabilities below e^-25 change nothing, and as subnormal numbers they would slow everything down.
    np.exp(np.maximum(errors, -25, out=errors), out=errors)
    errors /= errors.sum(axis=0)
    errors[targets, np.arange(len(targets))] -= 1
    return errors @ inputs / len(targets)


TEST_SHARE = 1 / 3


def held_out_rows(labels: Any, seed: int = 0) -> np.ndarray:
    """Which rows form the test part: a random third of each class, which never takes a class's only row."""
    classes = class_codes(labels)
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    turn = np.empty(len(classes), int)
    turn[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return turn < np.round(np.bincount(classes) * TEST_SHARE)[classes]


def measure(embeddings: np.ndarray, labels: np.ndarray, *, seed: int = 0) -> dict[str, float]:
    """The statistics and the baselines of the training part, and the processor time of each on its own."""
    in_train = ~held_out_rows(labels, seed)
    measures: dict[str, Callable[[LabelledEmbeddings], Any]] = {"statistics": statistics_of, **BASELINES}
    row: dict[str, float] = {}
    for name, function in measures.items():
        started = time.process_time()
        value = function(labelled_embeddings(embeddings[in_train], labels[in_train]))
        row |= value if isinstance(value, dict) else {name: value}
        row[f"seconds_{name}"] = time.process_time() - started
    return row


def check_schedule(schedule: str) -> None:
    if schedule not in SCHEDULES:
        raise ValueError(f"schedule must be {' or '.join(map(repr, SCHEDULES))}, not {schedule!r}.")


def probe(
    embeddings: Embeddings, labels: Values, *, schedule: ScheduleName = "fast", seed: int = 0
) -> dict[str, float]:
    """The best test ``accuracy`` of a softmax classifier on the l2-normalised embeddings, and its time.

    Parameters
    ----------
    embeddings : (n, dim)
        A vector of any kind for each row.
    labels : (n,)
        Classes of any type. Rows with the label -100 or -1, which mean none, are left out.
    schedule : "fast" or "reference"
        The probe's training. The reference is the paper's 1,000 epochs, at three learning rates.
    seed : int
        Fixes the split and the batches.
    """
    check_schedule(schedule)
    started = time.process_time()
    rows, classes = rows_and_classes(embeddings, labels)
    accuracy = probe_accuracy(rows, classes, held_out_rows(classes, seed), SCHEDULES[schedule], seed=seed)
    return {"accuracy": accuracy, "seconds_probe": time.process_time() - started}
