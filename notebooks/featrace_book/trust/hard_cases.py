"""Cases that break tests which pass on plain simulations, most of them built on real columns.

The truth is known because the features are made here. Each case has ``IDLE`` features that are independent of
the predictions given the conditions, and most have ``TIED`` ones that are not.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression

import featrace as ft
from featrace.base.files import data_folder
from featrace.typing import Task

IDLE, TIED = 10, 4
Rng = np.random.Generator


@dataclass(frozen=True)
class Drawn:
    """``features`` is (features, n), with the idle ones first."""

    features: np.ndarray
    predictions: np.ndarray
    labels: np.ndarray
    given: dict[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None
    task: Task = "auto"

    def usage(self, **options: object) -> ft.Usage:
        features = {f"x{index}": values for index, values in enumerate(self.features)} | self.given
        fixed = {"given": list(self.given), "groups": self.groups, "task": self.task}
        return ft.feature_usage(features, self.predictions, self.labels, **fixed, **options)  # type: ignore[arg-type]


def noises(rng: Rng, n: int, correlation: float) -> tuple[np.ndarray, np.ndarray]:
    """Standard normals for the features and for the score, with which the tied ones correlate."""
    score, features = rng.standard_normal(n), rng.standard_normal((IDLE + TIED, n))
    features[IDLE:] = correlation * score + np.sqrt(1 - correlation**2) * features[IDLE:]
    return features, score


def all_inputs(rng: Rng, inputs: int) -> Drawn:
    """A model on some columns of the breast-cancer table, which are given. Others are tested."""
    table, labels = load_breast_cancer(return_X_y=True)
    table, (train, test) = _standard(table)[:, rng.permutation(30)], np.split(rng.permutation(569), [269])
    model = LogisticRegression().fit(table[train, :inputs], labels[train])
    given = table[test, :inputs]
    return Drawn(table[test, -IDLE:].T, model.decision_function(given), labels[test], _named(given))


def sites(rng: Rng, n: int = 2000) -> Drawn:
    """Nothing follows the given columns, which leave ten rows to a site and class."""
    given = {"site": rng.integers(100, size=n).astype(str), "z": rng.standard_normal(n)}
    features, score = noises(rng, n, 0.12)
    return Drawn(1.0 * (features > 0), score, rng.integers(2, size=n), given)


def site_levels(rng: Rng, n: int = 2000) -> Drawn:
    """Features and score both follow the level of their site, of which there are 100."""
    site, labels, (features, score) = rng.integers(100, size=n), rng.integers(2, size=n), noises(rng, n, 0.1)
    level = rng.standard_normal(100)[site]
    return Drawn(features + level, score + level + labels, labels, {"site": site.astype(str)})


def pixels(
    rng: Rng,
    shape: Callable[[np.ndarray], np.ndarray],
    n: int = 300,
    count: int = 6,
    tie: float | None = None,
) -> Drawn:
    """Features and score follow one function of some given pixels of real digits. The usual tie is faint."""
    images, digits = _digits()
    rows, busy = rng.integers(len(images), size=n), rng.permutation(np.argsort(-images.std(axis=0))[:24])
    given, labels = _standard(images[rows][:, busy[:count]] + rng.random((n, count))), 1 * (digits[rows] > 4)
    trend, (features, score) = _standard(shape(given)) + labels, noises(rng, n, tie or 4.3 / np.sqrt(n))
    return Drawn(trend + features / 2, trend + score / 2, labels, _named(given))


def recorded_label(rng: Rng, record: Callable[[np.ndarray], np.ndarray], n: int = 1000) -> Drawn:
    """Features and prediction follow an exact label, of which only a coarser record is passed."""
    exact, (features, score) = rng.standard_normal(n), noises(rng, n, 0.3)
    return Drawn(exact + features / 2, exact + score / 2, record(exact))


def gaps(rng: Rng, n: int = 1000) -> Drawn:
    """The values are noise. They are missing more often in one class, and that is where the tie lies."""
    labels, (features, score) = rng.integers(2, size=n), noises(rng, n, 0.2)
    values = np.where(features + labels > 1, np.nan, rng.standard_normal(features.shape))
    return Drawn(values, score + labels, labels)


def diamonds_file() -> Path:
    return data_folder() / "diamonds" / "diamonds.csv.gz"


def prices(rng: Rng, share: float, n: int = 300) -> Drawn:
    """Features and prediction follow real prices of diamonds, each within this share."""
    price, (features, score) = rng.choice(_prices(diamonds_file()), n), noises(rng, n, 4.3 / np.sqrt(n))
    return Drawn(price * (1 + share * features), price * (1 + share * score), price, task="regression")


def patients(rng: Rng, shared: float, within: float, between: float) -> Drawn:
    """100 patients of ten rows, which have the part ``shared`` of their variance in common."""
    patient = np.repeat(np.arange(100), 10)
    pairs = zip(noises(rng, 100, between), noises(rng, 1000, within), strict=True)
    features, score = (
        np.sqrt(shared) * a[..., patient] + np.sqrt(1 - shared) * b + patient % 2 for a, b in pairs
    )
    return Drawn(features, score, patient % 2, groups=patient)


def ten_classes(rng: Rng, swap: bool) -> Drawn:
    """A flag adds 0.5 to the logit of the digit 0, or swaps those of 3 and 8 where both are wrong."""
    logits, labels = _digit_logits()
    flags, logits = rng.integers(2, size=(IDLE + 1, len(labels))), logits.copy()
    if swap:
        rows = (flags[-1] == 1) & ~np.isin(labels, [3, 8])
        logits[np.ix_(rows, [3, 8])] = logits[np.ix_(rows, [8, 3])]
    else:
        logits[:, 0] += 0.5 * flags[-1]
    return Drawn(1.0 * flags, logits, labels)


def two_findings(rng: Rng, n: int = 1000) -> Drawn:
    """The features follow the second finding, to which the first one's score responds too."""
    labels, (features, score) = rng.integers(2, size=(n, 2)), noises(rng, n, 0.14)
    scores = labels @ np.array([[2, 0], [0.7, 2]]) + np.column_stack([score, rng.standard_normal(n)])
    return Drawn(labels[:, 1] + features, scores, labels, task="multilabel")


