"""P-values that hold over many features and outputs at once (Westfall and Young's maximum statistic).

Every output is shuffled in the same way, so the null keeps the likeness of neighbouring steps, and a hundred
copies of one step cost no more power than one. The statistics are the default protocol's four views of cHSIC.
"""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from featrace.base.arguments import stream
from featrace.base.machine import compiled, in_threads
from featrace.base.messages import with_progress
from featrace.independence.chsic import robust_factor
from featrace.independence.correlation import beside_pooled
from featrace.independence.grid import MANY_ROWS, in_batches
from featrace.independence.groups import SAMPLED_SHARE, Clusters, Sums
from featrace.independence.kernel_test import VIEWS, TwoKernels, pooling_weight, with_trend
from featrace.independence.kernels import by_pattern, padded, stack
from featrace.independence.nulls import beyond_draws, shuffles
from featrace.independence.outcomes import GAPS_SHARE
from featrace.independence.ranking import Block, gaps_of, rank_features
from featrace.independence.settings import Settings
from featrace.independence.strata import Conditions, slices
from featrace.independence.variables import Pattern
from featrace.inputs.columns import Column

DRAWS = 500
COMPONENTS = 4  # the trend and three of the smooth kernel; the cost grows with their square
CHUNK_FLOATS, CACHED_FEATURES = 2**23, 64


def familywise_pvalues(
    features: Sequence[Column], conditions: Conditions, outputs: Sequence[np.ndarray], settings: Settings
) -> np.ndarray:
    """(outputs, features). Were all cells null, the least would be below alpha with chance alpha."""
    pvalues = _of_values(features, conditions, outputs, settings)
    places, flags = gaps_of(features, conditions)
    if flags:
        share = GAPS_SHARE * len(flags) / len(features)
        pvalues = np.minimum(pvalues / (1 - share), 1)
        pvalues[:, places] = np.minimum(
            pvalues[:, places], _of_values(flags, conditions, outputs, settings) / share
        )
    return pvalues


def _of_values(
    features: Sequence[Column], conditions: Conditions, outputs: Sequence[np.ndarray], settings: Settings
) -> np.ndarray:
    pvalues, favoured = _by_block(features, conditions, outputs, settings, settings.seed)
    if favoured:
        share, few = SAMPLED_SHARE * len(favoured) / len(features), [features[index] for index in favoured]
        sampled = _by_block(few, replace(conditions, sampled=True), outputs, settings, 0)[0]
        pvalues = np.minimum(pvalues / (1 - share), 1)
        pvalues[:, favoured] = np.minimum(pvalues[:, favoured], sampled / share)
    return pvalues


