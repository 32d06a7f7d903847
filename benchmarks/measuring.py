"""Timing, and the tables' format."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence

from featrace.independence import cmiknn


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """No call may use a null distribution that an earlier one drew."""
    seconds = []
    for _ in range(repeats):
        cmiknn.shared_null.cache_clear()
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def duration(seconds: float) -> str:
    return (
        f"{seconds:.1f}\N{NO-BREAK SPACE}s"
        if seconds >= 1
        else f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"
    )


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
