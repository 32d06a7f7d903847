"""A feature's harm: among rows of one label, how much worse is the model at the feature's worst level?

A *gap* is the mean error of one group of rows minus that of the label's other rows. Each class is looked at
alone, as a shortcut helps one class and hurts another, and all classes are pooled, as each may have few rows.
The harm is the gap that is most surely large. Its lower limit holds for all gaps of all features at once.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from featrace.base.messages import shortened
from featrace.costs.contrasts import (
    FEWEST_ROWS,
    Contrasts,
    Side,
    difference_limits,
    loss_limits,
    share_limits,
    strata_of,
)
from featrace.costs.estimate import means
from featrace.costs.levels import Levels, crossed, described, is_discrete, levels_of, named, repeats
from featrace.costs.metrics import FEW_CLASSES, RowErrors
from featrace.costs.reweighting import Target
from featrace.inputs.columns import Column
from featrace.typing import Name

TAIL = 0.025  # on each side of a 95% interval
RANGES, EXTREMES = 4, (0.05, 0.95)
ANY_LABEL, OTHER_LABELS = -1, -2
LOGITS_PER_DEVIATION = 1.7  # With this factor the logistic curve is closest to the normal one.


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


class Subgroups:
    """The groups of rows that one feature, or several jointly, make within the labels.

    ``typed`` are the ``features`` after :meth:`Target.typed`.
    """

    def __init__(self, features: Mapping[Name, Column], typed: Mapping[Name, Column], target: Target) -> None:
        self.features, self.columns, self.target = list(features), list(typed.values()), target
        ranges = RANGES if len(features) == 1 else 2
        self.levels = crossed([levels_of(column, ranges) for column in self.columns])
        self._strata, self._many_classes = (
            strata_of(self.levels, target),
            len(target.broad_classes) > FEW_CLASSES,
        )
        self._views = [Contrasts(self.levels, self._strata, target, pooled=each) for each in (False, True)]
        self.by_class, self._names = self._views[0], self.levels.names
        if len(features) == 1 and (other := _second_cut(*features.values(), self.levels)):
            pooled = self._many_classes or not target.study.label.categorical
            self._views.append(Contrasts(other, self._strata, target, pooled=pooled))
            self._names = self._names + other.names

    def name(self, label: int, level: int) -> str:
        """As in "label melanoma with sticker"."""
        classes, names, value = self.target.broad_classes.names, self.features, self._names[level]
        who = {ANY_LABEL: "any label", OTHER_LABELS: "other labels"}.get(label)
        who = who or f"label {shortened(classes[label], 60)}"
        if set(self.levels.names) <= {0, 1, "missing"} and value != "missing":
            return f"{who} {'with' if value else 'without'} {names[0]}"
        return f"{who} with {described(names, value)}"

    def gaps(self, errors: RowErrors, tail: float) -> Gaps:
        """The chance that any gap is below its lower limit is at most ``tail``, which the views share."""
        tail /= len(self._views) + bool(self._unseen.any())
        found = [self._seen_gaps(errors, tail)]
        found += [self._assumed_gaps(errors, tail)] if self._unseen.any() else []
        return Gaps(*map(np.concatenate, zip(*found, strict=True)))

    def _seen_gaps(self, errors: RowErrors, tail: float) -> Gaps:
        sides, groups = [], []
        for view in self._views:
            second_cut, count = view.levels is not self.levels, np.count_nonzero(view.seen)
            minor = second_cut or (self._many_classes and not view.pooled)
            label = np.full(count, ANY_LABEL) if view.pooled else view.label[view.seen]
            level = view.level[view.seen] + second_cut * len(self.levels)
            groups.append((label, level, np.full(count, minor), np.full(count, tail / max(count, 1))))
            sides.append(view.sides(errors.values, binary=errors.binary)[:, :, view.seen])
        label, level, minor, tails = map(np.concatenate, zip(*groups, strict=True))
        both = np.concatenate(sides, axis=2)
        low, high = _gap_limits(both, errors, tails[:, None])[0], _gap_limits(both, errors, TAIL)[1]
        return Gaps(both[0, 0], both[1, 0], low, high, high, label, level, np.zeros_like(minor), minor)

    @cached_property
    def _donors(self) -> np.ndarray:
        """For each level, the number of classes in which its effect is seen."""
        return np.bincount(self.by_class.level, self.by_class.seen, len(self.levels))

    @cached_property
    def _unseen(self) -> np.ndarray:
        """(classes, levels): the groups that have too few rows. Very many classes make one row together."""
        occurs = self.target.independent_rows(self.levels.codes, len(self.levels)) >= FEWEST_ROWS
        view = self.by_class
        if self._many_classes:
            return (occurs & (self._donors > 0) & (self._donors <= len(self.target.broad_classes) / 2))[None]
        rows = np.zeros((len(self.target.broad_classes), len(self.levels)))
        rows[view.label, view.level] = np.bincount(view.codes)
        unseen = occurs & (rows.sum(axis=1, keepdims=True) - rows >= FEWEST_ROWS)
        unseen[view.label[view.seen], view.level[view.seen]] = False
        return unseen

    def _assumed_gaps(self, errors: RowErrors, tail: float) -> Gaps:
        """Each level's shift is measured in the classes that have it, and applied to those that do not."""
        (label, level), view = np.nonzero(self._unseen), self.by_class
        donors = Contrasts(self.levels, self._strata, self.target, pooled=True, among=view.seen[view.codes])
        at, known = np.argsort(donors.level)[level], self._donors[level, None] > 0
        labels = self.target.broad_classes.codes * (not self._many_classes)
        error, centre, square = (
            means(labels, len(self._unseen), values)[label]
            for values in (errors.values, errors.scores, errors.scores**2)
        )
        shifts = _shifts(donors.sides(errors.scores)[:, :, at], tail / len(label))
        if errors.binary:
            deviation = np.sqrt(np.maximum(square - centre**2, 1e-12))
            of_decisions = _probit_shifts(donors.sides(errors.values)[:, :, at], tail / len(label))
            shifts = np.where(errors.scored, shifts / deviation, of_decisions)
            shifts = _for_other_classes(shifts, self._donors[level, None], len(self.target.broad_classes))
            gaps, most = _decisions_lost(shifts, error, np.bincount(labels)[label, None], centre / deviation)
        else:
            shifts = np.r_[shifts, np.clip(-centre, shifts[1], shifts[2])[None]]  # The least may lie between.
            growth = 1 + shifts * (shifts + 2 * centre) / np.maximum(square, 1e-300)  # of the squared error
            gaps, most = (
                error * (np.maximum(growth, 0) ** (errors.power / 2) - 1),
                np.full(error.shape, np.inf),
            )
        gaps = np.where(known, np.minimum(gaps, self._allowed_by_few_rows(errors)[label, level]), np.nan)
        label = np.full(len(label), OTHER_LABELS) if self._many_classes else label
        yes = np.ones(len(label), bool)
        return Gaps(error + gaps[0], error, gaps.min(axis=0), gaps.max(axis=0), most, label, level, yes, ~yes)

    def _allowed_by_few_rows(self, errors: RowErrors) -> np.ndarray:
        """(classes, levels, steps): an assumed gap must not contradict the few rows that a group has."""
        allowed, view = np.full((*self._unseen.shape, errors.values.shape[1]), np.inf), self.by_class
        if not self._many_classes:
            sides = view.sides(errors.values, binary=errors.binary)
            high = _gap_limits(sides, errors, TAIL)[1]
            allowed[view.label, view.level] = np.where(Side(*sides[0]).n > 0.5, high, np.inf)
        return allowed

    def worst(self, gaps: Gaps) -> dict[str, np.ndarray]:
        """The columns on harm, per step. If none is sure, they name the group that could have the most."""
        if np.isnan(gaps.outside).all() or (gaps.minor.all() and not (gaps.low > 0).any()):
            return {}
        sure, steps = gaps.low > 0, np.arange(gaps.low.shape[1])
        counted = sure | ~gaps.minor[:, None]
        estimated = counted & ~np.isnan(gaps.low)
        is_sure = sure.any(axis=0)
        at = np.where(estimated, np.where(is_sure, gaps.low, gaps.most), -np.inf).argmax(axis=0)
        # Beside a harm that is sure, the groups that were not seen do not widen its interval.
        bounding = counted & ~(is_sure & gaps.assumed[:, None])
        high = np.maximum(np.where(bounding, gaps.most, -np.inf).max(axis=0), gaps.most[at, steps])
        inside, outside = gaps.inside[at, steps], gaps.outside[at, steps]
        binary = self.target.study.label.categorical
        names = {each: self.name(gaps.label[each], gaps.level[each]) for each in set(at)}
        return {
            "harm": np.maximum(inside - outside, 0),
            "harm_low": gaps.low[at, steps],
            "harm_high": np.maximum(high, 0),
            "harm_group": np.array([names[each] for each in at], object),
            "harm_is_assumed": gaps.assumed[at] & ~np.isnan(inside),
            "harm_group_rate": 1 - inside if binary else inside,
            "harm_others_rate": 1 - outside if binary else outside,
        }

    def rates(self, errors: RowErrors) -> dict[str, object]:
        """The columns of :meth:`featrace.Reliance.by_class`. All rows of a unit count as one observation."""
        view, z = self.by_class, -ndtri(TAIL)
        size, order = len(view.label), np.lexsort((view.level, view.label))
        mean, square = means(view.codes, size, np.c_[errors.values, errors.values**2])[order].T
        units = self.target.independent_rows(view.codes, size)[order]
        if errors.binary:
            mean, (low, high) = 1 - mean, share_limits(1 - mean, units, z)
        else:
            variation = np.maximum(square / np.maximum(mean**2, 1e-300) - 1, 0)
            low, high = np.where(units > 1, loss_limits(mean, variation, np.maximum(units - 1, 1), z), np.nan)
        return {
            "class": [self.target.broad_classes.names[each] for each in view.label[order]],
            "level": np.fromiter((self.levels.names[each] for each in view.level[order]), object),
            "n": np.bincount(view.codes)[order],
            "rate": mean,
            "rate_low": low,
            "rate_high": high,
        }


