"""A *gap* is the mean error of a group of rows minus that of the label's other rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from featrace.costs.metrics import RowErrors

TAIL = 0.025  # on each side of a 95% interval
ANY_LABEL, OTHER_LABELS = -1, -2


class Gaps(NamedTuple):
    """The first five are (groups, steps): the mean error ``inside`` the group and ``outside``, the gap's
    limits, and the ``most`` that it can be if nothing is assumed. The others have an entry per group.

    A ``minor`` group is one of very many small ones. It counts only where its gap is surely above zero.
    """

    inside: np.ndarray
    outside: np.ndarray
    low: np.ndarray
    high: np.ndarray
    most: np.ndarray
    label: np.ndarray
    level: np.ndarray
    assumed: np.ndarray
    minor: np.ndarray


def gap_limits(
    sides: np.ndarray, errors: RowErrors, tail: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mean, variance, n = sides.swapaxes(0, 1)
    if errors.binary:
        return difference_limits(mean, *share_limits(mean, n, -ndtri(tail)))
    variation = (variance / np.maximum(mean**2, 1e-300)).max(axis=0)  # A few rows understate their spread.
    return difference_limits(mean, *loss_limits(mean, variation, n, -ndtri(tail)))


def share_limits(share: np.ndarray, n: np.ndarray, z: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A closed form that is close to Clopper and Pearson's limits, far into the tails: the arcsine's."""
    reach = np.arcsin(np.minimum(z / 2 / np.sqrt(n + 1), 1))
    shares = np.clip([share, 1 - share], 0, 1) * n / (n + 1)
    low, below_one = np.sin(np.maximum(np.arcsin(np.sqrt(shares)) - reach, 0)) ** 2
    return low, 1 - below_one


def loss_limits(
    mean: np.ndarray, variation: np.ndarray, n: np.ndarray, z: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Losses are positive and skewed, so their mean is taken as a gamma variable, whose cube root is normal.

    ``variation`` is the rows' variance over their squared mean.
    """
    ninth = np.minimum(variation / n, 1) / 9
    low, high = (mean / np.maximum(1 - ninth + side * z * np.sqrt(ninth), 0.01) ** 3 for side in (1, -1))
    return low, high


def difference_limits(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the first of two values minus the second, from the limits of each (Newcombe's method)."""
    below, above, difference = values - low, high - values, values[0] - values[1]
    return difference - np.hypot(below[0], above[1]), difference + np.hypot(above[0], below[1])
