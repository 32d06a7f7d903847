"""RCoT, the randomised conditional correlation test (Strobl, Zhang and Visweswaran 2019).

Random Fourier features stand in for a Gaussian kernel, and the statistic is the squared cross-covariance of
the feature's and the output's, after the class means are removed. The cost is linear in the rows.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from featrace.base.arguments import stream
from featrace.independence.groups import grouped_test
from featrace.independence.kernel_null import classwise_test
from featrace.independence.kernels import (
    QUANTILE_BANDWIDTH,
    QUANTILES,
    Factor,
    MakeFactor,
    centred_factor,
    in_bandwidths,
    indicators,
    principal_functions,
    rank_factor,
    standardised,
)
from featrace.independence.nulls import weighted_chisquare_tail
from featrace.independence.registry import Test
from featrace.independence.settings import Settings
from featrace.independence.strata import Strata, center_classes, slices
from featrace.independence.variables import Pattern, Variable

TITLE = "RCoT"
PAPER_FEATURES = 5
ROBUST_FREQUENCIES = 16
ROBUST_COMPONENTS = 4


def robust(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    """On normal quantiles within classes: the leading components of 32 Fourier features, standardised."""
    return classwise_test(features, (TITLE, settings.seed), _factor_maker(settings.seed), settings)


def grouped(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    return grouped_test(features, strata, _factor_maker(settings.seed))


@lru_cache(maxsize=8)
def _factor_maker(seed: int) -> MakeFactor:
    phases = np.outer(frequencies(seed), QUANTILES).astype(np.float32)  # as the factors will be
    waves = np.vstack([np.cos(phases), np.sin(phases)])
    functions = standardised(principal_functions(waves, ROBUST_COMPONENTS))

    def make_factor(pattern: Pattern) -> Factor:
        return centred_factor(rank_factor(pattern, functions), pattern.bounds)

    return make_factor


def frequencies(seed: int) -> np.ndarray:
    """One draw from each of equally likely bands, so that no seed is blind to a smooth dependence."""
    places = np.arange(ROBUST_FREQUENCIES) + stream(seed, "frequencies").random(ROBUST_FREQUENCIES)
    return ndtri(0.5 + 0.5 * places / ROBUST_FREQUENCIES) / QUANTILE_BANDWIDTH


def paper(features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    """On the values as given, with five Fourier features a side and the classes pooled."""
    n, sizes = len(strata.rows), strata.sizes
    unbiasing = np.sqrt(sizes / (sizes - 1))[strata.classes]  # removing class means shrinks the products

    def prepare(variable: Variable, is_output: bool) -> tuple[np.ndarray, np.ndarray]:
        residuals = center_classes(fourier_features(variable, strata, is_output), strata.bounds)
        scatter = [(residuals[:, rows] @ residuals[:, rows].T).ravel() for rows in slices(strata.bounds)]
        return residuals, np.array(scatter)

    prepared = [prepare(feature, False) for feature in features]

    def test(output: Variable) -> tuple[np.ndarray, np.ndarray]:
        b, b_scatter = prepare(output, True)
        scaled, b_scatter = b * unbiasing, b_scatter / (sizes - 1)[:, None]
        statistics, pvalues = np.empty((2, len(prepared)))
        for index, (a, a_scatter) in enumerate(prepared):
            statistics[index] = np.square(a @ b.T).sum() / n
            products = (a[:, None] * scaled).reshape(-1, n)
            # The published null takes the products' own second moments. Those are far too small when both
            # variables rest on a few rows that happen not to meet, so the null's exact moments are a floor.
            exact = (a_scatter.T @ b_scatter).reshape(len(a), len(a), len(b), len(b)).transpose(0, 2, 1, 3)
            moments = np.array([products @ products.T, exact.reshape(len(products), -1)]) / n
            tails = [weighted_chisquare_tail(statistics[[index]], w)[0] for w in np.linalg.eigvalsh(moments)]
            pvalues[index] = max(tails)
        return statistics, pvalues

    return test


def fourier_features(variable: Variable, strata: Strata, is_output: bool) -> np.ndarray:
    """Standardised cos(w v + b), as (features, rows). Categories get their indicators."""
    if variable.pattern.categorical:
        return indicators(variable.values)
    rng = stream(strata.seed, "fourier", is_output)
    w, b = rng.normal(size=(PAPER_FEATURES, 1)), rng.uniform(0, 2 * np.pi, (PAPER_FEATURES, 1))
    waves = np.cos(w * in_bandwidths(variable, strata) + b)
    return (waves - waves.mean(axis=1, keepdims=True)) / np.maximum(waves.std(axis=1, keepdims=True), 1e-12)
