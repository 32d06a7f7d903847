"""What would be lost if a feature stopped following the label: :func:`reliance` and its result."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featrace.costs.answers import Answers, class_log_odds, graded, read_answers, stacked
from featrace.costs.metrics import OF_REGRESSION, TITLES, metric_for, per_row, read_metric
from featrace.costs.pricing import Pricing, Together
from featrace.costs.subgroups import group_means
from featrace.inputs.predictions import all_scores, step_place
from featrace.inputs.run import read_run
from featrace.inputs.study import plain_options, read_study
from featrace.typing import Features, Metric, Names, Predictions, Step, Task, Values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SENTENCES = 10


def reliance(
    features: Features,
    predictions: Predictions,
    labels: Values,
    *,
    metric: Metric | None = None,
    steps: Values | None = None,
    given: Names | None = None,
    groups: Values | None = None,
    seed: int = 0,
    together: Together = None,
    classes: Values | None = None,
    task: Task = "auto",
) -> "Reliance":
    """How well would the model do if a feature no longer told anything about the label?

    Held-out rows are weighted so that feature and label are independent, and the metric is taken again. The
    difference is the feature's *cost*. It belongs to the model and the data together: a proxy of a shortcut
    has a cost too, and so has a feature that the model ought to use.

    Parameters
    ----------
    features, predictions, labels, steps, classes, task
        As for :func:`feature_usage`. A missing value is a level of its own. With two classes, one column of
        predictions is the second class's logit, or its probability if all steps lie within 0 and 1.
    metric : "accuracy", "balanced_accuracy", "roc_auc", "log_loss", "absolute_error" or "squared_error"
        The default is the accuracy, or for a regression the absolute error.
    given : names of columns of ``features``, optional
        These keep their tie to the label, and a feature loses only what it tells beyond them.
    groups : (n,) ids, optional
        Rows with one id are not independent. All of them count, and the intervals allow for that.
    seed : int
        Fixes the folds of the model that joint features and ``given`` may need.
    together : names, a dict of title to names, or True for all features
        Also price these features jointly, as if they stopped following the label at once.

    References
    ----------
    Makar et al. (2022), *Causally motivated shortcut removal using auxiliary labels*, train with such
    weights.

    Examples
    --------
    A model that only reads a stamp, which agrees with the label in nine rows of ten:

    >>> import featrace as ft
    >>> labels = [0] * 100 + [1] * 100
    >>> stamp = [0] * 90 + [1] * 10 + [0] * 10 + [1] * 90
    >>> table = ft.reliance({"stamp": stamp}, stamp, labels).to_frame()
    >>> table[["feature", "score", "score_without", "cost"]]
      feature  score  score_without  cost
    0   stamp    0.9            0.5   0.4
    """
    if task == "auto" and (name := read_metric(metric)):
        task = "regression" if name in OF_REGRESSION else task
    study = read_study(features, labels, given, groups, task, plain_options(seed, classes), tested=False)
    study, names, parts = read_run(predictions, steps, study)
    scores = all_scores(names, parts, study, each_class=False)
    answers = read_answers(
        study, scores, stacked([graded(p, study, s) for p, s in zip(parts, scores, strict=True)])
    )
    answers = replace(answers, notes=(*(text for text, _ in study.remarks), *answers.notes))
    answers = replace(answers, class_log_odds=lambda step: class_log_odds(parts[step], study, "predictions"))
    return Reliance(Pricing(study, together), names, answers, metric)


class Reliance:
    """What each feature costs, step by step. :func:`reliance` and :meth:`Usage.reliance` make one.

    Attributes
    ----------
    metric : str
    notes : list of str
        How the predictions were read, where that took a convention.
    """

    def __init__(self, pricing: Pricing, steps: np.ndarray, answers: Answers, metric: Metric | None) -> None:
        self.metric = metric_for(metric, regression=not pricing.study.label.categorical)
        self.pricing, self.steps, self.answers, self.notes = pricing, steps, answers, list(answers.notes)
        self._table = pricing.table(self.metric, answers, steps)

    def to_frame(self) -> pd.DataFrame:
        """A row per step and feature.

        ``score`` is the metric now, and ``score_without`` once the feature tells nothing about the label.
        ``cost`` is how much worse that is, with the 95% interval ``cost_low`` to ``cost_high``. The weights
        leave ``effective_rows`` of the rows. ``worst_group`` names the class and level on which the model
        does worst, with its accuracy (or its loss, if the metric is one) and an interval that allows for the
        choice.

        Where some class never has some value of the feature, ``reason`` says so, and the limits allow for any
        result on the rows that are absent. If those matter much, the cost is NaN and the limits are its
        bounds.
        """
        return self._table.copy()

    def summary(self, step: Step | None = None) -> pd.DataFrame:
        """The rows of one step, the costliest first, each with a ``sentence``.

        A feature that the data cannot price ranks by the most that it could cost.

        Parameters
        ----------
        step : optional
            One of the result's steps. The default is the last.
        """
        count = len(self.pricing.sets)
        rows = self._table.iloc[step_place(self.steps, step) * count :][:count]
        rows = rows.iloc[np.argsort(-rows["cost"].fillna(rows["cost_high"]).to_numpy(), kind="stable")]
        return rows.assign(sentence=[self._sentence(row) for row in rows.itertuples()]).reset_index(drop=True)

    def by_class(self, step: Step | None = None) -> pd.DataFrame:
        """A row per feature, class and level (or range) of the feature, at one step.

        ``rate`` is the share of those ``n`` rows that the model gets right, or for a regression their mean
        error, with a 95% interval. A cost near 0 can hide two gaps that cancel, and this table shows them.

        Parameters
        ----------
        step : optional
            One of the result's steps. The default is the last.
        """
        metric = self.metric if self.metric in OF_REGRESSION else "accuracy"
        values, tables = per_row(metric, self.answers, np.array([step_place(self.steps, step)])), []
        for name in self.pricing.sets:
            groups = self.pricing.priced(name).groups
            rate, low, high = group_means(groups, values, shares=metric == "accuracy")[..., 0]
            table = {
                "class": groups.labels,
                "level": pd.Series(groups.levels, dtype=object),
                "n": groups.rows,
            }
            table = pd.DataFrame({"feature": name, **table, "rate": rate, "rate_low": low, "rate_high": high})
            by_name = self.pricing.study.label.categorical and table["class"].map(type).nunique() == 1
            tables.append(table.sort_values("class", kind="stable") if by_name else table)
        return pd.concat(tables, ignore_index=True)

    def plot(self, step: Step | None = None, *, step_name: str = "step") -> "Figure":
        """The features ranked by cost at one step, and the costliest over all steps.

        Parameters
        ----------
        step : optional
            One of the result's steps. The default is the last.
        step_name : str
            What a step is called, such as "epoch".
        """
        from featrace.viz.cost_figures import plot_reliance  # matplotlib is slow to load

        return plot_reliance(self.summary(step), self._table, TITLES[self.metric], step_name=step_name)

    def digits(self, score: float) -> int:
        """How many decimals to show beside this score. An error has the label's units."""
        return (
            int(np.clip(2 - np.log10(score) // 1, 0, 12)) if self.metric in OF_REGRESSION and score > 0 else 2
        )

    def _sentence(self, row: Any) -> str:
        subject = repr(row.feature) + " together" * (len(self.pricing.sets[row.feature]) > 1)
        if np.isnan(row.cost_low):
            return f"The cost of {subject} is unknown: {row.reason}."
        digits = self.digits(row.score)
        numbers = row.score, row.score_without, row.cost_low, row.cost_high
        title, (now, then, low, high) = TITLES[self.metric], (f"{number:z,.{digits}f}" for number in numbers)
        if np.isnan(row.cost):
            bounds = (
                f"at least {low}, with no upper bound"
                if np.isinf(row.cost_high)
                else f"anything from {low} to {high}"
            )
            return f"The data cannot price {subject}: {row.reason}. Its cost in {title} is {bounds}."
        moves = "fall" if row.score_without < row.score else "rise"
        change = f"stay at {now}" if now == then else f"{moves} from {now} to {then}"
        caveat = f"; {row.reason}" if row.reason else ""
        return (
            f"If {subject} stopped following the label, {title} would {change} "
            f"(a cost of {low} to {high}{caveat})."
        )

    def __repr__(self) -> str:
        lines = self.summary()["sentence"].tolist()
        if len(lines) > MOST_SENTENCES:
            lines[MOST_SENTENCES:] = [f"{len(lines) - MOST_SENTENCES:,} more features rank below these."]
        heading = [f"At step {self.steps[-1]}:"] * (len(self.steps) > 1)
        return "\n".join([*heading, *lines, *(f"Note: {note}" for note in self.notes)])
