"""Timing, and the tables' format."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from fresh_process import peak_gigabytes

from featrace.base.files import replacing
from featrace.independence import cmiknn
from featrace_book.paths import PROJECT_ROOT
from featrace_book.recording import hardware


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """No call may use a null distribution that an earlier one drew."""
    seconds = []
    for _ in range(repeats):
        cmiknn.shared_null.cache_clear()
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def processor_seconds(work: Callable[[], object]) -> float:
    """Summed over the threads, so that a ratio does not depend on which side can use more of them."""
    cmiknn.shared_null.cache_clear()
    started = time.process_time()
    work()
    return time.process_time() - started


def duration(seconds: float) -> str:
    return (
        f"{seconds:.1f}\N{NO-BREAK SPACE}s"
        if seconds >= 1
        else f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"
    )


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def in_new_process(prepare: Callable[..., Callable[[], object]], *arguments: Any) -> list[str]:
    """The time of the work that ``prepare`` returns, and the whole process's peak memory, as table cells."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, peak = pool.submit(_measured, prepare, *arguments).result()
    return [duration(seconds), f"{peak:.1f} GB"]


def _measured(prepare: Callable[..., Callable[[], object]], *arguments: Any) -> tuple[float, float]:
    return median_seconds(prepare(*arguments), 1), peak_gigabytes()


def publish(name: str, *parts: str) -> None:
    """Write one of the files that the speed page includes."""
    print(text := "\n".join([*parts, f"Measured on {hardware()}.\n"]))
    with replacing(PROJECT_ROOT / "book" / f"_speed-{name}.md") as scratch:
        scratch.write_text(text, encoding="utf-8")
