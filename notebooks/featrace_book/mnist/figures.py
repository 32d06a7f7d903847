"""Figures of the MNIST experiment."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featrace.viz.style import axes_or_new
from featrace.viz.usage_figures import plot_usage_curves
from featrace_book.mnist.findings import TITLES, Readings


def plot_prototypes(pictures: xr.DataArray, center: xr.DataArray) -> Figure:
    """Twenty prototypes as they are, above the same ones less ``center``."""
    figure = plt.figure(figsize=(7.5, 4.1))
    centred = pictures - center
    reach = float(np.abs(centred).max())
    halves = [("Class means", pictures, "gray_r", 0, 255), ("Centred", centred, "RdBu_r", -reach, reach)]
    for half, (title, images, colors, low, high) in zip(
        figure.subfigures(2, squeeze=False).flat, halves, strict=True
    ):
        half.suptitle(title, x=0.01, ha="left", fontsize=11)
        for ax, image in zip(half.subplots(2, 10).flat, images, strict=True):
            ax.imshow(image, cmap=colors, vmin=low, vmax=high)
            ax.set_title(image["prototype"].item(), fontsize=8, loc="center", pad=2)
            ax.set_axis_off()
    return figure


def plot_class_means(features: pd.DataFrame, labels: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Each feature's mean and standard deviation in each class."""
    ax, places = axes_or_new(ax), np.arange(features.shape[1])
    for shift, marker, (label, rows) in zip((-0.15, 0.15), "o^", features.groupby(labels), strict=True):
        ax.errorbar(
            places + shift, rows.mean(), rows.std(), fmt=marker, elinewidth=1, label=f"images of {label}"
        )
    ax.set_xticks(places, features.columns, rotation=60, ha="right", rotation_mode="anchor")
    ax.set(xlabel="prototype", ylabel="cosine distance")
    ax.legend()
    return ax


def plot_readings(readings: Mapping[str, Readings]) -> Figure:
    """A grid of usage curves: a row per run, and a column per way of reading its predictions."""
    size = (7.5, 0.8 + 1.6 * len(readings) + 0.6 * (len(readings) == 1))
    figure, axes = plt.subplots(len(readings), len(TITLES), figsize=size, sharey=True, squeeze=False)
    for row, (run, usages) in zip(axes, readings.items(), strict=True):
        for ax, reading, usage in zip(row, TITLES, usages, strict=True):
            plot_usage_curves(usage, ax=ax, step_name="epoch" if ax in axes[-1] else "", legend=False)
            ax.set(ylim=(-0.03, 1.05), ylabel=f"{run}\nrelative usage" if ax is row[0] else "")
            ax.set_title(reading if ax in axes[0] else "", fontsize=10)
            ax.locator_params("x", nbins=5)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
