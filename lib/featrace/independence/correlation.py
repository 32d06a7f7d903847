"""One correlation over all classes, between what the conditions leave of a feature and of an output.

The kernel tests give each class a term of its own, and rank within it. Among many small classes, the noise of
those terms hides a trend that all have in common. There this correlation gets a share of alpha beside them.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from featrace.independence.strata import Strata, center_classes, class_means
from featrace.independence.variables import Fit, Variable, normal_quantiles

MANY_CLASSES = 20  # by their effective number
# Of alpha. They add up to more than 1 because the kernel tests, which err high, hold the same trend.
KERNEL_SHARE, POOLED_SHARE = 0.75, 0.65


def has_many_classes(strata: Strata) -> bool:
    """With groups, the kernel tests pool many classes themselves."""
    return strata.units is None and len(strata.rows) ** 2 >= MANY_CLASSES * (strata.sizes @ strata.sizes)


def fit_of(variable: Variable, strata: Strata) -> Fit:
    """Without continuous conditions, the normal quantiles among all rows, less each class's mean."""
    if variable.fit is not None:
        return variable.fit
    quantiles = normal_quantiles(variable.values)
    return Fit(quantiles, center_classes(quantiles, strata.bounds) * variable.varies[strata.classes])


class Correlations:
    """The ``fits`` of some features, prepared for one output after another."""

    def __init__(self, fits: Sequence[Fit], strata: Strata) -> None:
        self.strata, self._residuals = strata, np.array([fit.residuals / fit.length for fit in fits])
        self._squares = np.square(self._residuals)
        self._variances = class_means(self._squares, strata.bounds)

    def with_errors(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's product with these residuals, and its standard error.

        The products' own spread allows for spreads that change together, and for groups. It is too small for
        two rare flags that happen never to meet, so the spread under shuffling is its floor.
        """
        strata, squares = self.strata, np.square(residuals)
        inflation = strata.sizes / (strata.sizes - 1)  # centring takes one row's worth from each class
        by_class = class_means(squares, strata.bounds) * strata.sizes * inflation
        shuffled = np.einsum("fc,c->f", self._variances, by_class)
        if strata.units is None:
            own = np.einsum("fn,n->f", self._squares, squares * inflation[strata.classes])
        else:
            by_group = sparse.csr_array((residuals, (strata.units, np.arange(len(residuals)))))
            own = np.square(by_group @ self._residuals.T).sum(axis=0)
        return np.einsum("fn,n->f", self._residuals, residuals), np.sqrt(np.maximum(own, shuffled) + 1e-300)


class PooledTest:
    """More than two categories have no trend, so their p-value is NaN, and the kernels keep all of alpha."""

    def __init__(self, features: Sequence[Variable], strata: Strata) -> None:
        self._correlations = Correlations([fit_of(feature, strata) for feature in features], strata)
        self._unordered = [feature.pattern.categorical and feature.values.max() > 1 for feature in features]

    def pvalues(self, output: Variable) -> np.ndarray:
        fit = fit_of(output, self._correlations.strata)
        correlations, errors = self._correlations.with_errors(fit.residuals / fit.length)
        pvalues = 2 * ndtr(-np.abs(correlations) / errors)
        return np.where(np.logical_or(self._unordered, output.pattern.categorical), np.nan, pvalues)


def beside_pooled(kernel: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """One p-value from those of a kernel test and of the :class:`PooledTest`."""
    return np.where(
        np.isnan(pooled), kernel, np.minimum(kernel / KERNEL_SHARE, pooled / POOLED_SHARE).clip(max=1)
    )
