"""What decides a melanoma classifier's training run, and the sets of runs that the chapter makes."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

ARMS = PRETRAINED, SCRATCH = "pretrained", "from scratch"
SCHEDULES = ("log", "doubling", "every", "final")
FIRST_BATCHES, LOG_SPACED_BATCHES = 20, 36


@dataclass(frozen=True)
class Plan:
    """Everything that decides a training run.

    Parameters
    ----------
    architecture : str
        A name that timm knows.
    weights : str
        ``"imagenet"``, ``"none"`` or the path of a weights file.
    batches : int
        The length of training. With 0, it goes on until it has converged.
    batch_size : int
        Images per batch.
    size : int
        Their side in pixels.
    learning_rate : float
        AdamW's peak rate.
    schedule : str
        When predictions are recorded, which does not change the training: ``"every"`` batch, at the
        ``"final"`` one, ``"log"`` for batches 0 to 20 and 36 more on a log scale, or ``"doubling"`` for
        batches 0, 1, 2, 4, 8 and so on. Under the last two, a run to convergence records early batches and
        then each epoch's last.
    seed : int
        Fixes every random choice.
    epochs : int
        The least length of a run to convergence.
    """

    architecture: str = "efficientnet_b0"
    weights: str = "imagenet"
    batches: int = 800
    batch_size: int = 16
    size: int = 96
    learning_rate: float = 0.001
    schedule: str = "log"
    seed: int = 0
    epochs: int = 15

    def __post_init__(self) -> None:
        # A checkpoint that held one of NumPy's numbers could not be loaded safely.
        vars(self).update(
            {name: value.item() for name, value in vars(self).items() if isinstance(value, np.generic)}
        )
        for name, least in {"batches": 0, "batch_size": 2, "size": 32, "seed": 0, "epochs": 1}.items():
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be {least} or more, not {getattr(self, name)}.")
        if not self.learning_rate > 0:
            raise ValueError(f"learning_rate must be above 0, not {self.learning_rate}.")
        if self.schedule not in SCHEDULES:
            raise ValueError(f"schedule must be one of {', '.join(SCHEDULES)}, not {self.schedule!r}.")

    @property
    def arm(self) -> str:
        """``"pretrained"`` or ``"from scratch"``."""
        return SCRATCH if self.weights == "none" else PRETRAINED

    @property
    def steps(self) -> list[int]:
        """The numbers of batches after which predictions are recorded, where the length is fixed."""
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
        values = asdict(self)
        if self.batches:
            del values["epochs"]
        if self.weights in ("imagenet", "none"):
            return values
        if not Path(self.weights).is_file():
            raise FileNotFoundError(f"weights must be 'imagenet', 'none' or a file, not {self.weights!r}.")
        with Path(self.weights).open("rb") as file:
            return {**values, "weights_sha256": hashlib.file_digest(file, "sha256").hexdigest()[:16]}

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
    """The paper's two architectures at the scale of ``plan``, for its appendix G.

    EfficientNet-B0 trains from scratch with two seeds. ResNet-50 trains in both arms for final metrics only.
    """
    efficient = replace(plan, architecture="efficientnet_b0", weights="none", schedule=schedule)
    residual = replace(plan, architecture="resnet50", schedule="final")
    plans = [replace(efficient, seed=seed) for seed in (0, 1)]
    return plans + [replace(residual, weights=start) for start in ("imagenet", "none")]


def plan_of(run: xr.Dataset) -> Plan:
    """The plan that a run was made from."""
    return Plan.from_parameters(json.loads(run.attrs["parameters"]))


def run_name(run: xr.Dataset) -> str:
    """A name such as "efficientnet_b0, pretrained, seed 0"."""
    plan = plan_of(run)
    return f"{plan.architecture}, {plan.arm}, seed {plan.seed}"
