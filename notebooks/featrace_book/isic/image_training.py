"""Training a timm network on imbalanced images, and recording its logits after chosen batches."""

import math
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from featrace.accuracy.backbones import best_device, has_fast_bfloat16, seeded
from featrace.extras import needing
from featrace.files import replacing
from featrace.messages import with_progress
from featrace_book.training import CHECKPOINT_SECONDS, History

MAX_SHIFT = 1 / 12  # of the image's side
MAX_GAIN = 0.15  # of the brightness; a third of it per colour channel


def augment(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn, mirror, shift and relight each of (n, size, size, 3) images with values from 0 to 255.

    Nothing is interpolated, so that training images are as sharp as test images.
    """
    n, size = images.shape[:2]
    margin = int(size * MAX_SHIFT)
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode="reflect")
    moved = np.empty(images.shape, np.float32)
    for index, image in enumerate(padded):
        top, left = rng.integers(2 * margin + 1, size=2)
        turned = np.rot90(image[top : top + size, left : left + size], int(rng.integers(4)))
        moved[index] = turned[::-1] if rng.random() < 0.5 else turned
    gain = 1 + MAX_GAIN * (rng.uniform(-1, 1, (n, 1, 1, 1)) + rng.uniform(-1, 1, (n, 1, 1, 3)) / 3)
    return np.minimum(moved * gain.astype(np.float32), 255)


with needing("torch", "Training a network"):
    import torch
    from torch import nn


def class_weights(counts: np.ndarray, alpha: float = 1.2) -> np.ndarray:
    """Weights in proportion to ``counts ** -alpha`` that average 1 (Yao et al. 2021)."""
    if np.min(counts) < 1:
        raise ValueError(f"Every class needs a training image, but the counts are {list(map(int, counts))}.")
    weights = np.asarray(counts, float) ** -alpha
    return weights / weights.mean()


def low_weights(logits: torch.Tensor, labels: torch.Tensor, penalty: float = 0.1) -> torch.Tensor:
    """Sample weights that favour steep gradients (LOW, Santiago et al. 2021). They average 1.

    They solve a quadratic programme, whose solution is the projection of g² / (2 ``penalty``) onto the
    weights allowed. g is the norm of the batch-mean loss's gradient at each sample's logits.
    """
    errors = logits.detach().softmax(dim=1) - nn.functional.one_hot(labels, logits.shape[1])
    squared_gradients = (errors / len(labels)).square().sum(dim=1)
    return _project_on_simplex(squared_gradients / (2 * penalty), total=len(labels))


def weighted_loss(logits: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Cross-entropy under both the classes' ``weights`` and :func:`low_weights`."""
    losses = nn.functional.cross_entropy(logits, labels, reduction="none")
    return (weights[labels] * low_weights(logits, labels) * losses).sum() / weights[labels].sum()


def _project_on_simplex(values: torch.Tensor, total: float) -> torch.Tensor:
    ordered = values.sort(descending=True).values
    shifts = (ordered.cumsum(0) - total) / torch.arange(1, len(values) + 1, device=values.device)
    return (values - shifts.max()).clamp(min=0)


with needing("torch", "Training a network"):
    import torch

WARM_UP = 0.05  # share of the batches
WEIGHT_DECAY = 0.05
PREDICTION_BATCH = 64


def train_on_images(
    model: Any,
    images: np.ndarray,
    labels: np.ndarray,
    *,
    rows: np.ndarray,
    watch: np.ndarray,
    steps: Collection[int],
    batch_size: int = 16,
    learning_rate: float = 0.001,
    seed: int = 0,
    checkpoint: Path | None = None,
) -> History:
    """Train ``model`` in place on the ``rows`` of ``images``, and record its logits for the rows ``watch``.

    ``images`` is (n, size, size, 3) bytes and may be a mapped file. ``steps`` are the numbers of batches
    after which to record; 0 is the start, and training ends at the largest. The optimiser is AdamW with a
    warm-up and cosine decay, and the loss is :func:`weighted_loss`. An interrupted
    call resumes from ``checkpoint``.
    """
    device, batches = best_device(), max(steps)
    model.to(device, memory_format=torch.channels_last)
    bfloat16 = _trains_faster_in_bfloat16(model, device)
    counts = np.bincount(labels[rows], minlength=model.num_classes)
    weights = torch.tensor(class_weights(counts), dtype=torch.float32, device=device)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)

    started = saved = time.perf_counter()
    if checkpoint is not None and checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True, map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done, logits, started = state["done"], state["logits"], started - state["seconds"]
    else:
        done, logits = 0, [torch.from_numpy(predict(model, images, watch))] if 0 in steps else []

    for step in with_progress(range(done + 1, batches + 1), "Training"):
        # All that is random is seeded by the step, so that a resumed run equals an uninterrupted one.
        rng = np.random.default_rng([seed, 1, step])
        batch = _batch(rows, step, batch_size, seed)
        optimizer.param_groups[0]["lr"] = learning_rate * _rate_factor(step, batches)
        model.train()
        with seeded(int(rng.integers(2**32))):
            outputs = _forward(model, augment(images[batch], rng), bfloat16)
        loss = weighted_loss(outputs, torch.tensor(labels[batch], dtype=torch.int64, device=device), weights)
        if not loss.isfinite():
            raise FloatingPointError(f"Training diverged at batch {step}. Lower the learning rate.")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step in steps:
            logits.append(torch.from_numpy(predict(model, images, watch)))
        if checkpoint is not None and time.perf_counter() - saved > CHECKPOINT_SECONDS:
            saved = time.perf_counter()
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "logits": logits}
            with replacing(checkpoint) as scratch:
                torch.save({**state, "done": step, "seconds": saved - started}, scratch)
    precision = "bfloat16" if bfloat16 else "float32"
    return History(torch.stack(logits).numpy(), time.perf_counter() - started, precision)


