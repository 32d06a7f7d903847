"""Weights under which features x say nothing about the label y, given z: w = p(y | z) / p(y | x, z).

The rows of each class are sorted into bins within which w is about constant: a feature's levels, or ranges of
a fitted w. A bin's *mass* is the share of all rows that it would hold if x were independent of y, and its
rows divide that mass among them. So a model of p(y | x, z) needs only to sort the rows well. A bin with mass
and no rows holds *absent* cases: there the data cannot say how the model would do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from featrace.base.messages import shortened
from featrace.costs.levels import (
    POOLED,
    Levels,
    classes_of,
    described,
    is_discrete,
    jumps,
    levels_of,
    named,
    repeats,
)
from featrace.costs.propensity import FLOOR, class_chances, class_counts, countable
from featrace.inputs.columns import Column
from featrace.inputs.study import Study
from featrace.typing import Name

LOG_WEIGHT_EDGES = np.arange(-6.125, 6.2, 0.25)  # of the bins of fitted weights
# No estimate is given where absent cases have more than this of all mass, or of the mass that has to move. An
# empty range may be larger than an empty level, since its neighbour hints at how the model does there.
MOST_IN_LEVELS, MOST_IN_RANGES = (0.05, 0.25), (0.2, 0.55)


@dataclass(frozen=True, eq=False)
class Target:
    """What all features of a study share: its classes, their chances given z, and its independent units."""

    study: Study

    @cached_property
    def classes(self) -> Levels:
        return classes_of(self.study.label, int(np.clip(round(self.study.n ** (1 / 3)), 2, 20)))

    @cached_property
    def broad_classes(self) -> Levels:
        """Those that a harm names. A regression's label is cut into quarters."""
        return classes_of(self.study.label, 4)

    @cached_property
    def units(self) -> np.ndarray:
        """A number from 0 for each group. A row with no id is its own."""
        rows = np.arange(self.study.n)
        groups = self.study.groups
        return rows if groups is None else pd.factorize(np.where(groups.missing, -1 - rows, groups.values))[0]

    @cached_property
    def given(self) -> list[Column]:
        return [self.typed(column) for column in self.study.given.values()]

    def typed(self, column: Column) -> Column:
        """Numbers that only name things, as the ids of sites do, become categories."""
        if is_discrete(column) or not repeats(column):
            return column
        return (
            named(column)
            if jumps(column.take(self._labelled), self.classes.codes[self._labelled])
            else column
        )

    @cached_property
    def _labelled(self) -> np.ndarray:
        """Rows whose labels are independent: where all rows of a unit share their label, only its first."""
        first = np.unique(self.units, return_index=True)[1]
        shared = np.array_equal(self.classes.codes[first][self.units], self.classes.codes)
        return first if shared else np.arange(self.study.n)

    @cached_property
    def prior(self) -> np.ndarray:
        """(n, classes): p(y | z)."""
        return self.chances([])

    def chances(self, columns: Sequence[Column]) -> np.ndarray:
        """(n, classes): p(y | x, z)."""
        return class_chances([*columns, *self.given], self.classes, self.units, self.study.options.seed)

    def levels(self, columns: Sequence[Column]) -> Levels | None:
        """The levels of x and z together, where the classes can be counted in them."""
        if len(columns) == 1 and not self.study.given:
            return levels_of(columns[0], int(np.clip(np.sqrt(self.study.n / len(self.classes)), 3, 40)))
        return countable([*columns, *self.given], self.classes)

    def independent_rows(self, bins: np.ndarray, size: int) -> np.ndarray:
        """How many units have rows in each bin."""
        if self.study.groups is not None:
            bins = pd.unique(self.units * size + bins) % size
        return np.bincount(bins, minlength=size)


@dataclass(frozen=True, eq=False)
class Reweighting:
    """Arrays over bins are flat, with bin = level * classes + class.

    Rows with the same ``profile`` have the same x and z, and ``spread`` (profiles, bins) is where each would
    fall under independence. A ``block`` is one class in one of the ``strata`` that counted values of z make.
    An empty bin takes the value of the bin that is its ``stand_in``, or where that is -1 the mean of its
    block. ``absent`` is the mass for which that is no mere interpolation, and ``lacking`` says it in words.
    """

    bins: np.ndarray
    counts: np.ndarray
    mass: np.ndarray
    profile: np.ndarray
    spread: sparse.csr_array
    block: np.ndarray
    classes: int
    stand_in: np.ndarray
    absent: np.ndarray
    lacking: str

    @cached_property
    def carried(self) -> np.ndarray:
        """The mass that the rows of each bin stand for, with that of the empty bins that they serve."""
        served = self.stand_in >= 0
        own = np.bincount(self.stand_in[served], self.mass[served], len(self.mass))
        whole, held = (np.bincount(self.block, mass) for mass in (self.mass, own))
        return own * (whole / np.maximum(held, 1e-300))[self.block]

    @cached_property
    def bin_weights(self) -> np.ndarray:
        """The weight of a row in each bin."""
        return len(self.bins) * self.carried / np.maximum(self.counts, 1)

    @cached_property
    def weights(self) -> np.ndarray:
        """(n,), with mean 1."""
        return self.bin_weights[self.bins]

    @property
    def answerable(self) -> bool:
        moved = np.maximum(self.mass - self.counts / len(self.bins), 0).sum()
        limits = {MOST_IN_LEVELS: self.absent[self.stand_in < 0].sum(), MOST_IN_RANGES: self.absent.sum()}
        return all(mass <= min(of_all, of_moved * moved) for (of_all, of_moved), mass in limits.items())


