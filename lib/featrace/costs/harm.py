"""A feature's harm: among rows of one label, how much worse is the model at the feature's worst level?

Each class is looked at alone, as a shortcut helps one class and hurts another, and all classes are pooled, as
each may have few rows. The harm is the gap that is most surely large. Its lower limit holds for all gaps of
all features at once.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from featrace.base.messages import shortened
from featrace.costs.contrasts import Cells, Contrasts, strata_of
from featrace.costs.estimate import means
from featrace.costs.gaps import ANY_LABEL, OTHER_LABELS, TAIL, Gaps, gap_limits, loss_limits, share_limits
from featrace.costs.levels import Levels, crossed, described, is_discrete, levels_of, named, repeats
from featrace.costs.metrics import FEW_CLASSES, RowErrors
from featrace.costs.reweighting import Target
from featrace.costs.unseen import Unseen
from featrace.inputs.columns import Column
from featrace.typing import Name

RANGES, EXTREMES = 4, (0.05, 0.95)


class Subgroups:
    """The groups of rows that one feature, or several jointly, make within the labels.

    ``typed`` are the ``features`` after :meth:`Target.typed`.
    """

    def __init__(self, features: Mapping[Name, Column], typed: Mapping[Name, Column], target: Target) -> None:
        self.features, self.columns, self.target = list(features), list(typed.values()), target
        ranges = RANGES if len(features) == 1 else 2
        self.levels = crossed([levels_of(column, ranges) for column in self.columns])
        strata, self._many_classes = strata_of(self.levels, target), len(target.broad_classes) > FEW_CLASSES
        cells = Cells(self.levels, strata)
        self._views = [Contrasts(cells, target, pooled=each) for each in (False, True)]
        self.by_class, self._names = self._views[0], self.levels.names
        self._unseen = Unseen(self.by_class, target)
        if len(features) == 1 and (other := _second_cut(features[self.features[0]], self.levels)):
            pooled = self._many_classes or not target.study.label.categorical
            self._views.append(Contrasts(Cells(other, strata), target, pooled=pooled))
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
        tail /= len(self._views) + bool(self._unseen)
        found = [self._seen_gaps(errors, tail), *([self._unseen.gaps(errors, tail)] if self._unseen else [])]
        gaps = Gaps(*map(np.concatenate, zip(*found, strict=True)))
        # Where nothing varies, an interval has no width, and a rounding error must not pass for a harm.
        return gaps._replace(low=gaps.low - 1e-7 * (1 if errors.binary else gaps.outside))

    def seen_sides(self, values: np.ndarray, *, binary: bool = False) -> np.ndarray:
        """:meth:`Contrasts.sides` of the groups that are seen, which come first in :meth:`gaps`."""
        return np.concatenate(
            [view.sides(values, binary=binary)[:, :, view.seen] for view in self._views], axis=2
        )

    def _seen_gaps(self, errors: RowErrors, tail: float) -> Gaps:
        groups = []
        for view in self._views:
            second_cut, count = view.levels is not self.levels, int(view.seen.sum())
            label = np.full(count, ANY_LABEL) if view.pooled else view.label[view.seen]
            level = view.level[view.seen] + second_cut * len(self.levels)
            minor = np.full(count, second_cut or (self._many_classes and not view.pooled))
            groups.append((label, level, minor, np.full(count, tail / max(count, 1))))
        label, level, minor, tails = map(np.concatenate, zip(*groups, strict=True))
        sides = self.seen_sides(errors.values, binary=errors.binary)
        low, high = gap_limits(sides, errors, tails[:, None])[0], gap_limits(sides, errors, TAIL)[1]
        return Gaps(sides[0, 0], sides[1, 0], low, high, high, label, level, np.zeros_like(minor), minor)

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
        # The worst of many groups looks worse than it is. Where chance may explain a gap, it is shrunk by the
        # size that chance gives the largest of so many, as in James and Stein's estimate.
        gap = np.maximum(inside - outside, 1e-300)
        by_chance = (gaps.high[at, steps] - gap) * ndtri(1 / (counted.sum(axis=0) + 2)) / ndtri(TAIL)
        kept = np.where(is_sure, 1, 1 - (np.minimum(np.abs(by_chance), gap) / gap) ** 2)
        binary = self.target.study.label.categorical
        names = {each: self.name(gaps.label[each], gaps.level[each]) for each in set(at)}
        return {
            "harm": np.maximum(inside - outside, 0) * kept,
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
