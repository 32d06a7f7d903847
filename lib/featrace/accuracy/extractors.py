"""The embeddings of a data set under named extractors, cached on disk.

An extractor is a network or a hand-crafted descriptor, named as ``[untrained:]library:model[@layer]``.
"""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image
from skimage.feature import hog, local_binary_pattern

from featrace.accuracy.image_sets import LabelledImages, files_digest, fingerprint, load_images
from featrace.base.extras import require
from featrace.base.files import cache_folder, replacing

if TYPE_CHECKING:
    from featrace.features.networks import Network

VERSION = 3  # raise it whenever the embeddings change
_NAME = re.compile(r"(untrained:)?(timm|torchvision|transformers|descriptor):([^@\s][^@]*)(?:@(\S+))?")


@dataclass(frozen=True)
class Extractor:
    """A network, and the layer whose output is the embedding. No layer means the network's own embedding."""

    library: str
    model: str
    pretrained: bool
    layer: str | None

    @property
    def network(self) -> "Extractor":
        """What the extractors that one forward pass can serve have in common."""
        return replace(self, layer=None)

    def __str__(self) -> str:
        prefix, suffix = "" if self.pretrained else "untrained:", f"@{self.layer}" if self.layer else ""
        return f"{prefix}{self.library}:{self.model}{suffix}"


def parse_extractor(name: str) -> Extractor:
    """Read a name such as ``timm:resnet18.a1_in1k@layer3`` or ``untrained:torchvision:mobilenet_v2``."""
    parts = _NAME.fullmatch(name)
    if parts is None or (parts[2] == "descriptor" and (parts[1] or parts[4])):
        raise ValueError(
            f"{name!r} is not an extractor. Write [untrained:]library:model[@layer], with timm, torchvision, "
            "transformers or descriptor as the library, such as 'timm:resnet18.a1_in1k@layer3'."
        )
    return Extractor(parts[2], parts[3], parts[1] is None, parts[4])


def describe_images(images: np.ndarray, descriptor: str) -> np.ndarray:
    """The (n, dim) descriptors of (n, height, width, 3) bytes: ``pixels``, ``hog``, ``colors`` or ``lbp``."""
    if descriptor not in DESCRIPTORS:
        raise ValueError(f"There is no descriptor {descriptor!r}. Choose from {', '.join(DESCRIPTORS)}.")
    return np.array([DESCRIPTORS[descriptor](Image.fromarray(image)) for image in images], np.float32)


def _pixels(image: Image.Image) -> np.ndarray:
    """A 12 x 12 thumbnail, centred on mid-grey, so that the values have both signs."""
    return np.asarray(image.resize((12, 12), Image.Resampling.BOX)).ravel() / 127.5 - 1


def _gradients(image: Image.Image) -> np.ndarray:
    return hog(_small_grey(image), orientations=9, pixels_per_cell=(8, 8), cells_per_block=(2, 2))


def _colors(image: Image.Image) -> np.ndarray:
    """The square roots of a histogram with five levels per channel."""
    levels = np.asarray(image).reshape(-1, 3) // 52
    return np.sqrt(np.bincount(levels @ (25, 5, 1), minlength=125))


def _local_patterns(image: Image.Image) -> np.ndarray:
    """The square roots of a histogram of the 59 uniform local binary patterns in each quarter."""
    codes = local_binary_pattern(_small_grey(image), 8, 1, "nri_uniform").astype(int)
    quarters = codes.reshape(2, 16, 2, 16).swapaxes(1, 2).reshape(4, -1)
    return np.sqrt(np.concatenate([np.bincount(quarter, minlength=59) for quarter in quarters]))


def _small_grey(image: Image.Image) -> np.ndarray:
    return np.array(image.convert("L").resize((32, 32), Image.Resampling.BOX))


DESCRIPTORS: dict[str, Callable[[Image.Image], np.ndarray]] = {
    "pixels": _pixels,
    "hog": _gradients,
    "colors": _colors,
    "lbp": _local_patterns,
}


@dataclass(frozen=True)
class Sampling:
    """Which images of a data set are embedded, and how large.

    Parameters
    ----------
    size : int
        The side of the images, in pixels.
    max_images : int
        The cap on their number.
    seed : int
        Fixes every random choice.
    """

    size: int = 64
    max_images: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.size < 1 or self.max_images < 1:
            raise ValueError(f"size and max_images must be positive, not {self.size} and {self.max_images}.")


def embed_dataset(
    dataset: str | Path,
    extractors: Sequence[str],
    sampling: Sampling | None = None,
    *,
    reuse: bool = True,
    device: str | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The (n, dim) embeddings by extractor, and the n labels. Layers of one network share a forward pass.

    Parameters
    ----------
    dataset : str
        A folder with a subfolder per class, a Hugging Face Parquet file, ``"mnist"`` or ``"fashion-mnist"``.
    extractors : list of str
        Such as ``"timm:resnet18.a1_in1k"`` or ``"descriptor:hog"``.
    sampling : Sampling, optional
        The size and the number of the images.
    reuse : bool
        False computes even what the cache holds.
    device : str, optional
        Where networks run, such as ``"cuda:1"`` or ``"mps"``. The default is the best that works.
    """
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
        for extractor, values in zip(taps, _compute(taps, data.images, sampling, device), strict=True):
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
    """Where a stage's result for one pair is kept. The key holds the data's contents, never its name."""
    key = json.dumps([VERSION, digest, str(extractor), _weights_digest(extractor), asdict(sampling)])
    return cache_folder() / "formula" / stage / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}{suffix}"


def _weights_digest(extractor: Extractor) -> str | None:
    """A folder of weights can be overwritten under the same name."""
    folder = Path(extractor.model)
    return files_digest(sorted(filter(Path.is_file, folder.glob("*"))), folder) if folder.is_dir() else None


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            return stored["embeddings"], stored["labels"]
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise ValueError(f"The cached embeddings {path} are damaged. Delete the file.") from error


def _compute(
    taps: list[Extractor], images: np.ndarray, sampling: Sampling, device: str | None
) -> list[np.ndarray]:
    if taps[0].library == "descriptor":
        return [describe_images(images, tap.model) for tap in taps]
    require("torch", "Embedding images with a network")
    from featrace.features.networks import best_device, embed

    network = _network(taps[0].network, _weights_digest(taps[0]), sampling, str(best_device(device)))
    return embed(network, images, [tap.layer for tap in taps])


@lru_cache(maxsize=1)
def _network(extractor: Extractor, _digest: str | None, sampling: Sampling, device: str) -> "Network":
    from featrace.features.networks import load_network

    options: dict[str, Any] = {"size": sampling.size, "seed": sampling.seed, "device": device}
    return load_network(extractor.library, extractor.model, pretrained=extractor.pretrained, **options)


@lru_cache(maxsize=16)
def _images(dataset: str, _digest: str, sampling: Sampling) -> LabelledImages:
    return load_images(dataset, **asdict(sampling))
