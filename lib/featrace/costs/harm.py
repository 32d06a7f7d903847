"""A feature's harm: among rows of one label, how much worse is the model at the feature's worst level?

A *gap* is the mean error of one group of rows minus that of the label's other rows. Each class is looked at
alone, as a shortcut helps one class and hurts another, and all classes are pooled, as each may have few rows.
The harm is the gap that is most surely large. Its lower limit holds for all gaps of all features at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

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


@dataclass(frozen=True, eq=False)
class Gaps:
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
        self._labels, self._strata = target.broad_classes.codes, strata_of(self.levels, target)
        self._many_classes = len(target.broad_classes) > FEW_CLASSES
        self.by_class = Contrasts(self.levels, self._labels, self._strata, target)
        self._views = self._views_of(self.levels, self.by_class)
        self._names = self.levels.names
        if len(features) == 1 and (other := _second_cut(*features.values(), self.levels)):
            self._views += self._views_of(other, Contrasts(other, self._labels, self._strata, target))
            self._names = self._names + other.names

    def _views_of(self, levels: Levels, by_class: Contrasts) -> list[Contrasts]:
        return [by_class, Contrasts(levels, 0 * self._labels, self._strata, self.target)]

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
        found = [self._seen_gaps(place, errors, tail) for place in range(len(self._views))]
        found += [self._assumed_gaps(errors, tail)] if self._unseen.any() else []
        return Gaps(
            *(np.concatenate([getattr(each, field.name) for each in found]) for field in fields(Gaps))
        )

    def _seen_gaps(self, place: int, errors: RowErrors, tail: float) -> Gaps:
        view, (second_cut, pooled) = self._views[place], divmod(place, 2)
        seen = view.seen
        inside, outside = (side[seen] for side in view.sides(errors.values, binary=errors.binary))
        low = _gap_limits(inside, outside, errors, -ndtri(tail / max(seen.sum(), 1)))[0]
        high = _gap_limits(inside, outside, errors, -ndtri(TAIL))[1]
        label = np.full(seen.sum(), ANY_LABEL) if pooled else view.label[seen]
        level = view.level[seen] + second_cut * len(self.levels)
        minor = np.full(len(label), bool(second_cut) or (self._many_classes and not pooled))
        return Gaps(inside.mean, outside.mean, low, high, high, label, level, np.zeros_like(minor), minor)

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
        donors = Contrasts(self.levels, 0 * self._labels, self._strata, self.target, view.seen[view.codes])
        at, known = np.argsort(donors.level)[level], self._donors[level, None] > 0
        labels = 0 * self._labels if self._many_classes else self._labels
        rows = np.bincount(labels)[label, None]
        error, centre = (means(labels, len(self._unseen), v)[label] for v in (errors.values, errors.scores))
        square = means(labels, len(self._unseen), errors.scores**2)[label]
        shifts = _shifts(*(side[at] for side in donors.sides(errors.scores)), tail / len(label))
        if errors.binary:
            deviation = np.sqrt(np.maximum(square - centre**2, 1e-12))
            of_decisions = _logit_shifts(
                *(side[at] for side in donors.sides(errors.values)), tail / len(label)
            )
            shifts = np.where(errors.scored, shifts * LOGITS_PER_DEVIATION / deviation, of_decisions)
            margin = logit(1 - (error * rows + 0.5) / (rows + 1))
            far = errors.scored & (error == 0)  # Only the scores show how far these rows are from an error.
            margin = np.where(far, np.maximum(margin, LOGITS_PER_DEVIATION * centre / deviation), margin)
            shifts = _for_other_classes(shifts, self._donors[level, None], len(self.target.broad_classes))
            least, most = share_limits(1 - error, rows, -ndtri(TAIL))  # of the share that there is to lose
            lost = 1 - expit(margin + shifts) / expit(margin)
            gaps = np.array([lost[0] * (1 - error), lost.min(axis=0) * least, lost.max(axis=0) * most])
            gaps = np.maximum(gaps, -error)
        else:
            shifts = np.r_[shifts, np.clip(-centre, shifts[1], shifts[2])[None]]  # the least is in between
            growth = 1 + shifts * (shifts + 2 * centre) / np.maximum(square, 1e-300)
            gaps = error * (np.maximum(growth, 0) ** (errors.power / 2) - 1)
            most = np.full(error.shape, np.inf)
        gaps = np.where(known, np.minimum(gaps, self._allowed_by_few_rows(errors)[label, level]), np.nan)
        label = np.full(len(label), OTHER_LABELS) if self._many_classes else label
        yes = np.ones(len(label), bool)
        return Gaps(error + gaps[0], error, gaps.min(axis=0), gaps.max(axis=0), most, label, level, yes, ~yes)

    def _allowed_by_few_rows(self, errors: RowErrors) -> np.ndarray:
        """(classes, levels, steps): an assumed gap must not contradict the few rows that a group has."""
        allowed, view = np.full((*self._unseen.shape, errors.values.shape[1]), np.inf), self.by_class
        if not self._many_classes:
            inside, outside = view.sides(errors.values, binary=errors.binary)
            high = _gap_limits(inside, outside, errors, -ndtri(TAIL))[1]
            allowed[view.label, view.level] = np.where(inside.n > 0.5, high, np.inf)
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


def _gap_limits(inside: Side, outside: Side, errors: RowErrors, z: float) -> tuple[np.ndarray, np.ndarray]:
    if errors.binary:
        first, second = (share_limits(side.mean, side.n, z) for side in (inside, outside))
    else:  # A few rows understate their spread, so both sides take the larger one.
        variation = np.maximum(
            *(side.variance / np.maximum(side.mean**2, 1e-300) for side in (inside, outside))
        )
        first, second = (loss_limits(side.mean, variation, side.n, z) for side in (inside, outside))
    return difference_limits(inside.mean, first, outside.mean, second)


def _shifts(inside: Side, outside: Side, tail: float) -> np.ndarray:
    """(3, groups, steps): the difference of the means, and its limits."""
    error = np.sqrt(np.maximum(inside.variance, outside.variance) * (1 / inside.n + 1 / outside.n))
    shift, reach = inside.mean - outside.mean, -stdtrit(np.maximum(inside.n + outside.n - 2, 1), tail) * error
    return np.array([shift, shift - reach, shift + reach])


def _logit_shifts(inside: Side, outside: Side, tail: float) -> np.ndarray:
    """The same for the log-odds of being right, from the shares of errors."""
    centres = [logit(1 - (side.mean * side.n + 0.5) / (side.n + 1)) for side in (inside, outside)]
    limits = [
        logit(np.clip(share_limits(1 - s.mean, s.n, -ndtri(tail)), 1e-9, 1 - 1e-9)) for s in (inside, outside)
    ]
    return np.array(
        [centres[0] - centres[1], *difference_limits(centres[0], limits[0], centres[1], limits[1])]
    )


def _for_other_classes(shifts: np.ndarray, donors: np.ndarray, classes: int) -> np.ndarray:
    """What a level's shift in the true class's log-odds means for a class that was not seen with it.

    A level that at most half the classes have is taken to push toward those, so their gain is the others'
    loss, by their share among its rivals. A level that most classes have is taken to act on all alike.
    """
    rivals = np.clip(donors / max(classes - 1, 1), 1e-9, 1 - 1e-15)
    return np.where(donors <= classes / 2, -np.logaddexp(np.log(rivals) + shifts, np.log1p(-rivals)), shifts)
