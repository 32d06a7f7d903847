"""The kernel tests and the effect where rows come in groups, such as the pictures of one patient.

Each group adds up its rows' products of the two kernels' factors. Under the null those sums have mean 0 and
are independent, whatever ties a group's rows together, so flipping their signs gives the null distribution.
The groups' means and the rows' deviations from them are tested apart, since each is noise to the other.

Flips learn the null from the groups, which costs power. So most of alpha goes to the usual test on one row of
each group where few groups carry a variable, as for a rare flag, or where a group's rows are near copies.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc

from featrace.independence.effect import with_interval
from featrace.independence.kernel_test import TwoKernels, pooling_weight, view_shares, with_trend
from featrace.independence.kernels import MakeFactor, by_pattern, gaussian_functions, rank_factor
from featrace.independence.registry import Test
from featrace.independence.strata import Strata, bounds_of, center_classes, slices
from featrace.independence.variables import Pattern, Variable

LIKENESS = 0.5  # rows count as if they correlated so, which keeps a large group from outweighing the rest
WITHIN_SHARE = 0.1  # of alpha; many rows carry a dependence within groups, so it needs little
FEW_CARRIERS = 25  # the effective number of groups that hold a variable's spread
NEAR_COPIES = 0.85  # the share of a typical group's spread that its mean holds
SAMPLED_SHARE = 0.75  # of alpha; that test then loses at most four points of power
MOST_COLUMNS = 160  # beyond these, the classes are pooled and have no terms of their own
KERNELS = slice(0, 1), slice(1, None)  # of a factor: the trend, and the smooth kernel
Side = tuple[np.ndarray, np.ndarray]  # the clusters' means, and the rows' deviations


@dataclass(frozen=True)
class Sums:
    """The statistic is the squared length of ``total``. Its null flips the signs of ``by_group``'s rows."""

    total: np.ndarray
    by_group: np.ndarray

    @property
    def statistic(self) -> float:
        return float(self.total @ self.total)

    def pvalue(self) -> float:
        """From a chi-square with the first three moments of the flips, so that no seed has a part."""
        rows = self.by_group
        lengths, scatter = np.square(rows).sum(axis=1), rows.T @ rows
        variance = 2 * (np.square(scatter).sum() - lengths @ lengths)
        if variance <= 1e-10 * lengths.sum() ** 2:
            return 1.0
        mixed = lengths @ (rows @ scatter * rows).sum(axis=1)
        third = 8 * ((scatter @ scatter * scatter).sum() - 3 * mixed + 2 * (lengths**3).sum())
        freedom = 8 / max(third / variance**1.5, 0.05) ** 2
        standard = (self.statistic - lengths.sum()) / np.sqrt(variance)
        tail = chdtrc(freedom, max(freedom + standard * np.sqrt(2 * freedom), 0))
        return float(max(tail, 2.0 ** (1 - np.count_nonzero(lengths > 1e-9 * lengths.max()))))


