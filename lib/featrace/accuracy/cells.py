"""One row of the meta-dataset: the statistics, scores and probe accuracy of one set of embeddings."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from featrace.accuracy.probe import SCHEDULES, probe_accuracy
from featrace.accuracy.scores import SCORES
from featrace.features.embedding import statistics_of
from featrace.features.embedding_inputs import (
    LabelledEmbeddings,
    class_codes,
    labelled_embeddings,
    rows_and_classes,
)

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
    """The statistics and the scores of the training part, and the processor time of each on its own."""
    in_train = ~held_out_rows(labels, seed)
    measures: dict[str, Callable[[LabelledEmbeddings], Any]] = {"statistics": statistics_of, **SCORES}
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


def probe(embeddings: Any, labels: Any, *, schedule: str = "fast", seed: int = 0) -> dict[str, float]:
    """The best test ``accuracy`` of a softmax classifier on the l2-normalised embeddings, and its time.

    ``schedule`` is ``"reference"`` for the paper's 1,000 epochs at three learning rates, or ``"fast"``.
    """
    check_schedule(schedule)
    started = time.process_time()
    rows, classes = rows_and_classes(embeddings, labels)
    accuracy = probe_accuracy(rows, classes, held_out_rows(classes, seed), SCHEDULES[schedule], seed=seed)
    return {"accuracy": accuracy, "seconds_probe": time.process_time() - started}
