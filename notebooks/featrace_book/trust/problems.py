"""Simulated problems with a known answer. At strength 0, feature and score are independent given the label.

Two standard normals are drawn for each row. A scenario's ``link`` ties the second to the first, and its other
fields turn them into a feature and a score that both follow the label, in level and in spread.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, ndtr

from featrace.base.arguments import check_choice, stream

Link = Callable[[np.ndarray, np.ndarray, np.ndarray, float], np.ndarray]  # (u, noise, label, strength)
Shape = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Problem:
    """Labels are whole numbers for classes, and floats otherwise. So is the feature for categories."""

    feature: np.ndarray
    score: np.ndarray
    label: np.ndarray
    groups: np.ndarray | None = None


def _line(u: np.ndarray, noise: np.ndarray, label: np.ndarray, strength: float) -> np.ndarray:
    return strength * u + noise


def _unchanged(values: np.ndarray) -> np.ndarray:
    return values


def _even(rows: int, classes: int = 2) -> np.ndarray:
    return np.arange(rows) % classes


def _uneven(rows: int, one_in: int = 20) -> np.ndarray:
    return (np.arange(rows) % one_in == 0).astype(int)


@dataclass(frozen=True)
class Scenario:
    """``unit`` is the link's coefficient at strength 1, which puts the better tests near a power of one half.

    ``labels`` is None for a continuous label. ``rows`` scales the number of rows, and ``views`` repeats each.
    """

    unit: float
    link: Link = _line
    labels: Callable[[int], np.ndarray] | None = _even
    noise: Shape = _unchanged
    feature: Shape = _unchanged
    score: Shape = _unchanged
    categories: bool = False
    rows: float = 1
    views: int = 1


LEVELS = 5
# The mean score of each category, which follows no order of their codes.
LEVEL_MEANS = np.array([1, -1.5, 0, 1.5, -1])


def _level(u: np.ndarray) -> np.ndarray:
    return np.minimum(ndtr(u) * LEVELS, LEVELS - 1).astype(int)


SHAPES = {
    "rising line": Scenario(0.22),
    "falling line": Scenario(-0.22),
    "U shape": Scenario(0.25, lambda u, noise, y, a: a * u**2 + noise),
    "wave": Scenario(0.8, lambda u, noise, y, a: a * np.sin(3 * u) + noise),
    "spread only": Scenario(0.26, lambda u, noise, y, a: np.exp(a * u) * noise),
    "categories": Scenario(0.27, lambda u, noise, y, a: a * LEVEL_MEANS[_level(u)] + noise, categories=True),
    "rare class only": Scenario(1.6, lambda u, noise, y, a: a * u * y + noise, _uneven, rows=1.5),
    "opposite signs": Scenario(0.27, lambda u, noise, y, a: a * u * (2 * y - 1) + noise),
}

# A rising line under harder conditions.
CONDITIONS = {
    "80/20 classes": Scenario(0.25, labels=partial(_uneven, one_in=5)),
    "95/5 classes": Scenario(0.2, labels=_uneven, rows=1.5),
    "10 classes": Scenario(0.3, labels=partial(_even, classes=10)),
    "40 classes": Scenario(0.35, labels=partial(_even, classes=40)),
    "heavy ties": Scenario(0.35, feature=lambda x: 1.0 * (x > 0.5), score=np.round),
    "rare flags": Scenario(0.7, noise=lambda u: 1.0 * (u > 1.65)),
    "heavy tails": Scenario(0.25, noise=lambda u: np.tan(np.pi * (ndtr(u) - 0.5))),  # Cauchy
    "saturated scores": Scenario(0.25, score=lambda s: expit(8 * (s - 2)).astype(np.float32).astype(float)),
    "a fifth of the rows": Scenario(0.6, rows=0.2),
    "five times the rows": Scenario(0.11, rows=5),
    "five views a patient": Scenario(0.5, rows=1.5, views=5),
    "continuous label": Scenario(0.27, labels=None),
}

SCENARIOS = SHAPES | CONDITIONS


def null_of(name: str) -> str:
    """Scenarios that differ in their link alone have one null, which goes by the name of one of them."""
    bare = {other: replace(scenario, unit=0, link=_line) for other, scenario in (CONDITIONS | SHAPES).items()}
    return next(other for other, scenario in bare.items() if scenario == bare[name])


def generator_of(name: str, strength: float, *, seed: int, draw: int) -> np.random.Generator:
    """Each draw has its own random numbers, so that every method can be tested on the same data."""
    return stream(seed, f"{name} {strength:g}", draw)


def simulate(name: str, strength: float = 0, *, rows: int = 200, seed: int = 0, draw: int = 0) -> Problem:
    """One draw of a scenario. Its labels, if they are classes, are the same in every draw."""
    check_choice("scenario", name, SCENARIOS)
    scenario = SCENARIOS[name]
    rng = generator_of(name, strength, seed=seed, draw=draw)
    units = round(rows * scenario.rows / scenario.views)
    label = rng.standard_normal(units) if scenario.labels is None else scenario.labels(units)
    u, noise = rng.standard_normal((2, units))
    v = scenario.link(u, noise, label, strength * scenario.unit)
    groups = None
    if scenario.views > 1:
        groups = np.repeat(np.arange(units), scenario.views)
        u, v = np.array([u, v])[:, groups] + 0.2 * rng.standard_normal((2, len(groups)))
        label = label[groups]
    x_level, s_level, spread = _following(label)
    feature = x_level + spread * scenario.noise(u)
    feature = _categories(u, label) if scenario.categories else scenario.feature(feature)
    return Problem(feature, scenario.score(s_level + spread * scenario.noise(v)), label, groups)


def _categories(u: np.ndarray, label: np.ndarray) -> np.ndarray:
    """In class 1, the first category is merged into the third, so that categories follow the label too."""
    levels = _level(u)
    return np.where((levels == 0) & (label == 1), 2, levels)


def _following(label: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The levels of the feature and of the score, and their spread, for each row."""
    if label.dtype.kind == "f":
        return label + np.sin(2 * label), 2 * np.tanh(label), 0.5 + 0.25 * np.abs(label)
    side = label % 2
    return side, 4 * side, 1 + 0.5 * side
