"""The features as columns that are uncorrelated with the label and with each other.

Outputs that are independent of the features, given the label, have no covariance with any of these columns.
They are made once, from all training rows, so a batch may be small and may lack a class.
"""

import warnings
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

import numpy as np
from scipy import sparse

from featrace.base.messages import listed
from featrace.costs.levels import Levels, is_discrete, levels_of
from featrace.costs.propensity import smooth_basis
from featrace.inputs.columns import Column
from featrace.typing import Name

KNOTS = 4
MOST_LEVELS = 100  # rarer categories count as one
# Each column adds noise to the gradient, so the rarer kinds of dependence count for less than a trend.
CURVE_WEIGHT, BY_CLASS_WEIGHT = 0.4, 0.7
MOST_COLUMNS_BY_CLASS, MOST_BOOST = 100, 6
# So many columns are decorrelated at a time, since that takes time in their cube. What two such batches share
# is pushed against twice.
MOST_DECORRELATED = 200
TREND_RIDGE, CURVE_RIDGE = 0.001, 0.2


class OverlapWarning(UserWarning):
    """The features nearly determine the label, so that few rows, or none, can tell the two apart."""


def away_basis(features: Mapping[Name, Column], label: Column, classes: Levels) -> np.ndarray:
    """(n, columns): trends, levels and gaps, then curves, then how the classes differ in those."""
    columns = {
        name: [beyond_label(values, label, classes) for values in trend_and_curves(column)]
        for name, column in features.items()
    }
    _warn_of_fixed({name: trend for name, (trend, _) in columns.items()})
    widths = np.cumsum([trend.shape[1] + curve.shape[1] for trend, curve in columns.values()])
    batches = groupby(zip((widths - 1) // MOST_DECORRELATED, columns.values(), strict=True), itemgetter(0))
    basis = np.hstack([_decorrelated([each for _, each in batch]) for _, batch in batches])
    if label.categorical and len(classes) * basis.shape[1] <= MOST_COLUMNS_BY_CLASS:
        # Without these, a dependence could hide behind opposite signs in two classes.
        # A small class's are scaled up, or closing a large class's gap would reverse the small one's.
        variation = np.bincount(classes.codes, (basis**2).sum(axis=1)) + 1e-9
        boosts = np.minimum(variation.max() // variation, MOST_BOOST)
        split = np.hstack(
            [boost * basis * (classes.codes == code)[:, None] for code, boost in enumerate(boosts)]
        )
        basis = np.hstack([basis, BY_CLASS_WEIGHT * beyond(split, basis)])
    return basis.astype(np.float32)


def _decorrelated(features: list[list[np.ndarray]]) -> np.ndarray:
    trends = whitened(np.hstack([trend for trend, _ in features]))
    curves = np.hstack([curve for _, curve in features])
    return np.hstack([trends, CURVE_WEIGHT * whitened(beyond(curves, trends))]) if curves.size else trends


def toward_basis(
    features: Mapping[Name, Column], label: Column, classes: Levels
) -> tuple[np.ndarray, np.ndarray]:
    """(n, columns) and (columns, classes), or (columns, 1) for a regression.

    Their product is what a linear discriminant makes of the features, within classes and with variance 1. A
    pull toward any dependence could as well teach that asymmetry speaks against melanoma.
    """
    within, between, ridges = {}, [], []
    for name, column in features.items():
        trend, curve = trend_and_curves(column)
        values, known = np.hstack([trend, curve]), ~column.missing[:, None]
        values -= (known * values).sum(axis=0) / max(known.sum(), 1)
        within[name] = beyond_label(values, label, classes, known)
        between.append(_class_means(values, classes, known))
        ridges += [TREND_RIDGE] * trend.shape[1] + [CURVE_RIDGE] * curve.shape[1]
    _warn_of_fixed(within)
    basis, means = np.hstack([*within.values()]), np.hstack(between).T
    means -= means.mean(axis=1, keepdims=True)
    if not label.categorical:
        means = means @ _class_means(label.values[:, None], classes)
    if np.abs(means).max() < 1e-9:  # as in a balanced design, where no way is the label's: take rising values
        means[:] = np.arange(means.shape[1]) - (means.shape[1] - 1) / 2 if label.categorical else 1
        means *= np.linspace(1, 2, len(means))[:, None] * (np.array(ridges) == TREND_RIDGE)[:, None]
    covariance = basis.T @ basis / len(basis)
    slopes = np.linalg.solve(covariance + np.diag(ridges), means)
    slopes /= np.sqrt(max((slopes * (covariance @ slopes)).sum(), 1e-30))
    return basis.astype(np.float32), slopes.astype(np.float32)


def _warn_of_fixed(within: Mapping[Name, np.ndarray]) -> None:
    if fixed := [name for name, values in within.items() if np.abs(values).max() < 1e-6]:
        warnings.warn(
            f"The penalty cannot act on {listed(fixed)}: it never varies among rows with the same label.",
            OverlapWarning,
            stacklevel=4,
        )


def trend_and_curves(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """A number's trend with its gaps, and its curves. A category has an indicator for each level."""
    n = len(column.values)
    if not is_discrete(column):
        smooth = smooth_basis(column, KNOTS)
        return np.column_stack([smooth[:, 0], column.missing]), smooth[:, 1:]
    codes = levels_of(column, 0).codes
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
    return (codes[:, None] == commonest).astype(float), np.zeros((n, 0))


def _class_means(values: np.ndarray, classes: Levels, counted: np.ndarray | None = None) -> np.ndarray:
    """(classes, columns), over all rows or those in which ``counted`` (n, 1) is true."""
    n = len(values)
    shares = np.ones(n, values.dtype) if counted is None else counted[:, 0].astype(values.dtype)
    shares /= np.maximum(np.bincount(classes.codes, shares), 1)[classes.codes]
    return sparse.csc_array((shares, classes.codes, np.arange(n + 1)), (len(classes), n)) @ values


def beyond_label(
    values: np.ndarray, label: Column, classes: Levels, counted: np.ndarray | None = None
) -> np.ndarray:
    """Less each class's mean, and 0 where not ``counted``. A regression also loses a line in the label."""

    def usual(each: np.ndarray) -> np.ndarray:
        return _class_means(each, classes, counted)[classes.codes]

    values = values - usual(values)
    if not label.categorical:
        line = label.values[:, None] - usual(label.values[:, None])
        values -= line * usual(line * values) / np.maximum(usual(line**2), 1e-300)
    return values if counted is None else values * counted


def beyond(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Less their regression on the ``others``."""
    return values - others @ np.linalg.lstsq(others.T @ others, others.T @ values)[0]


def whitening(values: np.ndarray) -> np.ndarray:
    """The matrix that gives unit variances, apart from the directions in which only a few rows vary."""
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    kept = variances > 1e-9
    return directions[:, kept] / np.sqrt(variances[kept] + 8 / len(values))


def whitened(values: np.ndarray) -> np.ndarray:
    return values @ whitening(values)
