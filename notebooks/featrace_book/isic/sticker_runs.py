"""The sticker through training, and after a repair, as recorded runs without any image's values.

The calls of the library are ``follow_sticker`` and ``repair_head`` in the chapter's notebook.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from featrace_book.isic.features import of_all_data
from featrace_book.isic.plan import plan_of
from featrace_book.isic.training import embeddings_path, training_run
from featrace_book.isic.usage import analysis_of, analysis_recipe
from featrace_book.recording import entry_of, tables_of
from featrace_book.shown_code import Function


def sticker_records(
    runs: Sequence[xr.Dataset], *, analyse: Function | None = None, reuse: bool = True
) -> pd.DataFrame:
    """The chapter's ``follow_sticker`` for each run, with its ``arm`` and ``seed``."""
    return tables_of(*(analysis_of(FOLLOWING, _follow, [run], {}, analyse, reuse) for run in runs))["records"]


def repaired_heads(
    runs: Sequence[xr.Dataset], *, analyse: Function | None = None, reuse: bool = True
) -> pd.DataFrame:
    """The chapter's ``repair_head`` for each run. One whose embeddings are not in the cache trains again."""
    return tables_of(*(analysis_of(REPAIRING, _repair, [run], {}, analyse, reuse) for run in runs))["heads"]


def _follow(follow_sticker: Function, runs: Sequence[xr.Dataset]) -> xr.Dataset:
    (run,) = runs
    return entry_of({"records": _named(follow_sticker(run), run)})


def _repair(repair_head: Function, runs: Sequence[xr.Dataset]) -> xr.Dataset:
    (run,) = runs
    trained = run if embeddings_path(run).exists() else training_run(plan_of(run), reuse=False)
    with np.load(embeddings_path(trained)) as embeddings:
        return entry_of({"heads": _named(repair_head(trained, embeddings), run)})


def _named(table: pd.DataFrame, run: xr.Dataset) -> pd.DataFrame:
    return table.assign(arm=plan_of(run).arm, seed=plan_of(run).seed)


FOLLOWING = analysis_recipe("isic-usage-sticker", _follow, of_all_data, ("isic", "follow_sticker"))
REPAIRING = analysis_recipe("isic-usage-repair", _repair, of_all_data, ("isic", "repair_head"))
