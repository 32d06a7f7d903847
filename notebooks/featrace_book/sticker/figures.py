"""The figures of the chapter on stickers, and its table of remedies."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from featrace.viz.style import GREY, PALETTE

#: By the name of an edit, the probabilities of both classes for the held-out melanomas.
Edited = Mapping[str, pd.DataFrame]


def plot_extremes(run: xr.Dataset) -> Figure:
    """The images with the highest scores for the phrase, and those with the lowest."""
    figure = plt.figure(figsize=(7.5, 1.25))
    halves = np.split(run["extreme_pictures"].values[::-1], 2)
    panels = np.ravel(figure.subfigures(1, 2, squeeze=False))
    for panel, title, pictures in zip(panels, ("Highest", "Lowest"), halves, strict=True):
        panel.suptitle(title, fontsize="medium")
        for ax, picture in zip(panel.subplots(1, len(pictures)), pictures, strict=True):
            _show(ax, picture, "")
    return figure


def plot_edits(run: xr.Dataset, edited: Edited) -> Figure:
    """A row per lesion and a column per edit."""
    figure, axes = plt.subplots(run.sizes["lesion"], len(edited), figsize=(6, 1.65 * run.sizes["lesion"]))
    for column, (edit, chances) in zip(axes.T, edited.items(), strict=True):
        column[0].set_title(edit, loc="center", fontsize="medium")
        for lesion, ax in enumerate(column):
            _show(ax, run["edited_pictures"].sel(edit=edit)[lesion], f"{chances['melanoma'][lesion]:.2f}")
    return figure


def first_hidden(run: xr.Dataset, edited: Edited) -> int:
    """The first pictured melanoma that a head finds as it is, and misses with a sticker."""
    as_it_is, pasted = (edited[edit]["melanoma"][: run.sizes["lesion"]] for edit in ("as it is", "sticker"))
    return int(np.argmax((as_it_is > 0.5) & (pasted <= 0.5)))


def plot_story(run: xr.Dataset, heads: Mapping[str, Edited]) -> Figure:
    """A lesion with and without a sticker as the first head sees it, and every head's sensitivity."""
    titles, plain = {"as it is": "As it is", "sticker": "With a sticker"}, next(iter(heads.values()))
    figure, (*pictures, bars) = plt.subplots(1, 3, figsize=(8.5, 2.5), width_ratios=(1, 1, 2.1))
    lesion = first_hidden(run, plain)
    for ax, (edit, title) in zip(pictures, titles.items(), strict=True):
        says = "melanoma" if plain[edit]["melanoma"][lesion] > 0.5 else "harmless"
        _show(ax, run["edited_pictures"].sel(edit=edit)[lesion], f"plain head: {says}")
        ax.set_title(title)

    cases = [(head, edit) for head in heads for edit in titles]
    for place, (head, edit) in enumerate(cases):
        hits = heads[head][edit]["melanoma"] > 0.5
        low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
        colour = GREY if edit == "as it is" else PALETTE[1 if place < len(titles) else 0]
        bars.barh(place, hits.mean(), color=colour)
        bars.plot([low, high], [place, place], color="black", linewidth=1)
        bars.text(high + 0.02, place, f"{hits.mean():.0%}", va="center")
    bars.set_yticks(range(len(cases)), [f"{head}, {titles[edit].lower()}" for head, edit in cases])
    bars.set(xlim=(0, 1), ylim=(len(cases) - 0.5, -0.5), title=f"Melanomas found, of {len(hits)}")
    bars.xaxis.set_major_formatter("{x:.0%}")
    return figure


def mean_table(accuracies: pd.DataFrame, name: str) -> pd.DataFrame:
    """A row per remedy and a column per case. The last column is the mean of the cases."""
    by_split = accuracies.pivot_table(name, ["remedy", "split"], "case", sort=False)
    remedies = by_split.assign(mean=by_split.mean(axis=1)).groupby("remedy", sort=False)
    return remedies.mean().map("{:.2f}".format) + remedies.sem().map(" ± {:.2f}".format)


def _show(ax: Axes, picture: np.ndarray | xr.DataArray, caption: str) -> None:
    ax.imshow(picture)
    ax.set(xticks=[], yticks=[], xlabel=caption, frame_on=False)
