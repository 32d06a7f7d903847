"""How a flag goes with the predictions at a fixed label, on one half of the rows."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from featrace.base.arguments import stream
from featrace.costs.estimate import sums
from featrace.costs.levels import classes_of
from featrace.discovery.pushes import Pushes
from featrace.independence.grid import Rows
from featrace.independence.strata import stratify
from featrace.independence.studies import conditions_of
from featrace.inputs.columns import Column
from featrace.inputs.study import Study

LABEL_RANGES = 20
Matrix = Any  # (rows, flags), dense or sparse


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
