"""Classifiers' metrics on some images, and whether one arm's differ from another's."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

METRICS = ("balanced accuracy", "AUC")
RESAMPLES = 300


def metrics_of(log_odds: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """A row for each column of ``log_odds``, which are named by arm and seed."""
    found = _metrics(log_odds, images, np.ones(len(images)))
    return pd.DataFrame(found, log_odds.columns.set_names(["arm", "seed"]), METRICS).reset_index()


def gain(steered: pd.DataFrame, plain: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """A row per metric: the mean ``difference`` over the seeds, which are the columns, from ``low`` to
    ``high``.

    The 95% interval adds the variance from resampling the lesions to that between the seeds' pairs.
    """

    def differences(weights: np.ndarray) -> np.ndarray:
        return _metrics(steered, images, weights) - _metrics(plain, images, weights)

    lesions, rng = pd.factorize(images["lesion"])[0], np.random.default_rng(0)
    by_seed, seeds = differences(np.ones(len(images))), steered.shape[1]
    # Random weights keep every lesion, so that no resample lacks a class.
    resampled = [
        differences(rng.exponential(size=lesions.max() + 1)[lesions]).mean(axis=0) for _ in range(RESAMPLES)
    ]
    of_seeds = by_seed.var(axis=0, ddof=1) / seeds if seeds > 1 else np.zeros(len(METRICS))
    variance = np.var(resampled, axis=0) + of_seeds
    freedom = max(seeds - 1, 1) * ((variance + 1e-12) / (of_seeds + 1e-12)) ** 2  # Welch's
    mean, reach = by_seed.mean(axis=0), stats.t.ppf(0.975, freedom) * np.sqrt(variance)
    return pd.DataFrame({"metric": METRICS, "difference": mean, "low": mean - reach, "high": mean + reach})


def _metrics(log_odds: pd.DataFrame, images: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """(columns, metrics). The AUC of yes-or-no answers is their balanced accuracy."""
    labels, columns = images["melanoma"].to_numpy(), log_odds.loc[images.index].to_numpy().T
    return np.array(
        [
            [roc_auc_score(labels, each, sample_weight=weights) for each in (odds > 0, odds)]
            for odds in columns
        ]
    )
