"""Embeddings of images from any timm, torchvision or transformers network, at any of its layers."""

import inspect
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from featrace.base.extras import needing
from featrace.devices import best_device, has_fast_bfloat16, seeded

with needing("torch", "Running a network"):
    import torch
    from torch import nn

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH_PIXELS = 64 * 64 * 64  # per batch: activations then stay in the processor's cache
SIZE_ERRORS = (
    RuntimeError,
    AssertionError,
    ValueError,
    TypeError,
)  # as networks say that a size does not fit
_ONE_PASS = threading.Lock()  # a layer's hook would hear the images of another thread too


@dataclass(frozen=True)
class Network:
    """A model ready for square images of ``size`` pixels. ``forward`` returns its own embedding."""

    name: str
    module: nn.Module
    forward: Callable[[torch.Tensor], torch.Tensor]
    size: int
    mean: Sequence[float] = IMAGENET_MEAN
    deviation: Sequence[float] = IMAGENET_DEVIATION
    blue_first: bool = False


class _AllLayersSeen(Exception):
    """Ends a forward pass whose remaining layers nobody reads."""


def load_network(
    library: str, name: str, *, pretrained: bool, size: int = 64, seed: int = 0, device: str | None = None
) -> Network:
    """Build a library's network on a ``device``, by default the best.

    A transformer rounds ``size`` to a whole number of patches. A network that cannot work at that size gets
    its own, and the images are then resized to it.
    """
    build, place = (
        {"timm": _timm, "torchvision": _torchvision, "transformers": _transformers}[library],
        best_device(device),
    )

    def working(side: int | None) -> Network:
        with seeded(seed), torch.no_grad():
            network = build(name, pretrained, side)
            network.module.eval()
            network.forward(torch.zeros(1, 3, network.size, network.size))
        return network

    try:
        try:
            network = working(size)
        except SIZE_ERRORS:
            network = working(None)
    except Exception as error:  # the three libraries and the hub's client share no base class
        raise RuntimeError(f"{library} could not load {name}: {error}") from error
    network.module.to(place, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


@torch.no_grad()
def embed(network: Network, images: np.ndarray, layers: Sequence[str | None] = (None,)) -> list[np.ndarray]:
    """One (n, dim) array per layer, from one pass over (n, height, width, 3) bytes.

    A layer is the name of a submodule, whose output is averaged over positions, or None for the network's
    own embedding. Of a submodule that runs several times, the first output counts. The pass runs in bfloat16
    where that is fast; averages are taken in float32.
    """
    device = next(network.module.parameters()).device
    tapped = {name: find_layer(network, name) for name in layers if name is not None}
    batches: dict[str | None, list[torch.Tensor]] = {name: [] for name in layers}
    seen: dict[str | None, torch.Tensor] = {}

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        seen.setdefault(name, _pool(output[0] if isinstance(output, tuple) else output))
        if len(seen) == len(batches):
            raise _AllLayersSeen

    with _ONE_PASS, ExitStack() as stack:
        for name, module in tapped.items():
            stack.enter_context(module.register_forward_hook(partial(keep, name)))
        stack.enter_context(torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)))
        for batch in torch.tensor(images).split(max(8, BATCH_PIXELS // network.size**2)):
            seen.clear()
            with suppress(_AllLayersSeen):
                seen[None] = _pool(network.forward(_standardize(batch.to(device), network)))
            for layer, outputs in batches.items():
                if layer not in seen:
                    raise ValueError(f"{network.name} never calls its layer {layer!r}. Name one inside it.")
                outputs.append(seen[layer].cpu())
    return [torch.cat(batches[name]).numpy() for name in layers]


def find_layer(network: Network, name: str) -> nn.Module:
    """The submodule ``name``, or an error that lists some that exist."""
    modules = dict(network.module.named_modules())
    if name not in modules:
        outer = [known for known in modules if known and known.count(".") < 2]
        raise ValueError(f"{network.name} has no layer {name!r}. It has {', '.join(outer[:40])}.")
    return modules[name]


def _standardize(images: torch.Tensor, network: Network) -> torch.Tensor:
    mean, deviation = (torch.tensor(v, device=images.device) for v in (network.mean, network.deviation))
    inputs = ((images / 255 - mean) / deviation).permute(0, 3, 1, 2)
    inputs = inputs.flip(1) if network.blue_first else inputs
    if inputs.shape[2:] == (network.size, network.size):
        return inputs
    return nn.functional.interpolate(inputs, size=network.size, mode="bilinear", antialias=True)


def _pool(output: torch.Tensor) -> torch.Tensor:
    if output.ndim == 4:  # images are square, which tells channels first from channels last
        return output.mean((2, 3) if output.shape[2] == output.shape[3] else (1, 2), dtype=torch.float32)
    return output.mean(1, dtype=torch.float32) if output.ndim == 3 else output.to(torch.float32, copy=True)


def _whole_patches(size: int, patch: int) -> int:
    return max(1, round(size / patch)) * patch


def _timm(name: str, pretrained: bool, size: int | None) -> Network:
    import timm

    fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    options = {"img_size": size} if fixed and size else {}
    model = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    size = size or model.pretrained_cfg["input_size"][-1]
    return Network(name, model, model, size, *(model.pretrained_cfg[key] for key in ("mean", "std")))


def _torchvision(name: str, pretrained: bool, size: int | None) -> Network:
    import torchvision

    model = torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None)
    # The embedding is what the last layer with weights receives: a convolution in SqueezeNet, else linear.
    last = [path for path, layer in model.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
    model.set_submodule(last, nn.Identity())
    own = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    return Network(
        name, model, model, getattr(model, "image_size", size or own.crop_size[0]), own.mean, own.std
    )


def _pretrained_transformer(name: str, options: dict[str, Any]) -> Any:
    """Load quietly, since an unused classifier is reported as a surprise, but refuse weights left random."""
    from transformers import AutoModel, logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model, report = AutoModel.from_pretrained(
            name, output_loading_info=True, dtype=torch.float32, **options
        )
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its checkpoint lacks {len(missing)} tensors, such as {missing[0]}")
    return model


def _transformers(name: str, pretrained: bool, size: int | None) -> Network:
    import transformers

    config = transformers.AutoConfig.from_pretrained(name)
    # A ViT's pooler is absent from classifiers' checkpoints, and would be left random.
    options = {"add_pooling_layer": False} if config.model_type in ("vit", "deit") else {}
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would hide most of each image, at random
        config.mask_ratio = 0.0
    if pretrained:
        model = _pretrained_transformer(name, {"config": config, **options})
    else:
        model = transformers.AutoModel.from_config(config, dtype=torch.float32, **options)
    model = getattr(model, "vision_model", model)  # CLIP has a text tower too
    vision = getattr(config, "vision_config", config)
    flexible = "interpolate_pos_encoding" in inspect.signature(
        model.forward
    ).parameters or config.model_type.startswith(("clip", "siglip"))
    patch = getattr(vision, "patch_size", None)
    class_token = any(key.endswith(("cls_token", "class_embedding")) for key, _ in model.named_parameters())

    def forward(inputs: torch.Tensor) -> torch.Tensor:
        outputs = model(inputs, **({"interpolate_pos_encoding": True} if flexible else {}))
        if getattr(outputs, "pooler_output", None) is not None:
            return outputs.pooler_output
        return outputs.last_hidden_state[:, 0] if class_token else outputs.last_hidden_state

    size = _whole_patches(size, patch if isinstance(patch, int) else 1) if size else vision.image_size
    return Network(name, model, forward, size, *_pixel_steps(name))


def _pixel_steps(name: str) -> tuple[list[float], list[float], bool]:
    """A :class:`Network`'s mean, deviation and order of channels, from what its own processor makes of black,
    white and red. So every setting of the processor counts, and every default of its class.
    """
    from PIL import Image
    from transformers import AutoImageProcessor

    plain = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    pixels = AutoImageProcessor.from_pretrained(name)(plain, return_tensors="pt")["pixel_values"].double()
    black, white, red = pixels[..., pixels.shape[-2] // 2, pixels.shape[-1] // 2]
    blue_first = bool(((red - black) / (white - black)).argmax() == 2)
    black, white = (each.flip(0) if blue_first else each for each in (black, white))
    return (-black / (white - black)).tolist(), (1 / (white - black)).tolist(), blue_first
