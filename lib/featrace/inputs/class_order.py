"""Noticing that predictions stand for other classes than they are taken for.

An untrained network sorts the rows too, as often wrongly as rightly. So a run is judged once, by the step
that tells the classes apart best, and another matching must be good and not merely better.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from featrace.base.messages import listed
from featrace.inputs.labels import sorted_classes
from featrace.inputs.predictions import Prediction
from featrace.inputs.study import Study

MOST_CLASSES, MOST_ROWS = 2_000, 5_000
CLEAR = 3.5  # standard errors
FAIR_AUC, GOOD_AUC, SURE_AUC = 0.6, 0.75, 0.97
GOOD_RECALL, GOOD_CORRELATION = 0.7, 0.3
OTHER_ORDER = 0.98  # so a step that is just as good in the given order settles the matter
WITHHELD = "No direction or cost is given until classes= states the order."


class ClassOrderWarning(UserWarning):
    """Another matching of the predictions to the classes fits the labels far better, or could be meant.

    The verdicts stand. Directions and costs are withheld until ``classes=`` states the order.
    """


class Fit(NamedTuple):
    """One step's :func:`skill_of` and :func:`doubt_on`, for a run whose steps come one by one."""

    skill: float = 0.0
    doubt: str = ""


def fit_of(prediction: Prediction, study: Study) -> Fit:
    return Fit(skill_of(prediction, study), doubt_on(prediction, study))


def judged(study: Study, fits: Iterable[Fit]) -> Study:
    """The study with the doubt of its best step, and of equal ones the last."""
    return study.remarking(max([*fits][::-1], key=lambda fit: fit.skill).doubt, "class order")


def skill_of(prediction: Prediction, study: Study) -> float:
    """How well a step tells the classes apart, in their order or, counting for less, in any other."""
    if not _is_open(prediction, study):
        return 0.0
    if study.multilabel:
        correlations = _correlations(prediction, study)
        now, best = correlations.diagonal().mean(), correlations.max(axis=0).mean()
    elif len(prediction.classes) == 2:
        now = 2 * _auc(prediction, study)[0] - 1
        best = abs(now)
    else:
        now, best = _recalls(prediction, study)
    return float(max(now, OTHER_ORDER * best))


def doubt_on(prediction: Prediction, study: Study) -> str:
    """Sentences on another matching of one step's predictions to the classes, or ""."""
    if not _is_open(prediction, study):
        return ""
    if study.multilabel:
        return _doubt_on_labels(prediction, study)
    if lead_over_sorted(prediction, study) < CLEAR:
        return (
            "The predictions may follow the labels' categories, or the sorted classes as in scikit-learn: "
            f"[{listed(prediction.classes, 30)}] or [{listed(sorted_classes(prediction.classes), 30)}]. "
            f"{WITHHELD}"
        )
    return (_doubt_on_two if len(prediction.classes) == 2 else _doubt_on_many)(prediction, study)


def lead_over_sorted(prediction: Prediction, study: Study) -> float:
    """By how many standard errors the order of the labels' categories fits better than the sorted one.

    It is infinite where there is no such choice.
    """
    classes, by_value = prediction.classes, prediction.codes == prediction.classes
    if not study.options.declared or by_value or not _is_open(prediction, study):
        return np.inf
    if (other := sorted_classes(classes)) == classes:
        return np.inf
    if len(classes) == 2:
        auc, error = _auc(prediction, study)
        return (auc - 0.5) / error
    true, predicted = prediction.places(study.label), prediction.predicted()
    now, then = predicted == true, prediction.places_of(other)[predicted] == true
    return float((now.sum() - then.sum()) / np.sqrt(max((now != then).sum(), 1)))


def _is_open(prediction: Prediction, study: Study) -> bool:
    """Whether the matching rests on a convention that the labels can check."""
    checkable = len(study.label.levels or ()) > 1 and prediction.kind != "amounts"
    stated = prediction.named or (study.options.classes is not None and not study.multilabel)
    return checkable and not stated and not prediction.missing.any()


