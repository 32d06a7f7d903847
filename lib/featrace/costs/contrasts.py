"""The rows at one level of a feature against the other rows of the same label.

Rows are compared only within a *stratum*: one class, and like values of the given features and of a
regression's label. A contrast pools its strata with Mantel and Haenszel's weights, n1 n0 / (n1 + n0), so it
needs only a few rows in each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from featrace.costs.error_model import design, least_squares
from featrace.costs.estimate import means, sums
from featrace.costs.levels import Levels, crossed, is_discrete, levels_of
from featrace.costs.reweighting import Target

FEWEST_ROWS = 5  # Fewer independent rows count as not seen.
MATCHED_ROWS = 16  # in a stratum that is cut from numbers


def strata_of(levels: Levels, target: Target) -> np.ndarray:
    """Each row's stratum. With several numbers, rows are matched on what those predict of the ``levels``."""
    label = target.study.label
    conditions = target.given if label.categorical else [label, *target.given]
    numbers = [column for column in conditions if not is_discrete(column)]
    # Of a number, this keeps only whether it is missing.
    exact = crossed([target.broad_classes, *(levels_of(column, 1) for column in conditions)]).codes
    if not numbers:
        return exact
    index = np.nan_to_num(numbers[0].values)
    if len(numbers) > 1:
        inputs, common = design([label, *target.given]), np.argsort(-np.bincount(levels.codes))[:20]
        indicators = 1.0 * (levels.codes[:, None] == common)
        fitted = inputs @ least_squares(inputs, indicators - indicators.mean(axis=0))
        fitted -= means(exact, exact.max() + 1, fitted)[exact]
        index = fitted @ np.linalg.eigh(fitted.T @ fitted)[1][:, -1]
    ranks = pd.Series(index).groupby(exact).rank(method="min").to_numpy(int) - 1
    return pd.factorize(exact * len(exact) + ranks // MATCHED_ROWS)[0]


@dataclass(frozen=True, eq=False)
class Side:
    """(contrasts, steps): the mean on one side, its variance among rows, and the independent rows' worth."""

    mean: np.ndarray
    variance: np.ndarray
    n: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Side":
        return Side(self.mean[chosen], self.variance[chosen], self.n[chosen])


class Contrasts:
    """One for each ``label`` and ``level`` that occur together. ``labels`` says which rows are pooled.

    A *cell* is one level in one stratum. Only the rows of the mask ``among`` are taken as at their level.
    """

    def __init__(
        self,
        levels: Levels,
        labels: np.ndarray,
        strata: np.ndarray,
        target: Target,
        among: np.ndarray | None = None,
    ) -> None:
        self._target, self._labels, self._strata = target, labels, strata
        self._cells, cells = pd.factorize(strata * len(levels) + levels.codes)
        self._stratum, level = np.divmod(cells, len(levels))
        some_row = np.empty(len(cells), int)
        some_row[self._cells] = np.arange(len(strata))
        self._contrast, found = pd.factorize(labels[some_row] * len(levels) + level)
        self.label, self.level = np.divmod(found, len(levels))

        inside = np.bincount(self._cells)
        outside = np.bincount(strata)[self._stratum] - inside
        weights = inside * outside / (inside + outside) * (1 if among is None else among[some_row])
        weights /= np.maximum(np.bincount(self._contrast, weights), 1e-300)[self._contrast]
        self._row_weights = [weights / inside, weights / np.maximum(outside, 1)]
        squares = [np.bincount(self._contrast, weights * each) for each in self._row_weights]
        self._effective_rows = [1 / np.where(each > 0, each, np.inf) for each in squares]

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's contrast."""
        return self._contrast[self._cells]

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether both sides have enough rows."""
        units = self._target.independent_rows(self.codes, len(self.label))
        return np.minimum(np.minimum(*self._effective_rows).round(), units) >= FEWEST_ROWS

    def sides(self, values: np.ndarray, *, binary: bool = False) -> tuple[Side, Side]:
        """Of (n, steps) values: the rows at the level, and the other rows."""
        first = self._means(values)
        second = first if binary else self._means(values**2)
        inflation = self._design_effects(values) if self._target.study.groups else (1, 1)
        inside, outside = (
            Side(mean, np.maximum(square - mean**2, 0), np.maximum(rows[:, None] / effect, 1e-3))
            for mean, square, rows, effect in zip(first, second, self._effective_rows, inflation, strict=True)
        )
        return inside, outside

    def _means(self, values: np.ndarray) -> list[np.ndarray]:
        inside = sums(self._cells, len(self._stratum), values)
        outside = sums(self._stratum, self._stratum.max() + 1, inside)[self._stratum] - inside
        return [
            sums(self._contrast, len(self.label), weights[:, None] * totals)
            for weights, totals in zip(self._row_weights, (inside, outside), strict=True)
        ]

    def _design_effects(self, values: np.ndarray) -> list[np.ndarray]:
        """For each side, how many times the variance grows because the rows of a unit are alike.

        It is the sum of the units' squared residuals over that of the rows'. Where the values do not vary,
        the tiny offset makes each unit count as one row.
        """
        size, units = len(self.label), self._target.units
        residuals = values - means(self._strata, self._strata.max() + 1, values)[self._strata] + 1e-9
        at_level, pairs = pd.factorize(units * size + self.codes)
        unit, contrast = np.divmod(pairs, size)
        in_label, wholes = pd.factorize(unit * size + self.label[contrast])
        inside = sums(at_level, len(pairs), residuals)
        whole = sums(in_label, len(wholes), inside)
        labels = self.label.max() + 1
        units_inside = sums(contrast, size, inside**2)
        units_outside = sums(wholes % size, labels, whole**2)[self.label] + sums(
            contrast, size, inside * (inside - 2 * whole[in_label])
        )
        rows_inside = sums(self.codes, size, residuals**2)
        rows_outside = sums(self.label, labels, rows_inside)[self.label] - rows_inside
        return [
            np.maximum(of_units / np.maximum(of_rows, 1e-18), 1)
            for of_units, of_rows in [(units_inside, rows_inside), (units_outside, rows_outside)]
        ]


def share_limits(share: np.ndarray, n: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
    """A closed form that is close to Clopper and Pearson's limits, far into the tails: the arcsine's."""
    reach = np.arcsin(np.minimum(z / 2 / np.sqrt(n + 1), 1))
    low, below_one = (
        np.sin(np.maximum(np.arcsin(np.sqrt(np.clip(p, 0, 1) * n / (n + 1))) - reach, 0)) ** 2
        for p in (share, 1 - share)
    )
    return low, 1 - below_one


def loss_limits(
    mean: np.ndarray, variation: np.ndarray, n: np.ndarray, z: float
) -> tuple[np.ndarray, np.ndarray]:
    """Losses are positive and skewed, so their mean is taken as a gamma variable, whose cube root is normal.

    ``variation`` is the rows' variance over their squared mean.
    """
    ninth = np.minimum(variation / n, 1) / 9
    low, high = (mean / np.maximum(1 - ninth + side * z * np.sqrt(ninth), 0.01) ** 3 for side in (1, -1))
    return low, high


def difference_limits(
    first: np.ndarray,
    first_limits: tuple[np.ndarray, ...],
    second: np.ndarray,
    second_limits: tuple[np.ndarray, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Of first minus second, from the limits of each (Newcombe's method)."""
    below = np.hypot(first - first_limits[0], second_limits[1] - second)
    above = np.hypot(first_limits[1] - first, second - second_limits[0])
    return first - second - below, first - second + above
