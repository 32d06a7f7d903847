"""The small networks of Penzel et al., and plain SGD that records their logits after every epoch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from featrace.accuracy.backbones import best_device, has_fast_bfloat16, seeded
from featrace.extras import needing
from featrace.files import replacing
from featrace.messages import with_progress

with needing("torch", "Training a network"):
    from torch import nn


def mlp(inputs: int, hidden: Sequence[int] = (128, 128, 35), outputs: int = 2, *, seed: int = 0) -> nn.Module:
    """A ReLU perceptron. The default widths are those of section 5.1."""
    widths = [inputs, *hidden]
    with seeded(seed):
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


def mnist_cnn(*, seed: int = 0) -> nn.Module:
    """The network of Table 1, for (n, 1, 28, 28) images and two classes."""
    with seeded(seed):
        return nn.Sequential(
            nn.Conv2d(1, 8, 5, padding=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(8, 16, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.AvgPool2d(28),  # global average pooling, with a faster backward pass than the adaptive layer
            nn.Flatten(),
            nn.Linear(16, 128),
            nn.ReLU(inplace=True),
            nn.Linear(128, 2),
        )


with needing("torch", "Training a network"):
    import torch
    from torch import nn

CHECKPOINT_SECONDS = 30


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
) -> History:
    """Train ``model`` in place on cross-entropy, and record its logits for the inputs ``watch``.

    ``mixed_precision`` trains in bfloat16 where that is fast. The logits are always computed in float32,
    since rounding them would make ties. An interrupted call resumes from ``checkpoint``.
    """
    if epochs < 0 or batch_size < 1:
        raise ValueError(f"epochs must be 0 or more and batch_size 1 or more, not {epochs} and {batch_size}.")
    device = best_device()
    bfloat16 = mixed_precision and has_fast_bfloat16(device)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    x = torch.tensor(inputs, dtype=torch.float32, device=device)
    y = torch.tensor(labels, dtype=torch.int64, device=device)
    watched = torch.tensor(watch, dtype=torch.float32, device=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=learning_rate, momentum=momentum)

    started = saved = time.perf_counter()
    logits = [_predict(model, watched)]
    if checkpoint is not None and checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True, map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        logits, started = state["logits"], started - state["seconds"]

    for epoch in with_progress(range(len(logits), epochs + 1), "Training"):
        model.train()
        # Seeded by epoch, so that a resumed run sees the batches of an uninterrupted one.
        order = torch.from_numpy(np.random.default_rng([seed, epoch]).permutation(len(x)))
        for batch in order.split(batch_size):
            with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                loss = nn.functional.cross_entropy(model(x[batch]), y[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        logits.append(_predict(model, watched))
        if checkpoint is not None and time.perf_counter() - saved > CHECKPOINT_SECONDS:
            saved = time.perf_counter()
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "logits": logits}
            with replacing(checkpoint) as scratch:
                torch.save({**state, "seconds": saved - started}, scratch)
    precision = "bfloat16" if bfloat16 else "float32"
    return History(torch.stack(logits).numpy(), time.perf_counter() - started, precision)


def predict(model: nn.Module, inputs: np.ndarray) -> np.ndarray:
    """The (rows, classes) logits."""
    device = next(model.parameters()).device
    return _predict(model, torch.tensor(inputs, dtype=torch.float32, device=device)).numpy()


@torch.no_grad()
def _predict(model: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    model.eval()
    batch = max(1, 128 * 28 * 28 // inputs[0].numel())  # activations then stay in the cache
    return torch.cat([model(part) for part in inputs.split(batch)]).cpu()
