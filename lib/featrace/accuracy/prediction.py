"""An estimate of the accuracy that a linear classifier will reach on labelled embeddings."""

import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from featrace.accuracy.lines import Line
from featrace.accuracy.published import published_formula
from featrace.accuracy.scores import SCORES
from featrace.features.embedding import statistics_of
from featrace.features.embedding_inputs import labelled_embeddings

PREDICTOR_FILE = Path(__file__).with_name("predictor.json")
LEVEL = 0.9


class OutOfRangeWarning(UserWarning):
    """The embeddings are unlike any that the predictor was fitted on."""


@dataclass(frozen=True)
class AccuracyEstimate:
    """The estimated test ``accuracy``, and the interval ``low`` to ``high`` that held 90% of held-out errors.

    It unpacks as those three. ``published`` is the value of the paper's formula, and ``published_accuracy``
    that value after a linear calibration. ``notes`` repeats the warnings, and ``measures`` holds the 19
    statistics and the scores that were used.
    """

    accuracy: float
    low: float
    high: float
    published: float
    published_accuracy: float
    notes: tuple[str, ...]
    measures: Mapping[str, float] = field(repr=False)

    def __iter__(self) -> Iterator[float]:
        return iter((self.accuracy, self.low, self.high))

    def __str__(self) -> str:
        return (
            f"accuracy {self.accuracy:.3f} ({LEVEL:.0%} interval {self.low:.3f} to {self.high:.3f}); "
            f"published formula {self.published:.2f}, which suggests {self.published_accuracy:.3f}"
        )


@dataclass(frozen=True)
class FittedPredictor:
    """The chosen ``line``, the interval's half ``width`` in units of :func:`spread`, and fitted ranges."""

    method: str
    line: Line
    width: float
    published_line: Line
    ranges: Mapping[str, list[float]]

    def estimate(self, measures: Mapping[str, float]) -> AccuracyEstimate:
        """The estimate from statistics and scores that are already computed."""
        accuracy = float(np.clip(self.line(measures), 0, 1))
        margin = float(self.width * spread(accuracy, measures))
        notes = tuple(
            f"{name} is {measures[name]:.4g}, outside the fitted range of {low:.4g} to {high:.4g}"
            for name, (low, high) in self.ranges.items()
            if name in measures and not low * (1 - 1e-5) <= measures[name] <= high * (1 + 1e-5)
        )
        return AccuracyEstimate(
            accuracy,
            max(accuracy - margin, 0.0),
            min(accuracy + margin, 1.0),
            float(published_formula(measures)),
            float(np.clip(self.published_line(measures), 0, 1)),
            notes,
            measures,
        )


def predict_accuracy(embeddings: Any, labels: Any) -> AccuracyEstimate:
    """Estimate the test accuracy of a softmax classifier trained on these rows, without training one.

    ``embeddings`` is (n, dim), of any kind, and ``labels`` holds n classes of any type. The classifier sees
    the rows scaled to unit length, and is tested on new rows with the same shares of the classes. Near
    copies among the rows make the estimate too high. Warns with :class:`OutOfRangeWarning` where the
    embeddings are unlike those that the estimate was fitted on.
    """
    predictor, data = load_predictor(), labelled_embeddings(embeddings, labels)
    scores = {name: SCORES[name](data) for name in predictor.line.measures if name in SCORES}
    largest_class = float(data.counts.max() / data.counts.sum())
    estimate = predictor.estimate({**statistics_of(data), **scores, "largest_class": largest_class})
    if estimate.notes:
        message = f"The estimate and its interval are extrapolated: {'; '.join(estimate.notes)}."
        warnings.warn(message, OutOfRangeWarning, stacklevel=2)
    return estimate


def spread(accuracy: Any, measures: Any) -> Any:
    """The shape of the error: that of a share's sampling error, with a floor that more rows do not lower."""
    rows = measures["n_classes"] * measures["samples_per_class"]
    return np.sqrt((accuracy * (1 - accuracy) + 0.02) * (1 / rows + 1 / 1000))


@cache
def load_predictor() -> FittedPredictor:
    """The predictor that ships with featrace."""
    stored = json.loads(PREDICTOR_FILE.read_text())
    lines = {name: Line(**stored[name]) for name in ("line", "published_line")}
    return FittedPredictor(stored["method"], width=stored["width"], ranges=stored["ranges"], **lines)
