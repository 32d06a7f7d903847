"""Testing many features against one output after another. The features are factored once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featrace.columns import Column
from featrace.independence import continuous
from featrace.independence.effect import effect_estimator
from featrace.independence.nulls import SMALLEST_PVALUE
from featrace.independence.registry import prepare_test
from featrace.independence.settings import Settings
from featrace.independence.strata import SMALLEST_CLASS, Conditions, Strata, independent_rows, stratify
from featrace.independence.variables import Variable, as_variable


@dataclass(frozen=True, eq=False)
class Rows:
    """Some usable rows under some conditions."""

    conditions: Conditions
    strata: Strata

    def variable(self, column: Column, *, is_output: bool) -> Variable:
        """The column's ranks on these rows, given the conditions."""
        values = column.values[self.strata.rows]
        variable = as_variable(values, self.strata, categorical=column.categorical, is_output=is_output)
        if not self.conditions.continuous.size:
            return variable
        return continuous.conditional_ranks(variable, self.strata, self._smoothers, is_output=is_output)

    def why_fixed(self, column: Column) -> str:
        """The end of a sentence on a column that varies in no class."""
        values = column.values[self.strata.rows]
        if values.min() == values.max():
            return "constant"
        usable = np.zeros(len(column.values), bool)
        usable[self.strata.rows] = True
        label = Conditions(self.conditions.label)
        alone = Rows(label, stratify(label.classes, usable, self.strata.seed))
        return FIXED_BY_GIVEN if alone.variable(column, is_output=True).varies.any() else "fixed by the label"

    @cached_property
    def _smoothers(self) -> list[continuous.Smoother]:
        return continuous.smoothers(self.conditions.continuous[self.strata.rows], self.strata)


FIXED_BY_GIVEN = "fixed by the label and the given features"


@dataclass(frozen=True, eq=False)
class Block:
    """The testable features of one set of rows: their places among all features, and their ranks."""

    rows: Rows
    members: np.ndarray
    variables: list[Variable]


@dataclass(frozen=True)
class RankedFeatures:
    """All features in blocks. ``n`` counts each one's rows, and ``reasons`` says why one is in no block."""

    blocks: list[Block]
    n: np.ndarray
    reasons: np.ndarray


def rank_features(features: Sequence[Column], conditions: Conditions, seed: int) -> RankedFeatures:
    usable = independent_rows(conditions, seed)
    same_rows: dict[bytes, list[int]] = {}
    for index, feature in enumerate(features):
        same_rows.setdefault(np.packbits(usable & ~feature.missing).tobytes(), []).append(index)
    ranked = RankedFeatures([], np.zeros(len(features), int), np.full(len(features), "", object))
    for members in same_rows.values():
        rows = Rows(conditions, stratify(conditions.classes, usable & ~features[members[0]].missing, seed))
        ranked.n[members] = len(rows.strata.rows)
        if not len(rows.strata.rows):
            ranked.reasons[members] = f"no class has {SMALLEST_CLASS} rows in which the feature is known"
            continue
        testable = {}
        for index in members:
            feature, variable = features[index], rows.variable(features[index], is_output=False)
            if not variable.varies.any():
                ranked.reasons[index] = f"the feature is {rows.why_fixed(feature)}"
            elif feature.categorical and len(np.unique(feature.values[rows.strata.rows])) == ranked.n[index]:
                ranked.reasons[index] = "every row is a category of its own"
            else:
                testable[index] = variable
        if testable:
            ranked.blocks.append(Block(rows, np.array(list(testable)), list(testable.values())))
    return ranked


def check_testable_rows(conditions: Conditions, seed: int, argument: str) -> None:
    """Refuse conditions that leave no class large enough to test."""
    usable = independent_rows(conditions, seed)
    largest = np.bincount(conditions.classes[usable]).max(initial=0)
    if largest < SMALLEST_CLASS:
        crossed = ", crossed with `given`," if conditions.given else ""
        unit = "rows" if conditions.groups is None else "groups"
        alone = not conditions.given and conditions.groups is None and conditions.label.categorical
        hint = f" For regression, pass {argument} as floats." if alone else ""
        raise ValueError(
            f"Nothing is left to test: a class of {argument}{crossed} needs {SMALLEST_CLASS} {unit}, and the "
            f"largest has {largest}.{hint}"
        )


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
        self.ranked = rank_features(features, conditions, settings.seed)
        self._prepared = [
            (
                np.array([variable.varies for variable in block.variables]),
                [prepare_test(name, block.variables, block.rows.strata, settings) for name in settings.tests],
                effect_estimator(block.variables) if effects else None,
            )
            for block in self.ranked.blocks
        ]

    def evaluate(self, output: Column) -> Outcome:
        outcome = self._untested("")
        for block, (varies, tests, effects) in zip(self.ranked.blocks, self._prepared, strict=True):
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
        reasons = self.ranked.reasons
        statistic, pvalue = np.full((2, len(reasons), len(self.settings.tests)), np.nan)
        effect = np.full((len(reasons), 3), np.nan)
        return Outcome(statistic, pvalue, effect, np.where(reasons == "", reason, reasons).astype(object))
