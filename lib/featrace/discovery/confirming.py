"""The second half of the rows: it tests the proposals, and measures those that it confirms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from featrace.base.machine import single_threaded_blas
from featrace.costs.answers import answers_of_run
from featrace.costs.pricing import Pricing
from featrace.costs.result import Reliance, ranking
from featrace.discovery.evidence import Evidence
from featrace.discovery.proposals import Proposal
from featrace.discovery.pushes import Pushes
from featrace.independence.effect import Z_95
from featrace.independence.studies import grid_of
from featrace.inputs.columns import Column
from featrace.inputs.run import Run
from featrace.inputs.study import Study
from featrace.typing import Metric
from featrace.usage.verdicts import DEPENDENT, NOT_DETECTED

ALL = "all findings"
HARM, COST = ["harm", "harm_low", "harm_high"], ["cost", "cost_low", "cost_high"]


def confirm(
    proposals: Sequence[Proposal], flags: np.ndarray, pushes: Pushes, evidence: Evidence, alpha: float
) -> pd.DataFrame:
    """A row for each proposal, by falling lift, with its place among them as the index.

    Only the proposed direction counts, but the p-values are two-sided. One-sided ones would spend all of
    alpha, and leave nothing for the normal approximation's error with groups or a regression.
    """
    ways = np.array([each.push for each in proposals], int)
    pvalues = _holm(2 * ndtr(-evidence.tested(flags[evidence.rows], ways)))
    lift, error = evidence.lifts(flags[evidence.rows], ways)
    table = {
        "feature": pd.Series([each.rule.name for each in proposals], dtype=object),
        "verdict": np.where((pvalues < alpha) & (lift > 0), DEPENDENT, NOT_DETECTED),
        "lift": lift,
        "lift_low": lift - Z_95 * error,
        "lift_high": lift + Z_95 * error,
        "toward": pd.Series([pushes.toward[way] for way in ways], dtype=object),
        "share": flags.mean(axis=0),
        "pvalue": pvalues,
        "similar": pd.Series(["; ".join(each.similar) for each in proposals], dtype=object),
    }
    return pd.DataFrame(table).sort_values("lift", ascending=False, kind="stable")


def _holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjusted so that the chance of any false one below alpha is at most alpha."""
    order = np.argsort(pvalues)
    adjusted = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.clip(adjusted, 1e-12, 1)[np.argsort(order)]


@dataclass(frozen=True)
class Confirming:
    """The ``run`` on the confirming rows. Methods take the findings' ``flags`` on all rows given, among
    which these have the ``positions``.
    """

    run: Run
    positions: np.ndarray
    metric: Metric | None

    def ranked(self, flags: pd.DataFrame, proposals: pd.DataFrame) -> pd.DataFrame:
        """The findings' rows of ``proposals`` by name, with their harm and cost, in the order of a summary.

        Without labels there is neither, and the surest lift leads.
        """
        table = proposals.set_index("feature").loc[flags.columns]
        if not self.run.study.labelled or table.empty:
            unknown = {"harm_group": "", "harm_is_assumed": False, "reason": "there are no labels"}
            table = table.assign(**dict.fromkeys(HARM + COST, np.nan), **unknown)
            return table.sort_values("lift_low", ascending=False, kind="stable")
        priced = self.reliance(flags).to_frame()
        return priced.iloc[ranking(priced)].drop(columns="step").set_index("feature").join(table)

    def reliance(self, flags: pd.DataFrame, *, jointly: bool = False) -> Reliance:
        study = self._study(flags)
        pricing = Pricing(study)
        if jointly:
            pricing.sets = {ALL: dict(study.features)}
        return Reliance(pricing, np.zeros(1, int), answers_of_run(self.run), self.metric)

    def effect(self, flag: pd.Series, score: np.ndarray) -> float:
        """``score`` is that of the class which the flag pushes toward, on the confirming rows."""
        with single_threaded_blas():
            return float(grid_of(self._study(flag.to_frame())).evaluate(Column(score)).effect[0, 0])

    def _study(self, flags: pd.DataFrame) -> Study:
        columns = {name: Column(flag.to_numpy(float)[self.positions]) for name, flag in flags.items()}
        return replace(self.run.study, features=columns)
