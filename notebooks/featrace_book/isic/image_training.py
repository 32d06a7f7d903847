"""The pieces of a training loop for a timm network on imbalanced images. The loop is in the notebook.

They stand in the order of their use: batches, augmentation, the forward pass, the loss and checkpoints.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from featrace.base.extras import needing
from featrace.base.files import replacing
from featrace.base.messages import with_progress
from featrace.devices import best_device, has_fast_bfloat16, seeded
from featrace_book.isic.course import rate_factor as rate_factor

with needing("torch", "Training a network"):
    import torch
    from torch import nn

MAX_SHIFT = 1 / 12  # of the image's side
MAX_GAIN = 0.15  # of the brightness; a third of it per colour channel
PREDICTION_BATCH = 64
CHECKPOINT_SECONDS = 30
COMPILED_FROM = 5000  # batches; compiling takes a minute or two

Pixels = np.ndarray | torch.Tensor


def batch_rows(rows: np.ndarray, step: int, size: int, seed: int) -> np.ndarray:
    """The rows of a step, from 1 on. Each epoch shuffles anew, and drops the rows that fill no batch."""
    epoch, index = divmod(step - 1, max(1, len(rows) // size))
    return np.random.default_rng([seed, 0, epoch]).permutation(rows)[index * size : (index + 1) * size]


@contextmanager
def randomness(seed: int, step: int) -> Iterator[np.random.Generator]:
    """Seed torch and a new generator by the step, so that a resumed run equals an uninterrupted one."""
    rng = np.random.default_rng([seed, 1, step])
    with seeded(int(rng.integers(2**32))):
        yield rng


def augment(images: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
    """Turn, mirror, shift and relight each of (n, size, size, 3) images with values from 0 to 255.

    Nothing is interpolated, so that training images are as sharp as test images. Only the pixels' numbers
    are moved here. The device looks them up, since a GPU would otherwise wait for the processor.
    """
    (n, size), device = images.shape[:2], best_device()
    margin = int(size * MAX_SHIFT)
    padded = np.pad(np.arange(size * size, dtype=np.int32).reshape(size, size), margin, mode="reflect")
    sources = np.empty((n, size, size), np.int32)
    for index in range(n):
        top, left = rng.integers(2 * margin + 1, size=2)
        turned = np.rot90(padded[top : top + size, left : left + size], int(rng.integers(4)))
        sources[index] = (turned[::-1] if rng.random() < 0.5 else turned) + index * size * size
    gain = 1 + MAX_GAIN * (rng.uniform(-1, 1, (n, 1, 1, 1)) + rng.uniform(-1, 1, (n, 1, 1, 3)) / 3)
    moved = _sent(images, device).reshape(-1, 3)[_sent(sources, device)]
    return (moved * _sent(gain.astype(np.float32), device)).clamp(max=255)


def on_best_device(model: Any, batches: int = 0) -> Any:
    """The network on a GPU if there is one, with its channels last, where convolutions are fastest.

    For a training of many ``batches`` on a recent NVIDIA card, its training pass is compiled.
    """
    device = best_device()
    model = model.to(device, memory_format=torch.channels_last)
    if (
        batches >= COMPILED_FROM
        and device.type == "cuda"
        and has_fast_bfloat16(device)
        and find_spec("triton")
    ):
        model.training_features = torch.compile(model.forward_features, mode="reduce-overhead")
    return model


def forward(model: Any, images: Pixels, *, embeddings: bool = False) -> torch.Tensor:
    """The logits for (n, size, size, 3) images with values from 0 to 255, in bfloat16 where that is fast.

    With ``embeddings``, it is what the last layer reads.
    """
    device = _device_of(model)
    bfloat16 = _trains_faster_in_bfloat16(model) if model.training else has_fast_bfloat16(device)
    mean, deviation = _sent(np.array([model.pretrained_cfg[key] for key in ("mean", "std")], "f"), device)
    inputs = ((_sent(images, device).float() / 255 - mean) / deviation).permute(0, 3, 1, 2)
    if side := getattr(model, "own_side", None):
        inputs = nn.functional.interpolate(inputs, side, mode="bilinear", antialias=True)
    compiled = getattr(model, "training_features", None) if model.training else None
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        features = (compiled or model.forward_features)(inputs)
    # In bfloat16, the logits would be full of ties. A network with two branches has two sets of features.
    features = [each.float() for each in features] if isinstance(features, list) else features.float()
    return model.forward_head(features, pre_logits=embeddings)


@torch.no_grad()
def predict(
    model: Any, images: np.ndarray, rows: np.ndarray | None = None, *, embeddings: bool = False
) -> np.ndarray:
    """The (rows, classes) logits for ``images``, or some ``rows`` of them. The network stops training."""
    model.eval()
    rows = np.arange(len(images)) if rows is None else rows
    size = PREDICTION_BATCH * (4 if _device_of(model).type == "cuda" else 1)
    batches = np.split(rows, range(size, len(rows), size))
    return (
        torch.cat([forward(model, images[batch], embeddings=embeddings) for batch in batches]).cpu().numpy()
    )


def _sent(values: Pixels, device: torch.device) -> torch.Tensor:
    """From pinned memory, a copy to a GPU does not wait for the work that is queued there."""
    if isinstance(values, torch.Tensor):
        return values.to(device)
    tensor = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def balanced_accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
    right = logits.argmax(axis=1) == labels
    return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))


def _device_of(model: Any) -> torch.device:
    return next(model.parameters()).device


def _trains_faster_in_bfloat16(model: Any) -> bool:
    # On a CPU, the backward pass of EfficientNet's depthwise convolutions is far slower in bfloat16.
    depthwise = any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in model.modules())
    device = _device_of(model)
    return has_fast_bfloat16(device) and not (depthwise and device.type == "cpu")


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


def weighted_loss(logits: torch.Tensor, labels: np.ndarray, weights: np.ndarray) -> torch.Tensor:
    """Cross-entropy under both the classes' ``weights`` and :func:`low_weights`."""
    targets = _sent(labels.astype(np.int64), logits.device)
    by_class = _sent(weights.astype(np.float32), logits.device)[targets]
    losses = nn.functional.cross_entropy(logits, targets, reduction="none")
    return (by_class * low_weights(logits, targets) * losses).sum() / by_class.sum()


