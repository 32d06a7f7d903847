"""The distance to the k-th neighbour, in the maximum norm, of each point (x, y[x]) of a permutation y.

A table counts the points in any square with four look-ups. A few such counts bring each radius close, and
single steps make it exact. Indexes are unsigned throughout, which spares the check for negative ones.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from featrace.independence.machine import compiled

GUESSES = 4


@compiled
def empty_table(largest: int) -> np.ndarray:
    """Working space for permutations of up to ``largest`` points."""
    return np.empty((largest + 1) * (largest // 32 + 1), np.int64)


@compiled
def inner_radii(y: np.ndarray, k: int, table: np.ndarray) -> np.ndarray:
    """The radius of the largest square around each point that holds no more than k points, for k < len(y)."""
    n, words = len(y), len(y) // 32 + 1
    _fill(table, y, words)
    radius = np.full(n, np.int32(0.55 * np.sqrt(k * n)), np.int32)  # about right for evenly spread points
    count = np.full(n, k, np.int32)
    for _ in range(GUESSES):
        for x in range(n):
            scaled = np.float32(radius[x]) * np.sqrt(np.float32(k + 0.5) / np.float32(count[x]))
            radius[x] = np.minimum(np.int32(scaled + np.float32(0.5)), n - 1)
        for x in range(n):
            r = radius[x]
            left, right = max(x - r, 0) * words, min(x + r + 1, n) * words
            low, high = max(y[x] - r, 0), min(y[x] + r + 1, n)
            count[x] = _below(table, left, right, high) - _below(table, left, right, low)
    return _walk(y, k, radius, count)


@compiled
def _fill(table: np.ndarray, y: np.ndarray, words: int) -> None:
    """Row x is the set of the y to the left of x: 32 bits a word, with the count of all lower words in the
    upper half. That is 16 times smaller than a table of plain counts, and stays in cache."""
    table[:words] = 0
    for x in range(len(y)):
        above, row, word = np.uint64(x * words), np.uint64((x + 1) * words), y[x] >> 5
        for w in range(np.uint64(words)):
            table[row + w] = table[above + w] + (np.int64(np.int64(w) > word) << 32)
        table[row + np.uint64(word)] += 1 << (y[x] & 31)


@compiled
def _below(table: np.ndarray, left: int, right: int, y: int) -> int:
    # The left set is part of the right one, so one subtraction takes the difference of bits and counts.
    entry = table[np.uint64(right + (y >> 5))] - table[np.uint64(left + (y >> 5))]
    return (entry >> 32) + _count_bits(entry & ((1 << (y & 31)) - 1))


@compiled
def _walk(y: np.ndarray, k: int, radius: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Grow or shrink each square by one ring at a time, until its count crosses k.

    A ring has two columns and two rows, and each holds one point, which may lie beyond the ring. All
    unfinished squares take a step in turn, since a loop per square would end on a mispredicted branch.
    """
    n, growing = len(y), count <= k
    in_column, in_row = np.full(3 * n, -4 * n, np.int32), np.full(3 * n, -4 * n, np.int32)  # with margins
    for x in range(n):
        in_column[n + x], in_row[n + y[x]] = y[x], x
    unfinished, remaining = np.arange(n).astype(np.uint32), n
    while remaining:
        kept = 0
        for x in unfinished[:remaining]:
            column, row, grows = np.int64(x), np.int64(y[x]), np.int64(growing[x])
            r, sign = radius[x] + grows, 2 * grows - 1
            ring = 0
            for side in (r, -r):
                ring += abs(in_column[np.uint64(n + column + side)] - row) <= r
                ring += abs(in_row[np.uint64(n + row + side)] - column) < r
            count[x] += sign * ring
            radius[x] += sign
            unfinished[np.uint64(kept)] = x
            kept += (count[x] <= k) == growing[x]
        remaining = kept
    return radius - growing


@intrinsic
def _count_bits(_context: Any, _word: Any) -> tuple[Any, Any]:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)
