"""The figure of the chapter on searching."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from featrace import Discovery
from featrace.viz.names import plain


def plot_findings(found: Discovery, images: np.ndarray, most: int = 3, count: int = 8) -> Figure:
    """A strip of examples for each of the first findings. ``images`` are the grey ones searched."""
    table = found.to_frame()[:most]
    figure, axes = plt.subplots(max(len(table), 1), figsize=(6, 0.2 + 1.15 * len(table)), squeeze=False)
    for ax in axes.flat:
        ax.set_axis_off()
    for place, (ax, row) in enumerate(zip(axes.flat, table.itertuples(), strict=False), 1):
        framed = np.pad(
            images[found.examples(row.feature)[:count]], ((0, 0), (0, 0), (0, 1)), constant_values=np.nan
        )
        ax.imshow(np.hstack(list(framed)), cmap="gray", vmin=0, vmax=1)
        ax.set_title(f"{place}. {plain(row.feature, 60)} (lift {row.lift:.2f})", fontsize=10)
    return figure
