"""The distance to the k-th neighbour, in the maximum norm, of each point (x, y[x]) of a permutation y.

A table counts the points in any square with four look-ups, and two such counts bring a square's radius close.
Then vector instructions count the next 32 rings around it at once. Indexes are unsigned throughout, which
spares the check for negative ones.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from featrace.base.machine import compiled

RINGS = 32
FAR = 16_000  # beyond any rank, which must stay below half of it


def marginal_sums(
    arrangements: np.ndarray, bounds: np.ndarray, k: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """For each row of ``arrangements``, the sum over all points and both axes of ``values[count]``.

    ``count`` is how many points of the class are closer along that axis than the k-th neighbour, with the
    point itself. ``k`` must be below each class's size.
    """
    n = len(values) - 1
    table, lines = np.empty((n + 1) * (n // 32 + 1), np.int64), np.empty(4 * (2 * n + RINGS), np.int16)
    sums = np.zeros(len(arrangements))
    _search(arrangements, bounds, k, values, table, lines, np.empty(n, np.int32), sums)
    return sums


@compiled
def _search(
    arrangements: np.ndarray,
    bounds: np.ndarray,
    neighbours: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    lines: np.ndarray,
    radius: np.ndarray,
    sums: np.ndarray,
) -> None:
    for c in range(len(neighbours)):
        start, n, k = bounds[c], bounds[c + 1] - bounds[c], neighbours[c]
        words, length, even = n // 32 + 1, 2 * n + RINGS, np.float32((k * n) ** 0.5 / 2)
        for place in range(np.uint64(4 * length)):
            lines[place] = FAR
        for word in range(np.uint64(words)):
            table[word] = 0
        for index in range(len(arrangements)):
            # The lines are y by x and x by y, each forward and backward. Row x of the table is the set of the
            # y to the left of x: 32 bits a word, with the count of all lower words in the upper half.
            for x in range(n):
                y = arrangements[index, np.uint64(start + x)] - start
                lines[np.uint64(x)] = lines[np.uint64(length + n - 1 - x)] = y
                lines[np.uint64(2 * length + y)] = lines[np.uint64(3 * length + n - 1 - y)] = x
                above, row = np.uint64(x * words), np.uint64((x + 1) * words)
                for word in range(np.uint64(words)):
                    table[row + word] = table[above + word] + (np.int64(np.int64(word) > y >> 5) << 32)
                table[row + np.uint64(y >> 5)] += 1 << (y & 31)
            for x in range(n):
                radius[np.uint64(x)] = 0
                if n > RINGS:  # start from the radius for evenly spread points, which is larger at an edge
                    y, r = np.int64(lines[np.uint64(x)]), np.int64(even)
                    r = np.int64(2 * even * even / np.sqrt(np.float32(_span(x, r, n) * _span(y, r, n))))
                    scale = np.sqrt(np.float32(k) / np.float32(_count(table, x, y, r, n)))
                    radius[np.uint64(x)] = _clipped(np.int64(np.float32(r) * scale) - RINGS // 2, n - 1)
            total = 0.0
            for x in range(n):
                y, r, rings = np.int64(lines[np.uint64(x)]), np.int64(radius[np.uint64(x)]), RINGS
                while rings == RINGS:
                    room = k - _count(table, x, y, r, n)
                    if room < 0:
                        r = _clipped(r + room // 2 - (RINGS - 4), n)
                    else:
                        rings = _rings_that_fit(lines, length, n, x, y, r, room)
                        r += rings
                total += values[np.uint64(_span(x, r, n))] + values[np.uint64(_span(y, r, n))]
            sums[index] += total


def _of_integers(count: int, first: Any = None) -> Any:
    return types.int64(*[first] * (first is not None), *[types.int64] * count)


def _clip(builder: Any, value: Any, high: Any) -> Any:
    value = builder.select(builder.icmp_signed("<", value, high), value, high)
    return builder.select(builder.icmp_signed("<", value, value.type(0)), value.type(0), value)


def _ends(builder: Any, middle: Any, r: Any, n: Any) -> tuple[Any, Any]:
    last = builder.add(builder.add(middle, r), r.type(1))
    return _clip(builder, builder.sub(middle, r), n), _clip(builder, last, n)


@intrinsic
def _clipped(_typing: Any, _value: Any, _high: Any) -> tuple[Any, Any]:
    """Into 0 to ``high``."""
    return _of_integers(2), lambda _context, builder, _signature, arguments: _clip(builder, *arguments)


@intrinsic
def _span(_typing: Any, _middle: Any, _r: Any, _n: Any) -> tuple[Any, Any]:
    """How many of the ranks below n lie within r of the middle one."""
    return _of_integers(3), lambda _c, builder, _s, arguments: builder.sub(*_ends(builder, *arguments)[::-1])


@intrinsic
def _count(_typing: Any, table: Any, _x: Any, _y: Any, _r: Any, _n: Any) -> tuple[Any, Any]:
    """The points in the square of radius r around (x, y)."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data, (x, y, r, n) = context.make_array(table)(context, builder, arguments[0]).data, arguments[1:]
        whole = n.type
        words = builder.add(builder.lshr(n, whole(5)), whole(1))
        left, right = (builder.mul(end, words) for end in _ends(builder, x, r, n))

        def below(end: Any) -> Any:
            # The left set is part of the right one, so one subtraction serves both bits and counts.
            word = builder.lshr(end, whole(5))
            entry = builder.sub(
                *(builder.load(builder.gep(data, [builder.add(row, word)])) for row in (right, left))
            )
            lower = builder.sub(builder.shl(whole(1), builder.and_(end, whole(31))), whole(1))
            return builder.add(builder.lshr(entry, whole(32)), builder.ctpop(builder.and_(entry, lower)))

        return builder.sub(*map(below, _ends(builder, y, r, n)[::-1]))

    return _of_integers(4, table), build


