"""A metric under a reweighting, with the error of its difference from the plain one.

With m the mean part of a bin, the metric is the sum of mass x m: the doubly robust estimate, since weights
and means come from the same bins. A row moves it through its own part, through its x, and through its class.
The variance adds up those three influences, so the error of the weights is in it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from featrace.costs.metrics import Parts
from featrace.costs.reweighting import Reweighting, Target


@dataclass(frozen=True, eq=False)
class Estimate:
    """Per step: the metric ``now`` and ``then``, and the least and most that holes allow it to be then.

    ``influence`` (units, steps) adds up to the error of now - then. ``unseen`` is the variance that it lacks,
    since a bin with a few rows shows too little of its spread.
    """

    now: np.ndarray
    then: np.ndarray
    least: np.ndarray
    most: np.ndarray
    influence: np.ndarray
    unseen: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return np.einsum("us,us->s", self.influence, self.influence) + self.unseen


def estimate(parts: Parts, plain: np.ndarray, by: Reweighting, target: Target) -> Estimate:
    """``plain`` is ``parts.under(None)``, which all features share."""
    n, k, size = len(by.bins), by.classes, len(by.mass)
    values, label = parts.under(by.weights), np.arange(size) % k
    means = sums(by.bins, size, values) / np.maximum(by.counts, 1)[:, None]
    block_mass = np.bincount(by.block, by.mass)[:, None]
    block_sums = sums(by.block, len(block_mass), by.carried[:, None] * means)
    block_means = block_sums / np.maximum(block_mass, 1e-300)
    filled = np.where(by.donor[:, None] >= 0, means[by.donor], block_means[by.block])
    then = by.carried @ means / parts.copies

    stratum_means = (
        block_sums.reshape(-1, k, means.shape[1]).sum(axis=1) / block_mass.reshape(-1, k).sum(axis=1)[:, None]
    )
    by_class = block_means - np.repeat(stratum_means, k, axis=0)
    bin_weights = n * by.carried / np.maximum(by.counts, 1)
    influence = (bin_weights[:, None] * means - by_class[by.block])[by.bins]
    influence -= (by.spread @ filled)[by.profile]
    influence += plain
    influence -= by.weights[:, None] * values
    if parts.balanced:
        influence -= (sums(target.classes.codes, k, influence) / np.bincount(target.classes.codes)[:, None])[
            target.classes.codes
        ]
    else:
        influence -= influence.mean(axis=0)
    influence /= n
    if target.study.groups is not None:
        influence = sums(target.units, target.units.max() + 1, influence)

    least, most = np.zeros((2, size, 1))
    most += parts.ceiling[label, None]
    spread = (most / 2) ** 2
    if np.isinf(parts.ceiling[0]):
        class_means, class_squares = (
            (sums(target.classes.codes, k, v) / np.bincount(target.classes.codes)[:, None])[label]
            for v in (values, values**2)
        )
        spread = np.maximum(class_squares - class_means**2, 0) + (means - class_means) ** 2
        if by.answerable:  # small holes are taken to hold nothing worse than the worst row seen
            most = np.tile(values.max(axis=0), (size, 1))
    units = np.maximum(target.independent_rows(by.bins, size), 1)
    holes = by.holes > 0
    bounded = np.bincount(by.donor[holes & (by.donor >= 0)], by.holes[holes & (by.donor >= 0)], size)
    unseen = ((by.carried - bounded - by.counts / n) / units) ** 2 @ spread
    least, most = (then + by.holes[holes] @ (end[holes] - filled[holes]) for end in (least, most))
    return Estimate(plain.mean(axis=0) / parts.copies, then, least, most, influence, unseen)


def sums(codes: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """(size, columns): the sums of the rows of ``values`` that have each code."""
    n = len(codes)
    return sparse.csc_array((np.ones(n), codes, np.arange(n + 1)), (size, n)) @ values
