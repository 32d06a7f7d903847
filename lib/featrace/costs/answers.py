"""How right each prediction is: all that the metrics need of a model's outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from featrace.inputs.predictions import as_numbers, column_names, log_odds, logits_of, ordered_classes
from featrace.inputs.study import ONE_LABEL_AT_A_TIME, Study
from featrace.typing import Outputs


class NoMetricError(ValueError):
    """The predictions can be tested, but do not tell how right they are."""


@dataclass(frozen=True, eq=False)
class Answers:
    """(steps, n) arrays, NaN where unknown. For classes they say whether the predicted one is ``correct``,
    and give the true one's ``log_odds``. A regression has ``errors``. ``class_log_odds(step)`` is (n,
    classes), and is at hand only with the predictions themselves. ``notes`` says how they were read, and
    ``scores`` (steps, n, outputs) are the numbers that the tests would get.
    """

    scores: np.ndarray
    correct: np.ndarray | None = None
    log_odds: np.ndarray | None = None
    errors: np.ndarray | None = None
    class_log_odds: Callable[[int], np.ndarray] | None = None
    notes: tuple[str, ...] = ()


def graded(predictions: Outputs, study: Study, scores: np.ndarray) -> np.ndarray | None:
    """(2, n): whether each row's class is right, and the log-odds of its true class.

    It is None for a regression, and for one column of numbers: only a whole run tells whether those are
    logits or probabilities. ``scores`` are the tested ones, which may spare computing the log-odds again.
    """
    if not study.label.categorical or study.multilabel:
        return None
    values, are_classes = as_numbers(predictions, study, "predictions")
    if are_classes:
        return _of_classes(values[:, 0], study.label.values)
    if values.shape[1] == 1:
        return None
    names, options = column_names(predictions, values.shape[1], study, "predictions"), study.options
    place = {name: column for column, name in enumerate(names)}
    true = np.array([place[name] for name in study.label.levels or ()])[study.label.values.astype(int)]
    reusable = options.output is None and options.protocol == "robust" and len(names) > 2
    odds = scores[:, 0] if reusable else log_odds(logits_of(values), true)
    return np.array([np.where(np.isnan(odds), np.nan, values.argmax(axis=1) == true), odds], np.float32)


def class_log_odds(predictions: Outputs, study: Study, where: str) -> np.ndarray:
    """(n, classes of the labels): each class against all others."""
    values = as_numbers(predictions, study, where)[0]
    if values.shape[1] == 1:
        raise NoMetricError(f"roc_auc needs a column per class, but {where} has a single one.")
    names, logits = column_names(predictions, values.shape[1], study, where), logits_of(values)
    picks = (np.full(study.n, names.index(name)) for name in study.label.levels or ())
    return np.column_stack([log_odds(logits, pick) for pick in picks])


def stacked(grades: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """(steps, 2, n), with NaN for a step that has none, or None if no step has any."""
    some = next((grade for grade in grades if grade is not None), None)
    return (
        None
        if some is None
        else np.array([np.full_like(some, np.nan) if grade is None else grade for grade in grades])
    )


def read_answers(study: Study, scores: np.ndarray, grades: np.ndarray | None) -> Answers:
    """From (steps, n, outputs) scores and (steps, 2, n) grades. Steps without grades go by their scores."""
    if study.multilabel:
        raise NoMetricError(ONE_LABEL_AT_A_TIME)
    if not study.label.categorical:
        if scores.shape[2] > 1:
            raise NoMetricError("A regression's error needs one prediction per row. Choose it with output=.")
        return Answers(scores, errors=scores[..., 0] - study.label.values)
    grades = np.full((len(scores), 2, study.n), np.nan, np.float32) if grades is None else grades.copy()
    ungraded = np.flatnonzero(np.isnan(grades[:, 0]).all(axis=1) & ~np.isnan(scores).all(axis=(1, 2)))
    notes: list[str] = []
    if len(ungraded):
        grade, notes = _reading([scores[step, :, 0] for step in ungraded], study, scores.shape[2])
        for step in ungraded:
            grades[step] = grade(scores[step, :, 0])
        if np.isnan(grades[:, 0]).all():
            raise NoMetricError(
                f"With {len(study.label.levels or ())} classes, a cost needs predictions with a column per "
                "class, or the predicted classes. If the labels are amounts, pass task='regression'. "
                "A result saved by featrace 0.1 did not keep the columns: pass those to featrace.reliance."
            )
    return Answers(scores, grades[:, 0], grades[:, 1], notes=tuple(notes))


def _of_classes(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    correct = np.where(np.isnan(predicted), np.nan, predicted == true)
    return np.array([correct, (2 * correct - 1) * np.inf], np.float32)


def _reading(
    columns: list[np.ndarray], study: Study, outputs: int
) -> tuple[Callable[[np.ndarray], np.ndarray], list[str]]:
    """How to grade single columns of numbers, and what that assumes."""
    levels, options = study.label.levels or (), study.options
    numbered = all(isinstance(level, int | float) for level in levels)
    if numbered and all(np.isin(np.unique(c[~np.isnan(c)]), levels).all() for c in columns):
        true = np.array(levels, float)[study.label.values.astype(int)]
        return lambda column: _of_classes(column, true), []
    if len(levels) > 2 or outputs > 1:
        whole = numbered and all((c[~np.isnan(c)] % 1 == 0).all() for c in columns if np.isfinite(c).all())
        true = np.array(levels, float)[study.label.values.astype(int)] if whole else np.full(study.n, np.nan)
        return lambda column: _of_classes(column if whole else true, true), []

    chosen = options.output if isinstance(options.output, tuple) else options.classes
    positive = (chosen or ordered_classes(study))[-1]
    is_positive = np.array([level == positive for level in levels])[study.label.values.astype(int)]
    probabilities = not any(((column < 0) | (column > 1)).any() for column in columns)

    def grade(column: np.ndarray) -> np.ndarray:
        odds = logit(column) if probabilities else column
        correct = np.where(np.isnan(odds), np.nan, (odds > 0) == is_positive)
        return np.array([correct, np.where(is_positive, odds, -odds)])

    kind = "probabilities" if probabilities else "logits"
    notes = [f"The predictions are read as {kind} of the class {positive!r}."]
    correct = grade(columns[-1])[0]
    recalls = [correct[rows].mean() for rows in (is_positive, ~is_positive) if rows.any()]
    if sorted(recalls) == [0, 1]:
        notes.append("All rows then get one class. For numbers on another scale, use metric='roc_auc'.")
    elif np.mean(recalls) < 0.4:
        notes.append(
            "They are then worse than chance. If they are the other class's, put it last in classes=."
        )
    return grade, notes
