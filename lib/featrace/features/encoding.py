"""Embeddings of images or texts in one call: :func:`embed`."""

from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from featrace.base.extras import require
from featrace.inputs.pictures import read_rows
from featrace.typing import FilePath, Images, Texts

if TYPE_CHECKING:
    from torch import nn


def embed(
    inputs: Images | Texts,
    model: "FilePath | nn.Module",
    *,
    size: int | None = None,
    layer: str | None = None,
    preprocess: Callable[[Any], Any] | None = None,
    device: str | None = None,
    cache: bool = True,
) -> np.ndarray:
    """The (n, dim) embeddings of images or texts, as float32.

    A named model sees each whole image, squeezed to a square and standardised as in its training. A text's
    embedding is the mean over its tokens, unless the model was published with another pooling. A text that is
    too long for the model is read in windows, and those are averaged.

    Parameters
    ----------
    inputs : images or texts
        Images are as for :func:`image_features`.
    model : name, folder or torch module
        A timm name such as ``"resnet18.a1_in1k"``, a Hugging Face name such as ``"facebook/dinov2-small"``,
        or ``"torchvision:resnet50"``. Your own module runs in evaluation mode and is left as it was. One from
        timm or transformers gives what its classifier receives, and any other gives its output. That one gets
        images with the channels first and white at 1, or a list of strings. Your own module gets tensors that
        are already standardised as they are.
    size : int, optional
        The side of the images in pixels. The default is a named model's own, and for your module the images'.
    layer : str, optional
        The name of a submodule, whose output is taken instead and averaged over positions.
    preprocess : callable, optional
        Makes the model's input tensor from one PIL image or one string, as your transform for validation
        does. It may also be a Hugging Face tokenizer.
    device : str, optional
        Such as ``"cuda:1"``. The default is the best that works, and for your module the one that it is on.
    cache : bool
        Keeps each row's embedding in the folder ``embeddings`` of ``FEATRACE_CACHE``, under the row's content
        and the model's weights. Only new rows are computed.

    Examples
    --------
    >>> import numpy as np, torch, featrace as ft
    >>> network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU())
    >>> ft.features.embed(np.zeros((5, 32, 32, 3), np.uint8), network, cache=False).shape
    (5, 8)
    """
    require("torch", "Embedding with a network")
    from featrace.features import encoders

    rows = read_rows(inputs, "inputs")
    if size is not None and (
        not isinstance(size, Integral) or size < 1 or isinstance(rows, list) or preprocess
    ):
        raise ValueError(
            f"size must be a positive whole number, for images without preprocess=. It is {size!r}."
        )
    source = encoders.model_to_run(model, device)
    is_own = not isinstance(source, str)
    if isinstance(rows, list):
        reader = source if is_own else encoders.load_transformer(source, device)
        encoder = encoders.text_encoder(reader, rows, is_own, preprocess)
    else:
        network = encoders.image_network(source, size, device, preprocess)
        encoder = encoders.image_encoder(network, [rows], is_own, preprocess)
    return encoder.embeddings(layer=layer, cache=cache)
