"""Any timm, torchvision or transformers network for images, and its output at any of its layers."""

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

BATCH_PIXELS = 64 * 64 * 64  # per batch: activations then stay in the processor's cache
# Networks say in all these ways that a size does not fit.
SIZE_ERRORS = (RuntimeError, AssertionError, ValueError, TypeError)
_ONE_PASS = threading.Lock()  # a layer's hook would hear the images of another thread too


@dataclass(frozen=True)
class Network:
    """A model ready for square images of ``size`` pixels. ``forward`` returns its own embedding."""

    module: nn.Module
    forward: Callable[[torch.Tensor], torch.Tensor]
    size: int
    mean: Sequence[float]
    deviation: Sequence[float]
    blue_first: bool = False


class _AllLayersSeen(Exception):
    """Ends a forward pass whose remaining layers nobody reads."""


def load_network(
    library: str,
    name: str,
    *,
    pretrained: bool,
    size: int | None = 64,
    seed: int = 0,
    device: str | None = None,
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

    The pass runs in bfloat16 where that is fast.
    """
    device, batches = next(network.module.parameters()).device, []
    with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
        for batch in torch.tensor(images).split(max(8, BATCH_PIXELS // network.size**2)):
            inputs = standardized((batch.to(device) / 255).permute(0, 3, 1, 2), network)
            batches.append(outputs_at(layers, network.module, network.forward, resized(inputs, network.size)))
    return [np.concatenate(outputs) for outputs in zip(*batches, strict=True)]


def outputs_at(
    layers: Sequence[str | None], module: nn.Module, forward: Callable[[Any], Any], batch: Any
) -> list[np.ndarray]:
    """One (rows, dim) array of float32 per layer, from one pass.

    A layer is the name of a submodule, or None for what ``forward`` returns. Outputs are averaged over
    positions. Of a submodule that runs several times, the first output counts.
    """
    modules, seen = dict(module.named_modules()), dict[str | None, np.ndarray]()
    is_square = getattr(batch, "ndim", 0) == 4 and batch.shape[2] == batch.shape[3]

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        seen.setdefault(name, _pooled(output, is_square))
        if len(seen) == len(set(layers)):
            raise _AllLayersSeen

    with _ONE_PASS, ExitStack() as hooks, suppress(_AllLayersSeen):
        for name in filter(None, layers):
            if name not in modules:
                outer = [known for known in modules if known and known.count(".") < 2]
                raise ValueError(f"The model has no layer {name!r}. It has {', '.join(outer[:40])}.")
            hooks.enter_context(modules[name].register_forward_hook(partial(keep, name)))
        seen[None] = _pooled(forward(batch), is_square)
    if silent := [name for name in layers if name not in seen]:
        raise ValueError(f"The model never calls its layer {silent[0]!r}. Name one inside it.")
    return [seen[name] for name in layers]


def standardized(images: torch.Tensor, network: Network) -> torch.Tensor:
    """(n, channels, height, width) from 0 to 1, in the values that the network was trained on."""
    mean, deviation = (images.new_tensor(each)[:, None, None] for each in (network.mean, network.deviation))
    inputs = (images - mean) / deviation
    return inputs.flip(1) if network.blue_first else inputs


def resized(images: torch.Tensor, size: int) -> torch.Tensor:
    """Squeezed and not cropped, since a mark is often at the edge."""
    if images.shape[2:] == (size, size):
        return images
    return nn.functional.interpolate(images, size=size, mode="bilinear", antialias=True)


def _pooled(output: Any, is_square: bool) -> np.ndarray:
    output = output[0] if isinstance(output, tuple) else getattr(output, "last_hidden_state", output)
    if not isinstance(output, torch.Tensor):
        raise ValueError(f"The model returns a {type(output).__name__}. Name the layer to read with layer=.")
    if output.ndim == 4:  # a square image leaves a square map, which tells where the channels are
        are_last = is_square and output.shape[1] == output.shape[2] != output.shape[3]
        output = output.mean((1, 2) if are_last else (2, 3), dtype=torch.float32)
    elif output.ndim == 3:
        output = output.mean(1, dtype=torch.float32)
    return output.to("cpu", torch.float32, copy=True).numpy()


def _whole_patches(size: int, model: nn.Module) -> int:
    """A first layer that cuts the image into patches would drop the pixels that fill none."""
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    patch = first.stride[0] if first and first.stride == first.kernel_size else 1
    return max(1, round(size / patch)) * patch


def _timm(name: str, pretrained: bool, size: int | None) -> Network:
    import timm

    fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    options = {"img_size": size} if fixed and size else {}
    model = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    if size and size != _whole_patches(size, model):
        return _timm(name, pretrained, _whole_patches(size, model))
    size = size or model.pretrained_cfg["input_size"][-1]
    return Network(model, model, size, *(model.pretrained_cfg[key] for key in ("mean", "std")))


def _torchvision(name: str, pretrained: bool, size: int | None) -> Network:
    import torchvision

    model = torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None)
    # The embedding is what the last layer with weights receives: a convolution in SqueezeNet, else linear.
    last = [path for path, layer in model.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
    model.set_submodule(last, nn.Identity())
    own = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    return Network(model, model, getattr(model, "image_size", size or own.crop_size[0]), own.mean, own.std)


def pretrained_transformer(name: str) -> Any:
    """Load quietly, since an unused classifier is reported as a surprise, but refuse weights left random."""
    from transformers import AutoModel, logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model, report = AutoModel.from_pretrained(name, output_loading_info=True, dtype=torch.float32)
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    # Many checkpoints have no pooler, and that of a ViT was never trained.
    if model.config.model_type in ("vit", "deit") or "pooler.dense.weight" in report["missing_keys"]:
        model.pooler = None
    if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide most of each image, at random
        model.config.mask_ratio = 0.0
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.dense.")):
        raise ValueError(f"The checkpoint lacks {len(missing)} tensors, such as {missing[0]}.")
    return model


def _transformers(name: str, pretrained: bool, size: int | None) -> Network:
    import transformers

    if pretrained:
        return transformer_network(pretrained_transformer(name), name, size)
    config = transformers.AutoConfig.from_pretrained(name, mask_ratio=0.0)
    options = {"add_pooling_layer": False} if config.model_type in ("vit", "deit") else {}
    model = transformers.AutoModel.from_config(config, dtype=torch.float32, **options)
    return transformer_network(model, name, size)


def transformer_network(model: Any, name: str, size: int | None) -> Network:
    """A transformers model, whose image processor is stored under ``name``, unless that is empty."""
    config, model = model.config, getattr(model, "vision_model", model)  # CLIP has a text tower too
    parameters = inspect.signature(model.forward).parameters
    flexible = "interpolate_pos_encoding" in parameters or config.model_type.startswith(("clip", "siglip"))
    class_token = any(key.endswith(("cls_token", "class_embedding")) for key, _ in model.named_parameters())

    def forward(inputs: torch.Tensor) -> torch.Tensor:
        outputs = model(inputs, **({"interpolate_pos_encoding": True} if flexible else {}))
        if getattr(outputs, "pooler_output", None) is not None:
            return outputs.pooler_output
        return outputs.last_hidden_state[:, 0] if class_token else outputs.last_hidden_state

    mean, deviation, blue_first, own_size = _pixel_steps(name) if name else ([], [], False, 0)
    side = size or own_size
    return Network(model, forward, side and _whole_patches(side, model), mean, deviation, blue_first)


def _pixel_steps(name: str) -> tuple[list[float], list[float], bool, int]:
    """A :class:`Network`'s mean, deviation, order of channels and size, from what its own processor makes of
    black, white and red. So every setting of the processor counts, and every default of its class.
    """
    from PIL import Image
    from transformers import AutoImageProcessor

    plain = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    pixels = AutoImageProcessor.from_pretrained(name)(plain, return_tensors="pt")["pixel_values"].double()
    black, white, red = pixels[..., pixels.shape[-2] // 2, pixels.shape[-1] // 2]
    blue_first = bool(((red - black) / (white - black)).argmax() == 2)
    black, white = (each.flip(0) if blue_first else each for each in (black, white))
    return (-black / (white - black)).tolist(), (1 / (white - black)).tolist(), blue_first, pixels.shape[-1]
