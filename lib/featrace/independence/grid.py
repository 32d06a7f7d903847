"""Testing many features against one output after another. The features are factored once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from featrace.independence.allowances import FOR_PILES, FOR_ROUNDING, Allowances
from featrace.independence.correlation import beside_pooled
from featrace.independence.effect import effect_estimator
from featrace.independence.groups import SAMPLED_SHARE, grouped_effects
from featrace.independence.nulls import SMALLEST_PVALUE
from featrace.independence.outcomes import Outcome, add_gaps, of_all_outputs
from featrace.independence.ranking import FIXED_BY_GIVEN, Block, Rows, gaps_of, rank_features
from featrace.independence.registry import KERNEL_TESTS, prepare_test, takes_groups
from featrace.independence.rounding import amounts_of, in_piles
from featrace.independence.settings import Settings
from featrace.independence.strata import Conditions
from featrace.independence.variables import Variable
from featrace.inputs.columns import Column

# A ranked value takes about 110 bytes, and twice that with ties. Each batch needs the outputs' factors anew.
BATCH_VALUES = 3_000_000
MANY_ROWS = 100_000
Item = TypeVar("Item")


def in_batches(features: Sequence[Item], rows: int, larger: int = 1) -> list[Sequence[Item]]:
    """With few rows, more batches cost next to nothing, so they are smaller."""
    size = max(larger * (BATCH_VALUES if rows >= MANY_ROWS else BATCH_VALUES // 3) // max(rows, 1), 1)
    return [features[start : start + size] for start in range(0, len(features), size)]


class _BlockTests:
    """The tests, the effects and the allowances of one block of features. They write into an outcome."""

    def __init__(
        self, block: Block, settings: Settings, amounts: np.ndarray | None, *, effects: bool
    ) -> None:
        self.block, self._settings, strata = block, settings, block.rows.strata
        self._tests = {
            index: prepare_test(name, block.variables, strata, settings)
            for index, name in enumerate(settings.tests)
            if strata.units is None or takes_groups(name)
        }
        self._effects = self._estimator if effects else None
        self._allowances = Allowances(block.variables, block.rows.conditions, strata, amounts)

    def test(self, outcome: Outcome, output: Variable) -> None:
        block = self.block
        testable = (block.varies & output.varies).any(axis=1)
        members = block.members[testable]
        outcome.reason[block.members[~testable]] = "the feature and the predictions vary in no common class"
        pooled = block.pooled.pvalues(output) if self._tests and block.pooled else None
        for index, test in self._tests.items():
            statistics, pvalues = test(output)
            if pooled is not None and self._settings.tests[index] in KERNEL_TESTS:
                pvalues = beside_pooled(pvalues, pooled)
            outcome.statistic[members, index] = statistics[testable]
            outcome.pvalue[members, index] = np.maximum(pvalues[testable], SMALLEST_PVALUE)
        if self._effects:
            outcome.effect[members] = self._effects(output).T[testable]

    def allow(self, outcome: Outcome, output: Variable, *, is_amount: bool) -> None:
        """Raise the p-values and lower the effects, where :mod:`allowances` finds that it matters."""
        tested = outcome.reason[self.block.members] == ""
        allowance = self._allowances.of(output, is_amount=is_amount) if tested.any() else None
        if allowance is None or not (matters := tested & (allowance.reason != "")).any():
            return
        members, effects = self.block.members[matters], outcome.effect[self.block.members]
        beyond = allowance.pvalues(effects if self._effects else self._estimator(output).T)
        outcome.pvalue[members] = np.maximum(outcome.pvalue[members], beyond[matters, None])
        outcome.effect[members] = allowance.remaining(effects)[matters]
        outcome.reason[members] = allowance.reason[matters].tolist()

    @cached_property
    def _estimator(self) -> Callable[[Variable], np.ndarray]:
        variables, strata = self.block.variables, self.block.rows.strata
        if strata.units is None:
            return effect_estimator(variables, self._settings.workers)
        return grouped_effects(variables, strata)


class Grid:
    """Features, prepared for the tests of ``settings``. :meth:`evaluate` may run on several threads."""

    def __init__(
        self,
        features: Sequence[Column],
        conditions: Conditions,
        settings: Settings,
        *,
        effects: bool = True,
        shared: Rows | None = None,
    ) -> None:
        if settings.protocol == "paper" and not conditions.paper:
            conditions = replace(conditions, paper=True)
        self.features, self.settings = features, settings
        self._conditions, self._effects = conditions, effects
        self.ranked = rank_features(features, conditions, settings.seed, shared, settings.workers)
        self._ungrouped = np.array(
            [conditions.units is not None and not takes_groups(t) for t in settings.tests]
        )
        self._amounts = None if conditions.paper else amounts_of(conditions.label)
        self._blocks = [_BlockTests(b, settings, self._amounts, effects=effects) for b in self.ranked.blocks]
        self._with_gaps, flags = gaps_of(features, conditions)
        self._gaps = Grid(flags, conditions, settings, effects=effects, shared=shared) if flags else None

    def evaluate_all(self, outputs: np.ndarray, shares: np.ndarray | None = None) -> Outcome:
        """One outcome for (rows, outputs) scores, which have these ``shares`` of alpha, or equal ones."""
        if np.isnan(outputs).any():
            return self._untested("the predictions hold NaN")
        if outputs.shape[1] == 1:
            return self.evaluate(Column(outputs[:, 0]))
        outcomes = [self.evaluate(Column(output), of_class=True) for output in outputs.T]
        shares = np.ones(len(outcomes)) if shares is None else shares
        return of_all_outputs(outcomes, shares, self.settings.alpha)

    def evaluate(self, output: Column, *, of_class: bool = False) -> Outcome:
        """``of_class`` says that the output is one class's score, and so no estimate of an amount."""
        outcome, favoured = self._untested(""), np.zeros(len(self.features), bool)
        ranked = {tests: tests.block.rows.output(output) for tests in self._blocks}
        for tests, variable in ranked.items():
            if variable.varies.any():
                tests.test(outcome, variable)
                favoured[tests.block.members] = tests.block.favour_sampling(variable)
            else:
                _note_fixed(outcome, tests.block.members, tests.block.rows.why_fixed(output))
        if self.settings.tests and (self._ungrouped.any() or favoured.any()):
            self._add_sampled(outcome, self._sampled.evaluate(output, of_class=of_class), favoured)
        if not self._conditions.paper:
            is_amount = not of_class and self._is_amount(output)
            for tests, variable in ranked.items():
                tests.allow(outcome, variable, is_amount=is_amount)
            self._leave_out_piles(outcome, output)
        if self._gaps is not None:
            gaps = self._gaps.evaluate(output, of_class=of_class)
            add_gaps(outcome, self._with_gaps, gaps, self.settings.alpha)
        return outcome

    def _add_sampled(self, outcome: Outcome, sampled: Outcome, favoured: np.ndarray) -> None:
        """The tests on one row of each group: those that know no groups, and all for ``favoured`` cells."""
        tested = (outcome.reason == "")[:, None]
        pvalues, alone = np.nan_to_num(sampled.pvalue, nan=1), tested & self._ungrouped
        np.copyto(
            outcome.pvalue, np.fmin(outcome.pvalue, pvalues / SAMPLED_SHARE), where=tested & favoured[:, None]
        )
        np.copyto(outcome.pvalue, pvalues, where=alone)
        np.copyto(outcome.statistic, np.nan_to_num(sampled.statistic), where=alone)

    def _is_amount(self, output: Column) -> bool:
        """Whether it could estimate a label that was rounded. Predicted classes do not."""
        classes = self._conditions.label.levels
        return self._amounts is not None and not (classes and np.isin(output.values, classes).all())

    def _leave_out_piles(self, outcome: Outcome, output: Column) -> None:
        """Where a cap or the like matters, the other rows tell more than all rows do with an allowance."""
        matters = outcome.reason == FOR_ROUNDING
        if matters.any() and self._without_piles is not None:
            others = self._without_piles.evaluate(output)
            others.reason[others.reason == ""] = FOR_PILES
            outcome.take_over(np.arange(len(matters)), others, matters & others.tested)

    @cached_property
    def _without_piles(self) -> "Grid | None":
        label = self._conditions.label
        if self._amounts is None or not (piled := in_piles(self._amounts)).any():
            return None
        known = Column(np.where(piled, np.nan, label.values), label.levels)
        conditions = replace(self._conditions, label=known, gaps=False)
        return Grid(self.features, conditions, self.settings, effects=self._effects)

    @cached_property
    def _sampled(self) -> "Grid":
        """Its seed is fixed, so that no verdict can be had by trying seeds."""
        conditions = replace(self._conditions, sampled=True, gaps=False)
        return Grid(self.features, conditions, replace(self.settings, seed=0), effects=False)

    def _untested(self, reason: str) -> Outcome:
        """An outcome in which nothing is tested. A feature's own reason comes before ``reason``."""
        reasons = np.where(self.ranked.reasons == "", reason, self.ranked.reasons).astype(object)
        statistic, pvalue = np.full((2, len(reasons), len(self.settings.tests)), np.nan)
        effect = np.full((len(reasons), 3), np.nan)
        return Outcome(statistic, pvalue, effect, reasons, np.zeros(len(reasons), int))


def _note_fixed(outcome: Outcome, members: np.ndarray, why: str) -> None:
    outcome.reason[members] = f"the predictions are {why}"
    if why == FIXED_BY_GIVEN:  # they explain everything, which clears every other feature
        outcome.pvalue[members] = 1
        outcome.statistic[members] = outcome.effect[members] = 0
