"""The correlation that a rounded, binned or capped label leaves between a feature and an output.

Rows with one recorded label differ in the exact one, which moves both. Take the exact label on a normal
scale, so that each recorded value stands for an interval with a known variance v. With slopes a and b along
that scale, those rows have a covariance of a b v. For even steps h, v is Sheppard's h^2 / 12.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from featrace.independence.strata import Conditions, Strata, bounds_of
from featrace.independence.variables import Fit, normal_quantiles
from featrace.inputs.columns import Column

FEWEST_TIES, SMALLEST_SHARE = 5, 0.005  # of a value that stands for an interval; fewer rows tie by chance
BINS = 12  # of the label, between whose means the slopes are taken
FOLLOWS = 0.1  # the p-value below which a variable counts as following the label
# A variable whose spread is this many times too small for its slopes follows the recorded label itself.
TOO_STEEP = 2


def amounts_of(label: Column) -> np.ndarray | None:
    """The label's numbers, if it has three values or more and many rows share one."""
    amounts = label.values
    if label.levels is not None:
        if len(label.levels) < 3 or not all(isinstance(level, int | float) for level in label.levels):
            return None
        amounts = np.array([*label.levels, np.nan])[np.nan_to_num(amounts, nan=-1).astype(int)]
    counts = pd.Series(amounts).value_counts().to_numpy()
    return amounts if len(counts) >= 3 and _are_intervals(counts).any() else None


def in_piles(amounts: np.ndarray) -> np.ndarray:
    """The rows of values that are far commoner than those around them, as a mask."""
    values, counts = np.unique(amounts[~np.isnan(amounts)], return_counts=True)
    around = np.pad(counts, 1)
    usual = np.maximum(np.maximum(around[:-2], around[2:]), np.median(counts))
    # An end has no other side, so it need stand out less. The middle one of few values is no pile.
    times = np.r_[2, np.full(len(counts) - 2, 3 if len(counts) > BINS else np.inf), 2]
    return np.isin(amounts, values[_are_intervals(counts) & (counts >= times * usual)])


def _are_intervals(counts: np.ndarray) -> np.ndarray:
    return counts >= max(FEWEST_TIES, SMALLEST_SHARE * counts.sum())


class Rounding:
    """For the ``amounts`` on the strata's rows, and the ``fits`` of some features."""

    def __init__(
        self, amounts: np.ndarray, fits: Sequence[Fit], conditions: Conditions, strata: Strata
    ) -> None:
        _, level, counts = np.unique(amounts, return_inverse=True, return_counts=True)
        (means, variances), tied = _normal_intervals(counts), _are_intervals(counts)
        if tied.sum() >= 3:  # where only some rows were rounded, their intervals reach past the exact ones
            variances[tied] = np.maximum(variances[tied], _normal_intervals(counts[tied])[1])
        middles = (np.cumsum(counts) - counts / 2) * BINS // len(amounts)
        bins, hidden = np.unique(middles, return_inverse=True)[1][level], (variances * tied)[level]
        self._sizes = np.bincount(bins)
        self._centres = np.bincount(bins, means[level]) / self._sizes
        self._hidden, self._hidden_squares = np.bincount(bins, hidden), np.bincount(bins, hidden**2)
        self._design = _design(bins, conditions, strata)
        self._inverse = np.linalg.pinv(self._design.T @ self._design, hermitian=True)
        self._slopes = np.array([self._slopes_of(fit) for fit in fits])

    def correlations(self, output: Fit) -> tuple[np.ndarray, np.ndarray]:
        """For each feature: the mean over the rows, and the root mean square, in which no signs cancel."""
        products = self._slopes * self._slopes_of(output)
        squares = self._sizes.sum() * (products**2 * self._hidden_squares).sum(axis=1)
        return (products * self._hidden).sum(axis=1), np.sqrt(squares)

    def is_estimated_by(self, output: Fit) -> bool:
        """Whether the output rises with the label, as no score does whose classes are merely numbered."""
        (spread, together), (_, own) = np.cov(
            self._centres, self._means_of(output), aweights=self._sizes, ddof=0
        )
        return bool(together > 0.9 * np.sqrt(spread * own))

    def _means_of(self, fit: Fit) -> np.ndarray:
        """Each bin's, less the first one's, in units of the residuals' length."""
        return np.r_[0, self._inverse[: len(self._sizes) - 1] @ (fit.values @ self._design)] / fit.length

    def _slopes_of(self, fit: Fit) -> np.ndarray:
        means, count = self._means_of(fit), len(self._sizes) - 1
        if not count:
            return means
        wald = self._sizes.sum() * means[1:] @ np.linalg.pinv(self._inverse[:count, :count]) @ means[1:]
        slopes = np.gradient(means, self._centres)
        return slopes * (chdtrc(count, wald) < FOLLOWS and slopes**2 @ self._hidden < TOO_STEEP)


def _normal_intervals(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances of a standard normal within intervals that hold these counts."""
    shares, edges = counts / counts.sum(), ndtri(bounds_of(counts) / counts.sum()).clip(-40, 40)
    density = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    means = -np.diff(density) / shares
    return means, np.maximum(1 - np.diff(edges * density) / shares - means**2, 0)


def _design(bins: np.ndarray, conditions: Conditions, strata: Strata) -> np.ndarray:
    """Columns for a regression on all bins but the first, which holds the given features fixed."""
    given = Conditions(Column(np.zeros(len(conditions.label.values)), (0,)), conditions.given)
    numbers = map(normal_quantiles, given.continuous[strata.rows].T)
    design = pd.DataFrame(np.column_stack([1.0 * (bins[:, None] == np.arange(1, bins.max() + 1)), *numbers]))
    return (design - design.groupby(given.classes[strata.rows]).transform("mean")).to_numpy()
