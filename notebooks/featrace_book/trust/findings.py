"""The computed prose and tables of the chapter on false alarms and power."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from featrace.usage.result import Usage
from featrace.viz.usage_figures import PROTOCOL_NAMES
from featrace_book.findings import Claim, in_words
from featrace_book.trust.figures import NULL_NAMES, PEER_NAMES, TEST_NAMES
from featrace_book.trust.methods import OWN
from featrace_book.trust.rates import CONFIDENCE, VOTE

MARGIN = 0.05  # of power: a smaller lead is a match
RULE_NAMES = {**TEST_NAMES, "any": "any of the three", VOTE: "the vote", "all": "all three"}
_NOTED = "`unused` is flagged", "The warning note is missing", "`used` is found, with no such note,"
# What each trap counts: the words for the three fields of a trial.
TRAP_OUTCOMES = {
    "many features and steps": (
        "a noise feature is flagged at some step",
        "`summary()` flags one",
        "finds `used`",
    ),
    "several images a patient": ("`unused` is flagged", "With `groups` it is", "`used`"),
    "proxies": (
        "a random other column is flagged",
        "Given the inputs it is",
        "an input, given the others,",
    ),
    "untrained networks": (
        "the stalled network depends on the ink",
        "Its interval lies wholly above that of step 0",
        "that of the learning one",
    ),
    "wrong labels": _NOTED,
    "causes of the label": _NOTED,
    "p-values at their floor": (
        "the vote's p-value fails to rank `strong` first",
        "The effect fails",
        "both are found",
    ),
}


def percent(rates: pd.Series, digits: int = 1) -> str:
    """A rate with its interval."""
    rate, low, high = (f"{100 * rates[name]:.{digits}f}" for name in ("rate", "low", "high"))
    return f"{rate}% ({low} to {high})"


def runs_table(runs: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """Where each method's p-values come from, and on how many draws of the plainest scenario."""
    rows = []
    for method, run in runs.items():
        plainest = run["strength"].values[run["scenario"].values == 0]
        rows.append(
            {
                "method": (PROTOCOL_NAMES | PEER_NAMES)[method],
                "draws of a null": int((plainest == 0).sum()),
                "of each strength": int((plainest == 1).sum()),
                "run": {"shipped": "recorded", "cached": "cached", "computed": "now"}[run.attrs["origin"]],
                "data": run.attrs["data"].partition(";")[0],
            }
        )
    return pd.DataFrame(rows)


def verdicts_table(results: Mapping[str, Usage]) -> pd.DataFrame:
    """Each feature's verdict and effect at the last step, with a column per result."""
    last = {title: usage.data.isel(step=-1) for title, usage in results.items()}
    columns = {
        title: data["verdict"].to_series() + data["effect"].to_series().map(", effect {:.2f}".format)
        for title, data in last.items()
    }
    return pd.DataFrame(columns).rename_axis(None)


def quoted_notes(usage: Usage) -> str:
    return "\n\n".join(f"> **Note:** {note}" for note in usage.notes) or "This result carries no note."


def on_the_level(nulls: pd.DataFrame) -> str:
    own = nulls.query("method in @OWN and test != @VOTE")
    peers = nulls.query("method not in @OWN").groupby("method", sort=False)["too_many"].sum()
    failures = in_words(f"{PEER_NAMES[peer]} in {count}" for peer, count in peers.items())
    return (
        f"Of featrace's {len(own)} rates of false alarms (each test, under both protocols, in "
        f"{len(own.index.unique('scenario'))} scenarios), **{own['too_many'].sum() or 'none'}** exceed "
        f"alpha by more than chance does once in a thousand. The largest is {own['rate'].max():.1%}."
        + (f" Scenarios in which a peer fails: {failures}." * len(peers[:1]))
    )


def on_false_alarms(nulls: pd.DataFrame) -> str:
    lines = []
    for method, rates in nulls.groupby("method", sort=False):
        rates = rates.drop(VOTE, level="test", errors="ignore")
        scenario, _, test = worst = rates["rate"].idxmax()
        failing = [_null_name(name) for name in rates[rates["too_many"]].index.unique("scenario")]
        name = f"The {PROTOCOL_NAMES[method]}" if method in OWN else PEER_NAMES[method]
        verdict = f"**fails** under {in_words(failing)}" if failing else "holds its level throughout"
        whose = f"{TEST_NAMES[test]}'s " if method in OWN else ""
        place = "" if failing == [_null_name(scenario)] else f" under {_null_name(scenario)}"
        highest = f"{whose}{percent(rates.loc[worst])}{place}"
        lines.append(f"- {name} {verdict}. Its highest rate is {highest}.")
    return "\n".join(lines)


