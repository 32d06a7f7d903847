"""What each kind of model is fed for an image or a text, and which of its outputs is the embedding."""

import copy
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from featrace.devices import best_device, seeded
from featrace.features import networks
from featrace.features.networks import Network
from featrace.features.passes import Encoder, device_of
from featrace.inputs.pictures import BYTE_RANGE, OVERSHOOT, Pictures

Preprocess = Callable[[Any], Any] | None
USUAL_TOKENS = 512  # for a model that states no limit


def model_to_run(model: Any, device: str | None) -> Any:
    """A name, or the user's module, or a copy of that if it is to run on another device."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a name, a folder or a torch module, but is {model!r:.40}.")
    if device is None or torch.empty(0, device=best_device(device)).device == device_of(model):
        return model
    return copy.deepcopy(model).to(best_device(device))


def load_transformer(name: str, device: str | None) -> Any:
    library, name = _library_of(name)
    if library != "transformers":
        raise ValueError(f"The inputs are texts or phrases, but {name} reads only images.")
    try:
        with seeded(0):
            model = networks.pretrained_transformer(name)
    except Exception as error:  # transformers and the hub's client share no base class
        raise RuntimeError(f"transformers could not load {name}: {error}") from error
    return model.to(best_device(device))


def image_network(model: Any, size: int | None, device: str | None, preprocess: Preprocess = None) -> Network:
    """Where a user's module does not tell its size or its standardisation, those are 0 and empty."""
    if isinstance(model, str):
        library, name = _library_of(model)
        if library != "transformers":
            return networks.load_network(library, name, pretrained=True, size=size, device=device)
        model = load_transformer(model, device)
    if hasattr(model, "forward_head") and hasattr(model, "pretrained_cfg"):
        return _of_timm(model, size)
    if hasattr(model, "main_input_name"):
        return _of_transformers(model, "" if preprocess else model.name_or_path, size)
    return Network(model, model, size or 0, (), ())


def image_encoder(
    network: Network, sets: list[Pictures], is_own: bool, preprocess: Preprocess = None
) -> Encoder:
    """For the images of all ``sets`` in turn, each of which has its own form."""
    places = []
    for pictures in sets:
        as_stored = is_own and not preprocess and _are_prepared(pictures, bool(network.mean))
        places += [(pictures, row, as_stored) for row in range(len(pictures))]
    first = next((layer.in_channels for layer in network.module.modules() if isinstance(layer, nn.Conv2d)), 0)
    channels = first if first in (1, 3) else len(network.mean)

    def input_at(at: int) -> torch.Tensor:
        pictures, row, as_stored = places[at]
        if preprocess:
            return torch.as_tensor(preprocess(pictures.image(row)))
        image = torch.from_numpy(pictures.stored(row).astype(np.float32) if as_stored else pictures[row])[
            None
        ]
        if channels and image.shape[1] != channels:
            image = image.mean(1, keepdim=True).expand(-1, channels, -1, -1)
        if len(network.mean) == image.shape[1] and not as_stored:
            image = networks.standardized(image, network)
        return (networks.resized(image, network.size) if network.size else image)[0]

    return Encoder(network.module, network.forward, input_at, len(places), is_own)


def _library_of(name: str) -> tuple[str, str]:
    """A model's library, and its name there."""
    import timm

    library, _, rest = re.sub("^timm/", "timm:", name).partition(":")
    if library in ("timm", "torchvision", "transformers"):
        return library, rest
    return "timm" if timm.is_model(name) or library == "hf-hub" else "transformers", name


def _of_timm(model: Any, size: int | None) -> Network:
    def before_head(batch: torch.Tensor) -> torch.Tensor:
        # The user's weights keep their layout, so the batch gets the one in which convolutions are fastest.
        features = model.forward_features(batch.contiguous(memory_format=torch.channels_last))
        return model.forward_head(features, pre_logits=True)

    fixed = getattr(getattr(model, "patch_embed", None), "img_size", None) or [0]
    mean, deviation = (model.pretrained_cfg.get(key, ()) for key in ("mean", "std"))
    return Network(model, before_head, size or fixed[0], mean, deviation)


def _of_transformers(model: Any, processor: str, size: int | None) -> Network:
    if model.main_input_name == "input_ids" and not hasattr(model, "vision_model"):
        raise ValueError(f"The inputs are images, but {type(model).__name__} reads texts.")
    network = networks.transformer_network(model.base_model, processor, size)
    if not hasattr(model, "get_text_features"):
        return replace(network, module=model)

    def projected(batch: torch.Tensor) -> torch.Tensor:
        return model.get_image_features(batch, interpolate_pos_encoding=size is not None).pooler_output

    return replace(network, module=_tower(model, without="text_model"), forward=projected)


