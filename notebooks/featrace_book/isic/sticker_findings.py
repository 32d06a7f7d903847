"""The melanoma chapter's figure, tables and computed prose on the sticker."""

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from featrace.viz.style import GREY, PALETTE
from featrace_book.isic.figures import batch_axis
from featrace_book.isic.findings import with_range
from featrace_book.isic.plan import ARMS
from featrace_book.isic.results import between_arms, over_seeds

FOUND = {"as_is": "as they are", "with_control": "with the control", "with_sticker": "with a sticker"}
OWN = "the network's own"
REMOVED = 0.05  # a hidden share that the test melanomas of one network can hardly tell from 0


def plot_sticker(records: pd.DataFrame) -> Figure:
    """A column per arm: the melanomas that are found, and the edit's effect beside the harm."""
    figure, axes = plt.subplots(2, 2, figsize=(9, 5.2), sharex=True, sharey="row")
    found = zip(FOUND.items(), ("black", GREY, PALETTE[3]), strict=True)
    rows = [
        [(column, title, color) for (column, title), color in found],
        [("hidden", "hidden by the edit", PALETTE[3]), ("harm", "harm, without an edit", PALETTE[2])],
    ]
    for pair, arm in zip(axes.T, ARMS, strict=True):
        runs = records[records["arm"] == arm]
        # The mean would jump where a run ends.
        by_batch = runs[runs["batch"] <= runs.groupby("seed")["batch"].max().min()].groupby("batch")
        pair[0].set_title(arm)
        for ax, curves in zip(pair, rows, strict=True):
            for column, title, color in curves:
                spread = by_batch[column].agg(["mean", "min", "max"])
                ax.plot(spread["mean"], color=color, linewidth=1.2, label=title)
                ax.fill_between(spread.index, spread["min"], spread["max"], color=color, alpha=0.18, lw=0)
            batch_axis(ax, records["batch"].max())
        pair[1].axhline(0, color=GREY, linewidth=0.6)
        pair[1].set_xlabel("batch")
    axes[0, 0].set(ylabel="share of melanomas found", ylim=(-0.02, 1.02))
    axes[1, 0].set_ylabel("share of melanomas lost")
    for ax in axes[:, 1]:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def sticker_table(by_run: pd.DataFrame) -> pd.DataFrame:
    """``sticker_results.by_run`` over the seeds, for each arm and for their difference."""
    titles = {column: f"found {title}" for column, title in FOUND.items()} | {
        "hidden": "hidden by the edit",
        "harm": "harm, without an edit",
        "correlation": "rank correlation of these two",
    }
    return pd.DataFrame({title: _by_arm(by_run[column]) for column, title in titles.items()}).T


def repair_table(heads: pd.DataFrame) -> pd.DataFrame:
    """The chapter's ``repair_head`` over the seeds."""
    titles = {"hidden": "hidden by the edit", "sticker_auc": "sticker AUC", "balanced_accuracy": "bACC"}
    by_head = heads.groupby(["arm", "head"], sort=False)[list(titles)]
    table = by_head.agg(lambda values: with_range(over_seeds(values), limits=_limits(values))).rename(
        columns=titles
    )
    return table.reindex(ARMS, level="arm")


def answers(by_run: pd.DataFrame, heads: pd.DataFrame) -> str:
    """The chapter's four questions on the sticker."""
    hidden, found = _by_arm(by_run["hidden"]), between_arms(by_run["hidden"])
    excess = _by_arm(by_run["harm"] - by_run["hidden"])
    follows = all(over_seeds(by_run["correlation"][arm])["low"] > 0 for arm in ARMS)
    return "\n\n".join(
        [
            f"**When does the sticker begin to hide melanomas?** {_on_onset(by_run)}",
            f"**Does pretraining change how many it hides?** {_differs(found)} In the last fifth of "
            f"training, the share is {_both(hidden)}. Pretrained minus from scratch is {with_range(found)}.",
            "**Does the harm, from unedited images alone, follow the edit?** "
            f"{'Yes' if follows else 'Not reliably'}. Over the records of a run, the "
            f"two have a rank correlation of {_both(_by_arm(by_run['correlation']))}. In the last fifth, the "
            f"harm less the share that the edit hides is {_both(excess)}.",
            f"**Does a repaired last layer remove it?** {_on_repair(heads)}",
        ]
    )


def opening(by_run: pd.DataFrame) -> str:
    """One sentence for the top of the chapter."""
    late = by_run.groupby("arm", sort=False).mean()
    shares = [
        f"from {row.with_control:.0%} to {row.with_sticker:.0%} {words}"
        for row, words in zip(late.itertuples(), ("with pretraining", "without"), strict=True)
    ]
    return (
        "A coloured sticker pasted beside the lesion, in place of a skin-coloured one, takes the share of "
        f"melanomas that are found {', and '.join(shares)}."
    )


def _on_onset(by_run: pd.DataFrame) -> str:
    def when(batches: pd.Series) -> str:
        begun = batches.dropna()
        if begun.empty:
            return "in no run"
        span = f" (the median of {begun.min():,.0f} to {begun.max():,.0f})" * (begun.nunique() > 1)
        return f"at batch {begun.median():,.0f}{span}, in {len(begun)} of {len(batches)} runs"

    sentences = [
        f"{arm.capitalize()}, it first does {when(runs['onset'])}, and for good {when(runs['for_good'])}."
        for arm, runs in by_run.groupby("arm", sort=False)
    ]
    if (by_run["onset"] == 0).any():
        sentences.append("At batch 0 nothing is learned yet: the random last layer happens to respond to it.")
    return " ".join(sentences)


def _on_repair(heads: pd.DataFrame) -> str:
    by_head = {head: rows.set_index(["arm", "seed"]) for head, rows in heads.groupby("head", sort=False)}
    own = by_head[OWN]
    lines = [
        f"That takes a mean hidden share within {REMOVED} of zero. With {OWN} last layer, it is "
        f"{_both(_by_arm(own['hidden']))}.\n"
    ]
    for head, rows in by_head.items():
        if head.startswith("repaired"):
            removed = [arm for arm in ARMS if abs(rows["hidden"][arm].mean()) <= REMOVED]
            verdict = "yes" if len(removed) == len(ARMS) else f"only {removed[0]}" if removed else "no"
            change = _by_arm((rows["balanced_accuracy"] - own["balanced_accuracy"]).rename("change"))
            lines.append(
                f"- **{head.capitalize()}: {verdict}.** The sticker hides {_both(_by_arm(rows['hidden']))}. "
                f"The balanced accuracy changes by {_both(change)}."
            )
    return "\n".join(lines)


def _by_arm(values: pd.Series) -> pd.Series:
    arms = {arm: with_range(over_seeds(values.xs(arm, level="arm")), limits=_limits(values)) for arm in ARMS}
    return pd.Series({**arms, "difference": with_range(between_arms(values))})


def _limits(values: pd.Series) -> tuple[float, float]:
    """A share lies between 0 and 1. Anything else here is a correlation, or a difference of two shares."""
    return (0 if values.name in (*FOUND, "harm", "sticker_auc", "balanced_accuracy") else -1, 1)


def _both(cells: pd.Series) -> str:
    return " and ".join(f"{cells[arm]} {arm}" for arm in ARMS)


def _differs(difference: pd.Series) -> str:
    if pd.isna(difference["low"]):
        return "With one seed, there is no telling."
    if difference["low"] <= 0 <= difference["high"]:
        return "No difference shows, though the data allows any within the interval that follows."
    return f"Yes, it hides {'more' if difference['low'] > 0 else 'fewer'} with pretraining."
