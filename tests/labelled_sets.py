"""Small generated inputs for the tests of the accuracy formula."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from sklearn.linear_model import LogisticRegression

from featrace.features.embeddings import STATISTICS


def blobs(rows=120, dim=12, classes=4, *, gap=0.8, offset=1.0, seed=0, shares=None, skew=1.0):
    """Correlated normal classes, with the labels in random order. A skew of 1 is nearly singular."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(rows) % classes if shares is None else rng.choice(len(shares), rows, p=shares)
    mixing = np.eye(dim) + skew * rng.normal(size=(dim, dim)) / np.sqrt(dim)
    means = gap * rng.normal(size=(labels.max() + 1, dim))
    return means[labels] + rng.normal(size=(rows, dim)) @ mixing + offset, labels


def unit(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def converged_logistic(strength):
    """Newton's method reaches the optimum. Where L-BFGS stops depends on the processor's rounding."""
    return LogisticRegression(C=strength, solver="newton-cg", tol=1e-8, max_iter=1000)


def random_table(rows=120, seed=0):
    """A meta-dataset of random statistics, in six data sets, without an accuracy."""
    values = np.exp(0.5 * np.random.default_rng(seed).normal(size=(rows, len(STATISTICS))))
    number = np.arange(rows)
    return pd.DataFrame(values, columns=list(STATISTICS)).assign(
        dataset=[f"set {n % 6}" for n in number], kind=np.where(number // 6 % 2, "pretrained", "untrained")
    )


def pictures(per_class=9, size=(20, 16)):
    """Noisy images that are mostly red, green or blue, with those names."""
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        for _ in range(per_class):
            pixels = rng.integers(0, 100, (*size, 3), dtype=np.uint8)
            pixels[..., channel] += 150
            yield Image.fromarray(pixels), name


def write_folder(folder, per_class=9):
    for number, (image, name) in enumerate(pictures(per_class)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        image.save(folder / name / f"{number:03}.png")
    return folder


def write_parquet(path, per_class=9, label="label"):
    rows = []
    for image, name in pictures(per_class):
        image.save(stream := io.BytesIO(), "PNG")
        rows.append({"image": {"bytes": stream.getvalue(), "path": "x.png"}, label: name})
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path
