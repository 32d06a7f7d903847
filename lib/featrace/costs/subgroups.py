"""How the model does on each class at each level of a feature, and on which of those it does worst."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from featrace.base.messages import shortened
from featrace.costs.estimate import sums
from featrace.costs.levels import classes_of, crossed, described, levels_of
from featrace.costs.reweighting import Target
from featrace.inputs.columns import Column
from featrace.typing import Name

RANGES = 4
FEWEST_ROWS = 5  # of a group that can be named the worst


@dataclass(frozen=True, eq=False)
class Subgroups:
    """``codes`` has an entry per row. The others have one per combination of class and level that occurs."""

    codes: np.ndarray
    classes: np.ndarray
    labels: list[object]
    levels: list[object]
    rows: np.ndarray
    units: np.ndarray
    features: list[Name]

    def name(self, index: int) -> str:
        return f"label {shortened(self.labels[index], 60)}, {described(self.features, self.levels[index])}"


def subgroups(features: Mapping[Name, Column], target: Target) -> Subgroups:
    classes = classes_of(target.study.label, RANGES)
    levels = crossed([levels_of(column, RANGES if len(features) == 1 else 2) for column in features.values()])
    found, codes, rows = np.unique(
        classes.codes * len(levels) + levels.codes, return_inverse=True, return_counts=True
    )
    label, level = np.divmod(found, len(levels))
    names = [classes.names[c] for c in label], [levels.names[c] for c in level]
    units = target.independent_rows(codes, len(found))
    return Subgroups(codes, label, *names, rows, units, list(features))


def group_means(groups: Subgroups, values: np.ndarray, *, shares: bool, miss: float = 0.05) -> np.ndarray:
    """(3, groups, steps): the means of (n, steps) values, with limits that miss with the chance ``miss``.

    ``shares`` are 0 or 1, and get Wilson's interval. All rows of a unit count as one observation.
    """
    n = groups.units[:, None]
    mean = sums(groups.codes, len(n), values) / groups.rows[:, None]
    if shares:
        z2 = ndtri(miss / 2) ** 2
        middle, reach = (
            (n * mean + z2 / 2) / (n + z2),
            np.sqrt(z2 * (n * mean * (1 - mean) + z2 / 4)) / (n + z2),
        )
        return np.array([mean, middle - reach, middle + reach]).clip(0, 1)
    variance = np.maximum(sums(groups.codes, len(n), values**2) / groups.rows[:, None] - mean**2, 0)
    # Losses are positive and skewed, so the interval is symmetric in their log.
    freedom = np.maximum(n - 1, 1)
    reach = -stdtrit(freedom, miss / 2) * np.sqrt(variance / freedom) / np.maximum(mean, 1e-300)
    reach = np.where(n > 1, np.minimum(reach, 50), np.nan)
    return np.array([mean, mean * np.exp(-reach), mean * np.exp(reach)])


def worst_group(groups: Subgroups, values: np.ndarray, *, is_loss: bool) -> tuple[list[str], np.ndarray]:
    """Per step, the worst group's name, and as (3, steps) its mean with a 95% interval.

    The worst of many looks worse than it is. So each mean is first drawn toward its class's, as far as chance
    explains the differences between the levels (empirical Bayes), and the interval holds for all groups at
    once.
    """
    eligible, steps = groups.units >= FEWEST_ROWS, np.arange(values.shape[1])
    if not eligible.any():
        return [""] * len(steps), np.full((3, len(steps)), np.nan)
    mean, low, high = group_means(groups, values, shares=not is_loss, miss=0.05 / eligible.sum())
    k, label, n = groups.classes.max() + 1, groups.classes, groups.units[:, None]

    share = n / np.bincount(label, groups.units)[label, None]

    def per_class(each: np.ndarray) -> np.ndarray:
        return sums(label, k, share * each)[label]

    squares = sums(groups.codes, len(n), values**2) / groups.rows[:, None] if is_loss else mean
    middle = per_class(mean)
    noise = np.maximum(per_class(squares - mean**2), 0) + 1e-12
    # DerSimonian and Laird's estimate of the variance between the levels of each class.
    excess = per_class((mean - middle) ** 2 - noise * (1 - share) / n)
    between = np.maximum(excess, 0) / np.maximum(1 - per_class(share), 1e-12)
    drawn = np.clip(middle + between / (between + noise / n) * (mean - middle), low, high)
    sign = 1 if is_loss else -1
    worst = np.where(eligible[:, None], sign * (drawn + 1e-6 * mean), -np.inf).argmax(axis=0)
    return [groups.name(index) for index in worst], np.array([drawn, low, high])[:, worst, steps]
