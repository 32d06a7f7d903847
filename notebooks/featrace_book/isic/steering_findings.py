"""Tables, figures and answers of the chapter on steering melanoma classifiers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from featrace.viz.usage_figures import plot_differences
from featrace_book.findings import in_words
from featrace_book.isic.findings import feature_names
from featrace_book.isic.gains import METRICS

Tables = dict[str, pd.DataFrame]


def plot_changes(changes: pd.DataFrame) -> Figure:
    return _side_by_side(dict(iter(changes.groupby("arm", sort=False))), "change in effect")


def plot_gains(gains: pd.DataFrame) -> Figure:
    named = gains.assign(feature=gains["metric"] + ", " + gains["part"], differs=_differs(gains))
    return _side_by_side(dict(iter(named.groupby("arm", sort=False))), "change")


def _side_by_side(tables: Tables, label: str) -> Figure:
    height = 1 + 0.27 * max(map(len, tables.values()))
    figure, axes = plt.subplots(
        1, len(tables), figsize=(7.5, height), sharex=True, sharey=True, squeeze=False
    )
    for ax, (arm, table) in zip(axes.flat, tables.items(), strict=True):
        plot_differences(table, ax=ax).set(title=arm, xlabel=label)
    return figure


def effect_table(changes: pd.DataFrame) -> pd.DataFrame:
    effects = changes.pivot_table("effect_a", "arm", "feature", sort=False)
    plain = changes.groupby("feature", sort=False)["effect_b"].first().to_frame("plain").T
    return pd.concat([plain, effects]).rename_axis(index="effect", columns=None)


def cost_table(costs: pd.DataFrame) -> pd.DataFrame:
    means = costs.groupby(["feature", "arm"], sort=False)[["cost", "cost_low", "cost_high"]].mean()
    texts = [
        f"{low:z.2f} to {high:z.2f}" if np.isnan(cost) else f"{cost:z.3f}"
        for cost, low, high in means.to_numpy()
    ]
    table = pd.Series(texts, means.index).unstack(sort=False)
    return table.rename_axis(index="cost", columns=None)


def on_unpriced(costs: pd.DataFrame) -> str:
    reasons = costs[costs["cost"].isna()].groupby("feature", sort=False)["reason"].first()
    return (
        " ".join(f"For `{name}`, {reason}." for name, reason in reasons.items())
        or "Every feature could be priced."
    )


def largest_harms(costs: pd.DataFrame, bias: Sequence[str]) -> pd.DataFrame:
    """A row per arm and seed: the bias feature whose harm is most surely large."""
    rows = costs[costs["feature"].isin(bias)].dropna(subset="harm_low")
    return rows.loc[rows.groupby(["arm", "seed"], sort=False)["harm_low"].idxmax()]


def metric_table(tables: Tables, bias: Sequence[str]) -> pd.DataFrame:
    """The mean over the seeds, with their standard deviation."""

    def spread(values: pd.Series) -> str:
        return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if len(values) > 1 else "")

    by_part = tables["metrics"].groupby("part", sort=False)
    columns = {
        f"{metric}, {part}": rows.groupby("arm", sort=False)[metric].agg(spread)
        for part, rows in by_part
        for metric in METRICS
    }
    harms = largest_harms(tables["costs"], bias).groupby("arm", sort=False)
    return pd.DataFrame({**columns, "largest harm": harms["harm"].agg(spread)})


def answer(tables: Tables, bias: Sequence[str], abcd: Sequence[str]) -> str:
    changes, gains = tables["changes"][tables["changes"]["differs"]], tables["gains"]

    def moved(arm: str, features: Sequence[str], sign: int) -> list[str]:
        rows = changes[(changes["arm"] == arm) & changes["feature"].isin(features)]
        return list(rows["feature"][rows["difference"] * sign > 0])

    away, toward = moved("away", bias, -1), moved("toward", abcd, 1)
    pushed = (
        "Yes" if len(away + toward) == len(bias) + len(abcd) else "In part" if away + toward else "Not here"
    )
    better, worse = (gains["low"] > 0).any(), (gains["high"] < 0).any()
    outcome = (
        f"{'Some' if better else 'No'} measure of the classifier gets clearly better, and "
        f"{'some get' if worse else 'none gets'} worse."
    )
    return (
        f"**{pushed}{'' if better else ', and the classifier is no better for it'}.** Steering away from "
        f"the {len(bias)} unwanted features clearly weakens the dependence on {feature_names(away)}. "
        f"Steering toward the {len(abcd)} wanted ones strengthens that on {feature_names(toward)}. Both at "
        f"once weakens {feature_names(moved('both', bias, -1))}, and strengthens "
        f"{feature_names(moved('both', abcd, 1))}. {outcome}"
    )


def answers(tables: Tables, bias: Sequence[str], abcd: Sequence[str]) -> str:
    changes, gains = tables["changes"], tables["gains"]
    lines = [
        f"**Away from the bias features:** {_moved(changes, 'away', bias, -1)}",
        f"**Toward the ABCD features:** {_moved(changes, 'toward', abcd, 1)}",
        f"**Both at once:** for the bias features, {_moved(changes, 'both', bias, -1)} "
        f"For the ABCD features, {_moved(changes, 'both', abcd, 1)}",
        f"**On the test images,** {_gained(gains[gains['part'] == 'test'])}",
        f"**On the held-out collections,** {_gained(gains[gains['part'] == 'held out'])}",
    ]
    each = [
        f"{rows['harm'].mean():.2f} for *{arm}* (shown in {(rows['harm_low'] > 0).sum()} of {len(rows)} "
        f"seeds, mostly from `{rows['feature'].mode()[0]}`)"
        for arm, rows in largest_harms(tables["costs"], bias).groupby("arm", sort=False)
    ]
    lines.append(f"**The largest harm from a bias feature** is {in_words(each)}.")
    return "\n".join(f"- {line}" for line in lines)


def _moved(changes: pd.DataFrame, arm: str, features: Sequence[str], sign: int) -> str:
    rows = changes[(changes["arm"] == arm) & changes["feature"].isin(features)]
    way = np.where(rows["differs"], np.sign(rows["difference"]) * sign, 0)
    meant, opposite = ("rises", "falls")[::sign]

    def named(chosen: pd.DataFrame) -> str:
        return in_words(
            f"`{row.feature}` ({row.effect_b:.2f} to {row.effect_a:.2f})" for row in chosen.itertuples()
        )

    verbs = {1: meant, -1: f"*{opposite}*", 0: "shows no clear change"}
    parts = [f"{verb} for {named(rows[way == key])}" for key, verb in verbs.items() if key in way]
    return f"the effect {'; it '.join(parts)}."


def _gained(gains: pd.DataFrame) -> str:
    clear = [
        f"*{row.arm}* changes the {row.metric} by {row.difference:+.3f}"
        for row in gains[_differs(gains)].itertuples()
    ]
    unclear = gains[~_differs(gains)]
    if unclear.empty:
        return f"{in_words(clear)}."
    reach = f"The unclear ones may lie between {unclear['low'].min():+.3f} and {unclear['high'].max():+.3f}."
    return (
        f"{in_words(clear)}. No other change is clear. {reach}"
        if clear
        else f"no arm differs clearly from plain training. {reach}"
    )


def _differs(gains: pd.DataFrame) -> pd.Series:
    return (gains["low"] > 0) | (gains["high"] < 0)