def _are_prepared(pictures: Pictures, would_standardize: bool) -> bool:
    """Whether the images are floats that the user has already made fit for their module."""
    sample = [pictures.stored(row) for row in range(0, len(pictures), len(pictures) // 32 + 1)]
    if not all(image.dtype.kind == "f" and np.abs(image).max() <= BYTE_RANGE for image in sample):
        return False
    return not would_standardize or bool(
        np.mean([np.abs(x - x.clip(0, 1)).mean() for x in sample]) > OVERSHOOT
    )


def _tower(model: nn.Module, without: str) -> nn.Module:
    """Half of an image-text model, whose weights take half as long to recognise."""
    return nn.ModuleDict({name: child for name, child in model.named_children() if name != without})


def text_encoder(model: Any, texts: list[str], is_own: bool, preprocess: Preprocess = None) -> Encoder:
    tokenizer: Any = preprocess if hasattr(preprocess, "pad_token") else None
    if preprocess is None and hasattr(model, "main_input_name"):
        from transformers import AutoTokenizer

        if model.main_input_name != "input_ids" and not hasattr(model, "get_text_features"):
            raise ValueError(f"The inputs are texts, but {type(model).__name__} reads none.")
        if not model.name_or_path:
            raise ValueError("The model was not loaded by a name, so pass its tokenizer as preprocess=.")
        tokenizer = AutoTokenizer.from_pretrained(model.name_or_path)
    if tokenizer is None:
        prepared = [torch.as_tensor(preprocess(text)) for text in texts] if preprocess else texts
        return Encoder(model, model, prepared.__getitem__, len(texts), is_own)
    windows, shares = _windows(texts, tokenizer, getattr(model, "config", None))
    module, forward, pooling = _text_forward(model)
    return Encoder(
        module, forward, lambda at: torch.tensor(windows[at]), len(windows), is_own, shares, pooling
    )


def _windows(texts: list[str], tokenizer: Any, config: Any) -> tuple[list[list[int]], sparse.csr_array]:
    """The tokens of each stretch that fits the model, and each one's share of its text."""
    positions = getattr(getattr(config, "text_config", config), "max_position_embeddings", USUAL_TOKENS)
    longest = min(tokenizer.model_max_length, positions)
    is_siglip = getattr(config, "model_type", "").startswith("siglip")  # trained on padded lower-case text
    texts = [(text.lower() if is_siglip else text) or " " for text in texts]
    tokens = tokenizer(texts, return_special_tokens_mask=True, verbose=False)
    windows, rows = [], []
    for row, (ids, is_special) in enumerate(
        zip(tokens["input_ids"], tokens["special_tokens_mask"], strict=True)
    ):
        start = is_special.index(0) if 0 in is_special else 0
        stop = start + is_special.count(0)
        head, words, tail = ids[:start], ids[start:stop], ids[stop:]
        room = longest - len(head) - len(tail)
        for at in range(0, len(words) or 1, room):
            windows.append(head + words[at : at + room] + tail)
            rows.append(row)
    lengths = np.array([len(window) for window in windows])
    shares = sparse.csr_array((lengths / np.bincount(rows, lengths)[rows], (rows, np.arange(len(rows)))))
    if is_siglip:
        windows = [window + [tokenizer.pad_token_id] * (longest - len(window)) for window in windows]
    return windows, shares


def _text_forward(model: Any) -> tuple[nn.Module, Callable[[torch.Tensor], Any], str]:
    """The module that reads tokens, the pass through it, and the name of its pooling."""
    if hasattr(model, "get_text_features"):
        return (
            _tower(model, without="vision_model"),
            lambda ids: model.get_text_features(ids).pooler_output,
            "",
        )
    if not hasattr(model, "base_model"):
        return model, model, ""
    body = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    pooling = _published_pooling(model.name_or_path)

    def forward(ids: torch.Tensor) -> torch.Tensor:
        states = body(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
        return states if pooling == "mean" else states[:, 0 if pooling == "cls" else -1]

    return model, forward, pooling


def _published_pooling(name: str) -> str:
    """``cls``, ``lasttoken`` or ``mean``, as sentence-transformers stores it beside a model."""
    from transformers.utils import cached_file

    settings = {}
    with suppress(OSError):
        settings = json.loads(Path(cached_file(name, "1_Pooling/config.json") or "").read_text("utf-8"))
    for pooling, flag in {"cls": "pooling_mode_cls_token", "lasttoken": "pooling_mode_lasttoken"}.items():
        if settings.get(flag) or settings.get("pooling_mode") == pooling:
            return pooling
    return "mean"
