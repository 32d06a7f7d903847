"""Results for the explorer that no recorded run holds: a chapter's live ones, and an example to open on."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import featrace as ft
from featrace.typing import Curve
from featrace_book.recording import Recipe, obtain
from featrace_book.shortcut.data import scan, split_digits, stamp

KEPT = "chapter-result"
EXAMPLES = ("Digits with a stamp, plain training", "Digits with a stamp, steered by weights")
EPOCHS, PLANTED_AT = 20, 8


def keep_for_explorer(
    name: str, usage: ft.Usage, accuracy: Curve | None = None, *, step_name: str = "step", **settings: Any
) -> None:
    """Put a result into the user's cache, where `featrace lab` finds it. ``settings`` tell runs apart."""
    data = usage.data if accuracy is None else usage.data.assign(accuracy=("step", np.asarray(accuracy)))
    recipe = Recipe(KEPT, 1, lambda *_, **__: data.copy(), lambda: None)
    obtain(recipe, {"name": name, "step_name": step_name, **settings}, reuse=False)


@cache
def _scans() -> tuple[np.ndarray, ...]:
    rng, (x, held_out, y, labels) = np.random.default_rng(0), split_digits()
    x, y, _ = scan(x, y, rng)
    stamps, seen = (each ^ (rng.random(len(each)) < 0.1) for each in (y, labels))
    return x, y, stamps, stamp(held_out, seen), labels, seen


def example_images() -> np.ndarray:
    return 1 - _scans()[3].reshape(-1, 8, 8)


def example_run(*, steered: bool) -> tuple[ft.Usage, np.ndarray]:
    """The story of the first chapter with a linear model, which trains in a moment and without torch."""
    from sklearn.linear_model import SGDClassifier

    (x, y, stamps, held_out, labels, seen), rng = _scans(), np.random.default_rng(1)
    weights = ft.balancing_weights({"stamp": stamps}, y) if steered else None
    model, logits = SGDClassifier("log_loss", learning_rate="constant", eta0=0.001, random_state=0), []
    old, new = stamp(x, rng.permutation(stamps)), stamp(x, stamps)
    for epoch in range(1, EPOCHS + 1):
        planted = epoch >= PLANTED_AT
        model.partial_fit(new if planted else old, y, [0, 1], weights if planted else None)
        logits.append(model.decision_function(held_out))
    features = pd.DataFrame({"stamp": seen, "file size": 40 + 2 * seen + rng.normal(size=len(seen))})
    features["ink"] = stamp(held_out, 0).sum(axis=1)
    features["weekday"] = rng.choice(["Mon", "Tue", "Wed", "Thu", "Fri"], len(seen))
    usage = ft.feature_usage(features, logits, labels, steps=range(1, EPOCHS + 1))
    return usage, ((np.array(logits) > 0) == labels).mean(axis=1)
