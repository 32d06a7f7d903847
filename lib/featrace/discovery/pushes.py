"""The ways in which a flag could push the predictions, and whether the labels leave any room for that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from featrace.inputs.predictions import Prediction
from featrace.inputs.scores import MOST_CLASSES, MOST_VALUES
from featrace.inputs.study import Study

WRONG = "wrong classes"
# Of a model that is really right on every row, hardly any row lies this close to the decision, as a share
# of the median margin. As many would lie just beyond it.
NEAR, MOST_NEAR = 0.25, 8
OWN_LABELS = (
    "labels equals the model's own predictions in every row. The search compares rows of one true label, so "
    "such labels hide what the model leans on. Pass the true labels, or labels=None if you have none."
)
NO_ERROR = "The model is right on every row. If the labels are its own predictions, pass labels=None instead."


@dataclass(frozen=True)
class Pushes:
    """Each way has a column of ``scores`` to rank, and of ``amounts`` to average. Those are a ``quantity``:
    the probability or the score of the class that it pushes ``toward``, or the prediction of an amount.
    """

    scores: np.ndarray
    amounts: np.ndarray
    toward: list[object]
    quantity: str


def read_pushes(prediction: Prediction, study: Study) -> Pushes:
    classes = prediction.classes
    if prediction.kind == "amounts":
        if study.labelled and len(study.label.levels or ()) == 1:
            raise ValueError("labels holds one class, so name both in classes=, with the predicted one last.")
        if study.labelled and study.label.categorical:
            raise ValueError(
                f"With {len(study.label.levels or ())} classes, predictions needs a column per class, or the "
                "predicted classes. If the labels are amounts, pass task='regression'."
            )
        errors = prediction.values - study.label.values[:, None] * study.labelled
        return Pushes(prediction.values * [1, -1], errors * [1, -1], ["higher", "lower"], "prediction")

    toward: list[object]
    if len(classes) == 2:
        odds, toward = prediction.log_odds(1)[:, None] * [1, -1], [classes[1], classes[0]]
    elif not study.labelled:
        commonest = np.argsort(-np.bincount(prediction.predicted()), kind="stable")[:MOST_CLASSES]
        odds, toward = prediction.each_log_odds()[:, commonest], [classes[at] for at in commonest]
    elif len(classes) <= MOST_CLASSES and len(classes) * study.n <= MOST_VALUES:
        true = prediction.log_odds(prediction.places(study.label))
        odds, toward = np.column_stack([-true, prediction.each_log_odds()]), [WRONG, *classes]
    else:
        true = prediction.log_odds(prediction.places(study.label))
        odds, toward = true[:, None] * [1, -1], ["the true class", WRONG]
    toward = [None] * len(toward) if study.doubt else toward
    if prediction.kind == "scores":
        return Pushes(odds, odds, toward, "score")
    return Pushes(expit(odds) if prediction.kind == "classes" else odds, expit(odds), toward, "probability")


def check_true_labels(prediction: Prediction, study: Study) -> list[str]:
    """Refuse the model's own predictions as labels. Where it may just be perfect, return a note."""
    if not study.labelled:
        return []
    if not study.label.categorical:
        ranks = pd.DataFrame({"label": study.label.values, "own": prediction.values[:, 0]}).rank()
        if ranks["label"].equals(ranks["own"]):
            raise ValueError(OWN_LABELS)
        return []
    if prediction.kind == "amounts" or (prediction.predicted() != prediction.places(study.label)).any():
        return []
    runner_up, best = np.partition(prediction.each_log_odds(), -2, axis=1)[:, -2:].T
    margins = best - runner_up
    if prediction.kind == "classes" or np.count_nonzero(margins < NEAR * np.median(margins)) > MOST_NEAR:
        raise ValueError(OWN_LABELS)
    return [NO_ERROR]