class Clusters:
    """A cluster is the rows that one group has in one class. They are numbered class by class."""

    def __init__(self, strata: Strata) -> None:
        assert strata.units is not None
        units = pd.factorize(strata.units)[0]
        self.groups, n = units.max() + 1, len(units)
        found, self.of_row, self.rows = np.unique(
            strata.classes.astype(np.int64) * self.groups + units, return_inverse=True, return_counts=True
        )
        self.classes, self.group = np.divmod(found, self.groups)
        self.bounds = bounds_of(np.bincount(self.classes))
        self.weights = self.rows / (1 + LIKENESS * (self.rows - 1))
        self._adding = sparse.csr_array((np.ones(n), (self.of_row, np.arange(n))))
        self.within_share = WITHIN_SHARE * (len(np.unique(self.group[self.rows > 1])) >= 10)

    def add(self, values: np.ndarray) -> np.ndarray:
        """From (rows, columns) to (clusters, columns)."""
        return self._adding @ values

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """From (clusters, ...) to (classes, ...)."""
        return np.add.reduceat(values, self.bounds[:-1])

    def split(self, factor: np.ndarray) -> Side:
        """The clusters' centred means, and the rows' deviations from them, for a (rank, rows) factor."""
        means, weights = self.add(factor.T) / self.rows[:, None], self.weights[:, None]
        centres = self.by_class(weights * means) / self.by_class(weights)
        return means - centres[self.classes], factor.T - means[self.of_row]

    def products(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(clusters, rank of a, rank of b), for two (rows, rank) arrays."""
        return np.stack([self.add(column[:, None] * b) for column in a.T], axis=1)

    def views(self, a: Side, b: Side) -> Iterator[Sums | None]:
        """For two :meth:`split` factors: the four views between groups, then any within. None if empty."""
        sizes = np.diff(self.bounds)[self.classes]
        between = self.weights[:, None, None] * a[0][:, :, None] * b[0][:, None, :]
        for i, j in product(KERNELS, KERNELS):
            lengths = (
                self.by_class(self.weights * np.square(part).sum(axis=1))[self.classes]
                for part in (a[0][:, i], b[0][:, j])
            )
            # Centring takes one cluster's worth from each class, which the flips must make up for.
            yield self._sums(between[:, i, j], np.multiply(*lengths) / sizes**2, sizes / (sizes - 1))
        if self.within_share:
            within = self.products(a[1], b[1]) / np.sqrt(self.rows)[:, None, None]
            for i, j in product(KERNELS, KERNELS):
                lengths = (self.add(np.square(part).sum(axis=1)) for part in (a[1][:, i], b[1][:, j]))
                yield self._sums(
                    within[:, i, j],
                    np.multiply(*lengths) / self.rows / np.maximum(self.rows - 1, 1),
                    1 + 0 * sizes,
                )

    def _sums(self, products: np.ndarray, expected: np.ndarray, inflation: np.ndarray) -> Sums | None:
        """As in :mod:`kernel_test`, a term for each class and one for all. ``expected`` is a product's
        square.
        """
        products, sizes = products.reshape(len(products), -1), np.diff(self.bounds)
        seen = np.square(products).sum()
        if seen < 1e-20:
            return None
        # Two rare flags that happen never to meet would otherwise seem to vary far too little.
        spread = np.sqrt(inflation * max(1, expected.sum() / seen))[:, None]
        own = 1 < len(sizes) <= MOST_COLUMNS // products.shape[1]
        pooled = products * np.sqrt((pooling_weight(self.bounds) if own else 1) / len(products))
        by_group = [
            np.column_stack([np.bincount(self.group, column, self.groups) for column in (spread * pooled).T])
        ]
        totals = [pooled.sum(axis=0)]
        if own:
            scaled = products / np.sqrt(sizes[self.classes, None])
            blocks = np.zeros((self.groups, len(sizes), products.shape[1]))
            blocks[self.group, self.classes] = spread * scaled
            by_group.append(blocks.reshape(self.groups, -1))
            totals.append(self.by_class(scaled).ravel())
        return Sums(np.concatenate(totals), np.hstack(by_group))


def sampling_signs(variable: Variable, strata: Strata) -> tuple[bool, bool]:
    """Whether few groups carry the variable, and whether each group's rows are near copies in it."""
    if strata.units is None:
        return False, False
    values = variable.pattern.ordered[variable.places]
    if variable.pattern.categorical:
        values = 1.0 * (values > 0)  # the commonest category has the code 0
    values, rows = center_classes(values, strata.bounds), np.bincount(strata.units).clip(1)
    sums, spreads = np.bincount(strata.units, values), np.bincount(strata.units, values**2)
    few = spreads.sum() ** 2 < FEW_CARRIERS * (spreads @ spreads)
    return few, np.square(sums / rows).sum() > NEAR_COPIES * (spreads / rows).sum()


def favours_sampling(features: np.ndarray, output: Variable, strata: Strata) -> np.ndarray:
    """For the (features, 2) :func:`sampling_signs`: where one row a group gets ``SAMPLED_SHARE``."""
    few, alike = sampling_signs(output, strata)
    return features[:, 0] | few | (features[:, 1] & alike)


def grouped_test(features: Sequence[Variable], strata: Strata, make_factor: MakeFactor) -> Test:
    """The statistic that it reports is that of the smooth kernels between groups."""
    clusters = Clusters(strata)

    @lru_cache(maxsize=2)
    def kernels(pattern: Pattern) -> TwoKernels:
        return with_trend(pattern, make_factor(pattern))

    factors = by_pattern(features, kernels)
    prepared = [clusters.split(factor.of(feature)) for factor, feature in zip(factors, features, strict=True)]

    signs = np.array([sampling_signs(feature, strata) for feature in features])

    def test(output: Variable) -> tuple[np.ndarray, np.ndarray]:
        left = 1 - SAMPLED_SHARE * favours_sampling(signs, output, strata)
        factor, (statistics, pvalues) = kernels(output.pattern), np.zeros((2, len(features)))
        b = clusters.split(factor.of(output))
        for index, a in enumerate(prepared):
            views = list(clusters.views(a, b))
            # A feature of the whole group, such as a patient's sex, has nothing within it.
            within = clusters.within_share * any(views[4:])
            shares = np.outer([left[index] - within, within], view_shares(factors[index], factor)).ravel()
            tails = [
                view.pvalue() / share for view, share in zip(views, shares, strict=False) if view and share
            ]
            statistics[index], pvalues[index] = views[3].statistic if views[3] else 0, min([*tails, 1])
        return statistics, pvalues

    return test


def grouped_effects(features: Sequence[Variable], strata: Strata) -> Callable[[Variable], np.ndarray]:
    """Like :func:`effect.effect_estimator`. Each H_c leaves out the pairs of rows that share a group."""
    clusters = Clusters(strata)
    weights, sizes = clusters.weights, np.diff(clusters.bounds)
    held = clusters.by_class(weights)
    scale = held / held.sum() / (held**2 - clusters.by_class(weights**2))

    def prepare(variable: Variable) -> Side:
        factor = rank_factor(variable.pattern, gaussian_functions(of_quantiles=False))[:, variable.places]
        means, deviations = clusters.split(factor)
        return means, deviations * np.sqrt(weights / clusters.rows)[clusters.of_row, None]

    def about_mean(products: np.ndarray) -> np.ndarray:
        return (
            products
            - (weights / held[clusters.classes])[:, None] * clusters.by_class(products)[clusters.classes]
        )

    def hsic(a: Side, b: Side) -> tuple[float, float, float]:
        """The estimate, its variance near 0, and what each unit of it adds to that variance."""
        between = (weights[:, None, None] * a[0][:, :, None] * b[0][:, None, :]).reshape(len(weights), -1)
        products = between + clusters.products(a[1], b[1]).reshape(between.shape)
        totals, centred = clusters.by_class(products), about_mean(products)
        squares = np.square(totals).sum(axis=1)
        # The means were centred within their class before, which took one more degree of freedom from them.
        spread, of_means = (
            clusters.by_class(np.square(p).sum(axis=1)) for p in (centred, about_mean(between))
        )
        alone = (spread + of_means / (sizes - 2)) * sizes / (sizes - 1)
        scatters = [np.square(centred[part].T @ centred[part]).sum() for part in slices(clusters.bounds)]
        influence = np.bincount(
            clusters.group, 2 * (centred * (scale[:, None] * totals)[clusters.classes]).sum(axis=1)
        )
        estimate = (held / held.sum() / held**2) @ (squares - alone)
        return estimate, 2 * scale**2 @ scatters, float(influence @ influence) / max(scale @ squares, 1e-300)

    prepared = [(a, hsic(a, a)[0]) for a in map(prepare, features)]

    def estimate(output: Variable) -> np.ndarray:
        b = prepare(output)
        norms = np.array([own for _, own in prepared]).clip(0) * max(hsic(b, b)[0], 0)
        known, (value, floor, slope) = norms > 1e-16, np.array([hsic(a, b) for a, _ in prepared]).T
        norms = np.sqrt(np.where(known, norms, 1))
        return np.where(
            known, with_interval(value / norms, slope / norms, floor / norms**2), [[0.0], [0.0], [1.0]]
        )

    return estimate
