"""Whom a feature harms, and what it costs: :func:`reliance` and its result."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featrace.costs.answers import Answers, answers_of_run
from featrace.costs.metrics import OF_REGRESSION, RowErrors, default_metric, metric_for, read_metric, titles
from featrace.costs.pricing import Pricing, Together
from featrace.costs.sentences import digits, in_words
from featrace.inputs.run import read_predictions, step_place
from featrace.inputs.study import column_choice, plain_options
from featrace.typing import Features, Metric, Names, Predictions, Step, Task, Values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SENTENCES = 10
SUMMARY = [
    "feature",
    "harm",
    "harm_low",
    "harm_high",
    "harm_group",
    "harm_is_assumed",
    "cost",
    "cost_low",
    "cost_high",
    "sentence",
]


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
    """Whom does each feature harm, and what does it cost over all rows?

    The *harm* is how much worse the model does at the feature's worst level than on other rows of the same
    label. The *cost* is a what-if on these rows: they are weighted so that feature and label are unrelated,
    and the metric is taken again. Both belong to the model and the data together. A proxy of a shortcut has
    them too, and so has a feature that the model ought to use.

    Parameters
    ----------
    features
        In any form that :func:`feature_usage` takes. A missing value is a level of its own.
    predictions
        In any form that :func:`feature_usage` takes. With two classes, one column is the second class's
        logit, or its probability if all steps lie within 0 and 1.
    labels, steps, classes, task
        As for :func:`feature_usage`.
    metric : "accuracy", "balanced_accuracy", "roc_auc", "log_loss", "absolute_error" or "squared_error"
        Of the cost. The default is the accuracy, the ROC AUC where a class is rare (the balanced accuracy if
        there are no scores for it), and the absolute error for a regression.
    given : names of columns of ``features``, optional
        These keep their tie to the label, and a feature loses only what it tells beyond them. A harm compares
        rows that are alike in them.
    groups : (n,) ids, optional
        Rows with one id are not independent. All of them count, and the intervals allow for that.
    seed : int
        Fixes the folds of the model that joint features and ``given`` may need.
    together : names, a dict of title to names, or True for all features
        Also price these features jointly, as if none of them were related to the label.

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
    >>> table[["feature", "harm", "score", "score_without", "cost"]]
      feature  harm  score  score_without  cost
    0   stamp   1.0    0.9            0.5   0.4
    """
    if task == "auto" and (name := read_metric(metric)):
        task = "regression" if name in OF_REGRESSION else task
    options = plain_options(seed, classes)
    run = read_predictions(
        predictions,
        labels,
        options,
        features=features,
        steps=steps,
        given=given,
        groups=groups,
        task=task,
        tested=False,
    )
    return Reliance(Pricing(run.study, together), run.steps, answers_of_run(run), metric)


class Reliance:
    """Each feature's harm and cost, step by step. :func:`reliance` and :meth:`Usage.reliance` make one.

    Attributes
    ----------
    metric : str
    notes : list of str
        How the predictions were read, where that took a convention.
    """

    def __init__(self, pricing: Pricing, steps: np.ndarray, answers: Answers, metric: Metric | None) -> None:
        label = pricing.study.label
        self.metric = metric_for(metric or default_metric(label, answers), regression=not label.categorical)
        self.pricing, self.steps, self.answers, self.notes = pricing, steps, answers, list(answers.notes)
        self._table = pricing.table(self.metric, answers, steps)

    def to_frame(self) -> pd.DataFrame:
        """A row per step and feature.

        ``harm_group`` names a label and a level of the feature. ``harm_group_rate`` is the share of its rows
        that the model gets right, or a regression's mean error, and ``harm_others_rate`` the same for the
        label's other rows. ``harm`` is how much worse the first is. Its 95% interval ``harm_low`` to
        ``harm_high`` allows for choosing the worst among all groups and features, so a harm is shown where
        ``harm_low`` is above 0. Any other is shrunk toward 0. If the group has under five rows,
        ``harm_is_assumed``: the feature's effect is carried over from other labels, and ``harm_high`` allows
        for any result.

        ``score`` is the ``metric`` on these rows, and ``score_without`` on the same rows weighted so that the
        feature is unrelated to the label. ``cost`` is how much worse that is, with the 95% interval
        ``cost_low`` to ``cost_high``. The weights leave ``effective_rows`` of the rows.

        Where some class never has some value of the feature, ``reason`` says so, and the limits allow for any
        result on the rows that are absent. If those matter much, the cost is NaN and the limits are its
        bounds.
        """
        return self._table.copy()

    def summary(self, step: Step | None = None, *, full: bool = False) -> pd.DataFrame:
        """The harms and costs at one step, each with a ``sentence``. The surest large harm comes first.

        Harms that are shown rank by their lower limit, so a wide estimate does not beat a sure one. Next come
        the features with a cost above zero and those whose harm the data cannot tell, and then the rest.

        Parameters
        ----------
        step : optional
            One of the result's steps. The default is the last.
        full : bool
            Include all the columns of :meth:`to_frame`.
        """
        count = len(self.pricing.sets)
        rows = self._table.iloc[step_place(self.steps, step) * count :][:count]
        rows = rows.iloc[ranking(rows)].reset_index(drop=True)
        rows = rows.assign(sentence=[self._sentence(row) for row in rows.itertuples()])
        return rows if full else rows[SUMMARY]

    def by_class(self, step: Step | None = None, *, features: Names | None = None) -> pd.DataFrame:
        """A row per feature, class and level (or range) of the feature, at one step.

        ``rate`` is the share of those ``n`` rows that the model gets right, or for a regression their mean
        error, with a 95% interval. These are plain rates, whatever is ``given``.

        Parameters
        ----------
        step : optional
            One of the result's steps. The default is the last.
        features : names, optional
            The default is all of them.
        """
        errors, tables = RowErrors(self.metric, self.answers, np.array([step_place(self.steps, step)])), []
        for name in column_choice(features, self.pricing.sets, "features") or self.pricing.sets:
            table = pd.DataFrame({"feature": name, **self.pricing.priced(name).subgroups.rates(errors)})
            by_name = self.pricing.study.label.categorical and table["class"].map(type).nunique() == 1
            tables.append(table.sort_values("class", kind="stable") if by_name else table)
        return pd.concat(tables, ignore_index=True)

    def plot(self, step: Step | None = None, *, step_name: str = "step") -> "Figure":
        """The features' harms and costs at one step, and those of the first five over all steps.

        Parameters
        ----------
        step : optional
            One of the result's steps. The default is the last.
        step_name : str
            What a step is called, such as "epoch".
        """
        from featrace.viz.cost_figures import plot_reliance  # matplotlib is slow to load

        return plot_reliance(
            self.summary(step, full=True), self._table, titles(self.metric), step_name=step_name
        )

    def digits(self, score: float) -> int:
        """How many decimals to show beside this score. An error has the label's units."""
        return digits(score, self.metric)

    def _sentence(self, row: Any) -> str:
        subject = repr(row.feature) + " together" * (len(self.pricing.sets[row.feature]) > 1)
        return in_words(row, self.answers, subject)

    def __repr__(self) -> str:
        lines = self.summary()["sentence"].tolist()
        if len(lines) > MOST_SENTENCES:
            lines[MOST_SENTENCES:] = [f"{len(lines) - MOST_SENTENCES:,} more features rank below these."]
        heading = [f"At step {self.steps[-1]}:"] * (len(self.steps) > 1)
        return "\n".join([*heading, *lines, *(f"Note: {note}" for note in self.notes)])


def ranking(table: pd.DataFrame) -> np.ndarray:
    """The positions of one step's rows of :meth:`Reliance.to_frame`, in the order of the summary."""
    harm, low, high, cost_low = table[["harm", "harm_low", "harm_high", "cost_low"]].to_numpy(float).T
    evidence = np.nan_to_num(
        harm / np.maximum(harm - low, 1e-300), nan=-1
    )  # It passes 1 where a harm is shown.
    unknown = np.isnan(harm) & ~np.isnan(high)
    return np.lexsort([-evidence, ~unknown, -np.fmax(cost_low, 0), -np.fmax(low, 0)])
