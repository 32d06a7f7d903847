"""Embeddings of images from any timm, torchvision or transformers network, at any of its layers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from featrace.extras import needing

with needing("torch", "Running a network"):
    import torch


def best_device() -> torch.device:
    """A CUDA device where there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Where it is emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


_GENERATOR_IN_USE = threading.RLock()  # all threads draw from one generator


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator inside the block, and restore it afterwards."""
    with _GENERATOR_IN_USE, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


with needing("torch", "Running a network"):
    import torch
    from torch import nn

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH_PIXELS = 64 * 64 * 64  # per batch: activations then stay in the processor's cache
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


class _AllLayersSeen(Exception):
    """Ends a forward pass whose remaining layers nobody reads."""


def load_network(library: str, name: str, *, pretrained: bool, size: int = 64, seed: int = 0) -> Network:
    """Build a library's network. A transformer rounds ``size`` to a whole number of patches."""
    build = {"timm": _timm, "torchvision": _torchvision, "transformers": _transformers}[library]
    try:
        with seeded(seed):
            network = build(name, pretrained, size)
    except Exception as error:  # the three libraries and the hub's client share no base class
        raise RuntimeError(f"{library} could not load {name}: {error}") from error
    network.module.eval().to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


@torch.no_grad()
def embed(network: Network, images: np.ndarray, layers: Sequence[str | None] = (None,)) -> list[np.ndarray]:
    """One (n, dim) array per layer, from one pass over (n, height, width, 3) bytes.

    A layer is the name of a submodule, whose output is averaged over positions, or None for the network's
    own embedding. Of a submodule that runs several times, the first output counts. The pass runs in bfloat16
    where that is fast; averages are taken in float32.
    """
    device = best_device()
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
    if inputs.shape[2:] == (network.size, network.size):
        return inputs
    return nn.functional.interpolate(inputs, size=network.size, mode="bilinear", antialias=True)


def _pool(output: torch.Tensor) -> torch.Tensor:
    if output.ndim == 4:  # images are square, which tells channels first from channels last
        return output.mean((2, 3) if output.shape[2] == output.shape[3] else (1, 2), dtype=torch.float32)
    return output.mean(1, dtype=torch.float32) if output.ndim == 3 else output.to(torch.float32, copy=True)


def _whole_patches(size: int, patch: int) -> int:
    return max(1, round(size / patch)) * patch


def _timm(name: str, pretrained: bool, size: int) -> Network:
    import timm

    fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    options = {"img_size": size} if fixed else {}
    model = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    return Network(name, model, model, size, *(model.pretrained_cfg[key] for key in ("mean", "std")))


def _torchvision(name: str, pretrained: bool, size: int) -> Network:
    import torchvision

    model = torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None)
    # The embedding is what the last layer with weights receives: a convolution in SqueezeNet, else linear.
    last = [path for path, layer in model.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
    model.set_submodule(last, nn.Identity())
    return Network(name, model, model, getattr(model, "image_size", size))


def _pretrained_transformer(name: str, options: dict[str, Any]) -> Any:
    """Load quietly, since an unused classifier is reported as a surprise, but refuse weights left random."""
    from transformers import AutoModel, logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model, report = AutoModel.from_pretrained(name, output_loading_info=True, **options)
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its checkpoint lacks {len(missing)} tensors, such as {missing[0]}")
    return model


def _transformers(name: str, pretrained: bool, size: int) -> Network:
    import transformers
    from transformers.image_processing_base import ImageProcessingMixin

    config = transformers.AutoConfig.from_pretrained(name)
    # A ViT's pooler is absent from classifiers' checkpoints, and would be left random.
    options = {"add_pooling_layer": False} if config.model_type in ("vit", "deit") else {}
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would hide most of each image, at random
        config.mask_ratio = 0.0
    if pretrained:
        model = _pretrained_transformer(name, {"config": config, **options})
    else:
        model = transformers.AutoModel.from_config(config, **options)
    model = getattr(model, "vision_model", model)  # CLIP has a text tower too
    patch = getattr(getattr(config, "vision_config", config), "patch_size", None)
    class_token = any(key.endswith(("cls_token", "class_embedding")) for key, _ in model.named_parameters())

    def forward(inputs: torch.Tensor) -> torch.Tensor:
        outputs = model(inputs, **({"interpolate_pos_encoding": True} if patch else {}))
        if getattr(outputs, "pooler_output", None) is not None:
            return outputs.pooler_output
        return outputs.last_hidden_state[:, 0] if class_token else outputs.last_hidden_state

    pixels, _ = ImageProcessingMixin.get_image_processor_dict(name)
    size = _whole_patches(size, patch or 1)
    return Network(name, model, forward, size, pixels["image_mean"], pixels["image_std"])
