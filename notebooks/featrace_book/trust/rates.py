"""From recorded p-values to rates of rejection, with their intervals."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import beta, norm

from featrace_book.trust.methods import OWN
from featrace_book.trust.problems import null_of

CASE = ["scenario", "strength", "draw"]
VOTE = "vote"
CONFIDENCE = 0.95
FEWEST_DRAWS = 20  # for a comparison of two powers


def pvalue_table(runs: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """A row per case, and a column per (method, test). NaN is a case that was not run or not testable.

    The vote's p-value is the middle one, since a majority rejects at any level above it.
    """
    tables = {}
    for method, run in runs.items():
        keys = [
            run["scenario_name"].values[run["scenario"].values],
            run["strength"].values,
            run["draw"].values,
        ]
        table = pd.DataFrame(
            run["pvalue"].values, pd.MultiIndex.from_arrays(keys, names=CASE), run["test"].values
        )
        tables[method] = table.assign(**{VOTE: table.median(axis=1)}) if method in OWN else table
    return pd.concat(tables, axis=1, names=["method", "test"])


def with_intervals(hits: pd.Series, draws: pd.Series, confidence: float = CONFIDENCE) -> pd.DataFrame:
    """The ``rate`` with Clopper and Pearson's exact limits, ``low`` and ``high``."""
    tail = (1 - confidence) / 2
    return pd.DataFrame(
        {
            "hits": hits,
            "draws": draws,
            "rate": hits / draws,
            "low": np.nan_to_num(beta.ppf(tail, hits, draws - hits + 1), nan=0),
            "high": np.nan_to_num(beta.ppf(1 - tail, hits + 1, draws - hits), nan=1),
        }
    )


def rejection_rates(pvalues: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """A row per (scenario, strength, method, test). At strength 0 the rate is that of false alarms."""
    hits, draws = (
        counted.groupby(CASE[:2], sort=False).sum().stack(["method", "test"], future_stack=True)
        for counted in (pvalues < alpha, pvalues.notna())
    )
    return with_intervals(hits[draws > 0].astype(int), draws[draws > 0].astype(int))


def false_alarms(pvalues: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """The rates at strength 0. A test has ``too_many`` where chance explains them less than once in 1,000.

    With over a hundred rates, a looser rule would blame some tests that hold their level.
    """
    nulls = rejection_rates(pvalues, alpha).xs(0.0, level="strength")
    return nulls.assign(too_many=with_intervals(nulls["hits"], nulls["draws"], 0.998)["low"] > alpha)


def beside_the_best_peer(pvalues: pd.DataFrame, alpha: float, scenarios: Iterable[str]) -> pd.DataFrame:
    """The default vote against the peer that it leads by least, of those that hold their level there.

    Powers are means over the draws that both ran, at all strengths. The interval of the ``lead`` is
    that of the paired differences.
    """
    too_many, rows = false_alarms(pvalues, alpha)["too_many"], {}
    for scenario in scenarios:
        cases = pvalues.loc[scenario].query("strength > 0")
        candidates = []
        for peer, test in cases.columns:
            both = cases[[("robust", VOTE), (peer, test)]].dropna() < alpha
            if peer not in OWN and len(both) >= FEWEST_DRAWS and not too_many[null_of(scenario), peer, test]:
                ours, theirs = both.to_numpy(float).T
                lead, reach = (
                    np.mean(ours - theirs),
                    norm.ppf((1 + CONFIDENCE) / 2) * pd.Series(ours - theirs).sem(),
                )
                candidates.append(
                    (lead, lead - reach, lead + reach, peer, ours.mean(), theirs.mean(), len(both))
                )
        if candidates:
            rows[scenario] = min(candidates)
    columns = ["lead", "low", "high", "peer", "vote", "theirs", "draws"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("scenario")


def voting_rules(pvalues: pd.DataFrame, alpha: float, protocol: str, shapes: Iterable[str]) -> pd.DataFrame:
    """Each test and each rule: its false alarms over all nulls, and its mean ``power`` over ``shapes``.

    ``matched_power`` is the power at the threshold that gives as many false alarms as the vote has.
    """
    table = pvalues[protocol].dropna()
    tests = table.drop(columns=VOTE)
    rules = tests.assign(any=tests.min(axis=1), **{VOTE: table[VOTE]}, all=tests.max(axis=1))
    nulls, real = rules.query("strength == 0"), rules.loc[list(shapes)].query("strength > 0")
    hits = (nulls < alpha).sum()
    thresholds = nulls.apply(lambda column: np.sort(column)[min(hits[VOTE], len(column) - 1)])
    rates = with_intervals(hits, nulls.count())
    return rates.assign(power=(real < alpha).mean(), matched_power=(real < thresholds).mean())


def trap_rates(run: xr.Dataset) -> pd.DataFrame:
    """A row per trap and outcome of its trials."""
    outcomes = run.to_dataarray("outcome").transpose("trap", "outcome", "study")
    return with_intervals(outcomes.sum("study").to_series(), outcomes.count("study").to_series())