def reweighting(features: Mapping[Name, Column], target: Target) -> Reweighting:
    """For these features jointly."""
    columns, classes, n = list(features.values()), target.classes, target.study.n
    k, levels = len(classes), target.levels(columns)
    if levels is not None:
        first = np.unique(levels.codes, return_index=True)[1]
        strata = countable(target.given, classes)
        assert strata is not None  # they have no more combinations than the levels
        shares = class_counts(strata, classes) / np.bincount(strata.codes)[:, None]
        profile, stratum = levels.codes, strata.codes[first]
        place, prior = np.tile(np.arange(len(levels))[:, None], k), shares[stratum]
        ordered, size = levels.ordered, len(levels)
    else:
        ordered = len(LOG_WEIGHT_EDGES) + 1
        profile, size, stratum = np.arange(n), ordered + 1, np.zeros(ordered + 1, int)
        prior = target.prior * (np.bincount(classes.codes) / target.prior.sum(axis=0))
        place = np.digitize(
            np.log((target.prior + FLOOR) / (target.chances(columns) + FLOOR)), LOG_WEIGHT_EDGES
        )
        for discrete in (levels_of(column, 0) for column in columns if is_discrete(column)):
            # A model would smooth over a level that a class never has, so those rows get a bin of their own.
            place[(class_counts(discrete, classes) == 0)[discrete.codes]] = ordered

    all_bins = place * k + np.arange(k)
    spread = sparse.csr_array(
        (prior.ravel(), all_bins.ravel(), np.arange(0, prior.size + 1, k)), (len(place), size * k)
    )
    bins = all_bins[profile, classes.codes]
    counts, mass = np.bincount(bins, minlength=size * k), spread.T @ np.bincount(profile) / n
    stand_in, absent = _stand_ins(counts.reshape(size, k), n * mass.reshape(size, k), ordered)
    block = (stratum[:, None] * k + np.arange(k)).ravel()
    lacking = _lacking(features, target, levels, absent / n)
    return Reweighting(
        bins, counts, mass, profile, spread, block, k, stand_in.ravel(), absent.ravel() / n, lacking
    )


def why_not(features: Mapping[Name, Column], target: Target) -> str:
    """Why nothing at all can be said of these features, or ""."""
    if len(target.classes) == 1:
        return "the labels hold one class only, so there is nothing for a feature to tell"
    for name, column in features.items():
        if column.categorical:
            levels = levels_of(column, 0)
            if POOLED in levels.names and np.mean(levels.codes == levels.names.index(POOLED)) > 0.5:
                return f"most categories of {name!r} have too few rows to weigh"
    return ""


def _stand_ins(counts: np.ndarray, expected: np.ndarray, ordered: int) -> tuple[np.ndarray, np.ndarray]:
    """An empty range takes its nearest filled one. A run of them is absent unless chance explains it."""
    size, k = counts.shape
    level = np.arange(size)[:, None]
    stand_in, absent = np.where(counts > 0, level, -1), np.where(counts > 0, 0, expected)
    if ordered:
        filled, level = counts[:ordered] > 0, level[:ordered]
        below = np.maximum.accumulate(np.where(filled, level, -size))
        above = np.minimum.accumulate(np.where(filled, level, 2 * size)[::-1])[::-1]
        nearest = np.where(level - below <= above - level, below, above)
        stand_in[:ordered] = np.where(filled.any(axis=0), nearest, -1)
        run = np.maximum(below, -1) * k + k + np.arange(k)
        in_run = np.bincount(run.ravel(), absent[:ordered].ravel())[run]
        # Under independence, a stretch that should hold m rows is empty with chance exp(-m).
        absent[:ordered] *= in_run > np.log(100 * ordered * k)
    return np.where(stand_in >= 0, stand_in * k + np.arange(k), -1), absent


def _lacking(
    features: Mapping[Name, Column], target: Target, levels: Levels | None, absent: np.ndarray
) -> str:
    if not absent.any():
        return ""
    level, label = np.unravel_index(absent.argmax(), absent.shape)
    names = [repr(name) for name in [*features, *target.study.given]]
    where = f"some values of {' and '.join(names) if len(names) <= 3 else f'the {len(names)} features'}"
    if levels is not None:
        name = levels.names[level]
        if level < levels.ordered:  # the whole run of empty ranges
            run = np.flatnonzero(
                np.cumsum(absent[: levels.ordered, label] == 0) == np.sum(absent[:level, label] == 0)
            )
            run = run[absent[run, label] > 0]
            first, last = (str(levels.names[each]).split(" to ") for each in run[[0, -1]])
            end = "or more" if last[-1].endswith("or more") else f"to {last[-1]}"
            name = f"{first[0]} {end}" if len(run) > 1 else name
        where = described(names, name)
    share = f"{absent.sum():.0%}" if absent.sum() >= 0.01 else "under 1%"
    of_class = shortened(target.classes.names[label], 60)
    return (
        f"some cases never occur, such as label {of_class} with {where}; if label and feature were "
        f"unrelated, such cases would be {share} of the rows"
    )
