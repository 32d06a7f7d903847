"""Melanoma classifiers that are steered away from features or toward them, as recorded runs.

The loop and the analysis are ``train_steered`` and ``judge`` in the chapter's notebook.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import featrace as ft
from featrace.features.lesions import LESION_FEATURES
from featrace_book import isic
from featrace_book.isic.features import measured_images, of_all_data
from featrace_book.isic.plan import Plan
from featrace_book.recording import Recipe, entry_of, obtain_all, obtain_analysis
from featrace_book.shown_code import Function

NOTEBOOK = "isic-steering"


def steered_runs(
    plan: Plan,
    arms: Sequence[str],
    *,
    seeds: int,
    strength: float,
    held_out: Sequence[str],
    train: Function | None = None,
    reuse: bool = True,
) -> list[xr.Dataset]:
    """A run for each arm and seed, with the final ``log_odds`` of the test images and the ``held_out``
    collections.
    """
    if seeds < 1:
        raise ValueError(f"seeds must be 1 or more, not {seeds}.")
    each = [
        {
            **replace(plan, seed=seed, schedule="final").parameters(),
            "arm": arm,
            "strength": 0.0
            if arm == "plain"
            else float(strength),  # so that all strengths share the plain runs
            "held_out": sorted(held_out),
        }
        for arm in arms
        for seed in range(seeds)
    ]
    return obtain_all(TRAINING.using(train), each, reuse=reuse)


def judged(runs: Sequence[xr.Dataset], *, judge: Function | None = None, reuse: bool = True) -> xr.Dataset:
    """What the chapter's ``judge`` says of these runs. It holds no value of any image."""
    parameters = {"runs": [json.loads(run.attrs["parameters"]) for run in runs]}
    return obtain_analysis(
        JUDGING, parameters, runs, lambda shown: _judge(shown, runs), function=judge, reuse=reuse
    )


def usage_by_seed(runs: Sequence[xr.Dataset], *, reuse: bool = True) -> xr.Dataset:
    """The tests of one arm's final networks, with a step per seed, for the explorer to open at once."""
    parameters = {"runs": [json.loads(run.attrs["parameters"]) for run in runs]}
    return obtain_analysis(BY_SEED, parameters, runs, lambda: _by_seed(runs), reuse=reuse)


def split_images(held_out: Sequence[str]) -> pd.DataFrame:
    """The measured images, whose ``part`` is "held out" in these collections."""
    table = measured_images()
    if absent := sorted(set(held_out) - set(table["collection"])):
        raise ValueError(
            f"held_out names {absent}, but the collections are {sorted(set(table['collection']))}."
        )
    unseen = table["lesion"].isin(table["lesion"][table["collection"].isin(held_out)])
    table["part"] = table["part"].mask(unseen, "held out")
    for part in ("train", "test", "held out"):
        if table["melanoma"][table["part"] == part].nunique() < 2:
            raise ValueError(f"With held_out={list(held_out)}, the part {part!r} lacks melanomas or nevi.")
    return table


def _train(
    workspace: Path, train: Function, *, arm: str, strength: float, held_out: list[str], **rest: Any
) -> xr.Dataset:
    plan, table, listed = Plan.from_parameters(rest), split_images(held_out), isic.load()
    images = isic.thumbnails(listed["image"], plan.size)[0][listed.index.get_indexer(table.index)]
    training, watched = (
        np.flatnonzero(table["part"].isin(parts)) for parts in (["train"], ["test", "held out"])
    )
    logits, progress = train(
        plan,
        arm,
        strength,
        images[training],
        table.iloc[training],
        images[watched],
        workspace / "checkpoint.pt",
    )
    counts = ", ".join(f"{count:,} {part}" for part, count in table["part"].value_counts().items())
    return xr.Dataset(
        {"log_odds": ("isic_id", logits[:, 1] - logits[:, 0])},
        coords={"isic_id": table.index[watched].to_numpy(str)},
        attrs={
            "seconds": progress.seconds,
            "data": f"ISIC images ({counts}), trained in {progress.precision}",
        },
    )


def _judge(judge: Function, runs: Sequence[xr.Dataset]) -> xr.Dataset:
    settings = [json.loads(run.attrs["parameters"]) for run in runs]
    log_odds = {
        (each["arm"], each["seed"]): run["log_odds"].to_series()
        for each, run in zip(settings, runs, strict=True)
    }
    table = split_images(settings[0]["held_out"])
    tables = judge(pd.DataFrame(log_odds), table[table["part"] == "test"], table[table["part"] == "held out"])
    return entry_of(tables)


def _judge_again(_workspace: Path, judge: Function, *, runs: list[dict[str, Any]]) -> xr.Dataset:
    return _judge(judge, obtain_all(TRAINING, runs))


def _by_seed(runs: Sequence[xr.Dataset]) -> xr.Dataset:
    settings = [json.loads(run.attrs["parameters"]) for run in runs]
    test = split_images(settings[0]["held_out"]).query("part == 'test'")
    log_odds = {
        each["seed"]: run["log_odds"].to_series()[test.index]
        for each, run in zip(settings, runs, strict=True)
    }
    features = test[[name for name in LESION_FEATURES if name in test]]
    usage = ft.feature_usage(features, log_odds, test["melanoma"], groups=test["lesion"], missing="omit")
    accuracy = usage.reliance("balanced_accuracy").to_frame().groupby("step")["score"].first()
    return usage.without_inputs().data.assign(accuracy=("step", accuracy.to_numpy()))


TRAINING = Recipe("isic-steering", 2, _train, of_all_data, (NOTEBOOK, "train_steered"))
JUDGING = Recipe("isic-steering-tables", 3, _judge_again, of_all_data, (NOTEBOOK, "judge"))
BY_SEED = Recipe("isic-steering-usage", 1, lambda _, runs: _by_seed(obtain_all(TRAINING, runs)), of_all_data)
