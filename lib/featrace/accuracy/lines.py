"""Linear calibration: from a formula or a score to an accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featrace.accuracy.published import safe_log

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


def fit_line(train: pd.DataFrame, inputs: Sequence[Weights]) -> Line:
    """Least squares for ``accuracy``, with one slope for each input, which is itself a sum of terms."""
    values = np.column_stack([Line(0, weights)(train) for weights in inputs])
    means, accuracy = values.mean(axis=0), train["accuracy"].to_numpy()
    slopes = np.linalg.lstsq(values - means, accuracy - accuracy.mean())[0]
    combined: dict[str, float] = {}
    for slope, weights in zip(slopes, inputs, strict=True):
        for term, weight in weights.items():
            combined[term] = combined.get(term, 0) + float(slope * weight)
    return Line(float(accuracy.mean() - means @ slopes), combined)


def log_terms(exponents: Weights) -> Weights:
    """The log of a product of powers, as a sum of terms."""
    return {f"log {name}": exponent for name, exponent in exponents.items()}


def _term(measures: Any, term: str) -> Any:
    return safe_log(measures[term.removeprefix("log ")]) if term.startswith("log ") else measures[term]
