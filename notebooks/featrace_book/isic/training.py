"""A melanoma classifier's predictions and scores during training, as a recorded run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from featrace_book import isic
from featrace_book.isic.features import of_training_data
from featrace_book.isic.plan import Plan
from featrace_book.recording import Recipe, obtain, obtain_all


def training_run(plan: Plan, *, reuse: bool = True) -> xr.Dataset:
    """Train a network to tell melanomas from nevi, or load the recorded run.

    ``log_odds`` (batch, isic_id) is the melanoma logit minus the nevus logit on the test images. With it
    come their ``accuracy``, ``balanced_accuracy`` and ``auc`` per batch.
    """
    return obtain(TRAINING, plan.parameters(), reuse=reuse)


def training_runs(plans: Sequence[Plan], *, reuse: bool = True) -> list[xr.Dataset]:
    """A :func:`training_run` for each plan, side by side on a :func:`featrace.cluster`."""
    return obtain_all(TRAINING, [plan.parameters() for plan in plans], reuse=reuse)


def tuning_run(plan: Plan, *, reuse: bool = True) -> xr.Dataset:
    """Like :func:`training_run`, for choosing settings: the final scores on the validation images.

    No test image is looked at.
    """
    return obtain(TUNING, replace(plan, schedule="final").parameters(), reuse=reuse)


def _train_and_test(workspace: Path, **parameters: Any) -> xr.Dataset:
    return _train(Plan.from_parameters(parameters), "test", workspace)


def _train_and_validate(workspace: Path, **parameters: Any) -> xr.Dataset:
    return _train(Plan.from_parameters(parameters), "validation", workspace).drop_dims("isic_id")


def _train(plan: Plan, watched: str, workspace: Path) -> xr.Dataset:
    table = isic.load()

    from featrace_book.isic.backbones import classifier  # loading a recorded run needs no torch
    from featrace_book.isic.image_training import train_on_images

    model = classifier(plan.architecture, plan.weights, size=plan.size, seed=plan.seed)
    images, readable = isic.thumbnails(table["image"], plan.size)
    labels = table["melanoma"].to_numpy(int)
    rows = {part: np.flatnonzero(readable & (table["part"] == part)) for part in isic.PARTS}
    for part in ("train", watched):
        if len(set(labels[rows[part]])) < 2:
            raise ValueError(
                f"The {part} part of the split needs melanomas and nevi, but the data has only "
                f"{labels[readable].sum()} and {(1 - labels[readable]).sum()} readable images of them."
            )
    history = train_on_images(
        model,
        images,
        labels,
        rows=rows["train"],
        watch=rows[watched],
        steps=plan.steps,
        batch_size=plan.batch_size,
        learning_rate=plan.learning_rate,
        seed=plan.seed,
        checkpoint=workspace / "checkpoint.pt",
    )
    log_odds = history.logits[..., 1] - history.logits[..., 0]
    scores = pd.DataFrame([_scores(labels[rows[watched]], step) for step in log_odds])
    counts = ", ".join(f"{len(members):,} {part}" for part, members in rows.items())
    return xr.Dataset(
        {"log_odds": (("batch", "isic_id"), log_odds), **{name: ("batch", scores[name]) for name in scores}},
        coords={"batch": plan.steps, "isic_id": table.index[rows[watched]].to_numpy(str)},
        attrs={
            "seconds": history.seconds,
            "data": f"{readable.sum():,} ISIC images ({counts}), trained in {history.precision}",
        },
    )


def _scores(labels: np.ndarray, log_odds: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    return {
        "accuracy": metrics.accuracy_score(labels, log_odds > 0),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, log_odds > 0),
        "auc": metrics.roc_auc_score(labels, log_odds),
    }


TRAINING = Recipe("isic-training", 1, _train_and_test, of_training_data)
TUNING = Recipe("isic-tuning", 1, _train_and_validate, of_training_data)