@cache
def _digits() -> tuple[np.ndarray, np.ndarray]:
    return load_digits(return_X_y=True)


@cache
def _digit_logits() -> tuple[np.ndarray, np.ndarray]:
    images, digits = _digits()
    model = LogisticRegression(C=0.001, max_iter=200).fit(images[:400], digits[:400])
    return model.decision_function(images[400:1400]), digits[400:1400]


@cache
def _prices(path: Path) -> np.ndarray:
    if not path.exists():
        raise FileNotFoundError(f"The cases on prices need ggplot2's diamonds table, as the file {path}.")
    return pd.read_csv(path)["price"].to_numpy(float)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _named(columns: np.ndarray) -> dict[str, np.ndarray]:
    return {f"z{index}": values for index, values in enumerate(columns.T)}


SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "product": lambda z: z[:, 0] * z[:, -1],
    "step": lambda z: 1.0 * ((z[:, 0] > 0) & (z[:, -1] > -0.5)),
    "slanted step": lambda z: 1.0 * (z.sum(axis=1) > 0),
    "maximum": lambda z: z.max(axis=1),
}
CASES: dict[str, Callable[[Rng], Drawn]] = {
    **{f"given all {count} inputs": partial(all_inputs, inputs=count) for count in (3, 10)},
    "given 100 sites and a number": sites,
    **{f"given six pixels, with a {name}": partial(pixels, shape=shape) for name, shape in SHAPES.items()},
    "patients, tied within": partial(patients, shared=0.5, within=0.3, between=0),
    "patients, tied at both levels": partial(patients, shared=0.2, within=0.2, between=0.2),
    "patients, tied between": partial(patients, shared=0.5, within=0, between=0.4),
    "ten classes, one pushed": partial(ten_classes, swap=False),
    "ten classes, two swapped": partial(ten_classes, swap=True),
    "two labels a row": two_findings,
}
ON_PRICES: dict[str, Callable[[Rng], Drawn]] = {
    f"prices, followed within {share:.1%}": partial(prices, share=share) for share in (0.3, 0.01, 0.001)
}
RECORDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rounded": np.round,
    "capped": lambda y: np.minimum(y, 0.84),
    "floored": lambda y: np.maximum(y, 0),
    "in quartiles": lambda y: pd.qcut(y, 4, labels=False),
    "rounded in half of the rows": lambda y: np.where(np.arange(len(y)) % 2, np.round(y), y),
}
IMPERFECT: dict[str, Callable[[Rng], Drawn]] = {
    "given six pixels in 2,000 rows, with a maximum": partial(pixels, shape=SHAPES["maximum"], n=2000),
    "given six pixels in 2,000 rows, with a median": partial(
        pixels, shape=partial(np.median, axis=1), n=2000
    ),
    "given six pixels in 1,000 rows, with the lesser of two maxima": partial(
        pixels, shape=lambda z: np.minimum(z[:, :3].max(axis=1), z[:, 3:].max(axis=1)), n=1000, tie=0.4
    ),
    "given 100 sites that matter": site_levels,
    **{f"a label {name}": partial(recorded_label, record=record) for name, record in RECORDS.items()},
    "values that are missing": gaps,
}
