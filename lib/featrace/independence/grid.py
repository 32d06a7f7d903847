"""Testing many features against one output after another. The features are factored once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featrace.independence import chsic, cmiknn, rcot
from featrace.independence.blocks import FIXED_BY_GIVEN, lay_out
from featrace.independence.columns import Column
from featrace.independence.effect import effect_estimator
from featrace.independence.settings import Settings
from featrace.independence.shuffles import SMALLEST_PVALUE
from featrace.independence.strata import Conditions

METHODS = {
    "chsic": {"robust": chsic.robust, "paper": chsic.paper},
    "rcot": {"robust": rcot.robust, "paper": rcot.paper},
    "cmiknn": {"robust": cmiknn.robust, "paper": cmiknn.paper},
}


@dataclass(frozen=True)
class Outcome:
    """One output against every feature. What could not be tested is NaN, and ``reason`` says why.

    ``statistic`` and ``pvalue`` are (features, tests). ``effect`` is (features, 3), with its lower and
    upper limit.
    """

    statistic: np.ndarray
    pvalue: np.ndarray
    effect: np.ndarray
    reason: np.ndarray


class Grid:
    """Features, prepared for the tests of ``settings``. :meth:`evaluate` may run on several threads."""

    def __init__(
        self, features: Sequence[Column], conditions: Conditions, settings: Settings, *, effects: bool = True
    ) -> None:
        self.features, self.settings = features, settings
        self.layout = lay_out(features, conditions, settings.seed)
        methods = [METHODS[name][settings.protocol] for name in settings.tests]
        self._prepared = [
            (
                np.array([variable.varies for variable in block.variables]),
                [method(block.variables, block.rows.strata, settings) for method in methods],
                effect_estimator(block.variables) if effects else None,
            )
            for block in self.layout.blocks
        ]

    def evaluate(self, output: Column) -> Outcome:
        outcome = self._untested("")
        for block, (varies, tests, effects) in zip(self.layout.blocks, self._prepared, strict=True):
            variable = block.rows.variable(output, is_output=True)
            if not variable.varies.any():
                why = block.rows.why_fixed(output)
                outcome.reason[block.members] = f"the predictions are {why}"
                if why == FIXED_BY_GIVEN:  # they explain everything, which clears every other feature
                    outcome.pvalue[block.members] = 1
                    outcome.statistic[block.members] = outcome.effect[block.members] = 0
                continue
            testable = (varies & variable.varies).any(axis=1)
            members = block.members[testable]
            outcome.reason[block.members[~testable]] = (
                "the feature and the predictions vary in no common class"
            )
            for index, test in enumerate(tests):
                statistics, pvalues = test(variable)
                outcome.statistic[members, index] = statistics[testable]
                outcome.pvalue[members, index] = np.maximum(pvalues[testable], SMALLEST_PVALUE)
            if effects is not None:
                outcome.effect[members] = effects(variable).T[testable]
        return outcome

    def evaluate_all(self, outputs: np.ndarray) -> Outcome:
        """One outcome for (rows, outputs) scores: Bonferroni's p-value, and the mean of the effects."""
        if np.isnan(outputs).any():
            return self._untested("the predictions hold NaN")
        outcomes = [self.evaluate(Column(output)) for output in outputs.T]
        if len(outcomes) == 1:
            return outcomes[0]
        tested = np.sum([~np.isnan(outcome.effect[:, :1]) for outcome in outcomes], axis=0)
        count = np.where(tested > 0, tested, np.nan)
        return Outcome(
            np.fmax.reduce([outcome.statistic for outcome in outcomes]),
            np.minimum(np.fmin.reduce([outcome.pvalue for outcome in outcomes]) * count, 1),
            np.nansum([outcome.effect for outcome in outcomes], axis=0) / count,
            np.where(tested[:, 0] > 0, "", outcomes[0].reason).astype(object),
        )

    def _untested(self, reason: str) -> Outcome:
        """An outcome in which nothing is tested. A feature's own reason comes before ``reason``."""
        reasons = self.layout.reasons
        statistic, pvalue = np.full((2, len(reasons), len(self.settings.tests)), np.nan)
        effect = np.full((len(reasons), 3), np.nan)
        return Outcome(statistic, pvalue, effect, np.where(reasons == "", reason, reasons).astype(object))