@intrinsic
def _rings_that_fit(
    _typing: Any, lines: Any, _length: Any, _n: Any, _x: Any, _y: Any, _r: Any, _room: Any
) -> tuple[Any, Any]:
    """How many of the 32 rings beyond radius r hold no more than ``room`` points together.

    A ring has two columns and two rows. Each holds one point, which may lie beyond the ring.
    """

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(lines)(context, builder, arguments[0]).data
        length, n, x, y, r, room = arguments[1:]
        whole, lanes, places = (
            n.type,
            ir.VectorType(ir.IntType(16), RINGS),
            ir.VectorType(ir.IntType(32), RINGS),
        )

        def spread(value: Any) -> Any:
            first = builder.insert_element(lanes(None), builder.trunc(value, lanes.element), whole(0))
            return builder.shuffle_vector(first, first, places(None))

        radii, counts = builder.add(spread(r), lanes(list(range(1, RINGS + 1)))), lanes(None)
        for line, (along, across, inside) in enumerate(
            [(x, y, "<="), (x, y, "<="), (y, x, "<"), (y, x, "<")]
        ):
            start = builder.sub(n, along) if line % 2 else builder.add(along, whole(1))
            place = builder.add(builder.add(start, r), builder.mul(length, whole(line)))
            points = builder.load(builder.bitcast(builder.gep(data, [place]), lanes.as_pointer()), align=2)
            gap = builder.sub(points, spread(across))
            gap = builder.select(
                builder.icmp_signed("<", gap, lanes(None)), builder.sub(lanes(None), gap), gap
            )
            counts = builder.add(counts, builder.zext(builder.icmp_signed(inside, gap, radii), lanes))
        for shift in (1, 2, 4, 8, 16):  # a running sum
            moved = places([lane - shift if lane >= shift else RINGS for lane in range(RINGS)])
            counts = builder.add(counts, builder.shuffle_vector(counts, lanes(None), moved))
        fitting = builder.bitcast(builder.icmp_signed("<=", counts, spread(room)), ir.IntType(RINGS))
        return builder.zext(builder.ctpop(fitting), whole)

    return _of_integers(6, lines), build
