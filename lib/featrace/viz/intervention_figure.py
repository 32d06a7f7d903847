"""The figure of an intervention: each score before and after an edit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from featrace.viz.names import label_rows, plain_labels
from featrace.viz.style import GREY, PALETTE, axes_or_new

MOST_CLASSES = 6  # of each edit


def plot_intervention(
    table: pd.DataFrame, score_name: str, *, are_shares: bool, ax: Axes | None = None
) -> Axes:
    """``table`` is a result's ``to_frame()``. Of many classes, those with the surest change are drawn."""
    edits = table["edit"]
    is_whole = ~edits.duplicated(keep="last")
    shown = table[
        is_whole | (table["pvalue"].mask(is_whole).groupby(edits).rank(method="first") <= MOST_CLASSES)
    ]
    shown = shown[~is_whole[shown.index]] if len(table) == 2 * edits.nunique() else shown  # one class is all
    ax, places = axes_or_new(ax, figsize=(7.5, 1.3 + 0.32 * len(shown))), np.arange(len(shown))

    # The interval is that of the change, so it stands on the score from which the change is measured.
    start = shown["score_control"].fillna(shown["score_before"])
    colors = np.where((shown["change_low"] > 0) | (shown["change_high"] < 0), PALETTE[1], GREY).tolist()
    ax.hlines(places, shown["score_before"], shown["score_after"], colors=GREY, linewidth=0.8, linestyles=":")
    ends = np.array([start + shown["change_low"], start + shown["change_high"]])
    low, high = ends.clip(0, 1) if are_shares else ends
    ax.hlines(places, low, high, colors=colors, linewidth=2)
    ax.plot(
        shown["score_before"], places, "o", color=PALETTE[0], markersize=9, fillstyle="none", label="before"
    )
    if shown["score_control"].notna().any():
        ax.plot(shown["score_control"], places, "|", color="black", markersize=12, label="control")
    ax.plot(
        shown["score_after"], places, "o", color=PALETTE[1], label="after, with the change's 95% interval"
    )

    names = plain_labels(shown["label"], 24)
    if edits.nunique() > 1:
        names = [f"{edit}: {name}" for edit, name in zip(plain_labels(shown["edit"], 24), names, strict=True)]
    label_rows(ax, names)
    ax.set_xlabel(
        score_name
        + f" (the {MOST_CLASSES} classes with the surest change)"
        * (table["label"].nunique() > MOST_CLASSES + 1)
    )
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0.2, fontsize=9)
    return ax
