"""Row weights under which some features say nothing about the label."""

import warnings

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.base import BaseEstimator

from featrace.costs.estimate import sums
from featrace.costs.levels import Levels, described, is_discrete, levels_of
from featrace.costs.propensity import class_counts
from featrace.costs.reweighting import Target
from featrace.inputs.columns import Column
from featrace.steering import held_out
from featrace.steering.basis import OverlapWarning, trend_and_curves
from featrace.typing import Embeddings, Features, Name, Names, Task, Values

MOST_SQUARED_WEIGHT = 10  # on average at one value of the features
FEW_ROWS_SHARE, FEW_ROWS = 0.1, 100
SMALLEST_GROUP = 5
MOST_MODELLED_CLASSES = 50  # with more, a model of p(y | x) is slow and has few rows for each


def balancing_weights(
    features: Features,
    labels: Values,
    *,
    inputs: Embeddings | None = None,
    estimator: BaseEstimator | None = None,
    given: Names | None = None,
    groups: Values | None = None,
    classes: Values | None = None,
    task: Task = "auto",
    seed: int = 0,
) -> np.ndarray:
    """Weights for the training rows, under which all the features together say nothing about the label.

    A model that is trained with them gains nothing from the features. Pass them as scikit-learn's
    ``sample_weight``, to a weighted sampler, or multiply each row's loss by its own. They are
    p(y) / p(y | x), and lower for all classes alike where the features nearly determine the label: that keeps
    the balance, and no few rows take over. Rows with a value that a class never has get 0.

    Full balance suits a mark that has nothing to do with the task. Where a feature goes with real evidence,
    it can reverse a gap between groups. Features and labels alone cannot tell the two apart, so pass
    ``inputs`` if you have them.

    Parameters
    ----------
    features
        Of the training rows, in any form that :func:`feature_usage` takes. A missing value is a level of its
        own.
    labels, classes, task
        As for :func:`feature_usage`.
    groups
        As for :func:`repair`.
    inputs : embeddings or a table, optional
        With these, the weights are tried on held-out training rows. If they overshoot there, they are raised
        to the power below 1 at which they stop doing so.
    estimator : scikit-learn estimator, optional
        The model that they are tried with. The default is a linear one.
    given : names of columns of ``features``, optional
        These keep their tie to the label, and the others lose only what they tell beyond them.
    seed : int
        Fixes the folds.

    Returns
    -------
    (n,) array
        With mean 1 over the rows that have a label. The others get 0.

    Warns
    -----
    OverlapWarning
        If a class has under five rows at some value, which is no chance. Also if the weights are worth under
        a tenth of the rows or, being uneven, under 100.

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
    if inputs is None and estimator is not None:
        raise ValueError("estimator serves to try the weights, which takes inputs too.")
    target = held_out.read_target(features, labels, given, groups, classes, task, seed)
    study, columns = target.study, list(target.study.features.values())
    levels = target.levels(columns)
    weights, damping = _ratios(columns, levels, target)
    absent, problems = zip(*(_absent(*feature, target) for feature in study.features.items()), strict=True)
    kept = ~np.any(absent, axis=0)
    if np.bincount(target.classes.codes, kept).all():  # or else the features determine the label
        weights *= kept
        if not study.given and (levels is None or levels.ordered):
            weights = _with_equal_means(weights, columns, target.classes, damping * kept)
    if inputs is not None:
        weights = _keeping_shares(weights, target.classes) ** _safe_power(weights, inputs, estimator, target)
    weights = _keeping_shares(weights, target.classes)
    if problem := next(filter(None, problems), "") or _too_few(weights):
        zeros = np.count_nonzero(weights == 0)
        problem += f" {zeros:,} of {study.n:,} rows get the weight 0." * bool(zeros)
        warnings.warn(problem, OverlapWarning, stacklevel=2)
    return study.spread(weights)


def _ratios(columns: list[Column], levels: Levels | None, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """p(y) / p(y | x) times a damping that is the same for all classes, and that damping."""
    weights, damping, classes = np.ones(target.study.n), np.ones(target.study.n), target.classes
    rounds = [levels]
    if levels is None and len(classes) > MOST_MODELLED_CLASSES and not target.study.given:
        rounds = 2 * [target.levels([column]) for column in columns]  # each feature in turn, as in raking
    for each in rounds:
        if each is None:
            profile, prior, chances = np.arange(len(weights)), target.prior, target.chances(columns)
        else:
            profile, prior = each.codes, target.prior[np.unique(each.codes, return_index=True)[1]]
            cells = np.bincount(profile * len(classes) + classes.codes, weights, prior.size)
            counts = cells.reshape(prior.shape)
            chances = np.where(counts > 0, counts, 0.5) / counts.sum(axis=1, keepdims=True)
        ratios = prior / chances
        lowered = np.minimum(MOST_SQUARED_WEIGHT / (prior * ratios).sum(axis=1), 1)[profile]
        weights, damping = weights * ratios[profile, classes.codes] * lowered, damping * lowered
    return weights, damping


def _keeping_shares(weights: np.ndarray, classes: Levels) -> np.ndarray:
    """Each class keeps its share of the rows, whatever was left out or the model got wrong."""
    return weights * (np.bincount(classes.codes) / np.bincount(classes.codes, weights))[classes.codes]


def _safe_power(
    weights: np.ndarray, inputs: Embeddings, estimator: BaseEstimator | None, target: Target
) -> float:
    table, labels = held_out.labelled_rows(inputs, target.study)
    if estimator is None:
        table = held_out.encoder_for(table).fit_transform(table)
        estimator = held_out.linear_model(table.shape[1], target.study.label.categorical, class_weight=None)
    tried = (_keeping_shares(weights**power, target.classes) for power in (0, 0.5, 1))
    scores = [held_out.cross_fitted(estimator, table, labels, target, each)[1] for each in tried]
    return held_out.safe_strength(scores, labels, list(target.study.features.values()), target)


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
    """The nearest weights under which ``values`` have means near 0. Few rows are tilted less."""
    ridge = 2 / len(logs) + 0.002

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        exponents = logs + values @ slopes
        total = np.logaddexp.reduce(exponents)
        return total + ridge * slopes @ slopes / 2, np.exp(exponents - total) @ values + ridge * slopes

    best = minimize(objective, np.zeros(values.shape[1]), method="L-BFGS-B", jac=True)
    return softmax(logs + values @ best.x)


def _absent(name: Name, column: Column, target: Target) -> tuple[np.ndarray, str]:
    """The rows at a level that a class never has, and a sentence on a group that is too small to weigh.

    Of many classes, some lack each level. So those must stand for a good part of the level's rows.
    """
    levels, classes = levels_of(column, 4), target.classes
    counts, rows = class_counts(levels, classes), np.bincount(levels.codes)
    expected = sums(levels.codes, len(levels), target.prior)
    least = np.maximum(SMALLEST_GROUP, 0.3 * rows * (len(classes) > 2))
    never = ((expected * (counts == 0)).sum(axis=1) >= least) & is_discrete(column)
    unlikely = (counts < SMALLEST_GROUP) & (stats.poisson.cdf(counts, expected) < 0.01)
    lacking = expected * np.where(never[:, None], counts == 0, unlikely)
    lacking[lacking.sum(axis=1) < least] = 0
    if not lacking.any():
        return never[levels.codes], ""
    level, label = np.unravel_index(lacking.argmax(), lacking.shape)
    return never[levels.codes], (
        f"The label {classes.names[label]!r} has {counts[level, label] or 'none'} of the {rows[level]:,} "
        f"rows with {described([name], levels.names[level])}, and no weights can stand in for rows that are "
        "not there. repair and DependencePenalty need none, as long as the feature varies within some class."
    )


def _too_few(weights: np.ndarray) -> str:
    n = len(weights)
    effective = n**2 / (weights @ weights)
    if effective < max(FEW_ROWS_SHARE * n, min(FEW_ROWS, n / 2)):
        return (
            f"Few rows carry these weights: the {n:,} are worth {effective:,.0f}. A model may learn those by "
            "heart. Collect more rows in which features and label disagree, or balance fewer features."
        )
    return ""
