"""Recorded runs on the embeddings of the book's meta-dataset: the probe's two schedules, and small tasks.

The chapters show what is done with one row's embeddings. This module picks the rows, embeds them and resumes.
"""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from featrace.accuracy.extractors import embed_dataset
from featrace.accuracy.image_sets import fingerprint
from featrace.base.files import replacing
from featrace.base.messages import with_progress
from featrace_book.formula.table import DATASETS, NAMES, SAMPLING, load_table
from featrace_book.recording import Recipe, obtain
from featrace_book.shown_code import Function

MOST_WORK = 4e8  # images x dimensions x classes; the reference takes a minute or more beyond it


def schedule_check(
    *, per_dataset: int = 2, seed: int = 0, reuse: bool = True, compare: Function | None = None
) -> xr.Dataset:
    """The ``reference`` and the ``fast`` accuracy, with their times, for random rows of each data set.

    ``compare`` replaces the meta-dataset chapter's ``both_schedules``.
    """
    return obtain(SCHEDULES.using(compare), {"per_dataset": per_dataset, "seed": seed}, reuse=reuse)


def small_tasks(*, seed: int = 0, reuse: bool = True, task: Function | None = None) -> xr.Dataset:
    """Rows like the meta-dataset's for tasks of a few classes of unequal sizes.

    Each row of a ten-class data set gives one. ``task`` replaces the predictor chapter's ``small_task``.
    """
    return obtain(SMALL_TASKS.using(task), {"seed": seed}, reuse=reuse)


def with_small_tasks(table: pd.DataFrame, tasks: xr.Dataset) -> pd.DataFrame:
    """The rows that ``predict_accuracy`` is fitted on. ``part`` says which of three sorts each is."""
    parts = np.where(table["kind"] == "descriptor", "descriptors", "networks")
    rows = [table.assign(part=parts), tasks.to_dataframe().assign(part="small tasks")]
    return pd.concat(rows, ignore_index=True)


def _compare_schedules(workspace: Path, both_schedules: Function, per_dataset: int, seed: int) -> xr.Dataset:
    table = load_table()
    affordable = table[table["images"] * table["dim"] * table["n_classes"] <= MOST_WORK]
    chosen = affordable.sample(frac=1, random_state=seed).groupby("dataset").head(per_dataset).sort_index()
    # The table's own seed, so that the probes split the images as they did for the table.
    return _for_rows(workspace, chosen, lambda data, _: both_schedules(*data, SAMPLING.seed))


def _make_small_tasks(workspace: Path, small_task: Function, seed: int) -> xr.Dataset:
    rows = load_table().query("n_classes == 10")
    return _for_rows(workspace, rows, lambda data, row: small_task(*data, np.random.default_rng([seed, row])))


def _for_rows(workspace: Path, rows: pd.DataFrame, function: Callable[[tuple, int], dict]) -> xr.Dataset:
    """``function`` gets each row's embeddings and labels as a pair, and the row's number in the table."""
    results, seconds = [], 0.0
    for row in with_progress(rows.itertuples(), "Probing", len(rows)):
        checkpoint, started = workspace / f"{row.Index}.json", time.process_time()
        if not checkpoint.exists():
            embeddings, labels = embed_dataset(row.dataset, [row.extractor], SAMPLING)
            result = function((embeddings[row.extractor], labels), row.Index)
            with replacing(checkpoint) as scratch:
                scratch.write_text(json.dumps([result, time.process_time() - started]))
        result, taken = json.loads(checkpoint.read_text())
        results.append(result)
        seconds += taken
    frame = pd.concat([rows[list(NAMES)].reset_index(drop=True), pd.DataFrame(results)], axis=1)
    return xr.Dataset(
        {name: ("row", np.array(column.tolist())) for name, column in frame.items()},
        attrs={
            "seconds": seconds,
            "data": f"the embeddings of {len(rows)} rows of the meta-dataset; the time is processor time",
        },
    )


def _fingerprint() -> str | None:
    digests = [fingerprint(dataset) for dataset in DATASETS]
    return None if None in digests else hashlib.sha256(repr(digests).encode()).hexdigest()[:16]


SCHEDULES = Recipe(
    "formula-schedules", 1, _compare_schedules, _fingerprint, ("formula-data", "both_schedules")
)
SMALL_TASKS = Recipe(
    "formula-small-tasks", 1, _make_small_tasks, _fingerprint, ("formula-predictor", "small_task")
)
