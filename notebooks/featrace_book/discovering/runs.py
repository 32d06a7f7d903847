"""Checks of the search where the truth is known, as recorded runs. Their code stands in the chapter's
notebook.
"""

from pathlib import Path

import pandas as pd
import xarray as xr

from featrace.accuracy import mnist
from featrace.accuracy.image_sets import fingerprint
from featrace_book import isic
from featrace_book.isic.features import of_all_data
from featrace_book.recording import Recipe, entry_of, obtain
from featrace_book.shown_code import Function
from featrace_book.snli import data as snli

MARKS = ("corner tag", "colour cast", "blur")
T_SHIRT, SHIRT, FIRST_SEED = 0, 6, 100
SIDE = 160  # of the ISIC images, in pixels


def planted_runs(
    runs: int, *, on_images: Function, on_texts: Function, reuse: bool = True
) -> list[xr.Dataset]:
    """The table ``checks`` for marks in images, and for a word in texts."""
    if runs < 1:
        raise ValueError(f"runs must be 1 or more, not {runs}.")
    recipes = IN_IMAGES.using(on_images), IN_TEXTS.using(on_texts)
    return [obtain(recipe, {"runs": runs}, reuse=reuse) for recipe in recipes]


def annotated_run(splits: int, *, judge: Function, reuse: bool = True) -> xr.Dataset:
    """The table ``searches`` of the chapter's ``on_melanomas``. It holds no value of any image."""
    if splits < 1:
        raise ValueError(f"splits must be 1 or more, not {splits}.")
    return obtain(ANNOTATED.using(judge), {"splits": splits}, reuse=reuse)


def _in_images(workspace: Path, on_images: Function, runs: int) -> xr.Dataset:
    data = mnist.load(mnist.FASHION_MNIST)
    rows = (data.train_labels == T_SHIRT) | (data.train_labels == SHIRT)
    images, labels = data.train_images[rows], 1 * (data.train_labels[rows] == SHIRT)
    checks = [
        {"planted": mark, **on_images(images, labels, mark, FIRST_SEED + run)}
        for mark in MARKS
        for run in range(runs)
    ]
    return entry_of({"checks": pd.DataFrame(checks)}).assign_attrs(data="Fashion-MNIST's T-shirts and shirts")


def _in_texts(workspace: Path, on_texts: Function, runs: int) -> xr.Dataset:
    pairs = snli.load()["train"]
    checks = [{"planted": "word", **on_texts(pairs, FIRST_SEED + run)} for run in range(runs)]
    return entry_of({"checks": pd.DataFrame(checks)}).assign_attrs(data="SNLI's hypotheses")


def _annotated(workspace: Path, judge: Function, splits: int) -> xr.Dataset:
    table = isic.load().dropna(subset="patches")
    images, readable = isic.thumbnails(table["image"], SIDE)
    searches = judge(table[readable], images[readable], splits)
    return entry_of({"searches": searches}).assign_attrs(data=f"{readable.sum():,} annotated ISIC images")


IN_IMAGES = Recipe(
    "search-images", 2, _in_images, lambda: fingerprint("fashion-mnist"), ("discover", "on_images")
)
IN_TEXTS = Recipe("search-texts", 2, _in_texts, snli.fingerprint, ("discover", "on_texts"))
ANNOTATED = Recipe("search-isic", 2, _annotated, of_all_data, ("discover", "on_melanomas"))
