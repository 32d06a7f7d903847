"""A melanoma classifier's predictions and scores during training, as a recorded run."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from featrace.datasets import isic
from featrace.experiments.isic.fingerprints import of_training_data
from featrace.recording import Recipe, obtain, obtain_all

SCHEDULES = ("log", "doubling", "every", "final")
FIRST_BATCHES, LOG_SPACED_BATCHES = 20, 36


@dataclass(frozen=True)
class Plan:
    """Everything that decides a training run.

    ``architecture`` is a name that timm knows. ``weights`` is ``"imagenet"``, ``"none"`` or the path of a
    weights file. ``size`` is the images' side in pixels. ``schedule`` says when predictions are recorded:
    ``"every"`` batch, at the ``"final"`` one, ``"log"`` for batches 0 to 20 and 36 more on a log scale, or
    ``"doubling"`` for batches 0, 1, 2, 4, 8 and so on. It does not change the training.
    """

    architecture: str = "efficientnet_b0"
    weights: str = "imagenet"
    batches: int = 800
    batch_size: int = 16
    size: int = 96
    learning_rate: float = 0.001
    schedule: str = "log"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in {"batches": 1, "batch_size": 2, "size": 32, "seed": 0}.items():
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be {least} or more, not {getattr(self, name)}.")
        if not self.learning_rate > 0:
            raise ValueError(f"learning_rate must be above 0, not {self.learning_rate}.")
        if self.schedule not in SCHEDULES:
            raise ValueError(f"schedule must be one of {', '.join(SCHEDULES)}, not {self.schedule!r}.")

    @property
    def arm(self) -> str:
        """``"pretrained"`` or ``"from scratch"``."""
        return "from scratch" if self.weights == "none" else "pretrained"

    @property
    def steps(self) -> list[int]:
        """The numbers of batches after which predictions are recorded."""
        if self.schedule == "final":
            return [self.batches]
        if self.schedule == "doubling":
            return sorted({0, *(2**power for power in range(self.batches.bit_length())), self.batches})
        if self.schedule == "every" or self.batches <= FIRST_BATCHES:
            return list(range(self.batches + 1))
        later = np.geomspace(FIRST_BATCHES, self.batches, LOG_SPACED_BATCHES + 1).round().astype(int)
        return sorted({*range(FIRST_BATCHES), *later.tolist()})

    def parameters(self) -> dict[str, Any]:
        """The plan as a recorded run's parameters. A weights file counts by its content too."""
        if self.weights in ("imagenet", "none"):
            return asdict(self)
        if not Path(self.weights).is_file():
            raise FileNotFoundError(f"weights must be 'imagenet', 'none' or a file, not {self.weights!r}.")
        with Path(self.weights).open("rb") as file:
            return {**asdict(self), "weights_sha256": hashlib.file_digest(file, "sha256").hexdigest()[:16]}

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> "Plan":
        """The inverse of :meth:`parameters`."""
        return cls(**{name: value for name, value in parameters.items() if name != "weights_sha256"})


def two_arms(plan: Plan, seeds: int) -> list[Plan]:
    """For each seed, the pretrained ``plan`` and its twin from scratch."""
    if seeds < 1:
        raise ValueError(f"seeds must be 1 or more, not {seeds}.")
    if plan.weights == "none":
        raise ValueError("weights is the pretrained arm's start, so it must be 'imagenet' or a file.")
    return [
        replace(plan, weights=start, seed=seed) for seed in range(seeds) for start in (plan.weights, "none")
    ]


def appendix_plans(plan: Plan, schedule: str) -> list[Plan]:
    """The paper's two architectures beside that of ``plan``, for its appendices G and H.

    EfficientNet-B0 trains from scratch with two seeds. ResNet-50 trains in both arms for final scores only.
    """
    efficient = replace(plan, architecture="efficientnet_b0", weights="none", schedule=schedule)
    residual = replace(plan, architecture="resnet50", schedule="final")
    plans = [replace(efficient, seed=seed) for seed in (0, 1)]
    plans += [replace(residual, weights=start) for start in ("imagenet", "none")]
    return [other for other in plans if other.architecture != plan.architecture]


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


def plan_of(run: xr.Dataset) -> Plan:
    """The plan that a run was made from."""
    return Plan.from_parameters(json.loads(run.attrs["parameters"]))


def run_name(run: xr.Dataset) -> str:
    """A name such as "resnet18, pretrained, seed 0"."""
    plan = plan_of(run)
    return f"{plan.architecture}, {plan.arm}, seed {plan.seed}"


def _train_and_test(workspace: Path, **parameters: Any) -> xr.Dataset:
    return _train(Plan.from_parameters(parameters), "test", workspace)


def _train_and_validate(workspace: Path, **parameters: Any) -> xr.Dataset:
    return _train(Plan.from_parameters(parameters), "validation", workspace).drop_dims("isic_id")


def _train(plan: Plan, watched: str, workspace: Path) -> xr.Dataset:
    table = isic.load()

    from featrace.nets.backbones import classifier  # loading a recorded run needs no torch
    from featrace.nets.image_training import train_on_images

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