def leads_table(leads: pd.DataFrame) -> pd.DataFrame:
    points = [
        "{:+.0f} ({:+.0f} to {:+.0f})".format(*100 * row) for row in leads[["lead", "low", "high"]].values
    ]
    return pd.DataFrame(
        {
            "best peer": leads["peer"].map(PEER_NAMES),
            "its power": leads["theirs"].map("{:.0%}".format),
            "the vote's": leads["vote"].map("{:.0%}".format),
            "lead in points": points,
            "draws": leads["draws"],
        }
    ).reset_index()


def on_leads(leads: pd.DataFrame) -> str:
    if leads.empty:
        return "No peer was run, or none held its level."
    losses = [
        f"*{name}* (by {-100 * row['lead']:.0f} points, to {PEER_NAMES[row['peer']]})"
        for name, row in leads[leads["lead"] < -MARGIN].iterrows()
    ]
    return (
        f"The default vote matches or beats the best peer that holds its level, within {100 * MARGIN:.0f} "
        f"points, in **{len(leads) - len(losses)} of {len(leads)}** scenarios."
        + (f" It loses on {in_words(losses)}." if losses else "")
    )


def rules_table(rules: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """From ``rates.voting_rules`` for each protocol."""
    table = pd.concat(rules, names=["protocol", "rule"])
    shown = {
        "false alarms": table.apply(percent, axis=1, digits=2),
        "power": table["power"].map("{:.0%}".format),
        "power at the vote's false alarms": table["matched_power"].map("{:.0%}".format),
    }
    short = {protocol: name.split()[0] for protocol, name in PROTOCOL_NAMES.items()}
    return pd.DataFrame(shown).rename(short, level="protocol").rename(RULE_NAMES, level="rule").reset_index()


def on_the_vote(protocol: str, rules: pd.DataFrame) -> str:
    tests, vote = rules.loc[list(TEST_NAMES)], rules.loc[VOTE]
    a, b, c = tests["rate"]
    best = tests["matched_power"].idxmax()
    return (
        f"Under the {PROTOCOL_NAMES[protocol]}, the vote raises **{vote['rate']:.2%}** false alarms, and a "
        f"single test {tests['rate'].min():.2%} to {tests['rate'].max():.2%}. Three independent tests would "
        f"give {a * b + a * c + b * c - 2 * a * b * c:.2%}. The vote's power is {vote['power']:.0%}. "
        f"{TEST_NAMES[best]} alone, held to as few false alarms, has {tests['matched_power'].max():.0%}."
    )


def on_a_trap(rates: pd.DataFrame, misled: str, remedied: str, kept: str) -> str:
    """One trap's three rates, each before the words that say what happened."""
    plain, repaired, real = (percent(outcome) for _, outcome in rates.iterrows())
    return (
        f"In **{plain}** of {rates['draws'].iloc[0]:,} studies, {misled}. {remedied} in **{repaired}**, and "
        f"{kept} in {real}."
    )


def on_each_trap(rates: pd.DataFrame) -> str:
    """A list with the three rates of every trap, from ``rates.trap_rates``."""
    return "\n".join(
        f"- *{trap}*: {on_a_trap(rates.loc[trap], *TRAP_OUTCOMES[trap])}"
        for trap in rates.index.unique("trap")
    )


def on_traps(rates: pd.DataFrame, alpha: float) -> str:
    after = rates.xs("misled_with_remedy", level="outcome")
    left = after.index[after["low"] > alpha]
    return f"The remedies bring {len(after) - len(left)} of the {len(after)} traps down to chance." + (
        f" Still open: {in_words(left)}." if len(left) else ""
    )


def claims(rules: pd.DataFrame) -> list[Claim]:
    """``rules`` are those of the paper's protocol."""
    tests, vote = rules.loc[list(TEST_NAMES)], rules.loc[VOTE]
    here = f"{vote['rate']:.2%}, against {tests['rate'].min():.2%} to {tests['rate'].max():.2%} for one test"
    fewer = vote["high"] < tests["low"]
    agrees = True if fewer.all() else "partly" if fewer.any() else False
    criterion = (
        f"over all null scenarios, the {CONFIDENCE:.0%} interval of the vote's rate lies wholly below that "
        "of each test alone (partly: below that of one or two)"
    )
    claim = "A majority of three tests raises fewer false alarms"
    return [Claim(claim, "argued, not measured", here, agrees, criterion)]


def _null_name(scenario: str) -> str:
    return f"*{NULL_NAMES.get(scenario, scenario)}*"
