"""Simulated models with shortcuts, whose true costs are known by drawing the shortcuts anew.

A world takes a generator, labels, and the labels that the shortcuts follow. It returns the features, the
predictions, and further arguments of ``reliance``. The last feature is the one that is priced.
"""

import numpy as np
from sklearn import metrics


def agreeing(rng, follows, share=0.9):
    return np.where(rng.random(len(follows)) < share, follows, 1 - follows)


def content(rng, y):
    return 2 * y - 1 + rng.standard_normal(len(y))


def flag(rng, y, follows):
    x = agreeing(rng, follows)
    return {"x": x}, content(rng, y) + 1.5 * (2 * x - 1), {}


def number(rng, y, follows):
    x = 1.5 * (follows - 0.5) + rng.standard_normal(len(y))
    return {"x": x}, content(rng, y) + x, {}


def u_shape(rng, y, follows):
    x = (1 + follows) * rng.standard_normal(len(y))
    return {"x": x}, content(rng, y) + 1.5 * (np.abs(x) - 1.2), {}


def gaps(rng, y, follows):
    """It is the gap that tells."""
    absent = agreeing(rng, follows, 0.8) == 1
    return {"x": np.where(absent, np.nan, rng.random(len(y)))}, content(rng, y) + 2 * absent - 1, {}


def category(rng, y, follows):
    x = rng.binomial(5, 0.35 + 0.3 * follows)
    return {"x": np.array(list("abcdef"))[x]}, content(rng, y) + 0.8 * (x - 2.5), {}


def ignored(rng, y, follows):
    return {"x": number(rng, y, follows)[0]["x"]}, content(rng, y), {}


def two(rng, y, follows):
    a, b = agreeing(rng, follows, 0.8), follows - 0.5 + rng.standard_normal(len(y))
    return {"a": a, "b": b}, content(rng, y) + 2 * a - 1 + b, {"together": True}


def only_together(rng, y, follows):
    a = rng.standard_normal(len(y))
    b = np.abs(rng.standard_normal(len(y))) * np.sign(a) * (2 * agreeing(rng, follows, 0.8) - 1)
    return {"a": a, "b": b}, content(rng, y) + np.sign(a * b), {"together": True}


def proxy(rng, y, follows):
    """x follows the label through z alone, so given z there is nothing to draw anew."""
    z = y - 0.5 + rng.standard_normal(len(y))
    return {"z": z, "x": z + 0.7 * rng.standard_normal(len(y))}, content(rng, y) + z, {"given": "z"}


def beyond_a_flag(rng, y, follows):
    """Given z, x follows another row's label with the same z."""
    z = agreeing(rng, y, 0.7)
    x = agreeing(rng, y if follows is y else agreeing(rng, z, 0.7), 0.85)
    return {"z": z, "x": x}, content(rng, y) + 2 * x - 1 + z - 0.5, {"given": "z"}


def patients(rng, y, follows):
    """Ten nearly equal rows each."""
    features, logits, _ = flag(rng, y[::10], follows[::10])
    logits = np.repeat(logits, 10) + 0.2 * rng.standard_normal(len(y))
    return {"x": np.repeat(features["x"], 10)}, logits, {"groups": np.arange(len(y)) // 10}


def five_classes(rng, y, follows):
    x = np.where(rng.random(len(y)) < 0.6, follows, rng.integers(5, size=len(y)))
    return {"x": x}, 1.5 * np.eye(5)[y] + 1.5 * np.eye(5)[x] + rng.standard_normal((len(y), 5)), {}


def regression(rng, y, follows):
    x = 0.6 * follows + 0.8 * rng.standard_normal(len(y))
    return {"x": x}, 0.6 * (y + 0.5 * rng.standard_normal(len(y))) + 0.5 * x, {}


def labels_for(world, rng, n, positives):
    if world is regression:
        return rng.standard_normal(n)
    if world is patients:
        return np.repeat(rng.random(n // 10) < positives, 10).astype(int)
    return rng.integers(5, size=n) if world is five_classes else (rng.random(n) < positives).astype(int)


def measure(metric, y, predictions):
    """By scikit-learn, and negated for a loss."""
    if metric.endswith("error"):
        return -getattr(metrics, f"mean_{metric}")(y, predictions)
    logits = predictions if predictions.ndim == 2 else np.column_stack([0 * predictions, predictions])
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    if metric == "roc_auc":
        odds = [np.log(p) - np.log1p(-p) for p in chances.T]
        return np.mean([metrics.roc_auc_score(y == c, column) for c, column in enumerate(odds)])
    if metric == "log_loss":
        return -metrics.log_loss(y, chances)
    return getattr(metrics, f"{metric}_score")(y, logits.argmax(axis=1))


def true_cost(world, metric, positives, n=200_000):
    rng = np.random.default_rng(12345)
    y, others = (labels_for(world, rng, n, positives) for _ in "ab")
    now, then = (
        measure(metric, y, world(np.random.default_rng(1), y, follows)[1]) for follows in (y, others)
    )
    return now - then