def check_finite(loss: torch.Tensor, step: int) -> None:
    """Stop a run that has diverged, since all its later predictions would be NaN."""
    if not loss.isfinite():
        raise FloatingPointError(f"Training diverged at batch {step}. Lower the learning rate.")


def _project_on_simplex(values: torch.Tensor, total: float) -> torch.Tensor:
    ordered = values.sort(descending=True).values
    shifts = (ordered.cumsum(0) - total) / torch.arange(1, len(values) + 1, device=values.device)
    return (values - shifts.max()).clamp(min=0)


class Progress:
    """How far a loop has trained its ``model``, and the (rows, classes) ``logits`` that it has recorded.

    ``steps`` says when they were recorded, and ``validated`` holds a number for each epoch.

    Where the file ``checkpoint`` exists, the network, the optimiser and the logits are restored from it, and
    so are ``more`` things with a ``state_dict``.
    """

    def __init__(
        self, model: Any, optimizer: torch.optim.Optimizer, checkpoint: Path | None = None, **more: Any
    ) -> None:
        self.model = model
        self.logits: list[np.ndarray] = []
        self.steps: list[int] = []
        self.validated: list[float] = []
        self.precision = "bfloat16" if _trains_faster_in_bfloat16(model) else "float32"
        self._parts: dict[str, Any] = {
            "model": model,
            "optimizer": optimizer,
            **{name: part for name, part in more.items() if part},
        }
        self._checkpoint, self._done, self._started = checkpoint, -1, time.perf_counter()
        if checkpoint is not None and checkpoint.exists():
            state = torch.load(checkpoint, weights_only=True, map_location="cpu")
            for name, part in self._parts.items():
                part.load_state_dict(state[name])
            self.logits = [logits.numpy() for logits in state["logits"]]
            self.steps, self.validated = state.get("steps", []), state.get("validated", [])
            self._done, self._started = state["done"], self._started - state["seconds"]

    @property
    def seconds(self) -> float:
        """The time taken so far, with that before an interruption."""
        return time.perf_counter() - self._started

    def remaining(self, batches: int) -> Iterator[int]:
        """The steps from 0 to ``batches`` that are not done yet. Checkpoints are saved between them."""
        saved = time.perf_counter()
        for step in with_progress(range(self._done + 1, batches + 1), "Training"):
            yield step
            self._done = step
            if self._checkpoint is not None and time.perf_counter() - saved > CHECKPOINT_SECONDS:
                saved = time.perf_counter()
                self._save(self._checkpoint)

    def _save(self, checkpoint: Path) -> None:
        state = {name: part.state_dict() for name, part in self._parts.items()}
        logits = [torch.from_numpy(each) for each in self.logits]
        lists = {"logits": logits, "steps": self.steps, "validated": self.validated}
        with replacing(checkpoint) as scratch:
            torch.save({**state, **lists, "done": self._done, "seconds": self.seconds}, scratch)
