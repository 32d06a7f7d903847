"""MNIST and Fashion-MNIST, from their four IDX files."""

import gzip
import hashlib
import math
import warnings
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from featrace.base.downloads import downloaded
from featrace.base.files import data_folder, replacing

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


@dataclass(frozen=True)
class Source:
    """A published set. The checksums are of the decompressed files, as copies are often compressed anew."""

    name: str
    url: str
    md5: tuple[str, ...]
    classes: tuple[str, ...]


MNIST = Source(
    "MNIST",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    (
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ),
    tuple(f"digit {digit}" for digit in range(10)),
)
FASHION_MNIST = Source(
    "FashionMNIST",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    (
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    ),
    ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"),
)


@dataclass(frozen=True)
class ImageSet:
    """Images as (n, 28, 28) bytes with their labels. ``official`` says whether the checksums match."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    official: bool
    fingerprint: str


def is_present(source: Source) -> bool:
    """Whether the set can be loaded without a download."""
    return all(_path(source, name).exists() for name in FILES)


def load(source: Source = MNIST) -> ImageSet:
    """Read a set from ``FEATRACE_DATA/<name>/raw``, after downloading the files that are missing there."""
    paths = tuple(_path(source, name) for name in FILES)
    for path, md5 in zip(paths, source.md5, strict=True):
        if not path.exists():
            with downloaded(source.url + path.name, paths) as content, replacing(path) as scratch:
                if _md5(_decompress(content, "the download")) != md5:
                    raise ValueError("its checksum is wrong")
                scratch.write_bytes(content)
    images = _read_set(source, paths, tuple(path.stat().st_mtime_ns for path in paths))
    if not images.official:
        warnings.warn(f"The files in {paths[0].parent} are not the official {source.name}.", stacklevel=2)
    return images


def _path(source: Source, name: str) -> Path:
    plain = data_folder() / source.name / "raw" / name
    return plain if plain.exists() else plain.with_suffix(".gz")


@lru_cache(maxsize=2)
def _read_set(source: Source, paths: tuple[Path, ...], _modified: tuple[int, ...]) -> ImageSet:
    contents = [_decompress(path.read_bytes(), str(path)) for path in paths]
    checksums = tuple(_md5(content) for content in contents)
    arrays = [_parse_idx(content, path) for content, path in zip(contents, paths, strict=True)]
    for images, labels, path in zip(arrays[::2], arrays[1::2], paths[::2], strict=True):
        if images.shape != (*labels.shape, 28, 28):
            raise ValueError(f"{path} holds shape {images.shape}, for labels of shape {labels.shape}.")
    fingerprint = _md5("".join(checksums).encode())[:16]
    return ImageSet(arrays[0], arrays[1], arrays[2], arrays[3], checksums == source.md5, fingerprint)


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _decompress(content: bytes, origin: str) -> bytes:
    try:
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{origin} is damaged ({error}).") from error


def _parse_idx(content: bytes, path: Path) -> np.ndarray:
    if len(content) >= 8 and content.startswith(b"\x00\x00\x08"):
        start = 4 + 4 * content[3]
        shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, start, 4)]
        if math.prod(shape) == len(content) - start:
            return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
    raise ValueError(f"{path} is not a whole IDX file of bytes. Delete it to download it again.")
