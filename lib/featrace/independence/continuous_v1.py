"""How featrace 0.1 conditioned on continuous variables: by one spline in each class, on ranks.

It loses its level in small classes and on interactions. It serves only the results and tracker folders of
that release, so that their summaries keep their numbers and a resumed run does not mix two methods.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads its parts on first use
from scipy.special import ndtri

from featrace.base.arguments import stream
from featrace.independence.continuous import is_function_of, split
from featrace.independence.strata import Strata, slices
from featrace.independence.variables import Variable, as_variable

KNOTS_PER_AXIS = 30
JOINT_KNOTS = 100
PENALTIES = np.logspace(-14, 2, 49)


@dataclass(frozen=True)
class Smoother:
    """A penalised spline on one class's conditions: orthonormal ``basis`` columns, each of which is
    shrunk by ``shrinkage[penalty]``."""

    conditions: np.ndarray
    basis: np.ndarray
    shrinkage: np.ndarray

    def fit(self, target: np.ndarray) -> np.ndarray:
        """Fitted values, at the penalty that generalised cross-validation prefers."""
        coefficients = target @ self.basis
        unexplained = max(target @ target - coefficients @ coefficients, 0)
        errors = unexplained + (1 - self.shrinkage) ** 2 @ coefficients**2
        # Counting each degree of freedom 1.4 times is the usual guard against this criterion's overfitting.
        freedom = np.maximum(len(target) - 1.4 * self.shrinkage.sum(axis=1), 1e-6)
        return self.basis @ (self.shrinkage[np.argmin(errors / freedom**2)] * coefficients)


def smoothers(conditions: np.ndarray, strata: Strata) -> list[Smoother]:
    """One smoother per class, for (rows, d) conditions that follow the strata's rows."""
    return [_smoother(conditions[rows]) for rows in slices(strata.bounds)]


def conditional_ranks(
    variable: Variable, strata: Strata, by_class: list[Smoother], *, is_output: bool
) -> Variable:
    """The variable's ranks given the conditions. It no longer ``varies`` in a class where they fix it."""
    rng = stream(strata.seed, "conditional ranks", is_output)
    quantiles = ndtri(strata.ranks[variable.places])
    ranks, varies = np.empty(len(quantiles)), variable.varies.copy()
    for index, (rows, smoother) in enumerate(zip(slices(strata.bounds), by_class, strict=True)):
        noise = rng.random(rows.stop - rows.start)
        varies[index] &= not any(is_function_of(variable.values[rows], z) for z in smoother.conditions.T)
        ranks[rows] = _local_ranks(quantiles[rows], smoother, noise, is_output) if varies[index] else noise
    return replace(as_variable(ranks, strata, categorical=False, is_output=is_output), varies=varies)


def _local_ranks(quantiles: np.ndarray, smoother: Smoother, noise: np.ndarray, is_output: bool) -> np.ndarray:
    trend = smoother.fit(quantiles)
    residuals = quantiles - trend
    count = max(1, round(np.sqrt(len(quantiles)) / 1.2))
    if smoother.conditions.shape[1] == 1:
        neighbourhoods = split(np.arange(len(quantiles)), smoother.conditions[:, 0], count)
    else:
        # Boxes in many dimensions are too wide. Rows with a like trend and spread are the useful neighbours.
        spread, across = smoother.fit(np.abs(residuals)), round(np.sqrt(count))
        bands = split(np.arange(len(quantiles)), trend, across)
        neighbourhoods = [box for band in bands for box in split(band, spread, round(count / across))]
    ranks = np.empty(len(quantiles))
    for rows in neighbourhoods:
        # Full sets of ranks on both sides would vary more than independent draws do, and raise the level.
        # So the output takes the order statistics of uniform noise, which are independent draws.
        uniform = np.sort(noise[rows]) if is_output else (np.arange(len(rows)) + noise[rows]) / len(rows)
        ranks[rows[np.argsort(residuals[rows])]] = uniform
    return ranks


def _smoother(conditions: np.ndarray) -> Smoother:
    n, dimensions = conditions.shape
    quantiles = np.column_stack([_normal_quantiles(column) for column in conditions.T])
    curves = [
        _radial_basis(axis[:, None], np.unique(np.quantile(axis, np.linspace(0, 1, KNOTS_PER_AXIS)))[:, None])
        for axis in quantiles.T
    ]
    if dimensions > 1:
        curves.append(_radial_basis(quantiles, np.unique(quantiles[:JOINT_KNOTS], axis=0)))
    lines, _ = _orthonormal(np.column_stack([np.ones(n), quantiles]))
    curved = np.hstack(curves)
    curved, strength = _orthonormal(curved - lines @ (lines.T @ curved))
    shrinkage = strength**2 / (strength**2 + PENALTIES[:, None] * strength.max(initial=0) ** 2)
    unpenalised = np.ones((len(PENALTIES), lines.shape[1]))
    return Smoother(quantiles, np.hstack([lines, curved]), np.hstack([unpenalised, shrinkage]))


def _normal_quantiles(values: np.ndarray) -> np.ndarray:
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(counts) - counts / 2) / len(values))[levels]


def _radial_basis(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Cubic radial functions, scaled so that a ridge penalty on them is a penalty on roughness."""
    roughness, directions = np.linalg.eigh(scipy.spatial.distance.cdist(knots, knots) ** 3)
    kept = np.abs(roughness) > 1e-10
    return scipy.spatial.distance.cdist(points, knots) ** 3 @ (
        directions[:, kept] / np.sqrt(np.abs(roughness[kept]))
    )


def _orthonormal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    basis, strength, _ = np.linalg.svd(columns, full_matrices=False)
    kept = strength > 1e-7 * max(strength.max(initial=0), 1)
    return basis[:, kept], strength[kept]
