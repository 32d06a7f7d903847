"""Recorded runs on the embeddings of the book's meta-dataset: the probe's two schedules, and small tasks."""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from featrace.accuracy import probe
from featrace.accuracy.extractors import embed_dataset
from featrace.accuracy.image_sets import fingerprint
from featrace.files import replacing
from featrace.messages import with_progress
from featrace_book.formula.table import DATASETS, NAMES, SAMPLING, load_table
from featrace_book.recording import Recipe, obtain

MOST_WORK = 4e8  # images x dimensions x classes; the reference takes a minute or more beyond it


def schedule_check(*, per_dataset: int = 2, seed: int = 0, reuse: bool = True) -> xr.Dataset:
    """The ``reference`` and the ``fast`` accuracy, with their times, for random rows of each data set."""
    return obtain(SCHEDULES, {"per_dataset": per_dataset, "seed": seed}, reuse=reuse)


def small_tasks(*, seed: int = 0, reuse: bool = True) -> xr.Dataset:
    """Rows like the meta-dataset's for tasks of two to six classes of unequal sizes.

    Each row of a ten-class data set gives one. A class keeps a random 10% to 100% of its images.
    """
    return obtain(SMALL_TASKS, {"seed": seed}, reuse=reuse)


def with_small_tasks(table: pd.DataFrame, tasks: xr.Dataset) -> pd.DataFrame:
    """The rows that ``predict_accuracy`` is fitted on. ``part`` says which of three sorts each is."""
    parts = np.where(table["kind"] == "descriptor", "descriptors", "networks")
    rows = [table.assign(part=parts), tasks.to_dataframe().assign(part="small tasks")]
    return pd.concat(rows, ignore_index=True)


def _compare_schedules(workspace: Path, per_dataset: int, seed: int) -> xr.Dataset:
    table = load_table()
    affordable = table[table["images"] * table["dim"] * table["n_classes"] <= MOST_WORK]
    chosen = affordable.sample(frac=1, random_state=seed).groupby("dataset").head(per_dataset).sort_index()
    return _for_rows(workspace, chosen, _both_schedules, seed)


def _both_schedules(dataset: str, extractor: str, _seed: list[int]) -> dict[str, float]:
    embeddings, labels = embed_dataset(dataset, [extractor], SAMPLING)
    row: dict[str, float] = {}
    for schedule in ("reference", "fast"):
        result = probe.probe(embeddings[extractor], labels, schedule=schedule, seed=SAMPLING.seed)
        row |= {schedule: result["accuracy"], f"seconds_{schedule}": result["seconds_probe"]}
    return row


def _make_small_tasks(workspace: Path, seed: int) -> xr.Dataset:
    return _for_rows(workspace, load_table().query("n_classes == 10"), _small_task, seed)


def _small_task(dataset: str, extractor: str, seed: list[int]) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    embeddings, labels = embed_dataset(dataset, [extractor], SAMPLING)
    classes = rng.choice(np.unique(labels), rng.choice([2, 2, 3, 4, 6]), replace=False)
    members = [rng.permutation(np.flatnonzero(labels == name)) for name in classes]
    kept = [rows[: round(len(rows) * rng.uniform(0.1, 1))] for rows in members]
    rows = np.concatenate(kept)
    task = embeddings[extractor][rows], labels[rows]
    return {**probe.measure(*task), **probe.probe(*task), "largest_class": max(map(len, kept)) / len(rows)}


def _for_rows(workspace: Path, rows: pd.DataFrame, function: Callable[..., dict], seed: int) -> xr.Dataset:
    results, seconds = [], 0.0
    for row in with_progress(rows.itertuples(), "Probing", len(rows)):
        checkpoint, started = workspace / f"{row.Index}.json", time.process_time()
        if not checkpoint.exists():
            result = function(row.dataset, row.extractor, [seed, row.Index])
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


SCHEDULES = Recipe("formula-schedules", 1, _compare_schedules, _fingerprint)
SMALL_TASKS = Recipe("formula-small-tasks", 1, _make_small_tasks, _fingerprint)
