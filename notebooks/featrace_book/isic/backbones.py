"""Any timm architecture, untrained or with weights that are certain to have been loaded."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

from featrace.base.extras import needing
from featrace.devices import seeded
from featrace.features.networks import SIZE_ERRORS

with needing("torch", "Training a network"):
    import timm
    import torch
    from torch import nn


class WeightsError(RuntimeError):
    """The weights asked for cannot be had, or do not fit the architecture."""


def classifier(
    architecture: str = "efficientnet_b0",
    weights: str = "none",
    *,
    size: int,
    classes: int = 2,
    seed: int = 0,
) -> nn.Module:
    """A network for square images of ``size`` pixels, with a new last layer.

    ``weights`` is ``"none"`` for a random start, ``"imagenet"`` for timm's pretrained weights from the
    Hugging Face hub, or the path of a state dictionary (``.safetensors``, ``.pth``). Where the
    architecture or its weights need their own size of image, ``own_side`` says which, and training resizes to
    it.
    """
    if not timm.is_model(architecture):
        raise ValueError(f"timm has no architecture {architecture!r}. timm.list_models() names them all.")
    try:
        return _built(architecture, weights, classes, seed, size)
    except SIZE_ERRORS:
        model = _built(architecture, weights, classes, seed, None)
        model.own_side = model.pretrained_cfg["input_size"][-1]
        return model


def _built(architecture: str, weights: str, classes: int, seed: int, size: int | None) -> Any:
    options: dict[str, Any] = {"num_classes": classes}
    if size and getattr(timm.get_pretrained_cfg(architecture), "fixed_input_size", False):
        options["img_size"] = size
    with seeded(seed):
        model = (
            _from_hub(architecture, options)
            if weights == "imagenet"
            else timm.create_model(architecture, **options)
        )
    if weights not in ("imagenet", "none"):
        _load_file(model, architecture, Path(weights))
    if size:
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, size, size))
    return model.train()


def _from_hub(architecture: str, options: dict[str, Any]) -> nn.Module:
    try:
        return timm.create_model(architecture, pretrained=True, **options)
    except Exception as error:  # timm, the hub's client and its HTTP library share no base class
        raise WeightsError(
            f"The pretrained weights of {architecture} could not be had ({error}). Give the path of a "
            "weights file instead of 'imagenet', or choose another architecture."
        ) from error


def _load_file(model: Any, architecture: str, path: Path) -> None:
    # timm's own loader skips missing tensors whenever it replaces the last layer, so a file of another
    # architecture would leave the network at its random start.
    try:
        stored = timm.models.load_state_dict(str(path), weights_only=True)
    except Exception as error:  # each file format fails in its own way
        raise WeightsError(f"The weights file {path} cannot be read ({error!r}).") from error
    heads = model.get_classifier()  # a distilled network has two
    heads = nn.ModuleList(heads if isinstance(heads, tuple | list) else [heads])
    last_layer = {id(tensor) for tensor in heads.state_dict(keep_vars=True).values()}
    stored = {name: value.float() if value.is_floating_point() else value for name, value in stored.items()}
    if adapt := getattr(inspect.getmodule(model), "checkpoint_filter_fn", None):
        # timm's own conversion for this family: it resizes position embeddings, and renames older layers.
        with suppress(*SIZE_ERRORS, KeyError):  # on another family's file, which is refused below
            stored = adapt(dict(stored), model)
    wanted = {
        name: tensor
        for name, tensor in model.state_dict(keep_vars=True).items()
        if id(tensor) not in last_layer and not name.endswith("num_batches_tracked")
    }
    unfit = [name for name in wanted if name not in stored or stored[name].shape != wanted[name].shape]
    if unfit:
        raise WeightsError(
            f"The weights file {path} does not fit {architecture}: {len(unfit)} of {len(wanted)} tensors "
            f"are missing or have another shape, such as {unfit[0]}."
        )
    model.load_state_dict({name: stored[name] for name in wanted}, strict=False)
