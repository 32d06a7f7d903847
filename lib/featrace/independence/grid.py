"""Testing many features against one output after another. The features are factored once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from featrace.base.machine import FEWEST_ROWS_FOR_THREADS, in_threads
from featrace.independence.continuous import Ranker
from featrace.independence.effect import effect_estimator
from featrace.independence.groups import SAMPLED_SHARE, favours_sampling, grouped_effects, sampling_signs
from featrace.independence.nulls import SMALLEST_PVALUE
from featrace.independence.registry import prepare_test, takes_groups
from featrace.independence.settings import Settings
from featrace.independence.strata import Conditions, Strata, class_sizes, stratify, used_rows
from featrace.independence.variables import Variable, as_variable
from featrace.inputs.columns import Column
from featrace.inputs.labels import SMALLEST_CLASS

# A ranked value takes about 110 bytes, and twice that with ties. Each part of the features needs the outputs'
# factors anew. Their ranks are kept, up to so many values.
PART_VALUES, KEPT_OUTPUT_VALUES = 3_000_000, 2**24
MANY_ROWS = 100_000
Item = TypeVar("Item")


def in_parts(features: Sequence[Item], rows: int, larger: int = 1) -> list[Sequence[Item]]:
    """With few rows, more parts cost next to nothing, so they are smaller."""
    size = max(larger * (PART_VALUES if rows >= MANY_ROWS else PART_VALUES // 3) // max(rows, 1), 1)
    return [features[start : start + size] for start in range(0, len(features), size)]


@dataclass(frozen=True, eq=False)
class Rows:
    """Some usable rows under some conditions. ``outputs`` keeps ranked ones, where it is not None."""

    conditions: Conditions
    strata: Strata
    outputs: dict[object, tuple[np.ndarray, Variable]] | None = None

    def output(self, column: Column) -> Variable:
        if self.outputs is None:
            return self.variable(column, is_output=True)
        key = column.values.ctypes.data, column.values.strides  # no other array gets it while this is kept
        if key in self.outputs:
            return self.outputs[key][1]
        variable = self.variable(column, is_output=True)
        # A tied one would keep factors of its own alive.
        if variable.pattern.untied and len(self.outputs) * len(column.values) < KEPT_OUTPUT_VALUES:
            self.outputs[key] = column.values, variable
        return variable

    def variable(self, column: Column, *, is_output: bool) -> Variable:
        """The column's ranks on these rows, given the conditions."""
        values = column.values[self.strata.rows]
        variable = as_variable(values, self.strata, categorical=column.categorical, is_output=is_output)
        if not self.conditions.continuous.size:
            return variable
        return self._given_continuous(variable, is_output=is_output)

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
    def _given_continuous(self) -> Callable[..., Variable]:
        values, strata = self.conditions.continuous[self.strata.rows], self.strata
        return Ranker(values, strata, regression=not self.conditions.label.categorical).ranks


FIXED_BY_GIVEN = "fixed by the label and the given features"


@dataclass(frozen=True, eq=False)
class Block:
    """The testable features of one set of rows: their places among all features, and their ranks."""

    rows: Rows
    members: np.ndarray
    variables: list[Variable]

    def favour_sampling(self, output: Variable) -> np.ndarray:
        """Which of them are also tested on one row of each group, as :mod:`groups` explains."""
        return favours_sampling(self._signs, output, self.rows.strata)

    @cached_property
    def _signs(self) -> np.ndarray:
        return np.array([sampling_signs(variable, self.rows.strata) for variable in self.variables])


@dataclass(frozen=True)
class RankedFeatures:
    """All features in blocks. ``n`` counts each one's rows, and ``reasons`` says why one is in no block."""

    blocks: list[Block]
    n: np.ndarray
    reasons: np.ndarray


def complete_rows(conditions: Conditions, seed: int) -> Rows:
    """Those of every feature without gaps, for the parts of the features to share."""
    return Rows(
        conditions, stratify(conditions.classes, used_rows(conditions, seed), seed, conditions.units), {}
    )


