"""The gaps of groups that have too few rows, carried over from the classes that do have the level.

Those classes are the level's *donors*. The level's shift of the model's score is measured in them, and
applied to the rows of the class that lacks it.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from featrace.costs.contrasts import FEWEST_ROWS, Contrasts, Side
from featrace.costs.estimate import means
from featrace.costs.gaps import OTHER_LABELS, TAIL, Gaps, difference_limits, gap_limits, share_limits
from featrace.costs.metrics import FEW_CLASSES, RowErrors
from featrace.costs.reweighting import Target

LOGITS_PER_DEVIATION = 1.7  # With this factor the logistic curve is closest to the normal one.


class Unseen:
    """The groups that ``by_class`` does not see, by label and level. Very many classes count as one."""

    def __init__(self, by_class: Contrasts, target: Target) -> None:
        self._by_class, self._target = by_class, target
        levels, classes = by_class.levels, len(target.broad_classes)
        self._merged = classes > FEW_CLASSES
        self._donors = np.bincount(by_class.level, by_class.seen, len(levels))
        occurs = target.independent_rows(levels.codes, len(levels)) >= FEWEST_ROWS
        if self._merged:
            unseen = (occurs & (self._donors > 0) & (self._donors <= classes / 2))[None]
        else:
            rows = np.zeros((classes, len(levels)))
            rows[by_class.label, by_class.level] = np.bincount(by_class.codes)
            unseen = occurs & (rows.sum(axis=1, keepdims=True) - rows >= FEWEST_ROWS)
            unseen[by_class.label[by_class.seen], by_class.level[by_class.seen]] = False
        self.label, self.level = np.nonzero(unseen)

    def __len__(self) -> int:
        return len(self.label)

    def gaps(self, errors: RowErrors, tail: float) -> Gaps:
        """They are NaN for a level without donors."""
        view, classes, tail = self._by_class, self._target.broad_classes, tail / len(self)
        in_donors = Contrasts(view.cells, self._target, pooled=True, among=view.seen[view.codes])
        at, donors = np.argsort(in_donors.level)[self.level], self._donors[self.level, None]
        labels = np.zeros_like(classes.codes) if self._merged else classes.codes
        error, centre, square = (
            means(labels, len(classes), values)[self.label]
            for values in (errors.values, errors.scores, errors.scores**2)
        )
        shifts = _shifts(in_donors.sides(errors.scores)[:, :, at], tail)
        if errors.binary:
            deviation = np.sqrt(np.maximum(square - centre**2, 1e-12))
            of_decisions = _probit_shifts(in_donors.sides(errors.values)[:, :, at], tail)
            shifts = np.where(errors.scored, shifts / deviation, of_decisions)
            shifts = _for_other_classes(shifts, donors, len(classes))
            gaps, most = _decisions_lost(
                shifts, error, np.bincount(labels)[self.label, None], centre / deviation
            )
        else:
            shifts = np.r_[shifts, np.clip(-centre, shifts[1], shifts[2])[None]]  # The least may lie between.
            growth = 1 + shifts * (shifts + 2 * centre) / np.maximum(square, 1e-300)  # of the squared error
            gaps = error * (np.maximum(growth, 0) ** (errors.power / 2) - 1)
            most = np.full(error.shape, np.inf)
        if not self._merged:
            gaps = np.minimum(gaps, self._allowed_by_few_rows(errors))
        gaps = np.where(donors > 0, gaps, np.nan)
        label, yes = np.where(self._merged, OTHER_LABELS, self.label), np.ones(len(self), bool)
        limits = gaps.min(axis=0), gaps.max(axis=0), most
        return Gaps(error + gaps[0], error, *limits, label, self.level, assumed=yes, minor=~yes)

    def _allowed_by_few_rows(self, errors: RowErrors) -> np.ndarray:
        """An assumed gap must not contradict the few rows that a group may have."""
        view = self._by_class
        sides = view.sides(errors.values, binary=errors.binary)
        high = np.where(Side(*sides[0]).n > 0.5, gap_limits(sides, errors, TAIL)[1], np.inf)
        allowed = np.full((view.label.max() + 1, len(view.levels), high.shape[1]), np.inf)
        allowed[view.label, view.level] = high
        return allowed[self.label, self.level]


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