def _by_block(
    features: Sequence[Column],
    conditions: Conditions,
    outputs: Sequence[np.ndarray],
    settings: Settings,
    seed: int,
) -> tuple[np.ndarray, list[int]]:
    """With the features that favour one row of each group.

    Features that are known on different rows cannot share shuffles, so their blocks divide alpha.
    """
    pvalues, favoured = np.ones((len(outputs), len(features))), []
    pooled = np.full(pvalues.shape, np.nan)
    by_rows: dict[int, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = {}
    # Each batch draws the shuffles anew. With many rows that is most of the work, so they are larger.
    n = len(outputs[0])
    for batch in in_batches(range(len(features)), n, 1 if n < 5000 else 4):
        for block in rank_features([features[index] for index in batch], conditions, seed).blocks:
            members, strata = batch[0] + block.members, block.rows.strata
            by_rows.setdefault(zlib.crc32(strata.rows.tobytes()), []).append(
                (members, *_cells_and_maxima(block, outputs, settings))
            )
            if block.pooled:
                pooled[:, members] = [block.pooled.pvalues(block.rows.output(Column(o))) for o in outputs]
            if strata.units is not None:
                favoured += members[
                    block.favour_sampling(block.rows.variable(Column(outputs[-1]), is_output=True))
                ].tolist()
    testable = sum(len(members) for blocks in by_rows.values() for members, *_ in blocks)
    for blocks in by_rows.values():
        places, cells, maxima = zip(*blocks, strict=True)
        members = np.concatenate(places)
        within = _tail_of_maxima(np.hstack(cells), np.sort(np.max(maxima, axis=0)))
        pvalues[:, members] = np.minimum(within * testable / len(members), 1)
    return beside_pooled(pvalues, pooled * pooled.size), favoured


def _cells_and_maxima(
    block: Block, outputs: Sequence[np.ndarray], settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    observed, maxima = [], np.full(DRAWS, -np.inf)
    for statistics in (_shuffled if block.rows.strata.units is None else _flipped)(block, outputs, settings):
        for cells, largest in in_threads(_largest_quantiles, statistics, settings.workers):
            observed.append(cells)
            maxima = np.maximum(maxima, largest)
    return np.array(observed), maxima


def _tail_of_maxima(cells: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    hits = DRAWS - np.searchsorted(maxima, cells - 1e-3)  # single precision must not break a true tie
    pvalues = (1 + hits) / (1 + DRAWS)
    # The square of a normal quantile has the exponential tail that the extrapolation assumes.
    pvalues[hits == 0] = beyond_draws(cells[hits == 0] ** 2, np.maximum(maxima, 0) ** 2)
    return pvalues


def _flipped(block: Block, outputs: Sequence[np.ndarray], settings: Settings) -> Iterator[np.ndarray]:
    """Like :func:`_shuffled`, for groups. Every output gets the same flips of their signs."""
    clusters, make_factor = Clusters(block.rows.strata), lru_cache(maxsize=2)(_factor)
    signs = stream(settings.seed, "flips").choice([-1.0, 1.0], (DRAWS, clusters.groups))
    features = [clusters.split(make_factor(v.pattern).of(v)) for v in block.variables]

    def draws(view: Sums | None) -> np.ndarray:
        return (
            np.r_[view.statistic, np.square(signs @ view.by_group).sum(axis=1)]
            if view
            else np.zeros(1 + DRAWS)
        )

    for output in with_progress(outputs, "Flipping the whole run"):
        variable = block.rows.variable(Column(output), is_output=True)
        b = clusters.split(make_factor(variable.pattern).of(variable))
        yield np.array([list(map(draws, clusters.views(a, b))) for a in features]).transpose(1, 0, 2)[None]


def _shuffled(block: Block, outputs: Sequence[np.ndarray], settings: Settings) -> Iterator[np.ndarray]:
    """(outputs, views, features, 1 + draws), a few outputs at a time, with the observed value first."""
    bounds, n = block.rows.strata.bounds, len(block.rows.strata.rows)
    make_factor = lru_cache(maxsize=2)(_factor)
    features, offsets = stack(block.variables, by_pattern(block.variables, make_factor))
    scales = (block.rows.strata.sizes[block.rows.strata.classes, None] - 1) ** -0.5
    # Batches of draws and chunks of outputs bound the memory. Their sizes depend on the problem alone.
    floats = max(n, len(features)) * COMPONENTS
    fewest = 5 if 2 * floats <= CHUNK_FLOATS else 1  # one draw at a time is three times as slow
    batch = next((b for b in (100, 20) if b * floats <= CHUNK_FLOATS), fewest)
    chunk = int(np.clip(CHUNK_FLOATS // max(VIEWS * DRAWS * len(block.members), n * COMPONENTS), 1, 50))

    def statistics(factors: list[np.ndarray], index: int) -> np.ndarray:
        rng = stream(settings.seed, "maximum", max(index, 0))
        orders = np.arange(n)[:, None] if index < 0 else np.ascontiguousarray(shuffles(bounds, batch, rng).T)
        return np.array([_statistics(features, offsets, factor, orders, bounds) for factor in factors])

    with ThreadPoolExecutor(settings.workers if n < MANY_ROWS else min(settings.workers, 4)) as pool:
        for start in with_progress(range(0, len(outputs), chunk), "Shuffling the whole run"):
            variables = [
                block.rows.variable(Column(o), is_output=True) for o in outputs[start : start + chunk]
            ]
            moved = (padded(make_factor(v.pattern).of(v), COMPONENTS) for v in variables)
            factors = [np.ascontiguousarray(scales * each.T, np.float32) for each in moved]
            by_draws = pool.map(partial(statistics, factors), range(-1, DRAWS // batch))
            yield np.concatenate(list(by_draws), axis=-1)


def _factor(pattern: Pattern) -> TwoKernels:
    return with_trend(pattern, robust_factor(pattern, COMPONENTS - 1))


def _statistics(
    features: np.ndarray, offsets: np.ndarray, output: np.ndarray, orders: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """The statistic of :mod:`kernel_test` as (views, features, draws), from a matrix product per class."""
    draws, sizes = orders.shape[1], np.diff(bounds)
    moved = output.take(orders, axis=0).reshape(len(orders), -1)
    pooling = np.sqrt(pooling_weight(bounds) * sizes / bounds[-1]).astype(np.float32)
    found = np.zeros((VIEWS, len(offsets) - 1, draws), np.float32)
    for first in range(0, len(offsets) - 1, CACHED_FEATURES):
        cuts = offsets[first : first + CACHED_FEATURES + 1]
        squares, pooled = np.zeros((2, cuts[-1] - cuts[0], draws * COMPONENTS), np.float32)
        for rows, weight in zip(slices(bounds), pooling, strict=True):
            _add_class(features[cuts[0] : cuts[-1], rows] @ moved[rows], weight, squares, pooled)
        _sum_views(squares, pooled, cuts - cuts[0], first, found)
    return found


@compiled
def _add_class(products: np.ndarray, weight: float, squares: np.ndarray, pooled: np.ndarray) -> None:
    for i in range(len(products)):
        for j in range(np.uint64(products.shape[1])):
            squares[i, j] += products[i, j] * products[i, j]
            pooled[i, j] += weight * products[i, j]


@compiled
def _sum_views(
    squares: np.ndarray, pooled: np.ndarray, cuts: np.ndarray, first: int, found: np.ndarray
) -> None:
    """On either side, the first component is the trend and the others are the smooth kernel."""
    for f in range(len(cuts) - 1):
        for i in range(cuts[f], cuts[f + 1]):
            view = 2 * (i > cuts[f])
            for draw in range(found.shape[2]):
                at, smooth = np.uint64(COMPONENTS * draw), np.float32(0)
                for j in range(np.uint64(1), np.uint64(COMPONENTS)):
                    smooth += squares[i, at + j] + pooled[i, at + j] * pooled[i, at + j]
                found[view, first + f, draw] += squares[i, at] + pooled[i, at] * pooled[i, at]
                found[view + 1, first + f, draw] += smooth


def _largest_quantiles(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's largest observed view, and each draw's largest of all views and features.

    They are on one scale, since cube roots of chi-squares are close to normal. The scale comes from the
    median and upper quantiles, which a huge observed value does not move. It treats that value like any
    draw, so the maximum stays exact.
    """
    roots, places = np.cbrt(statistics), [int(share * DRAWS) for share in (0.5, 0.9, 0.99, 1)]
    middle, upper, top, largest = np.split(np.sort(roots)[..., places], len(places), axis=-1)
    spread = np.maximum((upper - middle) / 1.28, (top - middle) / 2.33)
    # A lumpy null, as between two rare flags, can have no spread at all.
    spread = np.maximum(spread, 0.05 * largest * (spread < 1e-3 * top) + 1e-6)
    roots -= middle
    roots /= spread
    return roots[..., 0].max(axis=0), roots[..., 1:].max(axis=(0, 1))
