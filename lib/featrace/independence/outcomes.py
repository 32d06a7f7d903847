"""What the tests found for one output, and how several such outcomes become one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Reasons that qualify a cell which was tested.
BY_GAPS = "what counts is whether the value is missing"
ALLOWING = "the tests allow for"  # how each reason of :mod:`allowances` begins
GAPS_SHARE = 0.2  # of alpha; it costs the values' test at most three points of power


@dataclass(frozen=True)
class Outcome:
    """One output against every feature. What could not be tested is NaN, and ``reason`` says why.

    ``statistic`` and ``pvalue`` are (features, tests). ``effect`` is (features, 3), with its lower and
    upper limit. Of several outputs, ``strongest`` is the place of the one that depends on each feature most.
    """

    statistic: np.ndarray
    pvalue: np.ndarray
    effect: np.ndarray
    reason: np.ndarray
    strongest: np.ndarray

    @property
    def tested(self) -> np.ndarray:
        return ~np.isnan(np.hstack([self.pvalue, self.effect])).all(axis=1)

    def take_over(self, places: np.ndarray, other: "Outcome", chosen: np.ndarray) -> None:
        """Of the features at ``places``, which are all that ``other`` has, the ``chosen`` get its cells."""
        for own, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            own[places[chosen]] = theirs[chosen]


def joined(batches: Sequence[Outcome]) -> Outcome:
    """The outcomes of several batches of features, as one."""
    return Outcome(*map(np.concatenate, zip(*(vars(batch).values() for batch in batches), strict=True)))


def of_all_outputs(outcomes: Sequence[Outcome], shares: np.ndarray, alpha: float) -> Outcome:
    """One outcome for several outputs, which have these ``shares`` of alpha.

    The strongest has the largest effect among those that the vote finds, and is otherwise the first that
    was tested. Its effect is reported, unless the shares are equal: then it is the outputs' mean.
    """
    statistics, pvalues, effects, reasons = (
        np.array([getattr(outcome, name) for outcome in outcomes])
        for name in ("statistic", "pvalue", "effect", "reason")
    )
    tested, features = np.array([outcome.tested for outcome in outcomes]), np.arange(effects.shape[1])
    pvalues = _over_shares(pvalues, tested, shares)
    found = _found(pvalues, alpha)
    largest_found = np.where(found, effects[..., 0], -np.inf).argmax(axis=0)
    strongest = np.where(found.any(axis=0), largest_found, tested.argmax(axis=0))
    equal = np.ptp(shares) == 0
    effect = (
        np.ma.masked_invalid(effects).mean(axis=0).filled(np.nan) if equal else effects[strongest, features]
    )
    # That one output is fixed by the conditions says nothing about the others.
    reason = np.where((reasons == reasons[0]).all(axis=0) | ~tested.any(axis=0), reasons[0], "")
    for each in reasons:
        reason = np.where([ALLOWING in text for text in each], each, reason)
    by_gaps = [BY_GAPS in text for text in reasons[strongest, features]]
    reason = np.where(by_gaps, reasons[strongest, features], reason)
    return Outcome(np.fmax.reduce(statistics), np.fmin.reduce(pvalues), effect, reason, strongest)


def add_gaps(outcome: Outcome, places: np.ndarray, gaps: Outcome, alpha: float) -> None:
    """For the features at ``places``, let the test of their ``gaps`` share alpha with that of their values.

    The cell shows the gaps' effect where only they are found or tested, or where it is clearly the larger.
    """
    tested = np.array([outcome.tested[places], gaps.tested])
    shares = np.array([1 - GAPS_SHARE, GAPS_SHARE])
    pvalues = _over_shares(np.array([outcome.pvalue[places], gaps.pvalue]), tested, shares)
    values_found, gaps_found = _found(pvalues, alpha)
    larger = gaps.effect[:, 1] > outcome.effect[places, 0]
    shown = np.where(values_found == gaps_found, larger | (gaps.tested & ~tested[0]), gaps_found)
    gaps.reason[:] = [f"{BY_GAPS}, and {reason}" if reason else BY_GAPS for reason in gaps.reason]
    outcome.take_over(places, gaps, shown)
    outcome.pvalue[places] = np.fmin.reduce(pvalues)


def _over_shares(pvalues: np.ndarray, tested: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Bonferroni's correction over the first axis. What could not be tested leaves its share to the rest."""
    scales = (shares @ tested) / shares[:, None]
    return np.minimum(pvalues * scales[..., None], 1)


def _found(pvalues: np.ndarray, alpha: float) -> np.ndarray:
    """Whether more than half of the tests, which are the last axis, reject."""
    return 2 * (pvalues < alpha).sum(axis=-1) > pvalues.shape[-1]
