"""Null distributions: shuffles of the rows within classes, and the chi-square limit of kernel statistics."""

import math
import threading
from collections.abc import Callable

import numpy as np

from featrace.base.arguments import stream
from featrace.base.machine import compiled, in_threads
from featrace.independence.settings import Settings

# A shared null's error is shared too. 5,000 draws keep the level within about 0.003 of 0.01.
STAGES = (250, 1000, 5000)
ENOUGH_HITS = 50
BATCH = 50
SMALLEST_PVALUE = 1e-12  # no approximation here deserves trust further out
Draw = Callable[[int, np.random.Generator], np.ndarray]


class ShuffleNull:
    """The distribution of a shuffled statistic, drawn only as far as the observed values need.

    ``draw(count, rng)`` returns so many values of it.

    A value that many draws reach is clearly not significant, and stops early (Besag and Clifford 1991). So
    does one so far beyond them all that its extrapolated p-value is at the floor. Draw i is the same however
    it came to be needed, so no p-value depends on another. A statistic with several columns gives each its
    share of alpha, and has the least of their p-values over their shares.
    """

    def __init__(self, draw: Draw, seed: int, shares: np.ndarray | tuple[float] = (1.0,)) -> None:
        self._draw, self._seed, self._shares = draw, seed, np.array(shares)
        self._sorted: dict[int, np.ndarray] = {0: np.empty((len(shares), 0))}
        self._lock = threading.Lock()

    def pvalues(self, observed: np.ndarray, settings: Settings) -> np.ndarray:
        pvalues, undecided = np.ones(len(observed)), np.ones(len(observed), bool)
        columns, shares = observed.reshape(len(observed), -1).T, self._shares[:, None]
        for size in STAGES:
            draws = self.draws(size, settings.workers)
            hits = size - np.array(list(map(np.searchsorted, draws, reached_by(columns))))
            tails = (1 + hits) / (1 + size)
            for index in np.flatnonzero((hits == 0).any(axis=1) & settings.extrapolate):
                beyond = hits[index] == 0
                tails[index, beyond] = beyond_draws(columns[index, beyond], draws[index])
            pvalues[undecided] = (tails / shares).min(axis=0, initial=1)[undecided]
            undecided &= (hits < ENOUGH_HITS * shares).any(axis=0) & (tails > SMALLEST_PVALUE).all(axis=0)
            if not undecided.any():
                break
        return pvalues

    def draws(self, size: int, workers: int) -> np.ndarray:
        """The first ``size`` draws, sorted, as (columns, size). ``size`` is one of the stages."""
        with self._lock:
            for stage in STAGES:
                done = max(self._sorted)
                if done < stage <= size:
                    batches = in_threads(self._batch, range(done // BATCH, stage // BATCH), workers)
                    self._sorted[stage] = np.sort(np.hstack([self._sorted[done], *batches]))
            return self._sorted[size]

    def _batch(self, index: int) -> np.ndarray:
        return self._draw(BATCH, stream(self._seed, "shuffles", index)).reshape(BATCH, -1).T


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
    result = np.zeros((count, bounds[-1]), np.int32)
    _fisher_yates(rng.random((count, result.shape[1])), bounds, result)
    return result


@compiled
def _fisher_yates(uniform: np.ndarray, bounds: np.ndarray, result: np.ndarray) -> None:
    for draw in range(len(uniform)):
        for c in range(len(bounds) - 1):
            start = bounds[c]
            for i in range(start, bounds[c + 1]):
                j = np.uint64(start + np.int64(uniform[draw, np.uint64(i)] * (i - start + 1)))
                result[draw, np.uint64(i)] = result[draw, j]
                result[draw, j] = i


def samples(bounds: np.ndarray, taken: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The first few positions of each class in :func:`shuffles`, at the cost of just those.

    ``taken`` are their bounds.
    """
    result = np.empty((count, taken[-1]), np.int32)
    _deal(rng.random((count, result.shape[1])), bounds, taken, np.arange(bounds[-1], dtype=np.int32), result)
    return result


@compiled
def _deal(
    uniform: np.ndarray, bounds: np.ndarray, taken: np.ndarray, deck: np.ndarray, result: np.ndarray
) -> None:
    for draw in range(len(uniform)):  # the deck may lie in any order
        for c in range(len(bounds) - 1):
            for place in range(taken[c], taken[c + 1]):
                i = bounds[c] + place - taken[c]
                j = i + np.int64(uniform[draw, place] * (bounds[c + 1] - i))
                result[draw, place] = deck[j]
                deck[j] = deck[i]
                deck[i] = result[draw, place]


def weighted_chisquare_tail(statistics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """P(sum of weights * chi-square(1) >= statistic), by the saddlepoint approximation.

    Its relative error stays bounded far out in the tail, where corrections for many tests look. That of
    moment matching grows without bound.
    """
    pvalues, largest = np.ones(len(statistics)), weights.max(initial=0)
    if largest > 0:
        _tails(statistics / largest, np.maximum(weights, 0) / largest, pvalues)
    return pvalues


@compiled
def _tails(statistics: np.ndarray, weights: np.ndarray, pvalues: np.ndarray) -> None:
    for index in range(len(statistics)):
        statistic = statistics[index]
        if not statistic > 1e-12:
            continue
        # Solve K'(s) = statistic for the cumulant function K. From here, Newton on 1 / K' cannot overshoot.
        s, curvature = (1 - 1 / statistic) / 2, 0.0
        for _ in range(100):
            slope = curvature = 0.0
            for i in range(np.uint64(len(weights))):
                tilted = weights[i] / (1 - 2 * s * weights[i])
                slope += tilted
                curvature += 2 * tilted * tilted
            if -1e-12 < slope / statistic - 1 < 1e-12:
                break
            s += slope * (1 - slope / statistic) / curvature
        logs, cubes, product = 0.0, 0.0, 1.0
        for i in range(len(weights)):
            cubes += weights[i] * weights[i] * weights[i]
            product *= 1 - 2 * s * weights[i]
            if i % 16 == 15:  # few logarithms, but soon enough that nothing overflows
                logs, product = logs + math.log(product), 1.0
        wald = s * math.sqrt(curvature)
        if -1e-3 < wald < 1e-3:  # at the mean, the general form is 0 / 0
            z = wald + 8 * cubes / (6 * curvature * math.sqrt(curvature))
        else:
            root = math.copysign(math.sqrt(2 * s * statistic + logs + math.log(product)), s)
            z = root + math.log(wald / root) / root
        pvalues[index] = 0.5 * math.erfc(z / math.sqrt(2.0)) + 1e-300