def _second_cut(column: Column, first: Levels) -> Levels | None:
    """Quarters can hide a harm at one of a number's recurring values, or at its extremes."""
    if is_discrete(column):
        return None
    if not first.ordered:
        return levels_of(column, RANGES)
    return levels_of(named(column), 0) if repeats(column) else levels_of(column, EXTREMES)


def _gap_limits(
    sides: np.ndarray, errors: RowErrors, tail: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mean, variance, n = sides.swapaxes(0, 1)
    if errors.binary:
        return difference_limits(mean, *share_limits(mean, n, -ndtri(tail)))
    variation = (variance / np.maximum(mean**2, 1e-300)).max(axis=0)  # A few rows understate their spread.
    return difference_limits(mean, *loss_limits(mean, variation, n, -ndtri(tail)))


def _shifts(sides: np.ndarray, tail: float) -> np.ndarray:
    """(3, groups, steps): the difference of the means, and its limits."""
    mean, variance, n = sides.swapaxes(0, 1)
    error = np.sqrt(variance.max(axis=0) * (1 / n).sum(axis=0))
    shift, reach = mean[0] - mean[1], -stdtrit(np.maximum(n.sum(axis=0) - 2, 1), tail) * error
    return np.array([shift, shift - reach, shift + reach])


def _probit_shifts(sides: np.ndarray, tail: float) -> np.ndarray:
    """The same in standard deviations of a normal score, from the shares of errors alone."""
    errors, _, n = sides.swapaxes(0, 1)
    margin = ndtri(1 - (errors * n + 0.5) / (n + 1))
    limits = ndtri(np.clip(share_limits(1 - errors, n, -ndtri(tail)), 1e-9, 1 - 1e-9))
    return np.array([margin[0] - margin[1], *difference_limits(margin, *limits)])


def _decisions_lost(
    shifts: np.ndarray, error: np.ndarray, rows: np.ndarray, mean_score: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gaps if a class's normal score moved by each of three ``shifts``, and the most it has to lose."""
    margin = ndtri(1 - (error * rows + 0.5) / (rows + 1))
    margin = np.where(
        error == 0, np.maximum(margin, mean_score), margin
    )  # Only scores show how far it is then.
    lost = 1 - ndtr(margin + shifts) / ndtr(margin)
    least, most = share_limits(1 - error, rows, -ndtri(TAIL))
    return np.maximum(
        [lost[0] * (1 - error), lost.min(axis=0) * least, lost.max(axis=0) * most], -error
    ), most


def _for_other_classes(shifts: np.ndarray, donors: np.ndarray, classes: int) -> np.ndarray:
    """What a level's shift, in standard deviations of the score, means for a class that was not seen with it.

    A level that at most half the classes have is taken to push toward those, so their gain is the others'
    loss, by their share among its rivals. A level that most classes have is taken to act on all alike.
    """
    rivals = np.clip(donors / max(classes - 1, 1), 1e-9, 1 - 1e-15)
    loss = np.logaddexp(np.log(rivals) + LOGITS_PER_DEVIATION * shifts, np.log1p(-rivals))
    return np.where(donors <= classes / 2, -loss / LOGITS_PER_DEVIATION, shifts)
