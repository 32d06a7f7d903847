"""A sum of one smooth curve for each continuous condition, with its own level in each class."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # which loads its parts on first use

from featrace.independence.strata import Strata, center_classes, slices

PENALTIES = np.logspace(-14, 2, 49)
ROWS_PER_CONDITION, FEWEST_ROWS = 15, 40  # of a class that gets curves of its own

Fit = Callable[[np.ndarray], np.ndarray]  # linear, from (..., rows) values to fitted ones


@dataclass(frozen=True)
class _Spline:
    """On some ``rows``: orthonormal ``basis`` columns, each of which is shrunk by ``shrinkage[penalty]``."""

    rows: slice
    basis: np.ndarray
    shrinkage: np.ndarray

    def best_shrinkage(self, target: np.ndarray) -> np.ndarray:
        """The one that generalised cross-validation prefers."""
        coefficients = target @ self.basis
        unexplained = np.square(target - self.basis @ coefficients).sum()
        errors = unexplained + (1 - self.shrinkage) ** 2 @ coefficients**2
        # Counting each degree of freedom 1.4 times is the usual guard against this criterion's overfitting.
        freedom = np.maximum(len(target) - 1.4 * self.shrinkage.sum(axis=1), 1e-6)
        return self.shrinkage[np.argmin(errors / freedom**2)]


class Splines:
    """Small classes share their curves, since each alone would spend all its rows on them.

    ``conditions`` (rows, d) follow the strata's rows, and ``axes`` are the same with any long tails drawn in.
    """

    def __init__(self, conditions: np.ndarray, axes: np.ndarray, strata: Strata) -> None:
        (n, d), self.bounds = conditions.shape, strata.bounds
        self.large = strata.sizes >= max(FEWEST_ROWS, ROWS_PER_CONDITION * d)
        knots = int(
            np.clip(
                n // (8 * len(strata.sizes[self.large]) + 8 * (not self.large.all())), 4, 60 if d == 1 else 12
            )
        )
        lines = center_classes(np.hstack([conditions, axes]).T, self.bounds).T
        curves = center_classes(np.hstack([spline_curves(z, knots) for z in conditions.T]).T, self.bounds).T
        self.lines = _orthonormal(lines / np.maximum(lines.std(axis=0), 1e-300))[0]
        self._curves = curves
        own = [rows for rows, large in zip(slices(self.bounds), self.large, strict=True) if large]
        self._splines = [
            _spline(rows, self.lines, curves) for rows in [slice(0, n)] * (not self.large.all()) + own
        ]

    @property
    def stiff(self) -> np.ndarray:
        """Orthonormal columns for the lines and the broadest curves, which all classes share."""
        curves = _orthonormal(self._curves - self.lines @ (self.lines.T @ self._curves))[0]
        return np.hstack([self.lines, curves[:, : min(len(curves) // 30, 5 * self.lines.shape[1])]])

    def fitted_to(self, target: np.ndarray) -> Fit:
        """The smoother whose penalties suit this ``target``."""
        rest, chosen = center_classes(target, self.bounds), []
        for spline in self._splines:
            chosen.append(spline.best_shrinkage(rest[spline.rows]))
            rest[spline.rows] -= rest[spline.rows] @ spline.basis * chosen[-1] @ spline.basis.T

        def fit(values: np.ndarray) -> np.ndarray:
            rest = center_classes(values, self.bounds)
            for spline, shrinkage in zip(self._splines, chosen, strict=True):
                rest[..., spline.rows] -= rest[..., spline.rows] @ spline.basis * shrinkage @ spline.basis.T
            return values - rest

        return fit


def spline_curves(values: np.ndarray, knots: int) -> np.ndarray:
    """Cubic splines with knots at the quantiles, scaled so that a ridge penalty is one on their bends.

    They are smooth in the values themselves. In the ranks, a straight line would have the ranks' roughness.
    """
    inner = np.unique(np.quantile(values, np.linspace(0, 1, knots)))
    if len(inner) < 3:
        return np.zeros((len(values), 0))
    basis = scipy.interpolate.BSpline.design_matrix(values, np.r_[[inner[0]] * 3, inner, [inner[-1]] * 3], 3)
    bends = np.linalg.pinv(np.diff(np.eye(basis.shape[1]), 2, axis=0))
    ramp = np.linspace(-1, 1, len(bends))[:, None]
    return (
        basis
        @ np.hstack([bends, ramp * np.linalg.norm(bends) / np.linalg.norm(ramp)])
        / np.linalg.norm(bends)
    )


def _spline(rows: slice, lines: np.ndarray, curves: np.ndarray) -> _Spline:
    lines = _orthonormal(lines[rows])[0]
    curves, strength = _orthonormal(curves[rows] - lines @ (lines.T @ curves[rows]))
    shrinkage = strength**2 / (strength**2 + PENALTIES[:, None] * strength.max(initial=0) ** 2)
    return _Spline(
        rows, np.hstack([lines, curves]), np.hstack([np.ones((len(PENALTIES), lines.shape[1])), shrinkage])
    )


def _orthonormal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    basis, strength, _ = np.linalg.svd(columns, full_matrices=False)
    kept = strength > 1e-8 * max(strength.max(initial=0), 1)
    return basis[:, kept], strength[kept]
