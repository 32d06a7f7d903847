"""Four remedies on four real shortcuts of a linear head on a frozen backbone, as a recorded run.

The features are the published annotations and clinics, so the run keeps only accuracies.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import featrace as ft
from featrace_book import isic
from featrace_book.isic.stickers import with_stickers
from featrace_book.recording import Recipe, entry_of, obtain, tables_of
from featrace_book.sticker import data

C = 0.003  # of every head, and about the default of repair on 512 dimensions
AGREEING = 0.9
CLINIC = "vidir_molemax"  # has 1 melanoma to 130 nevi
Scorer = Callable[[np.ndarray], np.ndarray]


def remedy_run(*, backbone: str, size: int, splits: int, reuse: bool = True) -> xr.Dataset:
    """:func:`accuracies` reads the result."""
    return obtain(REMEDIES, {"backbone": backbone, "size": size, "splits": splits}, reuse=reuse)


def accuracies(run: xr.Dataset) -> pd.DataFrame:
    """By ``case``, ``split`` and ``remedy``: the accuracies ``worst group`` and ``balanced``."""
    return tables_of(run)["accuracies"]


def _compare(workspace: Path, backbone: str, size: int, splits: int) -> xr.Dataset:
    table = isic.load()
    annotated = table.dropna(subset=["patches", "dark_corner", "ruler"])
    clinics = table.dropna(subset="source")
    if annotated.empty or CLINIC not in set(clinics["source"]):
        raise ValueError("Comparing the remedies needs HAM10000, and annotations of the images' artefacts.")
    cases = {
        "sticker": (annotated, annotated["patches"]),
        "dark corner": (annotated, annotated["dark_corner"]),
        "ruler": (annotated, annotated["ruler"]),
        "clinic": (clinics, clinics["source"] == CLINIC),
    }
    rows = [
        {"case": case, "split": split, **row}
        for case, (images, flag) in cases.items()
        for split, found in enumerate(_splits(case, images, flag.to_numpy(bool), backbone, size, splits))
        for row in found
    ]
    return entry_of({"accuracies": pd.DataFrame(rows)}).assign_attrs(
        data=f"{len(annotated):,} annotated ISIC images, and {len(clinics):,} of HAM10000"
    )


def _splits(
    case: str, table: pd.DataFrame, flag: np.ndarray, backbone: str, size: int, splits: int
) -> Iterator[list[dict[str, object]]]:
    images, y, lesions = data.squares(table["image"], size), table["melanoma"].to_numpy(int), table["lesion"]
    x = ft.features.embed(images, backbone, size=size)
    for split in range(splits):
        rng = np.random.default_rng(split)
        training = lesions.isin(rng.permutation(lesions.unique())[: lesions.nunique() // 2]).to_numpy()
        groups = {
            (label, has): x[~training & (y == label) & (flag == has)] for label, has in np.ndindex(2, 2)
        }
        if case == "sticker":  # next to no melanoma has one, so stickers of the training images are pasted on
            pasted = with_stickers(images[~training & (y == 1) & ~flag], images[training & flag], split)
            groups[1, 1] = ft.features.embed(pasted["sticker"], backbone, size=size)
        rows = np.flatnonzero(training)
        rows = agreeing(rows, y, flag, rng) if case in ("dark corner", "ruler") else rows
        yield [
            {
                "remedy": remedy,
                "worst group": min(np.mean((score(g) > 0) == label) for (label, _), g in groups.items()),
                "balanced": np.mean([np.mean((score(x[~training & (y == k)]) > 0) == k) for k in (0, 1)]),
            }
            for remedy, score in heads(
                x[rows], y[rows], flag[rows], lesions.iloc[rows].to_numpy(), rng
            ).items()
        ]


def agreeing(rows: np.ndarray, y: np.ndarray, flag: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Some of the rows, so that in each class the flag is the label in the share ``AGREEING``."""
    kept = []
    for label in (0, 1):
        same, other = (rows[(y[rows] == label) & (flag[rows] == has)] for has in (label, 1 - label))
        kept += [same, rng.permutation(other)[: round(len(same) * (1 - AGREEING) / AGREEING)]]
    return np.sort(np.concatenate(kept))


def heads(
    x: np.ndarray, y: np.ndarray, flag: np.ndarray, lesions: np.ndarray, rng: np.random.Generator
) -> dict[str, Scorer]:
    """For each remedy, a function from embeddings to the log odds of melanoma. Both classes count alike."""
    scaler, features = StandardScaler().fit(x), {"feature": flag}
    z = scaler.transform(x)

    def logistic(rows: np.ndarray | slice = slice(None), weights: np.ndarray | None = None) -> np.ndarray:
        head = LogisticRegression(C=C, class_weight="balanced", max_iter=500).fit(z[rows], y[rows], weights)
        return np.r_[head.coef_[0], head.intercept_]

    def scorer(layer: np.ndarray) -> Scorer:
        return lambda embeddings: scaler.transform(embeddings) @ layer[:-1] + layer[-1]

    with warnings.catch_warnings(action="ignore", category=ft.OverlapWarning):
        weights = ft.balancing_weights(features, y)
    members = pd.Series(y).groupby([y, flag]).indices.values()
    count = max(min(map(len, members)), 10)
    even = ([rng.choice(each, count, replace=count > len(each)) for each in members] for _ in range(10))
    return {
        "plain": scorer(logistic()),
        "weights": scorer(logistic(weights=weights)),
        "last-layer retraining": scorer(np.mean([logistic(np.concatenate(rows)) for rows in even], axis=0)),
        "penalty": scorer(_penalised(z, y, ft.DependencePenalty(features, y), rng)),
        "repair": ft.repair(x, y, features, groups=lesions).decision_function,
    }


def _penalised(
    z: np.ndarray, y: np.ndarray, penalty: ft.DependencePenalty, rng: np.random.Generator
) -> np.ndarray:
    """The plain head's loss with the penalty added, by 500 steps of Adam whose size falls to 0."""
    import torch

    inputs, labels = torch.tensor(z, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)
    weights = torch.tensor(0.5 * len(y) / np.bincount(y)[y], dtype=torch.float32)
    layer = torch.zeros(z.shape[1] + 1, requires_grad=True)
    optimizer = torch.optim.Adam([layer], lr=0.003)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 500)
    for rows in torch.from_numpy(rng.integers(len(y), size=(500, 256))):
        logits = inputs[rows] @ layer[:-1] + layer[-1]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[rows], weights[rows])
        optimizer.zero_grad()
        (loss + layer[:-1].square().sum() / (2 * C * len(y)) + penalty(logits, rows)).backward()
        optimizer.step()
        schedule.step()
    return layer.detach().numpy()


REMEDIES = Recipe("sticker-remedies", 1, _compare, data.fingerprint)