def rank_features(
    features: Sequence[Column],
    conditions: Conditions,
    seed: int,
    shared: Rows | None = None,
    workers: int = 1,
) -> RankedFeatures:
    """``shared`` are the :func:`complete_rows`."""
    usable = used_rows(conditions, seed)
    same_rows: dict[bytes, list[int]] = {}
    for index, feature in enumerate(features):
        same_rows.setdefault(np.packbits(usable & ~feature.missing).tobytes(), []).append(index)
    ranked = RankedFeatures([], np.zeros(len(features), int), np.full(len(features), "", object))
    for members in same_rows.values():
        gaps = features[members[0]].missing & usable
        if shared is None or gaps.any():
            rows = Rows(conditions, stratify(conditions.classes, usable & ~gaps, seed, conditions.units))
        else:
            rows = shared
        ranked.n[members] = len(rows.strata.rows)
        if not len(rows.strata.rows):
            unit = "rows" if conditions.units is None else "groups"
            ranked.reasons[members] = f"no class has {SMALLEST_CLASS} {unit} in which the feature is known"
            continue
        testable = {}
        threads = workers if len(usable) >= FEWEST_ROWS_FOR_THREADS and not conditions.continuous.size else 1
        variables = in_threads(
            partial(rows.variable, is_output=False), [features[i] for i in members], threads
        )
        for index, variable in zip(members, variables, strict=True):
            feature = features[index]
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
    largest = class_sizes(conditions.classes, used_rows(conditions, seed), conditions.units).max(initial=0)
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
    upper limit. Of several outputs, ``strongest`` is the place of the one that depends on each feature most.
    """

    statistic: np.ndarray
    pvalue: np.ndarray
    effect: np.ndarray
    reason: np.ndarray
    strongest: np.ndarray


def joined(parts: Sequence[Outcome]) -> Outcome:
    """The outcomes of several parts of the features, as one."""
    return Outcome(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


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
        if settings.protocol == "paper" and conditions.units is not None:
            conditions = replace(conditions, sampled=True)
        self.features, self.settings = features, settings
        self.ranked = rank_features(features, conditions, settings.seed, shared, settings.workers)
        self._conditions = conditions
        self._ungrouped = np.array(
            [conditions.units is not None and not takes_groups(t) for t in settings.tests]
        )
        self._prepared = [
            (
                np.array([variable.varies for variable in block.variables]),
                {
                    index: prepare_test(name, block.variables, block.rows.strata, settings)
                    for index, name in enumerate(settings.tests)
                    if not self._ungrouped[index]
                },
                _effects_of(block, settings.workers) if effects else None,
            )
            for block in self.ranked.blocks
        ]

    def evaluate(self, output: Column) -> Outcome:
        outcome, favoured = self._untested(""), np.zeros(len(self.features), bool)
        for block, (varies, tests, effects) in zip(self.ranked.blocks, self._prepared, strict=True):
            variable = block.rows.output(output)
            if not variable.varies.any():
                why = block.rows.why_fixed(output)
                outcome.reason[block.members] = f"the predictions are {why}"
                if why == FIXED_BY_GIVEN:  # they explain everything, which clears every other feature
                    outcome.pvalue[block.members] = 1
                    outcome.statistic[block.members] = outcome.effect[block.members] = 0
                continue
            favoured[block.members] = block.favour_sampling(variable)
            testable = (varies & variable.varies).any(axis=1)
            members = block.members[testable]
            outcome.reason[block.members[~testable]] = (
                "the feature and the predictions vary in no common class"
            )
            for index, test in tests.items():
                statistics, pvalues = test(variable)
                outcome.statistic[members, index] = statistics[testable]
                outcome.pvalue[members, index] = np.maximum(pvalues[testable], SMALLEST_PVALUE)
            if effects is not None:
                outcome.effect[members] = effects(variable).T[testable]
        if self.settings.tests and (self._ungrouped.any() or favoured.any()):
            self._add_sampled(outcome, output, favoured)
        return outcome

    def _add_sampled(self, outcome: Outcome, output: Column, favoured: np.ndarray) -> None:
        """The tests on one row of each group: those that know no groups, and all for ``favoured`` cells."""
        sampled, tested = self._sampled.evaluate(output), (outcome.reason == "")[:, None]
        pvalues, alone = np.nan_to_num(sampled.pvalue, nan=1), tested & self._ungrouped
        np.copyto(
            outcome.pvalue, np.fmin(outcome.pvalue, pvalues / SAMPLED_SHARE), where=tested & favoured[:, None]
        )
        np.copyto(outcome.pvalue, pvalues, where=alone)
        np.copyto(outcome.statistic, np.nan_to_num(sampled.statistic), where=alone)

    @cached_property
    def _sampled(self) -> "Grid":
        """Its seed is fixed, so that no verdict can be had by trying seeds."""
        return Grid(
            self.features,
            replace(self._conditions, sampled=True),
            replace(self.settings, seed=0),
            effects=False,
        )

    def evaluate_all(
        self, outputs: np.ndarray, shares: np.ndarray | None = None, alpha: float = 0
    ) -> Outcome:
        """One outcome for (rows, outputs) scores, which have ``shares`` of alpha (Bonferroni).

        With equal shares the effect is the outputs' mean. Otherwise it is the largest among those that most
        tests reject, or else the first output's.
        """
        if np.isnan(outputs).any():
            return self._untested("the predictions hold NaN")
        outcomes = [self.evaluate(Column(output)) for output in outputs.T]
        if len(outcomes) == 1:
            return outcomes[0]
        effects, pvalues = (
            np.array([getattr(each, name) for each in outcomes]) for name in ("effect", "pvalue")
        )
        tested, equal = ~np.isnan(effects[..., :1]), shares is None or np.ptp(shares) == 0
        held = tested * (1 if shares is None or equal else shares[:, None, None])
        total = np.where(tested.any(axis=0), held.sum(axis=0), np.nan)
        pvalues = pvalues * total / np.where(tested, held, np.nan)
        rejected = 2 * (pvalues < alpha).sum(axis=2) > pvalues.shape[2]
        strongest = np.where(rejected, effects[..., 0], np.where(tested[..., 0], -1, -2)).argmax(axis=0)
        return Outcome(
            np.fmax.reduce([outcome.statistic for outcome in outcomes]),
            np.minimum(np.fmin.reduce(pvalues), 1),
            np.nansum(effects, axis=0) / total if equal else effects[strongest, np.arange(len(strongest))],
            np.where(tested.any(axis=0)[:, 0], _shared_reason(outcomes), outcomes[0].reason).astype(object),
            strongest,
        )

    def _untested(self, reason: str) -> Outcome:
        """An outcome in which nothing is tested. A feature's own reason comes before ``reason``."""
        reasons = self.ranked.reasons
        statistic, pvalue = np.full((2, len(reasons), len(self.settings.tests)), np.nan)
        effect = np.full((len(reasons), 3), np.nan)
        return Outcome(
            statistic,
            pvalue,
            effect,
            np.where(reasons == "", reason, reasons).astype(object),
            np.zeros(len(reasons), int),
        )


def _effects_of(block: Block, workers: int) -> Callable[[Variable], np.ndarray]:
    strata = block.rows.strata
    return (
        effect_estimator(block.variables, workers)
        if strata.units is None
        else grouped_effects(block.variables, strata)
    )


def _shared_reason(outcomes: Sequence[Outcome]) -> np.ndarray:
    """As where the given features explain every output."""
    return np.where(
        np.all([each.reason == outcomes[0].reason for each in outcomes], axis=0), outcomes[0].reason, ""
    )
