"""A phrase, or a few example images, as a feature of images: :func:`concepts`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import ImageOps

from featrace.base.extras import require
from featrace.base.messages import shortened
from featrace.inputs.pictures import IMAGE_SUFFIXES, Pictures, read_rows
from featrace.typing import FilePath, Images

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch import nn

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
SUBJECTS = (
    *("an object", "a person", "a face", "an animal", "a bird", "an insect", "a plant", "a leaf", "food"),
    *("clothing", "a vehicle", "a road", "a traffic sign", "a building", "a room", "a landscape", "the sky"),
    *("land from above", "a surface", "a machine part", "a document", "handwriting", "a drawing", "skin"),
    *("a chest x-ray", "a medical scan", "a retina", "tissue under a microscope", "cells"),
)
# Directions in which the images vary by more than this many times the average count less.
SHRINKAGE = 10


def concepts(
    images: Images,
    concepts: Mapping[str, str | Images],
    *,
    subject: str | None = None,
    model: "FilePath | nn.Module" = DEFAULT_MODEL,
    device: str | None = None,
) -> pd.DataFrame:
    """Score how much of each concept each image shows: a row per image, and a column per concept.

    A phrase scores an image by its cosine similarity to "a photo of *subject* with *phrase*", less that to "a
    photo of *subject*". Example images score it by a linear discriminant between them and all the images. The
    scores rank the images of one call, and have no threshold. A concept can miss, so look at
    :func:`plot_extremes` before you rely on one.

    Parameters
    ----------
    images
        As for :func:`image_features`.
    concepts : mapping
        From a column's name to a phrase such as ``"a coloured sticker"``, or to a list of about five images.
    subject : str, optional
        What all the images show, such as ``"skin"``. The default is the closest of 29 common subjects. The
        result has it in ``attrs["subject"]``.
    model : name, folder or torch module
        A Hugging Face model for images and texts, such as CLIP. The default is SigLIP 2, which knows many
        languages, has the Apache licence, and is a download of 1.5 GB. Where all concepts are given by
        examples, any model of :func:`embed` will do.
    device
        As for :func:`embed`.

    Examples
    --------
    >>> import numpy as np, torch, featrace as ft
    >>> images = np.random.default_rng(0).random((20, 8, 8, 3))
    >>> images[[0, 1, 2, 17], :4, :4] = 1
    >>> ft.features.concepts(images, {"tag": "a white tag"})  # doctest: +SKIP
    >>> scores = ft.features.concepts(images[3:], {"tag": images[:3]}, model=torch.nn.Flatten())
    >>> 3 + int(scores["tag"].idxmax())
    17
    """
    require("torch", "Scoring concepts")
    from featrace.features import encoders

    pictures = _read_pictures(images, "images")
    phrases, examples = _read_concepts(concepts, pictures)
    source = encoders.model_to_run(model, device)
    is_own = not isinstance(source, str)
    if phrases and not is_own:
        source = encoders.load_transformer(source, device)
    if phrases and not hasattr(source, "get_text_features"):
        raise ValueError("A phrase needs a model for both images and texts, such as CLIP or SigLIP.")
    network = encoders.image_network(source, None, device)
    sets = [pictures, *examples.values()]
    embedded = _unit_rows(encoders.image_encoder(network, sets, is_own).embeddings(quick=not is_own))
    rows, *of_examples = np.split(embedded, np.cumsum([len(each) for each in sets])[:-1])
    directions = dict(zip(examples, _discriminants(of_examples, rows), strict=True)) if examples else {}
    if phrases:
        subject, described = _described(source, is_own, list(phrases.values()), subject, rows)
        directions |= dict(zip(phrases, described, strict=True))
    index = images.index if isinstance(images, pd.Series) else None
    scores = pd.DataFrame({name: rows @ directions[name] for name in concepts}, index)
    scores.attrs["subject"] = subject
    return scores


def _read_pictures(images: Any, argument: str, like: Pictures | None = None) -> Pictures:
    if isinstance(pictures := read_rows(images, argument, like), list):
        raise ValueError(f"{argument} must hold images, but {pictures[0]!r:.40} is no image file.")
    return pictures


def _read_concepts(concepts: Any, pictures: Pictures) -> tuple[dict[str, str], dict[str, Pictures]]:
    """The phrases, and the example images."""
    if not isinstance(concepts, Mapping) or not concepts:
        raise ValueError("concepts must map names to phrases or lists of images, as {'ruler': 'a ruler'}.")
    phrases, examples = {}, {}
    for name, given in concepts.items():
        if not isinstance(given, str):
            examples[name] = _read_pictures(given, f"concepts[{name!r}]", pictures)
        elif not given.strip() or given.lower().endswith(tuple(IMAGE_SUFFIXES)):
            raise ValueError(f"concepts[{name!r}] must be a phrase or a list of images, but is {given!r}.")
        else:
            phrases[name] = given.strip()
    return phrases, examples


def _described(
    model: Any, is_own: bool, phrases: list[str], subject: str | None, rows: np.ndarray
) -> tuple[str, np.ndarray]:
    """The subject, and the direction from a photo of it to one that also has what a phrase says."""
    from transformers import AutoTokenizer

    from featrace.features.encoders import text_encoder

    tokenizer = AutoTokenizer.from_pretrained(model.name_or_path)

    def photos_of(things: Sequence[str]) -> np.ndarray:
        sentences = [f"a photo of {each}" for each in things]
        return _unit_rows(text_encoder(model, sentences, is_own, tokenizer).embeddings())

    subject = subject or SUBJECTS[np.argmax(photos_of(SUBJECTS) @ rows.mean(axis=0))]
    photos = photos_of([subject, *(f"{subject} with {phrase}" for phrase in phrases)])
    return subject, photos[1:] - photos[0]


def _unit_rows(embeddings: np.ndarray) -> np.ndarray:
    return embeddings / np.linalg.norm(embeddings.astype(float), axis=1, keepdims=True).clip(min=1e-12)


def _discriminants(examples: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """The direction from all images to each set of examples. What all images differ in anyway counts less."""
    centred = rows - rows.mean(axis=0)
    covariance = centred.T @ centred / len(rows)
    ridge = SHRINKAGE * np.trace(covariance) / len(covariance) + 1e-12
    shifts = np.array([each.mean(axis=0) for each in examples]) - rows.mean(axis=0)
    return np.linalg.solve(covariance / ridge + np.eye(len(covariance)), shifts.T).T


def plot_extremes(images: Images, features: pd.DataFrame, *, count: int = 5) -> "Figure":
    """Show the images with the highest and the lowest values of each feature, under their row numbers.

    Parameters
    ----------
    images
        As for :func:`image_features`.
    features : DataFrame
        A row per image and up to 20 columns of numbers, such as the result of :func:`concepts`.
    count : int
        How many images to show at each end.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> images = np.random.default_rng(0).random((20, 8, 8, 3))
    >>> figure = ft.features.plot_extremes(images, ft.features.image_features(images)[["redness"]], count=3)
    >>> len(figure.axes)
    6
    """
    import matplotlib.pyplot as plt

    pictures, table = _read_pictures(images, "images"), pd.DataFrame(features).reset_index(drop=True)
    if len(table) != len(pictures) or not 0 < table.shape[1] <= 20:
        raise ValueError(f"features needs {len(pictures):,} rows and 1 to 20 columns, but has {table.shape}.")
    figure = plt.figure(figsize=(2 * count, 1.45 * table.shape[1]), layout="constrained")
    panels = figure.subfigures(table.shape[1], 2, squeeze=False, wspace=0.04)
    for (name, values), pair in zip(table.astype(float).items(), panels, strict=True):
        ends = {"highest": values.dropna().nlargest(count), "lowest": values.dropna().nsmallest(count)}
        for panel, (end, chosen) in zip(pair, ends.items(), strict=True):
            panel.suptitle(f"{shortened(name, 40)}: {end}", fontsize="medium", parse_math=False)
            for place, row in enumerate(chosen.index, 1):
                ax = panel.add_subplot(1, count, place)
                ax.imshow(ImageOps.contain(pictures.image(row), (256, 256)))
                ax.set_title(str(row), fontsize="small")
                ax.set_axis_off()
    return figure
