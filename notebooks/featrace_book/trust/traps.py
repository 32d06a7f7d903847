"""The traps' data for use outside their chapter. The code stands in trust.ipynb, and loads at the first call.

Most traps have a feature ``unused``, which the predictions never saw, and a feature ``used``, which shows
whether a remedy keeps real findings.
"""

from typing import Any, NamedTuple

import numpy as np

from featrace_book.shown_code import book_function

# A constant cannot load late, so these repeat the notebook's. A test keeps them and the defaults equal.
DIABETES_INPUTS = ["bmi", "bp", "s5"]
STALLED, LEARNING = 1e-5, 0.05  # learning rates


class Arguments(NamedTuple):
    """The first three arguments of :func:`featrace.feature_usage`."""

    features: Any
    predictions: np.ndarray
    labels: np.ndarray


def many_cells(rng: np.random.Generator, rows: int = 300, features: int = 20, steps: int = 30) -> Arguments:
    return Arguments(*book_function("trust", "many_cells")(rng, rows, features, steps))


def patients(rng: np.random.Generator, count: int = 200, views: int = 5) -> tuple[Arguments, np.ndarray]:
    """The arguments, and each row's patient."""
    *arguments, patient = book_function("trust", "patients")(rng, count, views)
    return Arguments(*arguments), patient


def proxies(rng: np.random.Generator) -> Arguments:
    return Arguments(*book_function("trust", "proxies")(rng))


def ink_network(rng: np.random.Generator, learning_rate: float) -> Arguments:
    return Arguments(*book_function("trust", "ink_network")(rng, learning_rate))


def wrong_labels(
    rng: np.random.Generator, rows: int = 1000, wrong: float = 0.05, gap: float | None = None
) -> Arguments:
    return Arguments(*book_function("trust", "wrong_labels")(rng, rows, wrong, gap))


def label_causes(rng: np.random.Generator, rows: int = 1000) -> Arguments:
    return Arguments(*book_function("trust", "label_causes")(rng, rows))


def two_strengths(rng: np.random.Generator, rows: int = 1000) -> Arguments:
    return Arguments(*book_function("trust", "two_strengths")(rng, rows))


def continuous_label(rng: np.random.Generator, rows: int = 1000) -> Arguments:
    return Arguments(*book_function("trust", "continuous_label")(rng, rows))
