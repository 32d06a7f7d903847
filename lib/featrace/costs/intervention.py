"""Does the prediction change when just one thing is edited? :func:`intervention`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from featrace.costs.answers import answers_of_run
from featrace.costs.intervention_interval import MeanChange, mean_change
from featrace.costs.intervention_result import MEAN_OUTPUT, SHARE, Intervention
from featrace.costs.levels import classes_of
from featrace.costs.metrics import (
    LOSSES,
    OF_REGRESSION,
    metric_for,
    per_row,
    read_metric,
    terms_of,
    why_unknown,
)
from featrace.inputs.run import Run, read_alike
from featrace.inputs.study import Study, plain_options
from featrace.typing import Metric, Outputs, Task, Values


def intervention(
    before: Outputs,
    after: Outputs | Mapping[str, Outputs],
    labels: Values | None = None,
    *,
    control: Outputs | Mapping[str, Outputs] | None = None,
    groups: Values | None = None,
    classes: Values | None = None,
    metric: Metric | None = None,
    seed: int = 0,
    task: Task = "auto",
) -> Intervention:
    """Measure what an edit of the inputs does to the predictions.

    Paste a mark into some images, add a word to some texts or change a column, and predict again. Each row
    is compared with itself, so the edit is the cause of any change. This tells a shortcut from something
    that only goes along with one, which no test on unedited rows can.

    Parameters
    ----------
    before : (n,) or (n, classes)
        The predictions for the rows as they are, in any form that :func:`reliance` takes for one step.
    after : the same, or a dict of them by the name of each edit
        The predictions for the edited rows, in the same order.
    labels : (n,), optional
        The true classes or amounts, if the edit leaves them true. Without them, the result says how often
        each class is predicted, or how far a single column of numbers moves.
    control : the same as ``after``, optional
        The predictions after a harmless edit of the same kind, such as a skin-coloured patch for a sticker.
        Any edit disturbs a model a little, so the change is then measured beyond the control's.
    groups : (n,) ids, optional
        Rows with one id are not independent, as the images of one patient. The intervals allow for that.
    classes, task
        As for :func:`feature_usage`.
    metric : optional
        One of those of :func:`reliance`. The default is the accuracy, or for a regression the absolute error.
    seed : int
        Has no effect on the result, since the intervals come from a formula.

    Examples
    --------
    A sticker turns 30 of the 40 melanomas that were found into nevi:

    >>> import featrace as ft
    >>> labels = ["melanoma"] * 50 + ["nevus"] * 50
    >>> before = ["melanoma"] * 40 + ["nevus"] * 60
    >>> after = ["melanoma"] * 10 + ["nevus"] * 90
    >>> table = ft.intervention(before, {"sticker": after}, labels).to_frame()
    >>> table[["label", "score_before", "score_after", "change", "flipped"]]
          label  score_before  score_after  change  flipped
    0  melanoma           0.8          0.2    -0.6      0.6
    1     nevus           1.0          1.0     0.0      0.0
    2       all           0.9          0.6    -0.3      0.3
    """
    arrays, edits = _read_edits(before, after, control)
    metric = read_metric(metric)
    if labels is None and metric is not None:
        raise ValueError(f"metric={metric!r} needs labels.")
    task = "regression" if task == "auto" and metric in OF_REGRESSION else task
    run = read_alike(arrays, labels, plain_options(seed, classes), groups=groups, task=task)
    study = run.study
    if study.doubt:
        raise ValueError(study.doubt)

    decisions, threshold = _decisions(run, regression=task == "regression")
    subsets: Iterator[Subset]
    measure: str
    kind, notes = run.predictions[0].kind, [text for text, _ in study.remarks]
    if (kind == "scores" and metric is None) or (kind == "amounts" and not study.labelled):
        measure, subsets = MEAN_OUTPUT, _by_output(run)
    elif study.labelled:
        measure = metric = metric_for(metric, regression=not study.label.categorical)
        subsets = _by_metric(run, metric)
    else:
        measure, subsets = SHARE, _by_prediction(run, decisions)

    ids = np.full(study.n, np.nan) if study.groups is None else study.groups.values
    units = np.where(np.isnan(ids), -1 - np.arange(study.n), ids).astype(int)  # a row with no id stands alone
    by_edit: dict[str, list[dict[str, Any]]] = {name: [] for name in edits}
    for subset in subsets:
        for name, (edited, baseline) in edits.items():
            by_edit[name].append({"edit": name, **_compared(subset, edited, baseline, decisions, units)})
    table = pd.DataFrame([row for rows in by_edit.values() for row in rows])
    return Intervention(table, measure, threshold, notes)


def _read_edits(before: Any, after: Any, control: Any) -> tuple[dict[str, Any], dict[str, tuple[int, int]]]:
    """All predictions by the name of their argument. Each edit has the places of its own among them, and of
    those that it is measured against.
    """
    arrays, edits = {"before": before}, {}
    named = _is_by_edit(after)
    if named and not after:
        raise ValueError("after holds no edit.")
    if _is_by_edit(control) and not (named and set(control) == set(after)):
        raise ValueError("A dict as control needs a dict as after, with the same names of edits.")
    for name, predictions in after.items() if named else [("edit", after)]:
        own, baseline = f"after[{name!r}]" if named else "after", "before"
        arrays[own] = predictions
        if control is not None:
            baseline = f"control[{name!r}]" if _is_by_edit(control) else "control"
            arrays[baseline] = control[name] if _is_by_edit(control) else control
        edits[name] = list(arrays).index(own), list(arrays).index(baseline)
    return arrays, edits


def _is_by_edit(predictions: Any) -> bool:
    """The output of a Hugging Face model is a mapping too."""
    return isinstance(predictions, Mapping) and "logits" not in predictions


def _decisions(run: Run, *, regression: bool) -> tuple[np.ndarray, float | None]:
    """(n, arrays): each row's predicted class, or NaN for amounts.

    Without labels, a single column may hold logits or probabilities. So the side of the usual threshold
    stands for the class, and that threshold is returned too, for the result to name it.
    """
    if run.predictions[0].kind not in ("amounts", "scores"):
        return np.column_stack([each.predicted() for each in run.predictions]), None
    outputs = _single_columns(run)
    threshold = 0.5 if 0 <= outputs.min() <= outputs.max() <= 1 else 0
    if regression or run.study.labelled or not outputs.min() <= threshold < outputs.max():
        return np.full(outputs.shape, np.nan), None
    return 1 * (outputs > threshold), threshold


@dataclass(frozen=True, eq=False)
class Subset:
    """Some ``rows``, with a column for each array of predictions. The means of ``values`` are the score,
    and one of them can change by ``largest`` at most. ``outputs`` are probabilities or predicted amounts.
    """

    label: object
    rows: np.ndarray
    values: np.ndarray
    outputs: np.ndarray
    largest: float | None = None
    flips_among: np.ndarray | None = None  # other rows than its own


def _by_class(
    study: Study, values: np.ndarray, outputs: np.ndarray, largest: float | None = None
) -> list[Subset]:
    """The rows of each true class."""
    members = pd.Series(study.label.values).groupby(study.label.values).indices
    rows_of = {name: members.get(code) for code, name in enumerate(study.label.levels or ())}
    in_order = [(name, rows) for name in study.class_order if (rows := rows_of[name]) is not None]
    return [Subset(name, rows, values[rows], outputs[rows], largest) for name, rows in in_order]


def _by_metric(run: Run, metric: Metric) -> Iterator[Subset]:
    """Each true class, and then all rows."""
    label, answers, steps = run.study.label, answers_of_run(run), np.arange(len(run.steps))
    for step, argument in enumerate(run.steps):
        if reason := why_unknown(metric, answers, step):
            raise ValueError(f"{argument} cannot be scored: {reason.rstrip('.')}.")
    values, everyone = per_row(metric, answers, steps), np.arange(run.study.n)
    classes, largest = classes_of(label, 1), None if metric in LOSSES else 1.0
    if answers.log_odds is None or answers.ranks:
        outputs = _single_columns(run)
    else:
        outputs = expit(answers.log_odds.T.astype(float))
        yield from _by_class(run.study, values, outputs, largest)

    if metric in ("balanced_accuracy", "roc_auc"):
        if len(classes) < 2:
            raise ValueError(f"metric={metric!r} needs rows of two classes or more.")
        # The sizes of the classes do not move these metrics, so only the spread within a class is noise.
        terms = terms_of(metric, answers, steps, classes)
        values, largest = terms.under(None), None if metric == "roc_auc" else terms.ceiling.max()
        class_means = pd.DataFrame(values).groupby(classes.codes).transform("mean").to_numpy()
        values = values - class_means + values.mean(axis=0) / terms.copies
    yield Subset(_title_of_all(classes.names), everyone, values, outputs, largest)


def _by_output(run: Run) -> Iterator[Subset]:
    """A single column of numbers as it is, where nothing tells how right it is."""
    outputs = _single_columns(run)
    classes = _by_class(run.study, outputs, outputs) if run.study.labelled else []
    yield from classes
    yield Subset(_title_of_all([each.label for each in classes]), np.arange(run.study.n), outputs, outputs)


def _single_columns(run: Run) -> np.ndarray:
    return np.column_stack([each.values[:, 0] for each in run.predictions])


def _by_prediction(run: Run, decisions: np.ndarray) -> Iterator[Subset]:
    """How often each class is predicted, and then how often the first prediction is kept."""
    classes, first, everyone = run.predictions[0].classes, decisions[:, 0], np.arange(run.study.n)
    # As probabilities, predicted classes would take a column each.
    chances = (
        [] if run.predictions[0].kind == "classes" else [each.probabilities() for each in run.predictions]
    )

    def subset(label: object, places: np.ndarray, flips_among: np.ndarray | None) -> Subset:
        chosen = 1.0 * (decisions == places[:, None])
        outputs = np.column_stack([each[everyone, places] for each in chances]) if chances else chosen
        return Subset(label, everyone, chosen, outputs, 1.0, flips_among)

    for place, name in enumerate(classes):
        yield subset(name, np.full(run.study.n, place), np.flatnonzero(first == place))
    yield subset(_title_of_all(classes), first, None)


def _title_of_all(classes: Any) -> str:
    return "all classes" if "all" in classes else "all"


def _compared(
    subset: Subset, edited: int, baseline: int, decisions: np.ndarray, units: np.ndarray
) -> dict[str, Any]:
    """A row of the result. ``edited`` and ``baseline`` are places among the arrays of predictions."""
    values, outputs, units = subset.values, subset.outputs, pd.factorize(units[subset.rows])[0]
    change = mean_change(values[:, edited] - values[:, baseline], units, subset.largest)
    shift = mean_change(outputs[:, edited] - outputs[:, baseline], units)
    decided = decisions[subset.rows if subset.flips_among is None else subset.flips_among]
    return {
        "label": subset.label,
        "score_before": values[:, 0].mean(),
        "score_after": values[:, edited].mean(),
        **_with_interval("change", change),
        "flipped": pd.Series(np.sign(np.abs(decided[:, edited] - decided[:, 0]))).mean(),
        "score_control": values[:, baseline].mean() if baseline else np.nan,
        **_with_interval("shift", shift),
        "n": len(values),
        "pvalue": change.pvalue,
    }


def _with_interval(name: str, change: MeanChange) -> dict[str, float]:
    return {name: change.mean, f"{name}_low": change.low, f"{name}_high": change.high}
