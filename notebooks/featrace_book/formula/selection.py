"""Choosing and fitting the predictor behind ``predict_accuracy``, by its errors on held-out data sets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featrace.accuracy.prediction import LEVEL, FittedPredictor, spread
from featrace_book.formula.evaluation import agreement, predict_splits
from featrace_book.formula.methods import PUBLISHED, SCORE_METHODS, searched
from featrace_book.formula.splits import leave_out

CANDIDATES = {"published formula": PUBLISHED, "exact search, pooled": searched(pooled=True), **SCORE_METHODS}
GUARDED = ("n_classes", "dim", "samples_per_class", "st_trace", "largest_class")


@dataclass(frozen=True)
class Selection:
    """The chosen ``predictor``, and all candidates' held-out ``predictions``.

    ``covered`` says for each row whether its error fits an interval sized from the other data sets' errors.
    """

    predictor: FittedPredictor
    predictions: pd.DataFrame
    covered: pd.Series


def select_predictor(table: pd.DataFrame) -> Selection:
    """Fit the candidate with the lowest mean error on held-out data sets, and size its interval from them."""
    table = table.assign(largest_class=table.get("largest_class", np.nan)).fillna(
        {"largest_class": 1 / table["n_classes"]}
    )
    splits = leave_out(table, "dataset")
    predictions = predict_splits(CANDIDATES, splits)
    method = str(agreement(predictions, table)["error"].idxmin())
    misses = (predictions[method] - table["accuracy"]).abs() / spread(predictions[method], table)
    covered = pd.concat(misses[test.index] <= misses[train.index].quantile(LEVEL) for train, test in splits)
    line = CANDIDATES[method](table)
    ranges = {
        name: [float(table[name].min()), float(table[name].max())] for name in (*GUARDED, *line.measures)
    }
    ranges["st_trace"][1] = 1.0  # its ceiling, which centred embeddings reach; only collapse is a risk
    predictor = FittedPredictor(method, line, float(misses.quantile(LEVEL)), PUBLISHED(table), ranges)
    return Selection(predictor, predictions, covered.sort_index())
