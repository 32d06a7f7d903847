"""Listening to a framework's evaluation, so that training goes on as it would have without."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from featrace.base.extras import needing
from featrace.inputs.forms import logits_in

with needing("torch", "A training callback"):
    import torch

LABEL_KEYS = ("labels", "label", "target", "y")


@contextmanager
def replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    """Within this block, one object has other attributes or methods."""
    own = vars(owner)  # torch's modules redirect setattr
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes.keys() - before.keys():
            del own[name]
        own.update(before)


@contextmanager
def undisturbed(model: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """After this block, the random generators and the modes of the layers are as they were."""
    modes = {layer: layer.training for layer in model.modules()}
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
            for layer, mode in modes.items():
                layer.training = mode


@contextmanager
def outputs_of(module: torch.nn.Module) -> Iterator[list[Any]]:
    """Collects what ``module`` and its networks return in this block, but for calls within such a call."""
    outputs: list[Any] = []

    def recorded(forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        start = len(outputs)
        outputs[start:] = [forward(*arguments, **keywords)]
        return outputs[-1]

    with ExitStack() as stack:
        for network in {module, *_networks(module)}:
            stack.enter_context(replaced(network, forward=partial(recorded, network.forward)))
        yield outputs


def _networks(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The children that have weights, unlike a loss or a metric. An averaged copy is one's ``module``."""
    for child in module.children():
        if next(child.parameters(), None) is not None:
            yield child
            if isinstance(child, torch.nn.ModuleList | torch.nn.ModuleDict) or hasattr(child, "module"):
                yield from _networks(child)


def find_logits(output: Any) -> torch.Tensor | None:
    """By their name, or as the first tensor that is no loss."""
    try:
        found = logits_in(output, "")
    except ValueError:
        return None
    candidates = found if isinstance(found, list | tuple) else [found]
    return next((each for each in candidates if torch.is_tensor(each) and each.ndim), None)


def logits_of(output: Any) -> torch.Tensor:
    if (logits := find_logits(output)) is None:
        raise ValueError(
            f"The model gave a {type(output).__name__} with no logits. Pass predict= to get them."
        )
    return logits.detach().float()


def label_columns(batch: Any) -> dict[Any, np.ndarray]:
    """The entries of a batch that may be its labels, by their key or their place."""
    if isinstance(batch, Mapping):
        entries: dict[Any, Any] = {key: batch[key] for key in LABEL_KEYS if key in batch}
    else:
        entries = dict(enumerate(batch[1:])) if isinstance(batch, list | tuple) else {}
    return {
        key: entry.cpu().double().numpy().ravel().copy()
        for key, entry in entries.items()
        if torch.is_tensor(entry) and entry.ndim and entry.numel() == len(entry)
    }


def joined(
    batches: list[tuple[np.ndarray, dict[Any, np.ndarray]]], order: Any
) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
    """The logits and the label columns of all batches, with their rows in ``order``."""
    logits, columns = zip(*batches, strict=True)
    shared = [key for key in columns[0] if all(key in each for each in columns)]
    return np.concatenate(logits)[order], {
        key: np.concatenate([c[key] for c in columns])[order] for key in shared
    }
