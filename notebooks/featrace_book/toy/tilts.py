"""The toy experiment's own questions: where training rests on the linear model, and what it detects there."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from featrace.usage.analysis import feature_usage
from featrace.usage.verdicts import DEPENDENT
from featrace_book.toy.data import toy_problem

Model = Callable[[np.ndarray], np.ndarray]  # from inputs to class probabilities
FRESH_SEED = 1000  # of the test sets, apart from the seeds of any training set
RESTING = 0.01  # a network rests at the linear model's accuracy when it is this close


def plateau(accuracy: np.ndarray, linear_accuracy: float, tolerance: float = RESTING) -> np.ndarray:
    """The epochs whose accuracy is that of the linear model, or else the one that comes closest."""
    gap = np.abs(accuracy - linear_accuracy)
    return np.flatnonzero(gap <= max(tolerance, gap.min()))


def noise_hits(
    models: Sequence[Model], dimensions: int, *, rows: int, sets: int, **options: Any
) -> np.ndarray:
    """Which noise inputs are flagged, as (sets, 2, models, inputs), on fresh test sets of ``rows`` rows.

    Entry 0 of the second axis tests each model against the inputs that it saw. Entry 1 is the control:
    it takes the predictions for another set with the same labels, so all its hits are chance.
    """
    if dimensions == 2:  # there is no noise input
        return np.zeros((sets, 2, len(models), 0), bool)
    samples = []
    for index in range(sets + 1):
        inputs, labels = toy_problem(rows, dimensions, seed=FRESH_SEED + index)
        samples.append(inputs[np.argsort(labels)])
    predictions = [[model(inputs) for model in models] for inputs in samples]
    hits = []
    for inputs, own, other in zip(samples, predictions, predictions[1:], strict=False):
        usage = feature_usage(inputs[:, 1:-1], own + other, np.sort(labels), **options)
        hits.append(usage.data["verdict"].values.reshape(2, len(models), -1) == DEPENDENT)
    return np.array(hits)


def noise_tilts(models: Sequence[Model], dimensions: int, *, rows: int) -> np.ndarray:
    """(models, inputs) effects of the noise inputs, on a test set large enough to measure them."""
    inputs, labels = toy_problem(rows, dimensions, seed=FRESH_SEED - 1)
    usage = feature_usage(inputs[:, 1:-1], [model(inputs) for model in models], labels, tests=["rcot"])
    return usage.data["effect"].values


def tilt_table(hits: np.ndarray, tilts: np.ndarray) -> pd.DataFrame:
    """A row per model, from the results of :func:`noise_hits` and :func:`noise_tilts`."""
    own, control = hits.sum(axis=0)
    return pd.DataFrame(
        {
            "noise inputs flagged per test set": own.sum(axis=1) / len(hits),
            "in the control": control.sum(axis=1) / len(hits),
            "most repeats of one input": [f"{count} of {len(hits)}" for count in own.max(axis=1)],
            "median effect": np.median(tilts, axis=1),
            "largest effect": tilts.max(axis=1),
        }
    )
