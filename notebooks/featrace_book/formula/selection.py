"""Choosing and fitting the predictor behind ``predict_accuracy``, by its errors on held-out data sets."""

import json
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from featrace.accuracy.predictor import LEVEL, PREDICTOR_FILE, FittedPredictor, spread
from featrace.base.files import replacing
from featrace_book.formula.checks import small_tasks, with_small_tasks
from featrace_book.formula.evaluation import agreement, leave_out, predict_splits
from featrace_book.formula.meta_dataset import build_meta_dataset
from featrace_book.formula.methods import BASELINE_METHODS, PUBLISHED, searched
from featrace_book.formula.table import BOOK_TABLE, DATASETS, EXTRACTORS, SAMPLING, load_table, save_table

CANDIDATES = {
    "published formula": PUBLISHED,
    "exact search, pooled": searched(pooled=True),
    **BASELINE_METHODS,
}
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


def remake_table() -> None:
    """Make the meta-dataset from the images."""
    meta = build_meta_dataset(DATASETS, EXTRACTORS, SAMPLING, reuse=False)
    if len(meta.failures):
        raise ValueError(f"{BOOK_TABLE} is unchanged, since pairs failed:\n{meta.failures.to_string()}")
    save_table(meta.table, BOOK_TABLE)


def refit_predictor() -> None:
    """Fit the predictor of ``predict_accuracy`` to the meta-dataset and the small tasks."""
    chosen = select_predictor(with_small_tasks(load_table(), small_tasks())).predictor
    with replacing(PREDICTOR_FILE) as scratch:
        scratch.write_text(json.dumps(asdict(chosen), indent=2) + "\n")
