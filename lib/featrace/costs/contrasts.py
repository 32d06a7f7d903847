"""The rows at one level of a feature against the other rows of the same label.

Rows are compared only within a *stratum*: one class, and like values of the given features and of a
regression's label. A contrast pools its strata with Mantel and Haenszel's weights, n1 n0 / (n1 + n0), so it
needs only a few rows in each.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from featrace.costs.error_model import conditions_design, least_squares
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
    if not conditions:
        return target.broad_classes.codes
    # Of a number, this keeps only whether it is missing.
    exact = crossed([target.broad_classes, *(levels_of(column, 1) for column in conditions)]).codes
    if not numbers:
        return exact
    index = np.nan_to_num(numbers[0].values)
    if len(numbers) > 1:
        inputs, common = conditions_design(target), np.argsort(-np.bincount(levels.codes))[:20]
        indicators = 1.0 * (levels.codes[:, None] == common)
        fitted = inputs @ least_squares(inputs, indicators - indicators.mean(axis=0))
        fitted -= means(exact, exact.max() + 1, fitted)[exact]
        index = fitted @ np.linalg.eigh(fitted.T @ fitted)[1][:, -1]
    ranks = pd.Series(index).groupby(exact).rank(method="min").to_numpy(int) - 1
    return pd.factorize(exact * len(exact) + ranks // MATCHED_ROWS)[0]


class Side(NamedTuple):
    """(contrasts, steps): the mean on one side, its variance among rows, and the independent rows' worth."""

    mean: np.ndarray
    variance: np.ndarray
    n: np.ndarray


def occurring(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's place among the distinct ones, and those."""
    if keys.max() > 4 * len(keys):
        return pd.factorize(keys)
    found = np.bincount(keys) > 0
    return (found.cumsum() - 1)[keys], np.flatnonzero(found)


class Cells:
    """A cell is one level in one stratum. ``sizes`` counts its rows, and the stratum's other rows."""

    def __init__(self, levels: Levels, strata: np.ndarray) -> None:
        self.levels, self.strata = levels, strata
        self.of_row, cells = occurring(strata * len(levels) + levels.codes)
        self.stratum, self.level = np.divmod(cells, len(levels))
        self.some_row = np.empty(len(cells), int)
        self.some_row[self.of_row] = np.arange(len(strata))
        inside = np.bincount(self.of_row)
        self.sizes = inside, np.bincount(self.stratum, inside)[self.stratum] - inside
        self._last: tuple[np.ndarray, list[np.ndarray]] | None = None

    def totals(self, values: np.ndarray) -> list[np.ndarray]:
        """The sums on the same two sides. Several contrasts ask for the same ones in a row."""
        if self._last is None or self._last[0] is not values:
            inside = sums(self.of_row, len(self.stratum), values)
            outside = sums(self.stratum, self.stratum.max() + 1, inside)[self.stratum] - inside
            self._last = values, [inside, outside]
        return self._last[1]


class Contrasts:
    """One for each ``label`` and ``level`` that occur together, or for each level if labels are ``pooled``.

    Only the rows of the mask ``among`` are taken as at their level.
    """

    def __init__(
        self, cells: Cells, target: Target, *, pooled: bool, among: np.ndarray | None = None
    ) -> None:
        self.cells, self.levels, self.pooled, self._target = cells, cells.levels, pooled, target
        labels = 0 if pooled else target.broad_classes.codes[cells.some_row]
        self._contrast, found = occurring(labels * len(self.levels) + cells.level)
        self.label, self.level = np.divmod(found, len(self.levels))

        inside, outside = cells.sizes
        weights = inside * outside / (inside + outside) * (1 if among is None else among[cells.some_row])
        weights /= np.maximum(np.bincount(self._contrast, weights), 1e-300)[self._contrast]
        self._row_weights = [weights / inside, weights / np.maximum(outside, 1)]
        squares = [np.bincount(self._contrast, weights * each) for each in self._row_weights]
        self._effective_rows = [1 / np.where(each > 0, each, np.inf) for each in squares]
        fewest = np.minimum(*self._effective_rows).round()
        if target.study.groups:
            fewest = np.minimum(fewest, target.independent_rows(self.codes, len(found)))
        self.seen = fewest >= FEWEST_ROWS

    @property
    def codes(self) -> np.ndarray:
        """Each row's contrast."""
        return self._contrast[self.cells.of_row]

    def sides(self, values: np.ndarray, *, binary: bool = False) -> np.ndarray:
        """(2, 3, contrasts, steps) of (n, steps) values: the :class:`Side` of the level, and of the rest."""
        first = self._means(values)
        second = first if binary else self._means(values**2)
        effects = self._design_effects(values) if self._target.study.groups else np.ones((2, *first[0].shape))
        return np.array(
            [
                Side(mean, np.maximum(square - mean**2, 0), np.maximum(rows[:, None] / effect, 1e-3))
                for mean, square, rows, effect in zip(
                    first, second, self._effective_rows, effects, strict=True
                )
            ]
        )

    def _means(self, values: np.ndarray) -> list[np.ndarray]:
        return [
            sums(self._contrast, len(self.label), weights[:, None] * totals)
            for weights, totals in zip(self._row_weights, self.cells.totals(values), strict=True)
        ]

    def _design_effects(self, values: np.ndarray) -> np.ndarray:
        """For each side, how many times the variance grows because the rows of a unit are alike.

        It is the sum of the units' squared residuals over that of the rows'. Where the values do not vary,
        the tiny offset makes each unit count as one row.
        """
        size, labels, codes, strata = len(self.label), self.label.max() + 1, self.codes, self.cells.strata
        residuals = values - (means(strata, strata.max() + 1, values) - 1e-9)[strata]
        pair_of_row, pairs = occurring(self._target.units * size + codes)
        unit, contrast = np.divmod(pairs, size)
        whole_of_pair, wholes = occurring(unit * labels + self.label[contrast])
        at_level = sums(pair_of_row, len(pairs), residuals)  # a unit's sum in one contrast
        whole = sums(whole_of_pair, len(wholes), at_level)  # and at all the levels of that label
        units_inside, rows_inside = sums(contrast, size, at_level**2), sums(codes, size, residuals**2)
        # The sum over the units of (whole - at_level) squared, multiplied out.
        units_outside = sums(wholes % labels, labels, whole**2)[self.label] + units_inside
        units_outside -= 2 * sums(contrast, size, at_level * whole[whole_of_pair])
        rows_outside = sums(self.label, labels, rows_inside)[self.label] - rows_inside
        return np.maximum([units_inside, units_outside] / np.maximum([rows_inside, rows_outside], 1e-18), 1)