@torch.no_grad()
def predict(model: Any, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The (rows, classes) logits of a timm network for some ``rows`` of ``images``."""
    model.eval()
    batches = np.split(rows, range(PREDICTION_BATCH, len(rows), PREDICTION_BATCH))
    bfloat16 = has_fast_bfloat16(next(model.parameters()).device)
    return torch.cat([_forward(model, images[batch], bfloat16) for batch in batches]).cpu().numpy()


def _trains_faster_in_bfloat16(model: Any, device: torch.device) -> bool:
    # On a CPU, the backward pass of EfficientNet's depthwise convolutions is far slower in bfloat16.
    depthwise = any(isinstance(layer, torch.nn.Conv2d) and layer.groups > 1 for layer in model.modules())
    return has_fast_bfloat16(device) and not (depthwise and device.type == "cpu")


def _forward(model: Any, images: np.ndarray, bfloat16: bool) -> torch.Tensor:
    device = next(model.parameters()).device
    mean, deviation = (torch.tensor(model.pretrained_cfg[key], device=device) for key in ("mean", "std"))
    inputs = (torch.tensor(images, dtype=torch.float32, device=device) / 255 - mean) / deviation
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        features = model.forward_features(inputs.permute(0, 3, 1, 2))
    return model.forward_head(features.float())  # in bfloat16, the logits would be full of ties


def _batch(rows: np.ndarray, step: int, size: int, seed: int) -> np.ndarray:
    """The rows of a step. Each epoch shuffles anew, and drops the rows that fill no batch."""
    epoch, index = divmod(step - 1, max(1, len(rows) // size))
    return np.random.default_rng([seed, 0, epoch]).permutation(rows)[index * size : (index + 1) * size]


def _rate_factor(step: int, batches: int) -> float:
    return min(1, step / (WARM_UP * batches)) * (1 + math.cos(math.pi * (step - 1) / batches)) / 2
