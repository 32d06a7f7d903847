"""Recorded gplearn runs on a meta-dataset: on the paper's split, or once for each held-out fold.

The search chapter shows the call that makes one run. This module gives each run its rows and its seed.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from featrace_book.formula.evaluation import leave_out, paper_split
from featrace_book.formula.table import load_table, networks_only, table_fingerprint
from featrace_book.jobs import run_resumable
from featrace_book.recording import Recipe, obtain
from featrace_book.shown_code import Function


def genetic_runs(
    table: str = "",
    *,
    runs: int,
    population: int,
    generations: int,
    seed: int,
    reuse: bool = True,
    search: Function | None = None,
) -> xr.Dataset:
    """Run gplearn ``runs`` times on the training rows of the paper's split, or load the recorded runs.

    ``table`` is the path of a meta-dataset, and empty for the book's. The result has each run's ``program``,
    ``nodes``, ``fitness`` and processor ``seconds``, and gplearn's ``output`` (run, row) for the networks'
    rows. ``joblib.parallel_config`` sets the number of workers, and :func:`featrace.cluster` a cluster.
    ``search`` replaces the search chapter's ``search_once``.
    """
    sizes = {"runs": runs, "population": population, "generations": generations}
    return _obtain(ON_SPLIT.using(search), table, sizes, reuse, seed=seed)


def genetic_folds(
    table: str = "",
    *,
    leave: str,
    population: int,
    generations: int,
    seed: int,
    reuse: bool = True,
    search: Function | None = None,
) -> xr.Dataset:
    """Like :func:`genetic_runs`, with one run for each value of the column ``leave``, without its rows."""
    sizes = {"population": population, "generations": generations}
    return _obtain(ON_FOLDS.using(search), table, sizes, reuse, leave=leave, seed=seed)


def _obtain(recipe: Recipe, table: str, sizes: dict[str, int], reuse: bool, **others: Any) -> xr.Dataset:
    for name, size in sizes.items():
        if size < 1:
            raise ValueError(f"{name} must be 1 or more, not {size}.")
    recipe = replace(recipe, fingerprint=lambda: _fingerprint(table))
    return obtain(recipe, {**sizes, **others, **({"table": table} if table else {})}, reuse=reuse)


def _on_split(
    workspace: Path, search: Function, runs: int, seed: int, table: str = "", **sizes: int
) -> xr.Dataset:
    rows = networks_only(load_table(table))
    return _search(workspace, search, rows, [paper_split(rows, seed)[0]] * runs, seed, sizes)


def _on_folds(
    workspace: Path, search: Function, leave: str, seed: int, table: str = "", **sizes: int
) -> xr.Dataset:
    rows = networks_only(load_table(table))
    return _search(workspace, search, rows, [train for train, _ in leave_out(rows, leave)], seed, sizes)


def _search(
    workspace: Path,
    search: Function,
    rows: pd.DataFrame,
    parts: Sequence[pd.DataFrame],
    seed: int,
    sizes: dict[str, int],
) -> xr.Dataset:
    seeds = np.random.SeedSequence(seed).generate_state(len(parts)).tolist()
    jobs = {
        str(run): partial(_run, search, train, rows, seed=seeds[run], **sizes)
        for run, train in enumerate(parts)
    }
    found = pd.DataFrame(run_resumable(jobs, workspace, "Searching").values()).rename_axis("run")
    output = np.array(found.pop("output").tolist())
    variables = {name: ("run", np.array(column.tolist())) for name, column in found.items()}
    return xr.Dataset(
        {**variables, "output": (("run", "row"), output)},
        attrs={
            "seconds": found["seconds"].sum(),
            "data": f"the {len(rows)} rows of networks in the meta-dataset; the time is processor time",
        },
    )


def _run(search: Function, train: pd.DataFrame, rows: pd.DataFrame, **options: int) -> dict[str, Any]:
    best = search(train, **options)
    record = {name: value for name, value in vars(best).items() if name != "predict"}
    return {**record, "output": best.predict(rows).tolist()}


def _fingerprint(table: str = "") -> str:
    return table_fingerprint(networks_only(load_table(table)))


_SHOWN = ("formula-search", "search_once")
ON_SPLIT = Recipe("formula-genetic", 1, _on_split, _fingerprint, _SHOWN)
ON_FOLDS = Recipe("formula-genetic-folds", 1, _on_folds, _fingerprint, _SHOWN)
