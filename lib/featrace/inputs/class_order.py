"""Noticing that the columns of the predictions stand for other classes than they are taken for."""

from typing import Any

import numpy as np

from featrace.base.messages import listed
from featrace.inputs.predictions import as_numbers, column_names, ordered_classes
from featrace.inputs.study import Study

MOST_CLASSES = 2_000


class ClassOrderWarning(UserWarning):
    """Another matching of the predictions' columns to the classes fits the labels far better."""


def doubt_on_columns(predictions: Any, study: Study) -> str:
    """A sentence on a far better matching, or ""."""
    values, levels = as_numbers(predictions, study, "predictions")[0], study.label.levels
    count = values.shape[1]
    if levels is None or study.multilabel or not 1 < count <= MOST_CLASSES or np.isnan(values).any():
        return ""
    names = column_names(predictions, count, study, "predictions")
    place = {name: column for column, name in enumerate(names)}
    true = np.array([place[name] for name in levels])[study.label.values.astype(int)]
    hits = np.bincount(values.argmax(axis=1) * count + true, minlength=count**2).reshape(count, count)
    sizes = hits.sum(axis=0)
    if (hits.diagonal() == hits.max(axis=0)).all():  # the usual case, which needs no search
        return ""
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import csgraph, eye_array

    recalls, columns = hits / np.maximum(sizes, 1), np.arange(count)
    best = linear_sum_assignment(recalls + 1e-9 * np.eye(count), maximize=True)[1]
    # Each ring of classes that trade places is judged alone, so that two swapped ones among many show.
    rings = csgraph.connected_components(eye_array(count, format="csr")[best], directed=False)[1]
    present = np.maximum(np.bincount(rings, sizes > 0), 1)
    now, then = (np.bincount(rings, recalls[columns, order]) / present for order in (columns, best))
    right_now, right_then = (np.bincount(rings, hits[columns, order]) for order in (columns, best))
    # An untrained network sorts the rows too, so the better matching must be good and not merely better.
    good = np.where(present > count / 2, min(0.7, 1 / count + 0.3), 0.7)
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
        "The columns of predictions may be in another order than the classes. With classes=["
        f"{listed((names[at] for at in order), 30)}]{why}, "
        f"{hits[columns, order].sum() / study.n:.0%} of the rows would be right, and not "
        f"{hits.trace() / study.n:.0%}. Directions and costs are wrong unless the order is right."
    )


def doubt_on_sign(predictions: Any, study: Study) -> str:
    """The same for a single score of two classes, which is taken for the second one's."""
    values, are_classes = as_numbers(predictions, study, "predictions")
    levels = study.label.levels or ()
    if len(levels) != 2 or study.multilabel or values.shape[1] > 1 or are_classes:
        return ""
    if isinstance(levels[0], str) != isinstance(levels[1], str):
        return ""
    order = list(study.options.classes or ordered_classes(study))
    if len(order) != 2:
        return ""
    first, second = (values[study.label.values == levels.index(name), 0] for name in order)
    if min(len(first), len(second)) < 20 or (second[:1000, None] < first[:1000]).mean() < 0.8:
        return ""
    return (
        f"The predictions are taken for the score of {order[1]!r}, but are far higher for {order[0]!r}. If "
        f"they are that class's, give the order as classes={order[::-1]}."
    )
