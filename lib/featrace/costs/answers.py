"""How right each prediction is: all that the metrics need of a model's outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from featrace.inputs.coding import single_coding
from featrace.inputs.predictions import Prediction
from featrace.inputs.run import Run
from featrace.inputs.scores import all_scores
from featrace.inputs.study import ONE_LABEL_AT_A_TIME, Study


class NoMetricError(ValueError):
    """The predictions can be tested, but do not tell how right they are."""


@dataclass(frozen=True, eq=False)
class Answers:
    """(steps, n) arrays, NaN where unknown. For classes they say whether the predicted one is ``correct``,
    and give the true one's ``log_odds``. A regression has ``errors``. ``class_log_odds(step)`` is (n,
    classes), and is at hand only with the predictions themselves. ``notes`` says how they were read, and
    ``scores`` (steps, n, outputs) are the numbers that the tests would get.

    ``withheld`` says why ``correct`` is unknown throughout. With ``ranks``, the order of ``log_odds`` holds.
    """

    scores: np.ndarray
    correct: np.ndarray | None = None
    log_odds: np.ndarray | None = None
    errors: np.ndarray | None = None
    class_log_odds: Callable[[int], np.ndarray] | None = None
    notes: tuple[str, ...] = ()
    withheld: str = ""
    ranks: bool = False

    def why_withheld(self, metric: str) -> str:
        """Why no step has this metric, or ""."""
        return "" if self.ranks and metric == "roc_auc" else self.withheld


def answers_of_run(run: Run) -> Answers:
    if not run.study.labelled:
        raise NoMetricError("labels is None, so nothing tells whether a prediction is right.")
    study, scores = run.study, all_scores(run, each_class=False)
    grades = [graded(each, study, step) for each, step in zip(run.predictions, scores, strict=True)]
    answers = read_answers(study, scores, stacked(grades))
    notes = (*(text for text, _ in study.remarks), *answers.notes)
    return replace(
        answers, notes=notes, class_log_odds=lambda at: _class_log_odds(run.predictions[at], study)
    )


def _class_log_odds(prediction: Prediction, study: Study) -> np.ndarray:
    """(n, classes of the labels): each class against all others."""
    if prediction.width == 1:
        raise NoMetricError("roc_auc needs a column per class, but predictions has a single one.")
    return prediction.each_log_odds()[:, prediction.places_of(study.label.levels)]


def graded(prediction: Prediction, study: Study, scores: np.ndarray) -> np.ndarray | None:
    """(2, n): whether each row's class is right, and the log-odds of its true class.

    It is None for a regression, and for one column of numbers: that is stored as it is, and only a whole run
    tells what it means. ``scores`` are the tested ones, which may spare computing the log-odds again.
    """
    by_name = prediction.kind == "classes" and prediction.named
    if not study.label.categorical or study.multilabel or not (prediction.width > 1 or by_name):
        return None
    reusable = study.options.output is None and study.options.protocol == "robust" and prediction.width > 2
    return _grades(prediction, study, scores[:, 0] if reusable else None)


def _grades(prediction: Prediction, study: Study, log_odds: np.ndarray | None = None) -> np.ndarray:
    true, predicted = prediction.places(study.label), prediction.predicted()
    log_odds = prediction.log_odds(true) if log_odds is None else log_odds
    correct = np.where(np.isnan(log_odds) | (predicted < 0), np.nan, predicted == true)
    return np.array([correct, log_odds], np.float32)


def stacked(grades: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """(steps, 2, n), with NaN for a step that has none, or None if no step has any."""
    some = next((grade for grade in grades if grade is not None), None)
    if some is None:
        return None
    return np.array([np.full_like(some, np.nan) if grade is None else grade for grade in grades])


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
    answers = Answers(scores, grades[:, 0], grades[:, 1])
    if len(ungraded):
        coding = single_coding([scores[step, :, 0] for step in ungraded], study)
        if coding.kind != "amounts" and scores.shape[2] == 1:
            for step in ungraded:
                grades[step] = _grades(replace(coding, table=scores[step]), study)
            answers = replace(answers, notes=(coding.note,) * bool(coding.note))
            if coding.kind == "scores":
                answers = replace(answers, withheld=coding.note, ranks=True)
        if np.isnan(grades[:, 1]).all() and len(study.label.levels or ()) == 1:
            raise NoMetricError(
                "labels holds one class, so name both in classes=, with the predicted one last."
            )
        if np.isnan(grades[:, 1]).all():
            raise NoMetricError(
                f"With {len(study.label.levels or ())} classes, a cost needs predictions with a column per "
                "class, or the predicted classes. If the labels are amounts, pass task='regression'. "
                "A result saved by featrace 0.1 did not keep the columns: pass those to featrace.reliance."
            )
    if study.doubt:
        grades[:] = np.nan
        return replace(answers, notes=(), withheld=study.doubt, ranks=False)
    return answers