def _auc(prediction: Prediction, study: Study) -> tuple[float, float]:
    """Of two classes, with the standard error that it has by chance."""
    odds, true = prediction.log_odds(1), prediction.places(study.label)
    first, second = (each[:: 1 + len(each) // MOST_ROWS] for each in (odds[true == 0], odds[true == 1]))
    if not len(first) or not len(second):
        return 0.5, 1.0
    below = sum(np.searchsorted(np.sort(first), second, side).mean() for side in ("left", "right")) / 2
    return float(below / len(first)), float(np.sqrt((1 / len(first) + 1 / len(second)) / 12))


def _doubt_on_two(prediction: Prediction, study: Study) -> str:
    auc, error = _auc(prediction, study)
    if 0.5 - auc < CLEAR * error or not _looks_trained(prediction, study, 1 - auc):
        return ""
    first, second = prediction.classes
    return (
        f"The predictions may be those of the other class. With classes={[second, first]} their ROC AUC "
        f"would be {1 - auc:.2f}, and not {auc:.2f}. {WITHHELD}"
    )


def _looks_trained(prediction: Prediction, study: Study, auc: float) -> bool:
    """With its two classes swapped, which gives this ``auc``. Untrained logits are mostly tiny or huge."""
    if prediction.kind in ("classes", "scores"):
        return auc >= GOOD_RECALL
    true, odds = prediction.places(study.label), prediction.log_odds(1).clip(-10, 10)
    loss = np.logaddexp(0, np.where(true, odds, -odds)).mean()
    beats_the_shares = loss < 0.95 * entr(np.bincount(true) / len(true)).sum()
    plausible = odds.std() > 0.3 and loss < 1.5
    return auc >= (FAIR_AUC if beats_the_shares else GOOD_AUC if plausible else SURE_AUC)


def _recalls(prediction: Prediction, study: Study) -> tuple[float, float]:
    """The balanced accuracy, and about what the best matching would give. Neither needs a square table."""
    true, count = prediction.places(study.label), len(prediction.classes)
    cells, hits = np.unique(true * count + prediction.predicted(), return_counts=True)
    classes, columns = np.divmod(cells, count)
    recalls = hits / np.bincount(true)[classes] / len(study.label.levels or ())
    by_class, by_column = np.zeros((2, count))
    np.maximum.at(by_class, classes, recalls)
    np.maximum.at(by_column, columns, recalls)
    return recalls[classes == columns].sum(), min(by_class.sum(), by_column.sum())


def _best_matching(fits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class that each column fits best, and the ring of columns with which it trades places."""
    from scipy.optimize import linear_sum_assignment  # slow to load, and seldom needed
    from scipy.sparse import csgraph, eye_array

    best = linear_sum_assignment(fits + 1e-9 * np.eye(len(fits)), maximize=True)[1]
    return best, csgraph.connected_components(eye_array(len(fits), format="csr")[best], directed=False)[1]


def _doubt_on_many(prediction: Prediction, study: Study) -> str:
    names, count = prediction.classes, len(prediction.classes)
    if count > MOST_CLASSES:
        return ""
    cells, columns = prediction.predicted() * count + prediction.places(study.label), np.arange(count)
    hits = np.bincount(cells, minlength=count**2).reshape(count, count)
    if (hits.diagonal() == hits.max(axis=0)).all():  # the usual case, which needs no search
        return ""
    sizes = hits.sum(axis=0)
    recalls = hits / np.maximum(sizes, 1)
    # Each ring is judged alone, so that two swapped classes among many show.
    best, rings = _best_matching(recalls)
    present = np.maximum(np.bincount(rings, sizes > 0), 1)
    now, then = (np.bincount(rings, recalls[columns, order]) / present for order in (columns, best))
    right_now, right_then = (np.bincount(rings, hits[columns, order]) for order in (columns, best))
    good = np.where(present > count / 2, min(GOOD_RECALL, 1 / count + 0.3), GOOD_RECALL)
    clear = (then >= np.maximum(good, 2 * now)) & (
        right_then - right_now > 4 * np.sqrt(right_then + right_now)
    )
    if not clear.any():
        return ""
    as_text = np.array(sorted(columns, key=lambda column: str(names[column])))
    order = np.where(clear[rings], best, columns)
    order = as_text if (as_text == order)[clear[rings]].mean() > 0.7 else order
    why = " (sorted as text, as folders are)" * (order is as_text and count > 10)
    return (
        "The predictions may have their classes in another order. With classes=["
        f"{listed((names[at] for at in order), 30)}]{why}, {hits[columns, order].sum() / study.n:.0%} of the "
        f"rows would be right, and not {hits.trace() / study.n:.0%}. {WITHHELD}"
    )


def _correlations(prediction: Prediction, study: Study) -> np.ndarray:
    """(columns, labels), of each column's ranks with each label."""
    rows = np.arange(0, study.n, 1 + study.n // MOST_ROWS)
    labels = np.array(study.label.levels, float)[study.label.values[rows].astype(int)]
    values = prediction.take(rows).values
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in values.T])
    centred = (each - each.mean(axis=0) for each in (ranks, labels))
    columns, labels = (each / np.linalg.norm(each, axis=0).clip(min=1e-12) for each in centred)
    return columns.T @ labels


def _doubt_on_labels(prediction: Prediction, study: Study) -> str:
    correlations = _correlations(prediction, study)
    best, rings = _best_matching(correlations)
    columns, sizes = np.arange(len(best)), np.bincount(rings)
    now, then = (np.bincount(rings, correlations[columns, order]) / sizes for order in (columns, best))
    by_chance = np.sqrt(2 / (sizes * min(study.n, MOST_ROWS)))
    clear = (then >= np.maximum(GOOD_CORRELATION, 1.5 * now)) & (then - now > CLEAR * by_chance)
    if not clear.any():
        return ""
    order = (prediction.classes[at] for at in np.where(clear[rings], best, columns))
    return (
        "The columns of predictions may be in another order than those of labels. They fit the labels "
        f"[{listed(order, 30)}] far better. No direction is given until you reorder them, or pass a "
        "DataFrame whose columns are named after the labels."
    )
