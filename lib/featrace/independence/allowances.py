"""Allowing for the dependence that imperfect conditioning leaves, even where the null hypothesis holds.

There are two sources: a label that was rounded or capped, and a trend in several numbers that is too rough to
fit, so that feature and output share its error. Each allows a range of correlations. Where that range
matters, a cell is dependent only if it also lies significantly outside it. Its p-values are raised to say so.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from featrace.independence.correlation import Correlations, fit_of
from featrace.independence.effect import Z_95
from featrace.independence.outcomes import ALLOWING
from featrace.independence.rounding import Rounding
from featrace.independence.strata import Conditions, Strata, center_classes
from featrace.independence.variables import Fit, Variable

FOR_ROUNDING = f"{ALLOWING} what rows with one recorded label have in common through the exact one"
FOR_PILES = f"{ALLOWING} the values at which the label piles up, such as a cap, by leaving those rows out"
FOR_MISFIT = f"{ALLOWING} the error in fitting a rough trend in the conditions"

NEGLIGIBLE = 0.7  # standard errors; a bias of that size leaves under 2% false alarms at an alpha of 0.01
LINEAR_SHARE = 0.8  # of alpha; the effect, which sees every other shape, has the rest
ROUNDING_MARGIN, FLAG_MARGIN = 1.1, 2  # a flag can turn within one step of the label, unseen by its slope
# These come from simulations of some twenty shapes. A trend is rough where it takes ROUGH * sqrt(rows)
# degrees of freedom. Its error then stays below ERROR_PER_FREEDOM * freedom / rows, as a share of what is
# left. Beyond the two counts of rows, the kernel surface has all its centres, and its error hardly falls.
ROUGH, ALL_CENTRES, ERROR_PER_FREEDOM, LEAST_ERROR = 3.2, 6400, 1.3, 2500
# A trend with a low kurtosis jumps between two levels. No smooth fit follows that, and more is left.
JUMPS_KURTOSIS, JUMPS_ERROR = 2.2, 0.45


@dataclass(frozen=True)
class Allowance:
    """For each feature: the ``correlation`` with an output, its standard ``error``, and what is allowed.

    That is a correlation from ``lowest`` to ``highest``, and an ``effect`` up to the one here.
    """

    correlation: np.ndarray
    error: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    effect: np.ndarray
    reason: np.ndarray

    def pvalues(self, effects: np.ndarray) -> np.ndarray:
        """Of the hypothesis that there is no more than that. ``effects`` has three columns, with limits."""
        outside = np.maximum(self.correlation - self.highest, self.lowest - self.correlation)
        effect, low, high = effects.T
        beyond = (effect - self.effect) * Z_95 / np.maximum(effect - low, high - effect).clip(1e-9)
        linear = 2 * ndtr(-outside / self.error) / LINEAR_SHARE
        return np.minimum(linear, ndtr(-beyond) / (1 - LINEAR_SHARE)).clip(max=1)

    def remaining(self, effects: np.ndarray) -> np.ndarray:
        """The effects and their lower limits, less what is allowed. That has a direction if it is a trend."""
        along = np.where(self.correlation > 0, self.highest, -self.lowest)
        allowed = np.where(self.highest - self.lowest > self.effect / 2, along, self.effect)
        return np.maximum(effects - np.outer(allowed, [1, 1, 0]), 0)


class Allowances:
    """For some features on the strata's rows. ``amounts`` are those of :func:`rounding.amounts_of`."""

    def __init__(
        self, features: Sequence[Variable], conditions: Conditions, strata: Strata, amounts: np.ndarray | None
    ) -> None:
        self._features, self._conditions, self._strata = features, conditions, strata
        self._amounts = None if amounts is None else amounts[strata.rows]

    def of(self, output: Variable, *, is_amount: bool) -> Allowance | None:
        """Its reason is empty where it is negligible. ``is_amount`` is False for an output about classes."""
        rounding, effect = self._for_rounding(output) if is_amount else np.zeros((2, len(self._features)))
        misfit = self._for_misfit(output)
        if not np.any([effect, misfit]):
            return None
        fit = fit_of(output, self._strata)
        correlation, error = self._correlations.with_errors(fit.residuals / fit.length)
        lowest, highest = np.minimum(rounding, 0) - misfit, np.maximum(rounding, 0) + misfit
        matters = np.maximum(np.abs(rounding), effect / 2) + misfit > NEGLIGIBLE * error
        reason = np.where(matters, np.where(misfit > 0, FOR_MISFIT, FOR_ROUNDING), "")
        return Allowance(correlation, error, lowest, highest, effect + misfit, reason)

    def _for_rounding(self, output: Variable) -> np.ndarray:
        """The two rows of :meth:`Rounding.correlations`, with a margin."""
        fit = fit_of(output, self._strata)
        if self._conditions.label.categorical and not self._rounding.is_estimated_by(fit):
            return np.zeros((2, len(self._features)))
        return np.array(self._rounding.correlations(fit)) * self._margins

    def _for_misfit(self, output: Variable) -> np.ndarray:
        """The size of correlation that the error of two rough trends can have. One good fit is enough."""
        fit, rows = output.fit, len(self._strata.rows)
        if fit is None or not fit.freedom:
            return np.zeros(len(self._features))
        freedom = np.sqrt([fit.freedom * each.freedom for each in self._fits])
        trend = center_classes(fit.values - fit.residuals, self._strata.bounds)
        jumps = np.mean(trend**4) < JUMPS_KURTOSIS * trend.var() ** 2
        error = np.maximum(ERROR_PER_FREEDOM * freedom / min(rows, LEAST_ERROR), JUMPS_ERROR * jumps)
        return error * (freedom > ROUGH * np.sqrt(min(rows, ALL_CENTRES)))

    @cached_property
    def _fits(self) -> list[Fit]:
        return [fit_of(self._in_order(feature), self._strata) for feature in self._features]

    def _in_order(self, feature: Variable) -> Variable:
        """Categories follow the label in the order of their mean labels."""
        if not feature.pattern.categorical or self._amounts is None:
            return feature
        codes = feature.values.astype(int)
        return replace(feature, values=(np.bincount(codes, self._amounts) / np.bincount(codes))[codes])

    @cached_property
    def _margins(self) -> np.ndarray:
        return np.array(
            [FLAG_MARGIN if len(np.unique(fit.values)) == 2 else ROUNDING_MARGIN for fit in self._fits]
        )

    @cached_property
    def _correlations(self) -> Correlations:
        return Correlations(self._fits, self._strata)

    @cached_property
    def _rounding(self) -> Rounding:
        assert self._amounts is not None
        return Rounding(self._amounts, self._fits, self._conditions, self._strata)
