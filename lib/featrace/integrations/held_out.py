"""What the callbacks share: predictions for held-out rows in their own order, and a tracker that follows a
run.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.extras import needing
from featrace.inputs.columns import as_series
from featrace.inputs.forms import logits_in
from featrace.tracking.tracker import Tracker, load
from featrace.usage.result import Usage

with needing("torch", "A training callback"):
    import torch
    from torch.utils.data import DataLoader, IterableDataset

PREFIX = "featrace/"
LABEL_KEYS = ("labels", "label", "target", "y")


class Following:
    """A tracker that opens only in the process that writes. ``options`` are those of
    :class:`featrace.Tracker`.
    """

    def __init__(self, features: Any, labels: Any, path: Any, options: dict[str, Any]) -> None:
        Tracker(features, labels, **options)  # so that bad input fails now, and not after an epoch
        self._arguments, self._options = (features, labels), options
        self.path = None if path is None else Path(path).expanduser().absolute()
        self._tracker: Tracker | None = None

    def usage(self) -> Usage:
        """All steps so far."""
        if self.path is None:
            raise ValueError("The callback has not run in this process. Give it a path, and read that.")
        return load(self.path)

    def _open(self, resumed_at: float | None) -> None:
        """Steps from after the checkpoint, or from an earlier run, are set aside."""
        self._tracker = Tracker(*self._arguments, self.path, **self._options)
        self._tracker.rewind(resumed_at)

    def _close(self) -> None:
        if self._tracker is not None:
            self._tracker.close()
        self._tracker = None

    def _log(
        self, step: float, model: torch.nn.Module, loader: Any, predict: Callable[[Any], Any]
    ) -> dict[str, float]:
        """The scalars for a logger, or none where this process does not write or has the step already."""
        if self._tracker is None or step in self._tracker.steps:
            return {}
        outputs = predict_in_order(model, loader, predict, self._arguments[1])
        return {PREFIX + name: value for name, value in self._tracker.log(step, outputs).items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tracker": None}  # a spawned process opens its own


def predict_in_order(
    model: torch.nn.Module, loader: Any, predict: Callable[[Any], Any], labels: Any
) -> torch.Tensor:
    """For the whole data set of ``loader``, whatever that shuffles, drops or leaves to other processes.

    Training goes on as it would have: the modes of the layers and torch's random state are restored.
    """
    dataset = getattr(loader, "dataset", loader)
    if not isinstance(dataset, IterableDataset) and len(dataset) != len(labels):
        raise ValueError(f"The held-out data has {len(dataset):,} rows, but labels has {len(labels):,}.")
    sampler = getattr(loader, "batch_sampler", None)
    size = getattr(loader, "batch_size", None) or getattr(sampler, "batch_size", None) or 64
    workers = 0 if isinstance(dataset, IterableDataset) else getattr(loader, "num_workers", 0)
    batches = DataLoader(dataset, size, num_workers=workers, collate_fn=getattr(loader, "collate_fn", None))
    modes, outputs, own_labels = {layer: layer.training for layer in model.modules()}, [], []
    model.eval()
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            for batch in batches:
                own_labels.append(_labels_of(batch))
                outputs.append(_logits_of(predict(batch)).float().cpu())
    finally:
        for layer, mode in modes.items():
            layer.training = mode
    if all(torch.is_tensor(each) and each.ndim == 1 for each in own_labels):
        _check_order(torch.cat(own_labels).numpy(), labels)
    return torch.cat(outputs)


def _labels_of(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return next((batch[key] for key in LABEL_KEYS if key in batch), None)
    return batch[1] if isinstance(batch, list | tuple) and len(batch) == 2 else None


def _logits_of(output: Any) -> torch.Tensor:
    logits = logits_in(output, "The model's output")
    logits = logits[0] if isinstance(logits, list | tuple) else logits
    if not torch.is_tensor(logits) or not logits.ndim:
        raise ValueError(
            f"The model gave a {type(output).__name__} with no logits. Pass predict= to get them."
        )
    return logits


def _check_order(own: np.ndarray, labels: Any) -> None:
    """The data may code the classes in another way, but must part the rows into the same ones."""
    if np.ndim(labels) != 1 or len(own) != len(labels):
        return
    theirs, ours = pd.factorize(own)[0], pd.factorize(as_series(labels, "labels"))[0]
    if theirs.max() == ours.max() < len(own) / 2 and (theirs != ours).any():
        raise ValueError(
            f"The held-out data has another label in row {(theirs != ours).argmax()}. The callback's "
            "features and labels must be in the order of that data set."
        )
