"""Features that are known on the same rows, ranked and ready for any test."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featrace.independence import partial
from featrace.independence.columns import Column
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
        return partial.conditional_ranks(variable, self.strata, self._smoothers, is_output=is_output)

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
    def _smoothers(self) -> list[partial.Smoother]:
        return partial.smoothers(self.conditions.continuous[self.strata.rows], self.strata)


FIXED_BY_GIVEN = "fixed by the label and the given features"


@dataclass(frozen=True, eq=False)
class Block:
    """The testable features of one set of rows: their places among all features, and their ranks."""

    rows: Rows
    members: np.ndarray
    variables: list[Variable]


@dataclass(frozen=True)
class Layout:
    """All features in blocks. ``n`` counts each one's rows, and ``reasons`` says why one is in no block."""

    blocks: list[Block]
    n: np.ndarray
    reasons: np.ndarray


def lay_out(features: Sequence[Column], conditions: Conditions, seed: int) -> Layout:
    usable = independent_rows(conditions, seed)
    same_rows: dict[bytes, list[int]] = {}
    for index, feature in enumerate(features):
        same_rows.setdefault(np.packbits(usable & ~feature.missing).tobytes(), []).append(index)
    layout = Layout([], np.zeros(len(features), int), np.full(len(features), "", object))
    for members in same_rows.values():
        rows = Rows(conditions, stratify(conditions.classes, usable & ~features[members[0]].missing, seed))
        layout.n[members] = len(rows.strata.rows)
        if not len(rows.strata.rows):
            layout.reasons[members] = f"no class has {SMALLEST_CLASS} rows in which the feature is known"
            continue
        testable = {}
        for index in members:
            feature, variable = features[index], rows.variable(features[index], is_output=False)
            if not variable.varies.any():
                layout.reasons[index] = f"the feature is {rows.why_fixed(feature)}"
            elif feature.categorical and len(np.unique(feature.values[rows.strata.rows])) == layout.n[index]:
                layout.reasons[index] = "every row is a category of its own"
            else:
                testable[index] = variable
        if testable:
            layout.blocks.append(Block(rows, np.array(list(testable)), list(testable.values())))
    return layout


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
