"""A melanoma classifier's predictions and metrics during training, as a recorded run.

The loop is ``train_classifier`` in the chapter's notebook. Here it gets its images, and its result is kept.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from featrace.base.files import cache_folder, replacing
from featrace_book import isic
from featrace_book.isic.features import of_training_data
from featrace_book.isic.plan import Plan
from featrace_book.isic.stickers import with_stickers
from featrace_book.jobs import on_device
from featrace_book.recording import Recipe, fingerprint_arrays, obtain_all
from featrace_book.shown_code import Function


def training_run(
    plan: Plan, *, train: Function | None = None, reuse: bool = True, device: str | None = None
) -> xr.Dataset:
    """Train a network to tell melanomas from nevi, or load the recorded run.

    ``log_odds`` (batch, isic_id) is the melanoma logit minus the nevus logit on the test images. With it come
    their ``accuracy``, ``balanced_accuracy`` and ``auc`` per batch. A run to convergence also has
    ``validated``, the balanced accuracy on the validation images per epoch. Where the metadata marks
    stickers, ``with_sticker`` and ``with_control`` (batch, edited) are the log-odds of the test melanomas
    after :func:`with_stickers` has edited them, with stickers from training images.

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


def edited_rows(table: pd.DataFrame) -> np.ndarray:
    """The rows of a table of images that get a sticker: the melanomas that are not known to have one."""
    return table["melanoma"].to_numpy(bool) & ~_has_sticker(table)


def embeddings_path(run: xr.Dataset) -> Path:
    """Where the cache has a run's final embeddings. At over 10 MB a run, they are too large to ship.

    Beside the recorded sets of images, the file has the annotated ``training`` images, the ``validation``
    images, and those again as ``pasted``, each with a sticker.
    """
    return cache_folder() / "isic-embeddings" / f"{fingerprint_arrays(run['log_odds'].values[-1])}.npz"


def _train_and_test(workspace: Path, train: Function, **parameters: Any) -> xr.Dataset:
    plan = Plan.from_parameters(parameters)
    table, images, rows = _split(plan)
    test, labels = images[rows["test"]], table["melanoma"].to_numpy(int)
    donors = images[rows["train"][_has_sticker(table)[rows["train"]]]]
    edits = with_stickers(test[edited_rows(table.iloc[rows["test"]])], donors)
    watched = {"log_odds": test, **{f"with_{name}": edited for name, edited in edits.items()}}
    more = {} if plan.batches else {"validation": rows["validation"]}
    shown = np.concatenate(list(watched.values()))
    progress = train(plan, images, labels, rows["train"], shown, workspace / "checkpoint.pt", **more)
    run = _run_of(progress, plan, table, rows, watched)
    if edits:
        annotated = rows["train"][table["patches"].notna().to_numpy()[rows["train"]]]
        for_repair = {"training": annotated, "validation": rows["validation"]}
        ids = {f"{name}_id": table.index[each].to_numpy(str) for name, each in for_repair.items()}
        pixels = {name: images[each] for name, each in for_repair.items()}
        pixels["pasted"] = with_stickers(pixels["validation"], donors)["sticker"]
        _keep_embeddings(progress.model, watched | pixels, ids, run)
    return run


def _split(plan: Plan) -> tuple[pd.DataFrame, np.ndarray, dict[str, np.ndarray]]:
    """The table of images, their pixels, and the readable rows of each part of the split."""
    table = isic.load()
    images, readable = isic.thumbnails(table["image"], plan.size)
    labels = table["melanoma"].to_numpy(int)
    rows = {part: np.flatnonzero(readable & (table["part"] == part)) for part in isic.PARTS}
    for part in ("train", "test") if plan.batches else isic.PARTS:
        if len(set(labels[rows[part]])) < 2:
            raise ValueError(
                f"The {part} part of the split needs melanomas and nevi, but the data has only "
                f"{labels[readable].sum()} and {(1 - labels[readable]).sum()} readable images of them."
            )
    return table, images, rows


def _run_of(
    progress: Any,
    plan: Plan,
    table: pd.DataFrame,
    rows: dict[str, np.ndarray],
    watched: dict[str, np.ndarray],
) -> xr.Dataset:
    """What a loop has recorded. The first of the ``watched`` sets of images is the test part."""
    test = table.iloc[rows["test"]]
    logits, ends = np.stack(progress.logits), np.cumsum([len(each) for each in watched.values()])
    log_odds, *edited = np.split(logits[..., 1] - logits[..., 0], ends[:-1], axis=1)
    metrics = pd.DataFrame([_metrics(test["melanoma"].to_numpy(int), step) for step in log_odds])
    counts = ", ".join(f"{len(members):,} {part}" for part, members in rows.items())
    total = sum(map(len, rows.values()))
    return xr.Dataset(
        {
            "log_odds": (("batch", "isic_id"), log_odds),
            # The edited images go without their ids, which would give away each one's diagnosis.
            **{name: (("batch", "edited"), each) for name, each in zip([*watched][1:], edited, strict=True)},
            **{name: ("batch", metrics[name]) for name in metrics},
            **({} if plan.batches else {"validated": ("epoch", progress.validated)}),
        },
        coords={"batch": plan.steps if plan.batches else progress.steps, "isic_id": test.index.to_numpy(str)},
        attrs={
            "seconds": progress.seconds,
            "data": f"{total:,} ISIC images ({counts}), trained in {progress.precision}",
        },
    )


def _keep_embeddings(model: Any, images: dict[str, np.ndarray], ids: dict[str, Any], run: xr.Dataset) -> None:
    from featrace_book.isic.image_training import predict

    embeddings: dict[str, Any] = {
        name: predict(model, each, embeddings=True).astype(np.float16) for name, each in images.items()
    }
    with replacing(embeddings_path(run)) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **ids, **embeddings)


def _has_sticker(table: pd.DataFrame) -> np.ndarray:
    return (table["patches"] == 1).to_numpy(bool, na_value=False)


def _metrics(labels: np.ndarray, log_odds: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    return {
        "accuracy": metrics.accuracy_score(labels, log_odds > 0),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, log_odds > 0),
        "auc": metrics.roc_auc_score(labels, log_odds),
    }


TRAINING = Recipe("isic-training", 1, _train_and_test, of_training_data, ("isic", "train_classifier"))
