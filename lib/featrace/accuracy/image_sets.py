"""Labelled images from a folder per class, a Hugging Face Parquet file, MNIST or Fashion-MNIST."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageOps

from featrace.accuracy import mnist
from featrace.base.files import data_folder
from featrace.base.messages import listed
from featrace.inputs.labels import read_labels
from featrace.inputs.pictures import IMAGE_SUFFIXES, Pictures

IDX_SETS = {"mnist": mnist.MNIST, "fashion-mnist": mnist.FASHION_MNIST}
LABEL_COLUMNS = ("label", "labels", "fine_label")
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
FEWEST_PER_CLASS = 6  # four to train on and two to test


@dataclass(frozen=True)
class LabelledImages:
    """``images`` is (n, size, size, 3) bytes, and ``labels`` (n,) holds class names or numbers."""

    images: np.ndarray
    labels: np.ndarray


def load_images(
    dataset: str | Path, *, size: int = 64, max_images: int | None = None, seed: int = 0
) -> LabelledImages:
    """Read a set, cropped to central squares and resized to ``size`` pixels.

    ``dataset`` is a folder with one subfolder per class, a Parquet file in the Hugging Face image layout,
    ``"mnist"``, ``"fashion-mnist"``, or the name of a file in ``FEATRACE_DATA/probe-suite``. A set of more
    than ``max_images`` is sampled down, the largest classes first, but no class to fewer than six images.
    """
    labels, pictures = _index(dataset)
    rows = _sample(labels, max_images, seed)
    images = np.empty((len(rows), size, size, 3), np.uint8)
    for at, row in enumerate(rows):
        square = ImageOps.fit(pictures.image(row), (size, size), Image.Resampling.BICUBIC)
        images[at] = np.asarray(square)
    return LabelledImages(images, labels[rows])


def fingerprint(dataset: str | Path) -> str | None:
    """A digest of the set's contents, or None where it is absent."""
    if source := IDX_SETS.get(str(dataset)):
        return mnist.load(source).fingerprint if mnist.is_present(source) else None
    path = _locate(dataset)
    if not path.exists():
        return None
    return files_digest(_image_files(path) if path.is_dir() else [path], path)


def files_digest(files: list[Path], root: Path) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.relative_to(root).as_posix().encode())
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]


def _locate(dataset: str | Path) -> Path:
    """A bare name means the probe suite's file, unless only the working folder has something of that name."""
    path = Path(dataset).expanduser()
    if path.name != str(dataset) or path.suffix == ".parquet":
        return path
    in_suite = data_folder() / "probe-suite" / f"{dataset}.parquet"
    return path if path.exists() and not in_suite.exists() else in_suite


def _index(dataset: str | Path) -> tuple[np.ndarray, Pictures]:
    if source := IDX_SETS.get(str(dataset)):
        data = mnist.load(source)
        return data.test_labels, Pictures(data.test_images)
    path = _locate(dataset)
    if not path.exists():
        raise FileNotFoundError(
            f"The data set {str(dataset)!r} is not at {path}. Put it there, set FEATRACE_DATA, or give the "
            "path of a Parquet file or of a folder with one subfolder of images per class."
        )
    return _index_folder(path) if path.is_dir() else _index_parquet(path)


def _image_files(folder: Path) -> list[Path]:
    files = (file for file in folder.glob("*/**/*") if file.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(f for f in files if not any(part.startswith(".") for part in f.relative_to(folder).parts))


def _index_folder(folder: Path) -> tuple[np.ndarray, Pictures]:
    files = _image_files(folder)
    if not files:
        raise ValueError(f"{folder} has no images in subfolders. Give each class a subfolder of its own.")
    places = [file.relative_to(folder).parts for file in files]
    labels = np.array([place[0] for place in places])
    if len({place[0] for place in places if place[0].lower() in SPLITS and len(place) > 2}) > 1:
        raise ValueError(
            f"The subfolders of {folder} are the parts of a split, not classes: "
            f"{listed(np.unique(labels).tolist())}. Give the path of one of them."
        )
    return labels, Pictures(files)


def _index_parquet(path: Path) -> tuple[np.ndarray, Pictures]:
    try:
        table = pq.read_table(path)
    except pa.ArrowException as error:
        raise ValueError(f"{path} is not a Parquet file ({error}).") from error
    pictures = [f.name for f in table.schema if pa.types.is_struct(f.type) and "bytes" in f.type.names]
    label = next((name for name in LABEL_COLUMNS if name in table.column_names), None)
    if not pictures or label is None:
        raise ValueError(
            f"{path} needs a column of images (a struct with 'bytes') and one named "
            f"{' or '.join(LABEL_COLUMNS)}. It has {', '.join(table.column_names)}."
        )
    if table[label].null_count:
        raise ValueError(f"{table[label].null_count} rows of {path} have no {label}.")
    if (labelled := read_labels(table[label], "classification").kept) is not None:
        table = table.filter(labelled)
    return np.array(table[label].to_pylist()), Pictures(table[pictures[0]].to_pylist())


def _sample(labels: np.ndarray, limit: int | None, seed: int) -> np.ndarray:
    """Rows in their stored order. Classes take turns to give a random row until ``limit`` is reached."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    turn = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    count = len(order) if limit is None else max(limit, np.count_nonzero(turn < FEWEST_PER_CLASS))
    return np.sort(order[np.argsort(turn, kind="stable")[:count]])
