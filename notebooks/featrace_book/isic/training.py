"""A melanoma classifier's predictions and metrics during training, as a recorded run.

The loop is ``train_classifier`` in the chapter's notebook. Here it gets its images, and its result is kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from featrace.base.jobs import on_device
from featrace_book import isic
from featrace_book.isic.features import of_training_data
from featrace_book.isic.plan import Plan
from featrace_book.recording import Recipe, obtain, obtain_all
from featrace_book.shown_code import Function


def training_run(
    plan: Plan, *, train: Function | None = None, reuse: bool = True, device: str | None = None
) -> xr.Dataset:
    """Train a network to tell melanomas from nevi, or load the recorded run.

    ``log_odds`` (batch, isic_id) is the melanoma logit minus the nevus logit on the test images. With it come
    their ``accuracy``, ``balanced_accuracy`` and ``auc`` per batch. A run to convergence also has
    ``validated``, the balanced accuracy on the validation images per epoch.

    Parameters
    ----------
    plan : Plan
        The settings.
    train : function, optional
        A notebook's own version of the chapter's ``train_classifier``.
    reuse : bool
        False trains even where there is a recorded run.
    device : str, optional
        Where networks run, such as ``"cuda:1"`` or ``"mps"``. The default is the best that works.
    """
    return training_runs([plan], train=train, reuse=reuse, device=device)[0]


def training_runs(
    plans: Sequence[Plan], *, train: Function | None = None, reuse: bool = True, device: str | None = None
) -> list[xr.Dataset]:
    """A :func:`training_run` for each plan, side by side on a :func:`featrace.cluster`."""
    with on_device(device):
        return obtain_all(TRAINING.using(train), [plan.parameters() for plan in plans], reuse=reuse)


def tuning_run(plan: Plan, *, train: Function | None = None, reuse: bool = True) -> xr.Dataset:
    """Like :func:`training_run`, for choosing settings: the final metrics on the validation images.

    No test image is looked at.
    """
    return obtain(TUNING.using(train), replace(plan, schedule="final").parameters(), reuse=reuse)


def _train_and_test(workspace: Path, train: Function, **parameters: Any) -> xr.Dataset:
    return _train(train, Plan.from_parameters(parameters), "test", workspace)


def _train_and_validate(workspace: Path, train: Function, **parameters: Any) -> xr.Dataset:
    return _train(train, Plan.from_parameters(parameters), "validation", workspace).drop_dims("isic_id")


def _train(train: Function, plan: Plan, watched: str, workspace: Path) -> xr.Dataset:
    table = isic.load()
    images, readable = isic.thumbnails(table["image"], plan.size)
    labels = table["melanoma"].to_numpy(int)
    rows = {part: np.flatnonzero(readable & (table["part"] == part)) for part in isic.PARTS}
    for part in ("train", watched) if plan.batches else isic.PARTS:
        if len(set(labels[rows[part]])) < 2:
            raise ValueError(
                f"The {part} part of the split needs melanomas and nevi, but the data has only "
                f"{labels[readable].sum()} and {(1 - labels[readable]).sum()} readable images of them."
            )
    more = {} if plan.batches else {"validation": rows["validation"]}
    progress = train(plan, images, labels, rows["train"], rows[watched], workspace / "checkpoint.pt", **more)
    logits = np.stack(progress.logits)
    log_odds = logits[..., 1] - logits[..., 0]
    metrics = pd.DataFrame([_metrics(labels[rows[watched]], step) for step in log_odds])
    counts = ", ".join(f"{len(members):,} {part}" for part, members in rows.items())
    return xr.Dataset(
        {
            "log_odds": (("batch", "isic_id"), log_odds),
            **{name: ("batch", metrics[name]) for name in metrics},
            **({} if plan.batches else {"validated": ("epoch", progress.validated)}),
        },
        coords={
            "batch": plan.steps if plan.batches else progress.steps,
            "isic_id": table.index[rows[watched]].to_numpy(str),
        },
        attrs={
            "seconds": progress.seconds,
            "data": f"{readable.sum():,} ISIC images ({counts}), trained in {progress.precision}",
        },
    )


def _metrics(labels: np.ndarray, log_odds: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    return {
        "accuracy": metrics.accuracy_score(labels, log_odds > 0),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, log_odds > 0),
        "auc": metrics.roc_auc_score(labels, log_odds),
    }


LOOP = ("isic", "train_classifier")
TRAINING = Recipe("isic-training", 1, _train_and_test, of_training_data, LOOP)
TUNING = Recipe("isic-tuning", 1, _train_and_validate, of_training_data, LOOP)
