"""How likely each class is, given some columns: by counting, or else by a model."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featrace.base.arguments import stream
from featrace.costs.levels import Levels, crossed, is_discrete, levels_of
from featrace.independence.variables import normal_quantiles
from featrace.inputs.columns import Column

FOLDS = 5
ROWS_PER_COUNT = 5  # combinations of levels and classes are counted if they have this many rows on average
MOST_IN_SMALL = 0.03  # of the rows; many rare flags make small combinations, which lack a class by chance
MOST_FITTED_ROWS = 20_000
MOST_CLASSES_FOR_TREES = 12  # each class has trees of its own
FLOOR = 1e-6


def countable(columns: Sequence[Column], classes: Levels) -> Levels | None:
    """The columns' combinations, where those are few enough to count the classes in."""
    if not all(map(is_discrete, columns)):
        return None
    n = len(classes.codes)
    levels = crossed([levels_of(c, 0) for c in columns]) if columns else Levels(np.zeros(n, int), ["all"])
    rows, needed = np.bincount(levels.codes), len(classes) * ROWS_PER_COUNT
    enough = len(levels) * needed <= n and rows[rows < needed].sum() <= MOST_IN_SMALL * n
    return levels if len(columns) < 2 or enough else None


def class_counts(levels: Levels, classes: Levels) -> np.ndarray:
    """(levels, classes)."""
    size = len(levels) * len(classes)
    return np.bincount(levels.codes * len(classes) + classes.codes, minlength=size).reshape(len(levels), -1)


def class_chances(columns: Sequence[Column], classes: Levels, units: np.ndarray, seed: int) -> np.ndarray:
    """(n, classes). Rows with the same number in ``units`` stay in one fold."""
    if (levels := countable(columns, classes)) is not None:
        counts = class_counts(levels, classes)
        shares = counts / counts.sum(axis=1, keepdims=True)
        return shares[levels.codes] if columns else np.broadcast_to(shares, (len(units), len(classes)))
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    folds = _folds(classes.codes, units, seed)
    additive = sparse.hstack([curves(column) for column in columns], format="csr")
    fits = [_out_of_fold(LogisticRegression(C=3, max_iter=100), additive, classes, folds, seed)]
    if len(columns) > 1 and len(classes) <= MOST_CLASSES_FOR_TREES:  # for columns that only tell together
        trees = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=50,
            max_leaf_nodes=8,
            min_samples_leaf=10,
            l2_regularization=5,
            early_stopping=False,
        )
        ranks = np.column_stack([pd.Series(np.where(c.missing, -np.inf, c.values)).rank() for c in columns])
        fits.append(_out_of_fold(trees.set_params(random_state=seed), ranks, classes, folds, seed))
    best = np.argmax([np.log(chances[np.arange(len(folds)), classes.codes]).sum() for chances in fits])
    if best == 0:
        return fits[0]
    # Trees from other rows put the rows beside a sharp border on its wrong side, which shrinks a cost. Trees
    # from all rows have no such bias, but give noisier weights.
    everyone = np.arange(len(folds))
    return (fits[1] + _chances(trees, ranks, classes, everyone, everyone, seed)) / 2


def curves(column: Column) -> sparse.csr_array:
    """Indicators of the levels, or a spline in the normal quantiles with an indicator of missing values."""
    n = len(column.values)
    if is_discrete(column):
        return sparse.csr_array((np.ones(n), (np.arange(n), levels_of(column, 0).codes)))
    return sparse.csr_array(np.column_stack([smooth_basis(column, 5), column.missing]))


def smooth_basis(column: Column, knots: int) -> np.ndarray:
    """(n, functions): the normal quantiles of the ranks, and a broken line in them. Missing rows get 0."""
    known = ~column.missing
    quantiles = normal_quantiles(column.values[known])[:, None]
    corners, width = np.linspace(-2, 2, knots, retstep=True)
    basis = np.zeros((len(known), 1 + knots))
    basis[known] = np.hstack([quantiles, np.maximum(1 - np.abs(quantiles.clip(-2, 2) - corners) / width, 0)])
    return basis


def _folds(classes: np.ndarray, units: np.ndarray, seed: int) -> np.ndarray:
    """Units are dealt out class by class, so that every fold has the same shares."""
    first = np.unique(units, return_index=True)[1]
    order = np.lexsort((stream(seed, "folds").random(len(first)), classes[first]))
    return (np.argsort(order) % FOLDS)[units]


def _out_of_fold(model: Any, inputs: Any, classes: Levels, folds: np.ndarray, seed: int) -> np.ndarray:
    chances = np.empty((len(folds), len(classes)))
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        chances[test] = _chances(model, inputs, classes, train, test, seed)
    return chances


def _chances(
    model: Any, inputs: Any, classes: Levels, train: np.ndarray, test: np.ndarray, seed: int
) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning

    train = stream(seed, "fitted rows").permutation(train)[:MOST_FITTED_ROWS]
    chances, seen = np.full((len(test), len(classes)), FLOOR), np.unique(classes.codes[train])
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # they only sort rows
            model.fit(inputs[train], classes.codes[train])
        chances[:, seen] += model.predict_proba(inputs[test])
    return chances / chances.sum(axis=1, keepdims=True)
