"""What a long training run needs around its loop, and that loop for callers with no notebook.

The loop itself is ``fit`` in the MNIST chapter.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from featrace.base.extras import needing
from featrace.base.files import replacing
from featrace.base.messages import with_progress
from featrace_book.shown_code import book_function

with needing("torch", "Training a network"):
    import torch
    from torch import nn

    from featrace.devices import best_device, has_fast_bfloat16, seeded

CHECKPOINT_SECONDS = 30


class Setup:
    """The device, the precision and the checkpoint of one training run.

    ``mixed_precision`` trains in bfloat16 where that is fast. ``seconds`` is the time spent on the epochs,
    with those before an interruption.
    """

    def __init__(
        self, checkpoint: Path | None = None, *, mixed_precision: bool = False, device: str | None = None
    ) -> None:
        self.checkpoint, self.device, self.seconds = checkpoint, best_device(device), 0.0
        self.precision = "bfloat16" if mixed_precision and has_fast_bfloat16(self.device) else "float32"

    def autocast(self) -> torch.autocast:
        """The block in which to compute the loss."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")

    def remaining(
        self, epochs: int, model: nn.Module, optimizer: torch.optim.Optimizer, log: list[torch.Tensor]
    ) -> Iterator[int]:
        """The epochs from 1 to ``epochs`` that are still to do. The loop adds an entry to ``log`` in each.

        The model, the optimizer and the log are first restored from the checkpoint, and saved between epochs.
        """
        if epochs < 0:
            raise ValueError(f"epochs must be 0 or more, not {epochs}.")
        started = saved = time.perf_counter()
        if self.checkpoint is not None and self.checkpoint.exists():
            state = torch.load(self.checkpoint, weights_only=True, map_location="cpu")
            model.load_state_dict(state["model"])
            optimizer.load_state_dict(state["optimizer"])
            log[:], started = state["logits"], started - state["seconds"]
        for epoch in with_progress(range(len(log), epochs + 1), "Training"):
            yield epoch
            if self.checkpoint is not None and time.perf_counter() - saved > CHECKPOINT_SECONDS:
                saved = time.perf_counter()
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "logits": log}
                with replacing(self.checkpoint) as scratch:
                    torch.save({**state, "seconds": saved - started}, scratch)
        self.seconds = time.perf_counter() - started


def mlp(inputs: int, hidden: Sequence[int] = (128, 128, 35), outputs: int = 2, *, seed: int = 0) -> nn.Module:
    """A ReLU perceptron. The default widths are those of section 5.1."""
    widths = [inputs, *hidden]
    with seeded(seed):
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


@dataclass(frozen=True)
class History:
    """``logits`` is (epochs + 1, rows, classes); its first entry is the untrained network's."""

    logits: np.ndarray
    seconds: float
    precision: str


def train(
    model: nn.Module,
    inputs: np.ndarray,
    labels: np.ndarray,
    *,
    watch: np.ndarray,
    epochs: int,
    learning_rate: float = 0.001,
    momentum: float = 0.9,
    batch_size: int = 64,
    seed: int = 0,
    mixed_precision: bool = False,
    checkpoint: Path | None = None,
    device: str | None = None,
) -> History:
    """Train ``model`` in place on cross-entropy, and record its logits for the inputs ``watch``.

    ``mixed_precision`` trains in bfloat16 where that is fast. The logits are always computed in float32,
    since rounding them would make ties. An interrupted call resumes from ``checkpoint``.
    """
    if batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
    fit, setup = (
        book_function("mnist", "fit"),
        Setup(checkpoint, mixed_precision=mixed_precision, device=device),
    )
    options = {"learning_rate": float(learning_rate), "momentum": float(momentum), "batch_size": batch_size}
    logits = fit(model, inputs, labels, watch, _predict, setup, epochs=epochs, seed=seed, **options)
    return History(logits, setup.seconds, setup.precision)


def predict(model: nn.Module, inputs: np.ndarray) -> np.ndarray:
    """The (rows, classes) logits."""
    device = next(model.parameters()).device
    return _predict(model, torch.tensor(inputs, dtype=torch.float32, device=device)).numpy()


@torch.no_grad()
def _predict(model: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    model.eval()
    batch = max(1, 128 * 28 * 28 // inputs[0].numel())  # activations then stay in the cache
    return torch.cat([model(part) for part in inputs.split(batch)]).cpu()
