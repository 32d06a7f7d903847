"""Null distributions: shuffles of the rows within classes, and the chi-square limit of kernel statistics."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from featrace.independence.machine import compiled
from featrace.independence.settings import Settings, stream

# A shared null's error is shared too. 5,000 draws keep the level within about 0.003 of 0.01.
STAGES = (250, 1000, 5000)
ENOUGH_HITS = 50
BATCH = 50
SMALLEST_PVALUE = 1e-12  # no approximation here deserves trust further out


class ShuffleNull:
    """The distribution of ``statistic(shuffles)``, drawn only as far as the observed values need.

    A value that many draws reach is clearly not significant, and stops early (Besag and Clifford 1991).
    Draw i is the same however it came to be needed, so no p-value depends on another. A statistic with
    several columns gives each its share of alpha, and has the least of their p-values over their shares.
    """

    def __init__(
        self,
        statistic: Callable[[np.ndarray], np.ndarray],
        bounds: np.ndarray,
        seed: int,
        shares: np.ndarray | tuple[float] = (1.0,),
    ) -> None:
        self._statistic, self._bounds, self._seed, self._shares = statistic, bounds, seed, np.array(shares)
        self._sorted: dict[int, np.ndarray] = {0: np.empty((len(shares), 0))}
        self._lock = threading.Lock()

    def pvalues(self, observed: np.ndarray, settings: Settings) -> np.ndarray:
        pvalues, undecided = np.ones(len(observed)), np.ones(len(observed), bool)
        columns, shares = observed.reshape(len(observed), -1).T, self._shares[:, None]
        for size in STAGES:
            draws = self.draws(size, settings.workers)
            hits = size - np.array(list(map(np.searchsorted, draws, reached_by(columns))))
            tails = (1 + hits) / (1 + size)
            if size == STAGES[-1] and settings.extrapolate:
                for index in np.flatnonzero((hits == 0).any(axis=1)):
                    beyond = hits[index] == 0
                    tails[index, beyond] = beyond_draws(columns[index, beyond], draws[index])
            pvalues[undecided] = (tails / shares).min(axis=0, initial=1)[undecided]
            undecided &= (hits < ENOUGH_HITS * shares).any(axis=0)
            if not undecided.any():
                break
        return pvalues

    def draws(self, size: int, workers: int) -> np.ndarray:
        """The first ``size`` draws, sorted, as (columns, size). ``size`` is one of the stages."""
        with self._lock:
            for stage in STAGES:
                done = max(self._sorted)
                if done < stage <= size:
                    with ThreadPoolExecutor(workers) as pool:
                        batches = pool.map(self._batch, range(done // BATCH, stage // BATCH))
                        self._sorted[stage] = np.sort(np.hstack([self._sorted[done], *batches]))
            return self._sorted[size]

    def _batch(self, index: int) -> np.ndarray:
        rng = stream(self._seed, "shuffles", index)
        parts = 1 if self._bounds[-1] < 100_000 else BATCH  # one at a time bounds the memory
        drawn = [self._statistic(shuffles(self._bounds, BATCH // parts, rng)) for _ in range(parts)]
        return np.concatenate(drawn).reshape(BATCH, -1).T


def reached_by(observed: np.ndarray, rounding: float = 1e-6) -> np.ndarray:
    """The least draw that counts as a hit. Equal statistics may differ by rounding, and must count."""
    return observed - rounding * np.abs(observed) - 1e-12


def beyond_draws(observed: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """p-values for values above all the sorted draws, from an exponential tail.

    These nulls have tails no heavier than a chi-square's. The decay is fitted to the top 50 draws and then
    slowed by 30%, or to the widest gap between draws where the null is lumpy, so that it errs high.
    """
    scale = max(1.3 * (draws[-50:] - draws[-51]).mean(), np.diff(draws[len(draws) // 2 :]).max())
    decay = np.exp(-(observed - draws[-1]) / scale) if scale > 1e-12 else np.ones(len(observed))
    return np.maximum(decay / (1 + len(draws)), SMALLEST_PVALUE)


def shuffles(bounds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, rows) positions, each row a uniform shuffle within every class."""
    return _fisher_yates(rng.random((count, bounds[-1])), bounds)


@compiled
def _fisher_yates(uniform: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    result = np.zeros(uniform.shape, np.int32)
    for draw in range(len(uniform)):
        row = result[draw]
        for c in range(len(bounds) - 1):
            for i in range(bounds[c], bounds[c + 1]):
                j = bounds[c] + int(uniform[draw, i] * (i - bounds[c] + 1))
                row[i] = row[j]
                row[j] = i
    return result


@compiled
def weighted_chisquare_tail(statistics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """P(sum of weights * chi-square(1) >= statistic), by the saddlepoint approximation.

    Its relative error stays bounded far out in the tail, where corrections for many tests look. That of
    moment matching grows without bound.
    """
    pvalues = np.ones(len(statistics))
    largest = weights.max() if len(weights) else 0.0
    if largest > 0:
        scaled = np.maximum(weights, 0) / largest
        for index, statistic in enumerate(statistics):
            if statistic > 1e-12 * largest:
                pvalues[index] = _tail(statistic / largest, scaled)
    return pvalues


@compiled
def _tail(statistic: float, weights: np.ndarray) -> float:
    # Solve K'(s) = statistic for the cumulant function K. From this start, Newton on 1 / K' cannot overshoot.
    s = (1 - 1 / statistic) / 2
    for _ in range(100):
        slope = curvature = 0.0
        for weight in weights:
            tilted = weight / (1 - 2 * s * weight)
            slope += tilted
            curvature += 2 * tilted * tilted
        if abs(slope / statistic - 1) < 1e-12:
            break
        s += slope * (1 - slope / statistic) / curvature
    wald = s * math.sqrt(curvature)
    if abs(wald) < 1e-3:  # at the mean, the general form is 0 / 0
        z = wald + 8 * (weights**3).sum() / (6 * curvature**1.5)
    else:
        root = math.copysign(math.sqrt(2 * s * statistic + np.log1p(-2 * s * weights).sum()), s)
        z = root + math.log(wald / root) / root
    return max(0.5 * math.erfc(z / math.sqrt(2)), 1e-300)
