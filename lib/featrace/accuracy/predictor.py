"""An estimate of the accuracy that a linear classifier will reach on labelled embeddings.

It is a line through measures of the embeddings. Beside it stands the formula of Chamand and Risser-Maroix,
whose functions take a mapping of statistics or a table of them.
"""

import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from featrace.accuracy.baselines import BASELINES
from featrace.features.embeddings import labelled_embeddings, statistics_of
from featrace.typing import Embeddings, Values

SMALLEST = 1e-9
PUBLISHED_EXPONENTS = {
    "sb_trace": 1.0,
    "st_trace": -1.0,
    "n_classes": -0.5,
    "feats_corr": -0.5,
    "prototypes_cos_sim": -0.5,
}


def safe_log(values: Any) -> Any:
    """The log of the size, as in gplearn: a mean cosine is negative or 0 for some signed embeddings."""
    return np.log(np.maximum(np.abs(values), SMALLEST))


def separability(statistics: Any) -> Any:
    """SEP: the log of the share of the variance that lies between the classes."""
    return safe_log(statistics["sb_trace"] / statistics["st_trace"])


def correlation(statistics: Any) -> Any:
    """COR: grows with the number of classes and with the likeness of dimensions and of prototypes."""
    return sum(safe_log(statistics[name]) for name in ("n_classes", "feats_corr", "prototypes_cos_sim")) / 2


def published_formula(statistics: Any) -> Any:
    """GPF = SEP - COR. It follows accuracy up to a linear calibration."""
    return separability(statistics) - correlation(statistics)


Weights = Mapping[str, float]


@dataclass(frozen=True)
class Line:
    """A weighted sum of terms. A term is the name of a measure, or ``log`` and a name."""

    intercept: float
    weights: Weights

    def __call__(self, measures: Any) -> Any:
        return self.intercept + sum(weight * _term(measures, term) for term, weight in self.weights.items())

    @property
    def measures(self) -> list[str]:
        return [term.removeprefix("log ") for term in self.weights]


def log_terms(exponents: Weights) -> Weights:
    """The log of a product of powers, as a sum of terms."""
    return {f"log {name}": exponent for name, exponent in exponents.items()}


def _term(measures: Any, term: str) -> Any:
    return safe_log(measures[term.removeprefix("log ")]) if term.startswith("log ") else measures[term]


PREDICTOR_FILE = Path(__file__).with_name("predictor.json")
LEVEL = 0.9


class OutOfRangeWarning(UserWarning):
    """The embeddings are unlike any that the predictor was fitted on."""


@dataclass(frozen=True)
class AccuracyEstimate:
    """The estimated test ``accuracy``, and the interval ``low`` to ``high`` that held 90% of held-out errors.

    It unpacks as those three. ``published`` is the value of the paper's formula, and ``published_accuracy``
    that value after a linear calibration. ``notes`` repeats the warnings, and ``measures`` holds the 19
    statistics and the baselines that were used.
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
        """The estimate from statistics and baselines that are already computed."""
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


def predict_accuracy(embeddings: Embeddings, labels: Values) -> AccuracyEstimate:
    """Estimate the test accuracy of a softmax classifier trained on these rows, without training one.

    The classifier sees the rows scaled to unit length, and is tested on new rows with the same shares of the
    classes. Near copies among the rows make the estimate too high. Warns with :class:`OutOfRangeWarning`
    where the embeddings are unlike those that the estimate was fitted on.

    Parameters
    ----------
    embeddings : (n, dim)
        A vector of any kind for each row.
    labels : (n,)
        Classes of any type. Rows with the label -100 or -1, which mean none, are left out.

    References
    ----------
    Chamand and Risser-Maroix (2022), *Finding components of a good accuracy with XAI!*

    Examples
    --------
    >>> import featrace as ft
    >>> from sklearn.datasets import load_digits
    >>> pixels, digits = load_digits(return_X_y=True)
    >>> accuracy, low, high = ft.predict_accuracy(pixels[:1000], digits[:1000])
    >>> 0.8 < low < accuracy <= high
    True
    """
    predictor, data = load_predictor(), labelled_embeddings(embeddings, labels)
    baselines = {name: BASELINES[name](data) for name in predictor.line.measures if name in BASELINES}
    largest_class = float(data.counts.max() / data.counts.sum())
    estimate = predictor.estimate({**statistics_of(data), **baselines, "largest_class": largest_class})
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
