"""Each metric as a mean over rows, so that weights change it by one weighted sum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast, get_args

import numpy as np

from featrace.base.arguments import check_choice
from featrace.costs.answers import Answers, NoMetricError
from featrace.costs.levels import Levels
from featrace.typing import Metric

METRICS: tuple[Metric, ...] = get_args(Metric)
OF_REGRESSION = ("absolute_error", "squared_error")
LOSSES = ("log_loss", *OF_REGRESSION)  # lower is better
TITLES = {metric: metric.replace("_", " ") for metric in METRICS} | {"roc_auc": "ROC AUC"}
_SHORT = {"auc": "roc_auc", "mae": "absolute_error", "mse": "squared_error"}


@dataclass(frozen=True, eq=False)
class Parts:
    """The rows' parts in a metric at some steps. ``under(weights)`` is (n, steps), with None for no weights.

    Their weighted mean is the metric, times the ``copies`` in which each pair of rows counts. ``ceiling`` is
    the largest part that a row of each class can have, and ``balanced`` says that class sizes do not matter.
    """

    under: Callable[[np.ndarray | None], np.ndarray]
    ceiling: np.ndarray
    balanced: bool = False
    copies: int = 1


def read_metric(metric: object) -> Metric | None:
    if metric is None:
        return None
    name = metric.lower().replace(" ", "_").removeprefix("mean_") if isinstance(metric, str) else metric
    name = _SHORT.get(name, name) if isinstance(name, str) else name
    check_choice("metric", name, METRICS)
    return cast(Metric, name)


def metric_for(metric: object, *, regression: bool) -> Metric:
    """The metric that was asked for, or the task's usual one."""
    name = read_metric(metric) or ("absolute_error" if regression else "accuracy")
    if (name in OF_REGRESSION) != regression:
        labels, task = ("numbers", "classification") if regression else ("classes", "regression")
        raise ValueError(
            f"The labels are read as {labels}, which have no {TITLES[name]}. Pass task={task!r}."
        )
    return name


def per_row(metric: Metric, answers: Answers, steps: np.ndarray) -> np.ndarray:
    """(n, steps): each row's loss, or else whether it is correct. One class alone has no ROC AUC."""
    if answers.errors is not None:
        values = np.abs(answers.errors[steps]) ** (1 + (metric == "squared_error"))
    else:
        assert answers.log_odds is not None and answers.correct is not None
        with np.errstate(invalid="ignore"):
            values = (
                np.logaddexp(0, -answers.log_odds[steps]) if metric == "log_loss" else answers.correct[steps]
            )
    return np.ascontiguousarray(values.T, float)


def why_unknown(metric: Metric, answers: Answers, step: int) -> str:
    """Why the step at this place has no metric, or ""."""
    values = per_row(metric, answers, np.array([step]))
    if np.isnan(values).any():
        return "the predictions hold NaN, or were not kept"
    if np.isinf(values).any():
        return f"the {TITLES[metric]} is infinite, as for a true class with a probability of 0"
    return ""


def parts_of(metric: Metric, answers: Answers, steps: np.ndarray, classes: Levels) -> Parts:
    shares = np.bincount(classes.codes) / len(classes.codes)
    if metric == "roc_auc":
        return _auc_parts(answers, steps, classes.codes, shares)
    values = per_row(metric, answers, steps)
    if metric == "balanced_accuracy":
        ceiling = 1 / (len(shares) * shares)
        values *= ceiling[classes.codes, None]
        return Parts(lambda _: values, ceiling, balanced=True)
    return Parts(lambda _: values, np.full(len(shares), np.inf if metric in LOSSES else 1.0))


def _auc_parts(answers: Answers, steps: np.ndarray, classes: np.ndarray, shares: np.ndarray) -> Parts:
    """A row's part is the share of the other side that it is ordered rightly against. Ties count half.

    With more than two classes it is the mean over the classes, each against the rest.
    """
    assert answers.log_odds is not None
    if len(shares) == 2:
        positives = [1]
        columns = [np.where(classes == 1, odds, -odds)[None] for odds in answers.log_odds[steps]]
    elif answers.class_log_odds is None:
        raise NoMetricError(
            "With more than two classes, roc_auc needs every class's column. Use featrace.reliance."
        )
    else:
        positives, columns = list(range(len(shares))), [answers.class_log_odds(step).T for step in steps]
    # Each row's place among the distinct values, and its side, as one index.
    places = [
        [
            2 * np.unique(column, return_inverse=True)[1] + (classes == c)
            for c, column in zip(positives, step, strict=True)
        ]
        for step in columns
    ]

    def under(weights: np.ndarray | None) -> np.ndarray:
        parts = np.zeros((len(steps), len(classes)))
        for part, by_class in zip(parts, places, strict=True):
            for place in by_class:
                held = np.bincount(place, weights, 2 * (place.max() // 2 + 1)).reshape(-1, 2).T
                totals = held.sum(axis=1, keepdims=True)
                below = (held.cumsum(axis=1) - held / 2) / totals
                part += (np.array([1 - below[1], below[0]]) * len(classes) / totals).T.ravel()[place]
        return np.ascontiguousarray(parts.T / len(positives))

    sides = [np.where(np.arange(len(shares)) == c, 1 / shares[c], 1 / (1 - shares[c])) for c in positives]
    return Parts(under, np.mean(sides, axis=0), balanced=True, copies=2)
