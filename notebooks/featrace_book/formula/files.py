"""Making the two shipped files that are not recorded runs."""

import json
from dataclasses import asdict

from featrace.accuracy.prediction import PREDICTOR_FILE
from featrace.files import replacing
from featrace_book.formula.checks import small_tasks, with_small_tasks
from featrace_book.formula.meta_dataset import build_meta_dataset
from featrace_book.formula.selection import select_predictor
from featrace_book.formula.suite import DATASETS, EXTRACTORS, SAMPLING
from featrace_book.formula.table import BOOK_TABLE, load_table, save_table


def remake_table() -> None:
    """Make the meta-dataset from the images."""
    meta = build_meta_dataset(DATASETS, EXTRACTORS, SAMPLING, reuse=False)
    if len(meta.failures):
        raise ValueError(f"{BOOK_TABLE} is unchanged, since cells failed:\n{meta.failures.to_string()}")
    save_table(meta.table, BOOK_TABLE)


def refit_predictor() -> None:
    """Fit the predictor of ``predict_accuracy`` to the meta-dataset and the small tasks."""
    chosen = select_predictor(with_small_tasks(load_table(), small_tasks())).predictor
    with replacing(PREDICTOR_FILE) as scratch:
        scratch.write_text(json.dumps(asdict(chosen), indent=2) + "\n")
