"""How a flag goes with the predictions at a fixed label, on one part of the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtri

from featrace.base.arguments import stream
from featrace.costs.estimate import sums
from featrace.costs.levels import classes_of
from featrace.independence.grid import Rows
from featrace.independence.strata import stratify
from featrace.independence.studies import (
    conditions_of,
)
from featrace.inputs.columns import Column
from featrace.inputs.predictions import as_numbers, output_names, scores
from featrace.inputs.study import Study

LABEL_RANGES = 20
Matrix = Any  # (rows, flags), dense or sparse


@dataclass(frozen=True)
class Pushes:
    """The ways in which a flag could push. Each has a column of ``scores`` to rank, and of ``amounts`` to
    average: the probability of its class, or for a regression the error.
    """

    scores: np.ndarray
    amounts: np.ndarray
    toward: list[object]


def read_pushes(predictions: Any, study: Study) -> Pushes:
    tested, levels = scores(predictions, study), study.label.levels
    if np.isnan(tested).any():
        raise ValueError(f"predictions holds NaN, first in row {np.isnan(tested).any(axis=1).argmax()}.")
    if levels is None:
        errors = tested - study.label.values[:, None]
        return Pushes(tested * [1, -1], errors * [1, -1], ["higher", "lower"])
    values, are_codes = as_numbers(predictions, study, "predictions")
    numbered = all(isinstance(level, int | float) for level in levels)
    if values.shape[1] == 1 and (are_codes or (numbered and np.isin(values, levels).all())):
        chosen = 1.0 * (values == (np.arange(len(levels)) if are_codes else np.array(levels)))
        return Pushes(chosen, chosen, list(levels))
    if len(levels) > 2 and values.shape[1] == 1:
        raise ValueError(
            f"With {len(levels)} classes, predictions needs a column per class, or the predicted classes. "
            "If the labels are amounts, pass task='regression'."
        )
    chances = tested if values.shape[1] == 1 and 0 <= values.min() <= values.max() <= 1 else expit(tested)
    if values.shape[1] <= 2:
        second = next(
            (level for level in levels if [str(level)] == output_names(study, 1)), "the second class"
        )
        first = next((level for level in levels if level != second), "the first class")
        return Pushes(tested * [1, -1], chances * [1, -1], [second, first])
    if tested.shape[1] == 1:  # too many classes for a column each
        return Pushes(tested * [1, -1], chances * [1, -1], ["the true class", "wrong classes"])
    signs = np.r_[-1, np.ones(len(levels))]
    return Pushes(tested * signs, chances * signs, ["wrong classes", *levels])


def halves(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """Two masks that share no group. Each has about half of every class."""
    groups = conditions_of(study).units
    units = np.arange(study.n) if groups is None else groups
    first = np.unique(units, return_index=True)[1]
    order = np.lexsort(
        (stream(study.options.seed, "proposing").random(len(first)), study.label.values[first])
    )
    proposing = (np.argsort(order) % 2 == 0)[units]
    return proposing, ~proposing


class Evidence:
    """The pushes on the rows of a ``mask``. Methods take flags for those ``rows`` alone.

    The scores count by their normal quantiles within each class, with ties in random order. A sum of those is
    close to normal far into its tail, however few rows a flag has, so no shuffles are needed.
    """

    def __init__(self, study: Study, pushes: Pushes, mask: np.ndarray) -> None:
        strata = stratify(conditions_of(study).classes, mask, study.options.seed)
        if not len(strata.rows):
            raise ValueError(
                "Too few rows: each half of them needs a class of four. For amounts, pass task='regression'."
            )
        self.rows, ranked = strata.rows, Rows(conditions_of(study), strata)
        variables = [ranked.variable(Column(each), is_output=True) for each in pushes.scores.T]
        quantiles = [ndtri(strata.ranks[each.places]) * each.varies[strata.classes] for each in variables]
        self.classes = np.unique(
            classes_of(study.label.take(self.rows), LABEL_RANGES).codes, return_inverse=True
        )[1]
        self.sizes = np.bincount(self.classes)
        self.quantiles, self.amounts = (
            self.centred(np.array(quantiles).T),
            self.centred(pushes.amounts[self.rows]),
        )
        units = conditions_of(study).units
        self.units = None if units is None else np.unique(units[self.rows], return_inverse=True)[1]

    def centred(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns), less the mean of each class."""
        return values - (sums(self.classes, len(self.sizes), values) / self.sizes[:, None])[self.classes]

    def spreads(self, flags: Matrix) -> np.ndarray:
        """Each flag's sum of squares within the classes."""
        counts = sparse.csc_array(self._members @ flags)
        return counts.sum(axis=0) - (counts * counts).T @ (1 / self.sizes)

    def strengths(self, flags: Matrix) -> np.ndarray:
        """(flags, pushes), about standard normal where rows are independent and a flag tells nothing."""
        return flags.T @ self.quantiles / np.sqrt(np.maximum(self.spreads(flags), 0.5))[:, None]

    def tested(self, flags: np.ndarray, pushes: np.ndarray) -> np.ndarray:
        """The strength of each flag's own push, with an error that allows for groups."""
        centred, quantiles = self.centred(1.0 * flags), self.quantiles[:, pushes]
        products = centred * quantiles
        by_class = sums(self.classes, len(self.sizes), quantiles**2) / np.maximum(self.sizes - 1, 1)[:, None]
        variance = (centred**2 * by_class[self.classes]).sum(axis=0)
        if self.units is not None:
            variance = np.maximum(
                variance, np.square(sums(self.units, self.units.max() + 1, products)).sum(axis=0)
            )
        return products.sum(axis=0) / np.sqrt(np.maximum(variance, 1e-12))

    def lifts(self, flags: np.ndarray, pushes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of each flag's own amount within the classes, and its standard error."""
        centred, amounts = self.centred(1.0 * flags), self.amounts[:, pushes]
        spreads = np.maximum(np.square(centred).sum(axis=0), 1e-12)
        lifts = (centred * amounts).sum(axis=0) / spreads
        errors = centred * (amounts - lifts * centred)
        errors = errors if self.units is None else sums(self.units, self.units.max() + 1, errors)
        return lifts, np.linalg.norm(errors, axis=0) / spreads

    @cached_property
    def _members(self) -> sparse.csr_array:
        n = len(self.classes)
        return sparse.csr_array((np.ones(n), (self.classes, np.arange(n))))
