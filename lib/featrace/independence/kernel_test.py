"""The default protocol's kernel statistic. cHSIC and RCoT differ only in their factors.

With Z_c the cross-product of two factors in class c, over sqrt(n_c - 1), and p_c the class's share,

    T = sum_c |Z_c|^2 + w |sum_c sqrt(p_c) Z_c|^2.

The first term gives each class an equal voice, so opposite signs cannot cancel and a rare class counts.
The second adds up what the classes have in common, which the first would lose among many classes.

Each variable has two kernels: a line in its normal quantiles, and a smooth one.
A kernel that sees every shape spreads its attention, and finds a plain trend late. So T is tested for
each of the four pairings, at its own share of alpha. In order, they suit a trend, a spread that grows along
the feature, any curve in the feature, and all the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from featrace.independence.kernels import Factor, centred_factor
from featrace.independence.variables import Pattern

VIEWS = 4
TREND_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class TwoKernels(Factor):
    """The first row is the linear kernel's factor, and the others are the smooth one's.

    ``untied_variance`` is the first row's variance in each class without ties, and 0 in the others.
    """

    trend_share: float
    untied_variance: np.ndarray

    @cached_property
    def kernels(self) -> tuple[Factor, Factor]:
        return Factor(self.columns[:1], self.bounds), Factor(self.columns[1:], self.bounds)


def with_trend(pattern: Pattern, smooth: Factor) -> TwoKernels:
    """Categories have no trend, and on two values it is the smooth kernel again. Both get zeros."""
    if pattern.categorical or pattern.distinct.max() <= 2:
        columns = np.vstack([np.zeros_like(smooth.columns[0]), smooth.columns])
        return TwoKernels(columns, pattern.bounds, 0, np.zeros(len(smooth.sizes)))
    trend = centred_factor(ndtri(pattern.ordered)[None], pattern.bounds)
    columns, variance = np.vstack([trend.columns, smooth.columns]), trend.covariances[:, 0, 0]
    return TwoKernels(columns, pattern.bounds, TREND_SHARE, variance * (pattern.distinct == smooth.sizes))


def unbounded(square: Any, size: Any) -> Any:
    """A squared correlation of untied normal quantiles, as a chi-square with one degree of freedom.

    (size - 1) * square cannot pass size - 1, so even a perfect trend in a rare class would drown in the noise
    of the others. This is Bartlett's form of the likelihood ratio, held finite at a square of 1.
    """
    shrink = 1 - 1 / size
    return -(size - 2.5) * np.log1p(-shrink * square) / shrink


def view_shares(a: TwoKernels, b: TwoKernels) -> np.ndarray:
    """Each view's share of alpha. They add up to 1."""
    return np.outer([a.trend_share, 1 - a.trend_share], [b.trend_share, 1 - b.trend_share]).ravel()


def pooling_weight(bounds: np.ndarray) -> float:
    """w grows as the first term's noise does, with the effective number of classes. It is 0 for one."""
    shares = np.diff(bounds) / bounds[-1]
    return 0.5 * float(np.sqrt(max(1 / (shares @ shares) - 1, 0)))


def view_statistics(
    products: np.ndarray, offsets: np.ndarray, bounds: np.ndarray, untied: np.ndarray
) -> np.ndarray:
    """T as (features, views), from the class-wise products of their stacked factors with an output's.

    ``untied`` (features, classes) is the product of the two sides' ``untied_variance``.
    """
    sizes, starts = np.diff(bounds), offsets[:-1]
    scales = 1 / (sizes - 1)
    pooled = np.einsum("c,cij->ij", np.sqrt(sizes / bounds[-1] * scales), products)
    terms = np.einsum("c,cij,cij->ij", scales, products, products) + pooling_weight(bounds) * pooled**2
    sides = np.column_stack([terms[:, 0], terms[:, 1:].sum(axis=1)])
    views = np.add.reduceat(sides, np.column_stack([starts, starts + 1]).ravel()).reshape(-1, VIEWS)
    plain = scales * products[:, starts, 0].T ** 2
    lifted = untied * unbounded(scales * plain / np.where(untied > 0, untied, np.inf), sizes)
    views[:, 0] += np.where(untied > 0, lifted - plain, 0).sum(axis=1)
    return views
