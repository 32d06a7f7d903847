"""Ranking features and outputs given the conditions, in blocks of features that share their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from featrace.base.machine import FEWEST_ROWS_FOR_THREADS, in_threads
from featrace.independence.continuous import Ranker
from featrace.independence.correlation import PooledTest, has_many_classes
from featrace.independence.groups import favours_sampling, sampling_signs
from featrace.independence.strata import Conditions, Strata, class_sizes, stratify, used_rows
from featrace.independence.variables import Variable, as_variable
from featrace.inputs.columns import Column
from featrace.inputs.labels import SMALLEST_CLASS

KEPT_OUTPUT_VALUES = 2**24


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
        return Ranker(
            values, strata, regression=not self.conditions.label.categorical, paper=self.conditions.paper
        ).ranks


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
    def varies(self) -> np.ndarray:
        """(features, classes)."""
        return np.array([variable.varies for variable in self.variables])

    @cached_property
    def pooled(self) -> PooledTest | None:
        """Where there are many classes."""
        wanted = has_many_classes(self.rows.strata) and not self.rows.conditions.paper
        return PooledTest(self.variables, self.rows.strata) if wanted else None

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
    """Those of every feature without gaps, for the batches of features to share."""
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


def gaps_of(features: Sequence[Column], conditions: Conditions) -> tuple[np.ndarray, list[Column]]:
    """The places of the features with enough missing values to test, and a flag for each one's."""
    if conditions.paper or not conditions.gaps:
        return np.zeros(0, int), []
    counts = np.array([np.count_nonzero(feature.missing & conditions.complete) for feature in features])
    places = np.flatnonzero(counts >= SMALLEST_CLASS)
    return places, [Column(1.0 * features[index].missing) for index in places.tolist()]
