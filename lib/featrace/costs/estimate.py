"""A metric under a reweighting, and the sampling error of its difference from the plain metric.

The reweighted metric is a sum over bins: the bin's mass times the mean term of its rows. Each row moves that
sum in three ways, which are its *influence*: through its own term, through its feature, and through its
class. The squares of the influences add up to the variance, so the error of the weights is included.
"""

from dataclasses import dataclass

import numpy as np

from featrace.base.machine import compiled
from featrace.costs.error_model import ErrorModel
from featrace.costs.metrics import Terms
from featrace.costs.reweighting import Reweighting, Target


@dataclass(frozen=True, eq=False)
class Estimate:
    """Per step: the metric as it is (``plain``) and ``reweighted``, and the ``least`` and ``most`` that the
    latter can be, whatever the model does in cases that never occur.

    ``influence`` (units, steps) adds up to the error of plain minus reweighted. ``small_bin_variance`` is
    what it misses, since a bin with a few rows shows too little of its spread.
    """

    plain: np.ndarray
    reweighted: np.ndarray
    least: np.ndarray
    most: np.ndarray
    influence: np.ndarray
    small_bin_variance: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return np.einsum("us,us->s", self.influence, self.influence) + self.small_bin_variance


def estimate(terms: Terms, by: Reweighting, target: Target, model: ErrorModel | None = None) -> Estimate:
    """With a ``model`` of a regression's error, the weights only have to correct what that model misses."""
    values = terms.under(by.weights)
    reweighted = by.weights @ values / len(values) / terms.copies
    least, most = _bounds(reweighted, values, terms.ceiling, by)
    if model is None:
        influence = _influence(values, by)
    else:
        values = values - model.fitted
        reweighted = model.unrelated + by.weights @ values / len(values)
        influence = model.influence + _influence(values, by)
    return Estimate(
        terms.metric,
        reweighted,
        np.minimum(least, reweighted),
        np.maximum(most, reweighted),
        _per_unit(np.subtract(terms.plain, influence, out=influence), target, balanced=terms.balanced),
        _small_bin_variance(values, terms.ceiling, by, target),
    )


def _bin_means(values: np.ndarray, by: Reweighting) -> tuple[np.ndarray, np.ndarray]:
    """The mean term of each bin and each block. An empty bin gets that of its stand-in, or of its block."""
    of_bins = means(by.bins, len(by.mass), values)
    block_mass = np.bincount(by.block, by.mass)[:, None]
    of_blocks = sums(by.block, len(block_mass), by.carried[:, None] * of_bins) / np.maximum(
        block_mass, 1e-300
    )
    return np.where(by.stand_in[:, None] >= 0, of_bins[by.stand_in], of_blocks[by.block]), of_blocks


def _influence(values: np.ndarray, by: Reweighting) -> np.ndarray:
    """(n, steps): how each row moves the reweighted mean of ``values``, up to a constant."""
    of_bins, of_blocks = _bin_means(values, by)
    # The row's class gains mass in its stratum, at the expense of the other classes there.
    block_mass, stratum = np.bincount(by.block, by.mass)[:, None], np.arange(len(of_blocks)) // by.classes
    count = stratum[-1] + 1
    of_strata = sums(stratum, count, block_mass * of_blocks) / sums(stratum, count, block_mass)
    through_class = (of_blocks - of_strata[stratum])[by.block]
    # Its term counts by how far it lies from its bin's mean.
    influence = by.weights[:, None] * values
    influence += (through_class - by.bin_weights[:, None] * of_bins)[by.bins]
    # Its feature gives mass to its level's bin in every class.
    influence += (by.spread @ of_bins)[by.profile]
    return influence


def _per_unit(influence: np.ndarray, target: Target, *, balanced: bool) -> np.ndarray:
    """Centred, and summed over the rows of each unit. A ``balanced`` metric ignores the classes' sizes."""
    codes = target.classes.codes
    centre = means(codes, len(target.classes), influence)[codes] if balanced else influence.mean(axis=0)
    influence -= centre
    influence /= len(codes)
    return sums(target.units, target.units.max() + 1, influence) if target.study.groups else influence


def _bounds(
    reweighted: np.ndarray, values: np.ndarray, ceiling: np.ndarray, by: Reweighting
) -> tuple[np.ndarray, np.ndarray]:
    """The reweighted metric if all absent cases had the least term, which is 0, and if they had the most."""
    bins = np.flatnonzero(by.absent)
    if not len(bins):
        return reweighted, reweighted
    least = reweighted - by.absent[bins] @ _bin_means(values, by)[0][bins]
    if np.isinf(ceiling[0]) and by.answerable:  # A loss has no ceiling, so the worst row seen serves as one.
        return least, least + by.absent.sum() * values.max(axis=0)
    return least, least + by.absent[bins] @ ceiling[bins % by.classes]


def _small_bin_variance(
    values: np.ndarray, ceiling: np.ndarray, by: Reweighting, target: Target
) -> np.ndarray:
    """Each bin's spread counts as if it had one more row, as in Agresti and Coull's interval for a share."""
    size, label = len(by.mass), np.arange(len(by.mass)) % by.classes
    if np.isinf(ceiling[0]):
        mean, square = (means(target.classes.codes, by.classes, v)[label] for v in (values, values**2))
        spread = np.maximum(square - mean**2, 0) + (means(by.bins, size, values) - mean) ** 2
    else:
        spread = (ceiling[label, None] / 2) ** 2
    served = by.stand_in >= 0
    within_bounds = np.bincount(by.stand_in[served], by.absent[served], size)
    moved = by.carried - within_bounds - by.counts / len(values)
    return (moved / np.maximum(target.independent_rows(by.bins, size), 1)) ** 2 @ spread


def sums(codes: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """(size, columns): the sums of the rows of ``values`` that have each code."""
    if values.shape[1] == 1:  # Most calls have one step, and need not wait for the compiler.
        return np.bincount(codes, values[:, 0], size)[:, None]
    totals = np.zeros((size, values.shape[1]))
    _add_rows(np.ascontiguousarray(codes, np.int64), np.ascontiguousarray(values, float), totals)
    return totals


@compiled
def _add_rows(codes: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(codes)):
        for column in range(np.uint64(values.shape[1])):
            totals[codes[row], column] += values[row, column]


def means(codes: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """Like :func:`sums`, with 0 for a code that no row has."""
    return sums(codes, size, values) / np.maximum(np.bincount(codes, minlength=size), 1)[:, None]
