"""Conditioning on continuous variables, by replacing a variable with its rank given them.

If x and s are independent given z, then F(x | z) and F(s | z) are independent outright, so the tests for
classes apply to those. Each is estimated in two stages: the trend in z is removed, and ranking the residuals
among neighbouring rows removes changes in spread and shape.
"""

from dataclasses import replace

import numpy as np
import scipy  # which loads its parts on first use
from scipy.special import logit, ndtri

from featrace.base.arguments import stream
from featrace.independence.strata import Strata, center_classes, slices
from featrace.independence.trend import Trend, summaries
from featrace.independence.variables import Fit, Variable, as_variable
from featrace.inputs.labels import FEW_VALUES

# Shares of an output's variance, given the label, that the given features leave. Below the first nothing but
# rounding is left. Below the second, the rest may be mere error of the trend, which noise then dilutes.
NOTHING_LEFT, LITTLE_LEFT = 1e-12, 0.02
CLOSELY = 0.01  # the median squared residual of normal quantiles below which their roughness matters


class Ranker:
    """For (rows, d) ``conditions`` on the strata's rows. In a ``regression``, the first is the label.

    Under the ``paper``'s protocol, the trend does without :func:`trend.summaries`.
    """

    def __init__(
        self, conditions: np.ndarray, strata: Strata, *, regression: bool, paper: bool = False
    ) -> None:
        # Ranks stand in for infinite values, and for those whose squares would be.
        tame = [z if np.abs(z).max() < 1e100 else scipy.stats.rankdata(z) for z in conditions.T]
        self.conditions, self.strata, several = np.column_stack(tame), strata, len(tame) > 1
        offered = summaries(self.conditions[:, regression:]) if several and not paper else None
        self.trend = Trend(self.conditions, strata, offered)
        self._of_label = Trend(self.conditions[:, :1], strata) if regression and several else None
        large = np.flatnonzero(self.trend.splines.large)
        self._pools = [np.arange(*strata.bounds[c : c + 2]) for c in large]
        self._pools += [np.flatnonzero(~np.isin(strata.classes, large))] * (len(large) < len(strata.sizes))

    def ranks(self, variable: Variable, *, is_output: bool) -> Variable:
        """The variable's ranks given the conditions. It no longer ``varies`` in a class where they fix it."""
        strata, varies = self.strata, variable.varies.copy()
        for index, part in enumerate(slices(strata.bounds)):
            varies[index] &= not any(
                is_function_of(variable.values[part], z) for z in self.conditions[part].T
            )
        rng = stream(strata.seed, "conditional ranks", is_output)
        target = self._on_best_scale(variable, rng)
        trend, freedom = self.trend.fit(target)
        residuals, noise, whole = target - trend, rng.random(len(target)), self._beyond_label(target).var()
        left = residuals.var() / max(whole, 1e-300)
        varies &= left > NOTHING_LEFT
        if is_output and left < LITTLE_LEFT and self.conditions.shape[1] > 1:
            residuals += np.sqrt(2 * (LITTLE_LEFT - left) * whole) * rng.standard_normal(len(target))
        ranks = noise.copy()
        for rows in self._neighbourhoods(trend, residuals, varies[strata.classes]):
            # Full sets of ranks on both sides would vary more than independent draws do, and raise the level.
            # So the output takes the order statistics of uniform noise, which are independent draws.
            uniform = (
                np.sort(noise[rows])
                if is_output
                else (np.arange(len(rows)) + noise[rows]) / max(len(rows), 1)
            )
            ranks[rows[np.argsort(residuals[rows])]] = uniform
        # The trend of values whose ties were broken at random is also that of the ties' means.
        ties = np.unique(variable.values, return_inverse=True)[1]
        means = (np.bincount(ties, target) / np.bincount(ties))[ties]
        left_of_means = center_classes(residuals + means - target, strata.bounds) * varies[strata.classes]
        ranked = as_variable(ranks, strata, categorical=False, is_output=is_output)
        return replace(ranked, varies=varies, fit=Fit(means, left_of_means, freedom))

    def _beyond_label(self, target: np.ndarray) -> np.ndarray:
        if self._of_label is not None:
            return target - self._of_label.smooth(target)
        return center_classes(target, self.strata.bounds)

    def _on_best_scale(self, variable: Variable, rng: np.random.Generator) -> np.ndarray:
        """The variable, standardised, on the scale that the conditions predict best.

        Normal quantiles are safe from outliers. But they are as rough as the sample, and where a variable
        follows a condition closely, that roughness outweighs what is left of it. A smooth scale must serve
        then.
        """
        values, n = variable.values, len(variable.values)
        order, quantiles = np.lexsort((rng.random(n), values)), np.empty(n)
        quantiles[order] = ndtri((np.arange(n) + 0.5) / n)
        if (
            variable.pattern.categorical
            or np.abs(values).max() > 1e100
            or len(np.unique(values)) <= FEW_VALUES
        ):
            return quantiles
        scales = [quantiles, values]
        if values.min() > 0:
            scales += [np.log(values), logit(values)] if values.max() < 1 else [np.log(values)]
        scales = [(scale - scale.mean()) / max(scale.std(), 1e-300) for scale in scales]
        residuals = np.array([(scale - self.trend.smooth(scale))[order] for scale in scales])
        # Errors in the values' own units, as a geometric mean, so that every part of their range counts.
        ends = order[np.clip(np.arange(n) + np.array([[-1], [1]]) * int(np.sqrt(n)), 0, n - 1)]
        stretches = np.array([scale[ends[1]] - scale[ends[0]] for scale in scales])
        rising = (stretches > 0).all(axis=0)
        errors = np.log((np.abs(residuals[:, rising]) + 1e-12) / stretches[:, rising]).sum(axis=1) / n
        errors[0] += np.inf if np.median(residuals[0] ** 2) < CLOSELY else -0.15
        return scales[errors.argmin()]

    def _neighbourhoods(
        self, trend: np.ndarray, residuals: np.ndarray, varies: np.ndarray
    ) -> list[np.ndarray]:
        single, found = self.conditions.shape[1] == 1, []
        spread = residuals if single else self.trend.smooth(np.abs(residuals))
        for pool in self._pools:
            pool = pool[varies[pool]]
            count = max(1, round(np.sqrt(len(pool)) / 1.2))
            if single:
                found += split(pool, self.conditions[:, 0], count)
            else:
                # Boxes in many dimensions are too wide. Rows with a like trend and spread are the useful
                # ones.
                across = round(np.sqrt(count))
                found += [
                    box
                    for band in split(pool, trend, across)
                    for box in split(band, spread, round(count / across))
                ]
        return found


def split(rows: np.ndarray, by: np.ndarray, count: int) -> list[np.ndarray]:
    return np.array_split(rows[np.argsort(by[rows], kind="stable")], count)


def is_function_of(values: np.ndarray, condition: np.ndarray) -> bool:
    """Along the condition, noise reverses direction at two rows in three, and a smooth function rarely."""
    order = np.argsort(condition, kind="stable")
    before, after = values[order[:-1]], values[order[1:]]
    changes = before != after
    if (changes & (np.diff(condition[order]) == 0)).any() or len(values) < 20:
        return False
    rises = (after > before)[changes]
    return bool(np.count_nonzero(rises[1:] != rises[:-1]) < 0.05 * len(rises))
