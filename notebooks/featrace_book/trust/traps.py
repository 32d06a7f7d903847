"""Studies in which the method misleads. Most have a feature ``unused``, which the predictions never saw, and
a feature ``used``, which shows whether a remedy keeps real findings."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import Ridge

DIABETES_INPUTS = ["bmi", "bp", "s5"]
STALLED, LEARNING = 1e-5, 0.05  # learning rates


class Arguments(NamedTuple):
    """The first three arguments of :func:`featrace.feature_usage`."""

    features: Any
    predictions: np.ndarray
    labels: np.ndarray


def many_cells(rng: np.random.Generator, rows: int = 300, features: int = 20, steps: int = 30) -> Arguments:
    """Noise features, and predictions that drift slowly. They take up ``used`` halfway."""
    labels, used = np.arange(rows) % 2, rng.standard_normal(rows)
    drift = rng.standard_normal(rows) + 0.3 * rng.standard_normal((steps, rows)).cumsum(axis=0)
    predictions = 2 * labels + drift + np.outer(np.arange(steps) >= steps // 2, used)
    noise = {f"noise {index}": rng.standard_normal(rows) for index in range(features)}
    return Arguments({"used": used, **noise}, predictions, labels)


def patients(rng: np.random.Generator, count: int = 200, views: int = 5) -> tuple[Arguments, np.ndarray]:
    """Several nearly equal pictures of each patient, and each picture's patient."""
    ids = np.repeat(np.arange(count), views)
    unused, used, rest = rng.standard_normal((3, count))[:, ids] + 0.2 * rng.standard_normal((3, len(ids)))
    return Arguments({"unused": unused, "used": used}, 2 * (ids % 2) + 0.5 * used + rest, ids % 2), ids


def proxies(rng: np.random.Generator) -> Arguments:
    """The real diabetes table, with a ridge regression that was fitted on three columns of other rows."""
    table, target = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    train, test = np.split(rng.permutation(len(table)), [len(table) // 4])
    inputs = table[DIABETES_INPUTS]
    predictions = Ridge().fit(inputs.iloc[train], target.iloc[train]).predict(inputs.iloc[test])
    return Arguments(table.iloc[test], predictions, target.iloc[test].to_numpy())


def ink_network(rng: np.random.Generator, learning_rate: float) -> Arguments:
    """A network before and after five epochs on whether a real 8 x 8 digit has much ink."""
    from featrace_book.training import (
        mlp,  # only this trap needs torch
        train,
    )

    images, digits = load_digits(return_X_y=True)
    ink, seed = images.sum(axis=1), int(rng.integers(2**31))
    fit, test = slice(0, None, 2), slice(1, None, 2)
    inputs, heavy = (images - images.mean()) / images.std(), ink > np.median(ink)
    options: dict[str, Any] = {"epochs": 5, "learning_rate": learning_rate, "seed": seed}
    logits = train(mlp(64, seed=seed), inputs[fit], heavy[fit], watch=inputs[test], **options).logits[[0, -1]]
    return Arguments({"ink": ink[test]}, logits[..., 1] - logits[..., 0], digits[test])


def wrong_labels(
    rng: np.random.Generator, rows: int = 1000, wrong: float = 0.05, gap: float | None = None
) -> Arguments:
    """``unused`` tells the true classes apart by ``gap`` standard deviations, or else by two to five."""
    truth, (unused, used, rest) = np.arange(rows) % 2, rng.standard_normal((3, rows))
    features = {"unused": unused + (gap or rng.uniform(2, 5)) * truth, "used": used}
    return Arguments(features, 4 * truth + 0.5 * used + rest, truth ^ (rng.random(rows) < wrong))


def label_causes(rng: np.random.Generator, rows: int = 1000) -> Arguments:
    """Both features decide the label together, and the predictions follow one of them."""
    unused, used, rest = rng.standard_normal((3, rows))
    return Arguments({"unused": unused, "used": used}, used + 0.5 * rest, unused + used > 0)


def two_strengths(rng: np.random.Generator, rows: int = 1000) -> Arguments:
    labels, (weak, strong, rest) = np.arange(rows) % 2, rng.standard_normal((3, rows))
    return Arguments({"weak": weak, "strong": strong}, 2 * labels + 0.5 * weak + strong + rest, labels)


def continuous_label(rng: np.random.Generator, rows: int = 1000) -> Arguments:
    label, unused, used, rest = rng.standard_normal((4, rows))
    return Arguments({"unused": label + 0.5 * unused, "used": used}, label + 0.2 * used + 0.5 * rest, label)
