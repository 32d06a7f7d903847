"""Each metric as a mean over rows, so that weights change it by one weighted sum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast, get_args

import numpy as np

from featrace.base.arguments import check_choice
from featrace.costs.answers import Answers, NoMetricError
from featrace.costs.levels import Levels
from featrace.inputs.columns import Column
from featrace.typing import Metric

METRICS: tuple[Metric, ...] = get_args(Metric)
OF_REGRESSION = ("absolute_error", "squared_error")
LOSSES = ("log_loss", *OF_REGRESSION)  # lower is better
TITLES = {metric: metric.replace("_", " ") for metric in METRICS} | {"roc_auc": "ROC AUC"}
FEW_CLASSES = 20
RARE_CLASS = 0.4  # of an even share, so under 20% of the rows where there are two classes
_SHORT = {"auc": "roc_auc", "mae": "absolute_error", "mse": "squared_error"}


@dataclass(frozen=True, eq=False)
class Terms:
    """The rows' terms in a metric at some steps. ``under(weights)`` is (n, steps), with None for no weights.

    Their weighted mean is the metric, times the ``copies`` in which each pair of rows counts. ``ceiling`` is
    the largest term that a row of each class can have, and ``balanced`` says that class sizes do not matter.
    """

    under: Callable[[np.ndarray | None], np.ndarray]
    ceiling: np.ndarray
    balanced: bool = False
    copies: int = 1

    @cached_property
    def plain(self) -> np.ndarray:
        return self.under(None)

    @cached_property
    def metric(self) -> np.ndarray:
        return self.plain.mean(axis=0) / self.copies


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


def titles(metric: Metric) -> tuple[str, str]:
    """Of what a harm is measured in, and of what a cost is."""
    return TITLES[metric] if metric in OF_REGRESSION else "accuracy", TITLES[metric]


def default_metric(label: Column, answers: Answers) -> Metric:
    """Accuracy hardly moves when a rare class is ruined, so uneven classes get another metric."""
    if answers.log_odds is None:
        return "absolute_error"
    if answers.ranks:
        return "roc_auc"
    shares = np.bincount(label.values.astype(int)) / len(label.values)
    has_rare_class = len(shares) <= FEW_CLASSES and shares.min() * len(shares) < RARE_CLASS
    if len(shares) == 1 or not (has_rare_class or shares.max() > 1 - RARE_CLASS / 2):
        return "accuracy"
    has_scores = np.isfinite(answers.log_odds).any() and (len(shares) == 2 or answers.class_log_odds)
    return "roc_auc" if has_scores else "balanced_accuracy"


def per_row(metric: Metric, answers: Answers, steps: np.ndarray) -> np.ndarray:
    """(n, steps): each row's loss, or else whether it is correct."""
    if answers.errors is not None:
        values = np.abs(answers.errors[steps]) ** (1 + (metric == "squared_error"))
    else:
        assert answers.log_odds is not None and answers.correct is not None
        with np.errstate(invalid="ignore"):
            values = (
                np.logaddexp(0, -answers.log_odds[steps]) if metric == "log_loss" else answers.correct[steps]
            )
    return np.ascontiguousarray(values.T, float)


class RowErrors:
    """What a harm is measured in, as (n, steps) ``values``: 1 for a wrong class, or a regression's loss."""

    def __init__(self, metric: Metric, answers: Answers, steps: np.ndarray) -> None:
        self.binary, self.power = answers.errors is None, 1 + (metric == "squared_error")
        self.values = (
            1 - per_row("accuracy", answers, steps) if self.binary else per_row(metric, answers, steps)
        )
        self._answers, self._steps = answers, steps

    @cached_property
    def scores(self) -> np.ndarray:
        """The signed errors, or the true class's log-odds, with infinite ones just beyond the others."""
        scores = self._answers.log_odds if self.binary else self._answers.errors
        assert scores is not None
        scores = np.ascontiguousarray(scores[self._steps].T, float)
        largest = np.where(np.isfinite(scores), np.abs(scores), 0).max(axis=0)
        limit = largest + (largest > 0)
        return scores.clip(-limit, limit)

    @cached_property
    def scored(self) -> np.ndarray:
        """(steps,): whether the model gave scores, and not only classes."""
        return np.count_nonzero(self.scores, axis=0) > 0


def why_unknown(metric: Metric, answers: Answers, step: int) -> str:
    """Why the step at this place has no metric, or ""."""
    if reason := answers.why_withheld(metric):
        return reason
    values = per_row("log_loss" if metric == "roc_auc" else metric, answers, np.array([step]))
    if np.isnan(values).any():
        return "the predictions hold NaN, or were not kept"
    if metric in LOSSES and np.isinf(values).any():
        return f"the {TITLES[metric]} is infinite, as for a true class with a probability of 0"
    return ""


def terms_of(metric: Metric, answers: Answers, steps: np.ndarray, classes: Levels) -> Terms:
    shares = np.bincount(classes.codes) / len(classes.codes)
    if metric == "roc_auc" and len(shares) == 1:
        return Terms(lambda _: np.full((len(classes.codes), len(steps)), np.nan), shares)
    if metric == "roc_auc":
        return _auc_terms(answers, steps, classes.codes, shares)
    values = per_row(metric, answers, steps)
    if metric == "balanced_accuracy":
        ceiling = 1 / (len(shares) * shares)
        values *= ceiling[classes.codes, None]
        return Terms(lambda _: values, ceiling, balanced=True)
    return Terms(lambda _: values, np.full(len(shares), np.inf if metric in LOSSES else 1.0))


def _auc_terms(answers: Answers, steps: np.ndarray, classes: np.ndarray, shares: np.ndarray) -> Terms:
    """A row's term is the share of the other side that it is ordered rightly against. Ties count half.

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
        terms = np.zeros((len(steps), len(classes)))
        for term, by_class in zip(terms, places, strict=True):
            for place in by_class:
                held = np.bincount(place, weights, 2 * (place.max() // 2 + 1)).reshape(-1, 2).T
                totals = held.sum(axis=1, keepdims=True)
                below = (held.cumsum(axis=1) - held / 2) / totals
                term += (np.array([1 - below[1], below[0]]) * len(classes) / totals).T.ravel()[place]
        return np.ascontiguousarray(terms.T / len(positives))

    sides = [np.where(np.arange(len(shares)) == c, 1 / shares[c], 1 / (1 - shares[c])) for c in positives]
    return Terms(under, np.mean(sides, axis=0), balanced=True, copies=2)
