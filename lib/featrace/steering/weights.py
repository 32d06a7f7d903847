"""Row weights under which some features say nothing about the label."""

import warnings

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from featrace.base.messages import listed
from featrace.costs.levels import Levels, is_discrete, levels_of
from featrace.costs.propensity import class_counts
from featrace.costs.reweighting import Target
from featrace.inputs.columns import Column
from featrace.inputs.study import plain_options, read_study
from featrace.steering.basis import OverlapWarning, trend_and_curves
from featrace.typing import Features, Name, Names, Task, Values

MOST_SQUARED_WEIGHT = 10  # on average at one value of the features
FEW_ROWS_SHARE, FEW_ROWS = 0.1, 100
SURELY_ABSENT = 5  # so many rows of a class would be there by chance


def balancing_weights(
    features: Features, labels: Values, *, given: Names | None = None, task: Task = "auto", seed: int = 0
) -> np.ndarray:
    """Weights for the training rows, under which all the features together say nothing about the label.

    A model that is trained with them gains nothing from the features. Pass them as scikit-learn's
    ``sample_weight``, to a weighted sampler, or multiply each row's loss by its own. They are
    p(y) / p(y | x), and lower for all classes alike where the features nearly determine the label: that keeps
    the balance, and no few rows take over. Rows with a value that a class never has get 0.

    Parameters
    ----------
    features, labels, task
        As for :func:`feature_usage`. A missing value is a level of its own.
    given : names of columns of ``features``, optional
        These keep their tie to the label, and the others lose only what they tell beyond them.
    seed : int
        Fixes the folds of the model of p(y | x), where counting will not do.

    Returns
    -------
    (n,) array
        With mean 1 over the rows that have a label. The others get 0.

    Warns
    -----
    OverlapWarning
        If rows get 0, or the weights are worth under a tenth of the rows or, being uneven, under 100.

    References
    ----------
    Makar et al. (2022), *Causally motivated shortcut removal using auxiliary labels*.

    Examples
    --------
    >>> import featrace as ft
    >>> stamp, labels = [0, 0, 0, 1, 0, 1, 1, 1] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> ft.balancing_weights({"stamp": stamp}, labels)[:4].round(2)
    array([0.67, 0.67, 0.67, 2.  ])
    """
    study = read_study(features, labels, given, None, task, plain_options(seed), tested=False)
    target, columns = Target(study), list(study.features.values())
    levels = target.levels(columns)
    if levels is None:
        profile, prior, chances = np.arange(study.n), target.prior, target.chances(columns)
    else:
        profile, counts = levels.codes, class_counts(levels, target.classes)
        prior = target.prior[np.unique(profile, return_index=True)[1]]
        chances = np.maximum(counts, 0.5) / counts.sum(axis=1, keepdims=True)
    ratios = prior / chances
    damping = np.minimum(MOST_SQUARED_WEIGHT / (prior * ratios).sum(axis=1), 1)[profile]
    weights = ratios[profile, target.classes.codes] * damping

    absent = {
        name: rows for name, column in study.features.items() if (rows := _one_sided(column, target)).any()
    }
    kept = ~np.any([*absent.values(), np.zeros(study.n, bool)], axis=0)
    if len(np.unique(target.classes.codes[kept])) < len(target.classes):
        warnings.warn(
            f"No weights can part {listed(absent)} from the label, which it determines. Collect rows in "
            "which the two disagree.",
            OverlapWarning,
            stacklevel=2,
        )
        return study.spread(weights / weights.mean())
    weights *= kept
    if not study.given and (levels is None or levels.ordered):
        weights = _with_equal_means(weights, columns, target.classes, damping * kept)
    # Each class keeps its share of the rows, whatever was left out or the model got wrong.
    weights *= (np.bincount(target.classes.codes) / np.bincount(target.classes.codes, weights))[
        target.classes.codes
    ]
    if problem := _too_few(weights, list(absent)):
        warnings.warn(problem, OverlapWarning, stacklevel=2)
    return study.spread(weights)


def _with_equal_means(
    weights: np.ndarray, columns: list[Column], classes: Levels, common: np.ndarray
) -> np.ndarray:
    """Ranges and fitted chances leave some trend. Tilt each class's weights until the features have their
    ``common`` means.
    """
    trends = np.hstack([trend_and_curves(column)[0] for column in columns])
    trends -= np.average(trends, axis=0, weights=common)
    tilted = weights.copy()
    for code in range(len(classes)):
        rows = np.flatnonzero((classes.codes == code) & (weights > 0))
        tilted[rows] = _tilted(np.log(weights[rows]), trends[rows])
    return tilted


def _tilted(logs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The nearest weights under which ``values`` have means near 0. Few rows are tilted less, as is all noise
    there.
    """
    ridge = 2 / len(logs) + 0.002

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        exponents = logs + values @ slopes
        return logsumexp(exponents) + ridge * slopes @ slopes / 2, softmax(
            exponents
        ) @ values + ridge * slopes

    return softmax(
        logs + values @ minimize(objective, np.zeros(values.shape[1]), method="L-BFGS-B", jac=True).x
    )


def _one_sided(column: Column, target: Target) -> np.ndarray:
    """The rows whose level is missing in a good part of the classes, and not by chance."""
    if not is_discrete(column):
        return np.zeros(len(column.values), bool)
    levels = levels_of(column, 0)
    expected = np.column_stack([np.bincount(levels.codes, chances) for chances in target.prior.T])
    lacking = (expected * (class_counts(levels, target.classes) == 0)).sum(axis=1)
    return (
        lacking >= np.maximum(SURELY_ABSENT, 0.3 * np.bincount(levels.codes) * (len(target.classes) > 2))
    )[levels.codes]


def _too_few(weights: np.ndarray, one_sided: list[Name]) -> str:
    n = len(weights)
    effective = n**2 / (weights @ weights)
    if one_sided:
        return (
            f"{np.count_nonzero(weights == 0):,} of {n:,} rows get the weight 0, since some class never has "
            f"their value of {listed(one_sided)}. The model then learns nothing about such rows: "
            "DependencePenalty can use them."
        )
    if effective < max(FEW_ROWS_SHARE * n, min(FEW_ROWS, n / 2)):
        return (
            f"Few rows carry these weights: the {n:,} are worth {effective:,.0f}. A model may learn those by "
            "heart. Collect more rows in which features and label disagree, or balance fewer features."
        )
    return ""
