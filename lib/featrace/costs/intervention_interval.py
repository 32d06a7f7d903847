"""The interval of a mean change between two predictions for the same rows.

The plain t interval has no width where no row changes, or where all do. So two made-up rows join the real
ones, one with the lowest change and one with the highest. For a share, this is the adjusted Wald interval
for paired proportions. Rows of one group count as one sum, and the made-up rows become made-up groups.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit


@dataclass(frozen=True)
class MeanChange:
    """With its 95% interval, and the p-value of no change."""

    mean: float
    low: float
    high: float
    pvalue: float


def mean_change(changes: np.ndarray, units: np.ndarray, largest: float | None = None) -> MeanChange:
    """``units`` numbers the rows' groups from 0. ``largest`` is the most that one row of a share can change
    by. Other numbers have no such limit, and the extremes that were seen stand in for it.
    """
    totals, sizes, mean = np.bincount(units, changes), np.bincount(units), float(changes.mean())
    typical_size = sizes @ sizes / len(changes)
    limit = np.inf if largest is None else 1.0
    if len(sizes) == 1:
        return MeanChange(mean, -limit, limit, 1.0)

    # A made-up group has as many rows as move together. Where few groups changed, that may be a whole one.
    alone = np.square(changes - mean).sum()
    together = max(np.square(totals - mean * sizes).sum() / alone, 1) if alone else typical_size
    changed = np.count_nonzero(np.bincount(units, changes != np.median(changes)))
    added = (changed * together + typical_size) / (changed + 1)
    extremes = np.array([changes.min(), changes.max()] if largest is None else [-largest, largest])
    totals, sizes = np.r_[totals, added * extremes], np.r_[sizes, added, added]

    centre = totals.sum() / sizes.sum()
    # Each group pulls the centre toward itself, which hides a part of its deviation.
    deviations = (totals - centre * sizes) / np.sqrt(1 - sizes / sizes.sum())
    error = float(np.linalg.norm(deviations) / sizes.sum())
    freedom = max(len(changes) / typical_size - (largest is None), 1)
    reach = stdtrit(freedom, 0.975) * error
    pvalue = 2 * stdtr(freedom, -abs(centre) / error) if error else float(centre == 0)
    return MeanChange(mean, max(centre - reach, -limit), min(centre + reach, limit), pvalue)
