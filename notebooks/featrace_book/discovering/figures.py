"""The figure of the chapter on searching."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from featrace import Discovery
from featrace.viz.names import plain


def plot_findings(found: Discovery, images: np.ndarray, most: int = 3, count: int = 4) -> Figure:
    """For each of the first findings, images with it and without. ``images`` are the grey ones searched."""
    table = found.to_frame()[:most]
    figure, axes = plt.subplots(max(len(table), 1), 2, figsize=(7, 0.4 + 1.2 * len(table)), squeeze=False)
    for ax in axes.flat:
        ax.set_axis_off()
    for place, (pair, row) in enumerate(zip(axes, table.itertuples(), strict=False), 1):
        without = np.flatnonzero(~found.features[row.feature].to_numpy(bool))
        sides = np.asarray(found.examples(row.feature)), without
        titles = f"{place}. {plain(row.feature, 45)}", f"without it (a lift of {row.lift:.2f} between them)"
        for ax, rows, title in zip(pair, sides, titles, strict=True):
            # A black frame, or a white mark in a corner would merge with the page.
            framed = np.pad(images[rows[:count]], ((0, 0), (1, 1), (1, 1)))
            spaced = np.pad(framed, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
            ax.imshow(np.hstack(list(spaced)), cmap="gray", vmin=0, vmax=1)
            ax.set_title(title, fontsize=9)
    return figure
