"""Estimated costs beside interventions, and what each way of training recovers."""

import pandas as pd

from featrace_book.findings import in_words

YARDSTICK, PLAIN = "never saw the link", "plain"
OURS = ("penalty", "weights", "penalty and weights", "repair")
NEAR, RECOVERED, HOLDS = 0.03, 0.85, 0.03


def against_intervention(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The estimates, with their ``error`` and whether their interval ``covers`` the measured cost."""
    rows = tables["estimates"].merge(tables["accuracies"], "left", ["shortcut", "seed", "method"])
    true_cost = rows["same"] - rows["independent"]
    return rows.assign(
        true_cost=true_cost,
        error=rows["score_without"] - rows["independent"],
        covers=true_cost.between(rows["cost_low"], rows["cost_high"]),
    )


def cost_table(checked: pd.DataFrame) -> pd.DataFrame:
    plain, yardstick, untrained = (
        checked[checked["method"] == method].groupby("shortcut", sort=False)
        for method in (PLAIN, YARDSTICK, "untrained")
    )

    def percent(shares: pd.Series) -> pd.Series:
        return shares.map("{:.0%}".format, na_action="ignore")

    return pd.DataFrame(
        {
            "measured cost": plain["true_cost"].mean(),
            "mean estimate": plain["cost"].mean(),
            f"within {NEAR}": percent(
                plain["error"].agg(lambda errors: (errors.dropna().abs() <= NEAR).mean())
            ),
            "interval covers": percent(plain["covers"].mean()),
            "bounds only": percent(1 - plain["cost"].count() / plain.size()),
            "effective rows": plain["effective_rows"].median().round().astype(int),
            YARDSTICK: yardstick["cost"].mean(),
            "untrained": untrained["cost"].mean(),
        }
    )


def answer(checked: pd.DataFrame, accuracies: pd.DataFrame) -> str:
    plain = checked[checked["method"] == PLAIN]
    errors, covers = (plain.groupby("shortcut")[name].mean().abs() for name in ("error", "covers"))
    shares = mean_table(recovery(accuracies), "recovers").loc["penalty"]
    holds = [(errors <= NEAR).all(), (shares >= RECOVERED).all()]
    verdict = "Yes to both" if all(holds) else "In part" if any(holds) else "Not in this run"
    return (
        f"**{verdict}.** The mean of many estimates is within {errors.max():.3f} of the accuracy that is "
        f"later measured. A single one typically misses by {plain['error'].abs().median():.2f}, and by more "
        "where few images contradict the shortcut. Its interval holds the truth at least "
        f"{covers.min():.0%} of the time. Once the shortcut breaks, the penalty closes on average "
        f"{shares.min():.0%} to {shares.max():.0%} of the gap to a network that never saw the link."
    )


def on_costs(checked: pd.DataFrame) -> str:
    plain = checked[checked["method"] == PLAIN].groupby("shortcut", sort=False)
    bias, covers, unknown = (
        plain["error"].mean().abs(),
        plain["covers"].mean(),
        1 - plain["cost"].count() / plain.size(),
    )
    idle = cost_table(checked)[[YARDSTICK, "untrained"]].abs().max(axis=None)
    near, poor = bias.index[bias <= NEAR], unknown.index[unknown > 0.1]
    return (
        f"The mean estimate is within {NEAR} of the intervention for **{len(near)} of {len(bias)} "
        f"shortcuts**, and the interval covers the measured cost in **at least {covers.min():.0%}** of each "
        "one's draws. "
        + (f"The overlap is often too poor for a number with {in_words(poor)}. " if len(poor) else "")
        + f"Networks that never saw the link, or were never trained, cost at most {idle:.3f} on average."
    )


def mean_table(accuracies: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row per method and a column per shortcut."""
    return accuracies.pivot_table(column, "method", "shortcut", sort=False).rename_axis(columns=None)


def recovery(accuracies: pd.DataFrame) -> pd.DataFrame:
    """The steered runs with the share of the mean loss that each ``recovers``, against its own seed's plain
    run.
    """
    independent = accuracies.pivot(index=["shortcut", "seed"], columns="method", values="independent")
    lost = (independent[YARDSTICK] - independent[PLAIN]).groupby("shortcut").transform("mean")
    shares = independent.sub(independent[PLAIN], axis=0).div(lost, axis=0).stack().rename("recovers")
    return accuracies[~accuracies["method"].isin([YARDSTICK, PLAIN])].join(
        shares, ["shortcut", "seed", "method"]
    )


def recovery_table(accuracies: pd.DataFrame) -> pd.DataFrame:
    def in_percent(shares: pd.Series) -> str:
        return f"{shares.mean():.0%}" + (f" ± {100 * shares.sem():.0f}" if len(shares) > 1 else "")

    return (
        recovery(accuracies)
        .pivot_table("recovers", "method", "shortcut", in_percent, sort=False)
        .rename_axis(columns=None)
    )


def on_steering(accuracies: pd.DataFrame) -> str:
    shares = mean_table(recovery(accuracies), "recovers")
    drop = mean_table(accuracies, "independent") - mean_table(accuracies, "reversed")
    lines = []
    for method in OURS:
        short, slips = shares.columns[shares.loc[method] < RECOVERED], drop.columns[drop.loc[method] > HOLDS]
        but = f" (not {in_words(short)})" if 0 < len(short) < shares.shape[1] else ""
        over = f"; it is over {HOLDS} for {in_words(slips)}" if len(slips) else ""
        lines.append(
            f"- With the **{method}**, {shares.shape[1] - len(short)} of {shares.shape[1]} shortcuts are "
            f"recovered to {RECOVERED:.0%} or more{but}. Reversing the shortcut costs at most "
            f"{max(drop.loc[method].max(), 0):.3f} more{over}."
        )
    best = on_winners(accuracies, "independent", "The best accuracy on independent images")
    return "\n".join(
        [*lines, f"- {best}", f"- {on_winners(accuracies, 'reversed', 'The best on reversed ones')}"]
    )


def on_winners(accuracies: pd.DataFrame, column: str, what: str) -> str:
    """Among the methods that a user can run."""
    winners = mean_table(accuracies, column).drop(YARDSTICK).idxmax()
    each = [f"*{method}* for {in_words(won.index)}" for method, won in winners.groupby(winners, sort=False)]
    return f"{what} comes from {'; '.join(each)}."
