"""The embeddings of a data set under named extractors, cached on disk."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np

from featrace.accuracy.extractors import Extractor, parse_extractor
from featrace.accuracy.image_sets import LabelledImages, fingerprint, load_images
from featrace.extras import require
from featrace.features.embedding_descriptors import describe_images
from featrace.files import replacing
from featrace.paths import cache_folder

if TYPE_CHECKING:
    from featrace.accuracy.backbones import Network

VERSION = 1  # raise it whenever the embeddings change


@dataclass(frozen=True)
class Sampling:
    """The side of the images in pixels, the cap on their number, and the seed of all random choices."""

    size: int = 64
    max_images: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.size < 1 or self.max_images < 1:
            raise ValueError(f"size and max_images must be positive, not {self.size} and {self.max_images}.")


def embed_dataset(
    dataset: str | Path, extractors: Sequence[str], sampling: Sampling | None = None, *, reuse: bool = True
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The (n, dim) embeddings by extractor, and the n labels. Layers of one network share a forward pass."""
    sampling = sampling or Sampling()
    parsed = [parse_extractor(name) for name in extractors]
    if not parsed:
        raise ValueError("Name at least one extractor.")
    digest = contents_digest(dataset)
    paths = {extractor: cache_path("embeddings", digest, extractor, sampling, ".npz") for extractor in parsed}
    missing = [e for e, path in paths.items() if not (reuse and path.exists())]
    for network in dict.fromkeys(extractor.network for extractor in missing):
        data = _images(str(dataset), digest, sampling)
        taps = [extractor for extractor in missing if extractor.network == network]
        for extractor, values in zip(taps, _compute(taps, data.images, sampling), strict=True):
            with replacing(paths[extractor]) as scratch, scratch.open("wb") as stream:
                np.savez(stream, embeddings=values, labels=data.labels)
    stored = {str(extractor): _read(path) for extractor, path in paths.items()}
    return {name: values for name, (values, _) in stored.items()}, next(iter(stored.values()))[1]


def contents_digest(dataset: str | Path) -> str:
    """The set's fingerprint. An absent set is downloaded where possible, and is otherwise an error."""
    if (digest := fingerprint(dataset)) is None:
        load_images(dataset, size=1, max_images=1)
    return str(digest or fingerprint(dataset))


def cache_path(stage: str, digest: str, extractor: Extractor, sampling: Sampling, suffix: str) -> Path:
    """Where one cell's result of a stage is kept. The key holds the data's contents, never its name."""
    key = json.dumps([VERSION, digest, str(extractor), asdict(sampling)])
    return cache_folder() / "formula" / stage / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}{suffix}"


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            return stored["embeddings"], stored["labels"]
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise ValueError(f"The cached embeddings {path} are damaged. Delete the file.") from error


def _compute(taps: list[Extractor], images: np.ndarray, sampling: Sampling) -> list[np.ndarray]:
    if taps[0].library == "descriptor":
        return [describe_images(images, tap.model) for tap in taps]
    require("torch", "Embedding images with a network")
    from featrace.accuracy.backbones import embed

    return embed(_network(taps[0].network, sampling), images, [tap.layer for tap in taps])


@lru_cache(maxsize=1)
def _network(extractor: Extractor, sampling: Sampling) -> "Network":
    from featrace.accuracy.backbones import load_network

    options = {"size": sampling.size, "seed": sampling.seed}
    return load_network(extractor.library, extractor.model, pretrained=extractor.pretrained, **options)


@lru_cache(maxsize=16)
def _images(dataset: str, _digest: str, sampling: Sampling) -> LabelledImages:
    return load_images(dataset, **asdict(sampling))
