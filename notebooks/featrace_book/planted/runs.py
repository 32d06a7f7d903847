"""The chapter's recorded runs, one for each shortcut. The code that makes them is in its notebook."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from featrace.accuracy import mnist
from featrace_book.mnist.runs import data_name, fingerprint
from featrace_book.recording import Recipe, entry_of, obtain_all
from featrace_book.shown_code import Function

Part = tuple[np.ndarray, np.ndarray]  # images and labels


def planted_runs(
    shortcuts: Sequence[str],
    *,
    seeds: int,
    epochs: int,
    batch_size: int,
    draws: int,
    experiment: Function | None = None,
    reuse: bool = True,
) -> list[xr.Dataset]:
    """Each holds the tables of the chapter's ``experiment``, with the columns ``shortcut`` and ``seed``."""
    settings = {"seeds": seeds, "epochs": epochs, "batch_size": batch_size, "draws": draws}
    for name, value in {"shortcuts": len(shortcuts), **settings}.items():
        if value < 1:
            raise ValueError(f"{name} must be at least one, not {value}.")
    return obtain_all(
        PLANTED.using(experiment), [{"shortcut": name, **settings} for name in shortcuts], reuse=reuse
    )


def split(
    data: mnist.ImageSet, classes: Sequence[int], per_class: int, rng: np.random.Generator
) -> list[Part]:
    """Training images, a quarter as many for validation, and all test images. Labels count from 0."""
    members = [rng.permutation(np.flatnonzero(data.train_labels == each)) for each in classes]
    size = min(per_class, min(map(len, members)) * 4 // 5)
    parts = [
        np.concatenate([rows[part] for rows in members])
        for part in (slice(size), slice(size, size + size // 4))
    ]
    test = np.isin(data.test_labels, classes)
    chosen = [
        *((data.train_images[rows], data.train_labels[rows]) for rows in parts),
        (data.test_images[test], data.test_labels[test]),
    ]
    return [(images, np.searchsorted(classes, labels)) for images, labels in chosen]


def _run(_workspace: Path, experiment: Function, *, shortcut: str, seeds: int, **settings: int) -> xr.Dataset:
    data = mnist.load(mnist.FASHION_MNIST)
    results = [experiment(shortcut, partial(split, data), seed=seed, **settings) for seed in range(seeds)]
    tables = {
        name: pd.concat(
            result[name].assign(shortcut=shortcut, seed=seed) for seed, result in enumerate(results)
        )
        for name in results[0]
    }
    return entry_of(tables).assign_attrs(data=data_name(mnist.FASHION_MNIST, data))


PLANTED = Recipe("planted", 2, _run, lambda: fingerprint(mnist.FASHION_MNIST), ("planted", "experiment"))
