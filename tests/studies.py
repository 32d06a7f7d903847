"""A small study that many tests share: the predictions come to depend on ``used`` at step 2."""

import numpy as np
import pandas as pd


def small_study(seed=0, n=200, steps=4):
    rng = np.random.default_rng(seed)
    labels = np.array(["cat", "dog"])[np.arange(n) % 2]
    features = pd.DataFrame(
        {"used": rng.standard_normal(n), "noise": rng.standard_normal(n), "site": rng.choice(list("abc"), n)}
    )
    signal = (np.arange(steps) >= 2)[:, None] * features["used"].to_numpy()
    return features, (labels == "dog") + signal + 0.5 * rng.standard_normal((steps, n)), labels


def _with(**options):
    features, predictions, labels = small_study(n=100)
    return features, predictions[3], labels, options


def _three_classes():
    features, predictions, _ = small_study(n=100)
    return features, predictions[[3, 0, 1]].T, np.arange(100) % 3, {}


# One step each, under the options whose methods have changed since format 1.
CHANGED_METHODS = {
    "given": lambda: _with(given="noise"),
    "groups": lambda: _with(groups=np.arange(100) % 80),
    "classes": _three_classes,
}


def pvalues(usage):
    return usage.data["pvalue"].values


def notes(usage):
    return "\n".join(usage.notes)
