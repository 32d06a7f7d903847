"""What :func:`featrace.intervention` measured, as a table and in words."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featrace.costs.metrics import LOSSES, OF_REGRESSION, TITLES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHARE, MEAN_OUTPUT = "share of predictions", "mean prediction"  # the scores where there are no labels


class Intervention:
    """What each edit did. :func:`intervention` makes one, and printing it gives a few sentences per edit.

    Attributes
    ----------
    metric : str
        What the scores are.
    notes : list of str
        On rows that were left out.
    """

    def __init__(self, table: pd.DataFrame, metric: str, threshold: float | None, notes: list[str]) -> None:
        self._table, self.metric, self._threshold, self.notes = table, metric, threshold, notes

    def to_frame(self) -> pd.DataFrame:
        """For each edit, a row per class and a last one for ``"all"``.

        ``score_before``, ``score_after`` and ``score_control`` are the metric on those ``n`` rows. For one
        class, that is the share that the model gets right, unless the metric is a loss. ``change`` is the
        score after the edit less the control's, or else less the score before. It has the 95% interval
        ``change_low`` to ``change_high``, and a ``pvalue``. ``flipped`` is the share of the rows whose
        predicted class differs from the one before. ``shift`` is like ``change``, for the probability of the
        true class or for a predicted amount, so it also shows what flips no decision.

        Without labels, a class's score is the share of all rows that are predicted as it, and ``flipped``
        counts among those that were. The score of ``"all"`` is the share of the predictions that stay. For a
        single column of numbers it is their mean, and ``flipped`` is the share that cross 0, or 0.5 if all
        lie within 0 and 1.
        """
        return self._table.copy()

    def sentences(self) -> list[str]:
        """Each edit in words. They name the class that is hit hardest, if any is beyond doubt."""
        return [self._in_words(rows) for _, rows in self._table.groupby("edit", sort=False)]

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """The scores before and after each edit, with the change beside them.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. The default is a new figure.
        """
        from featrace.viz.intervention_figure import plot_intervention  # matplotlib is slow to load

        title = TITLES.get(self.metric, self.metric)
        if self.metric in ("balanced_accuracy", "roc_auc"):
            title = f"share right in a class; {title} in all"
        return plot_intervention(
            self._table, title, are_shares=self.metric not in (*LOSSES, MEAN_OUTPUT), ax=ax
        )

    def __repr__(self) -> str:
        return "\n".join([*self.sentences(), *(f"Note: {note}" for note in self.notes)])

    def _in_words(self, rows: pd.DataFrame) -> str:
        *classes, whole = rows.itertuples()
        title = TITLES.get(self.metric, self.metric)
        # The class is chosen among many, so it must pass a test that allows for them all.
        clear = [row for row in classes if row.pvalue * len(classes) < 0.05 or len(classes) == 1]
        clauses = []
        if clear:
            sign = 1 if self.metric in (*LOSSES, SHARE) else -1
            row = max(clear, key=lambda row: (sign * row.change > 0, abs(row.change)))
            score = title if self.metric in (*LOSSES, MEAN_OUTPUT) else "share right"
            subject = f"the {score} in class {row.label!r}"
            subject = f"the share predicted as {row.label!r}" if self.metric == SHARE else subject
            clauses.append(self._course(subject, row))
        if self.metric != SHARE and len(classes) != 1:
            clauses.append(self._course(f"the {title}" + " over all classes" * bool(classes), whole))
        if self.metric in OF_REGRESSION:
            shift = _with_interval(
                whole.shift, whole.shift_low, whole.shift_high, _digits(whole.shift_low, whole.shift_high)
            )
            clauses.append(f"the predictions move by {shift} on average")
        if self.metric == SHARE and not clear:
            clauses.append("no class is clearly predicted more or less often")
        if not np.isnan(whole.flipped):
            flip = "decisions flip" if self._threshold is None else f"predictions cross {self._threshold}"
            clauses.append(f"{round(whole.flipped * whole.n):,} of {whole.n:,} {flip} ({whole.flipped:.0%})")
        first, *others = clauses
        opening = "With the edit" if whole.edit == "edit" else f"With {whole.edit!r}"
        return " ".join([f"{opening}, {first}.", *(f"{each[0].upper()}{each[1:]}." for each in others)])

    def _course(self, subject: str, row: Any) -> str:
        in_units = self.metric in (*OF_REGRESSION, MEAN_OUTPUT)
        digits = _digits(row.score_before, row.score_after) if in_units else 2 + (0 < abs(row.change) < 0.02)
        before, after, control = (
            f"{score:z,.{digits}f}" for score in (row.score_before, row.score_after, row.score_control)
        )
        course = f"stays at {before}" if before == after else f"goes from {before} to {after}"
        change = _with_interval(row.change, row.change_low, row.change_high, digits)
        if np.isnan(row.score_control):
            return f"{subject} {course}, a change of {change}"
        return f"{subject} {course}, against {control} with the control: a change of {change} beyond it"


def _digits(*numbers: float) -> int:
    """The decimals that give the largest of some numbers three digits."""
    largest = max((abs(number) for number in numbers if np.isfinite(number)), default=0)
    return int(np.clip(2 - np.log10(largest) // 1, 0, 12)) if largest else 2


def _with_interval(value: float, low: float, high: float, digits: int) -> str:
    value_text, low_text, high_text = (f"{number:+z,.{digits}f}" for number in (value, low, high))
    return f"{value_text} (95% interval {low_text} to {high_text})"
