"""Time featrace beside its peers, in one run, and write the tables that the book shows."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import peers
from scipy.special import softmax

import featrace as ft
from featrace.datasets.toy import toy_problem
from featrace.files import replacing
from featrace.independence import cmiknn
from featrace.nets.models import mlp
from featrace.nets.training import train
from featrace.paths import PROJECT_ROOT
from featrace.recording import hardware

SIZES = [(10_000, 20, 10, 2), (100_000, 20, 10, 2), (10_000, 200, 10, 2), (10_000, 20, 100, 2)]
SIZES += [(100_000, 20, 100, 2), (100_000, 20, 10, 1000), (1_000_000, 5, 5, 2)]


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """No call may use a null distribution that an earlier one drew."""
    seconds = []
    for _ in range(repeats):
        cmiknn.shared_null.cache_clear()
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def fresh_process(size: Sequence[int], **environment: str) -> list[float]:
    command = [sys.executable, str(Path(__file__).with_name("fresh_process.py")), *map(str, size)]
    return [float(word) for word in subprocess.check_output(command, env=os.environ | environment).split()]


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def beside_the_peers() -> list[str]:
    inputs, labels = toy_problem(11_000)
    x, y = inputs[10_000:], labels[10_000:]
    logits = train(mlp(100), inputs[:10_000], labels[:10_000], watch=x, epochs=67).logits
    # A dependent pair, so that no shuffle test can stop early.
    cell = x[:, 0].astype(float), (logits[10, :, 1] - logits[10, :, 0]).astype(float), y
    grids = {
        p: partial(ft.feature_usage, x, softmax(logits, axis=2), y, protocol=p) for p in ("robust", "paper")
    }
    for protocol in grids:  # compile, or load the compiled code
        ft.feature_usage(x[:, :2], logits[10], y, protocol=protocol)
    peers.tigramite_cmiknn(*cell, shuffles=2)

    rivals = {
        "cmiknn": ("tigramite CMIknn", median_seconds(partial(peers.tigramite_cmiknn, *cell), 1)),
        "chsic": ("causal-learn KCI", median_seconds(partial(peers.kci, *cell), 5)),
        "rcot": ("causal-learn RCoT", median_seconds(partial(peers.rcot, *cell), 21)),
    }
    singles = []
    for method, (rival, theirs) in rivals.items():
        test = partial(ft.independence_test, *cell, method=method)
        ours = [median_seconds(partial(test, protocol=protocol), 11) for protocol in grids]
        singles.append(
            [method, rival, duration(theirs), *(f"{duration(s)} ({theirs / s:.1f}x)" for s in ours)]
        )
    wholes = {protocol: median_seconds(grid, 3) for protocol, grid in grids.items()}
    return [
        table(
            "One test, with nothing cached",
            ["Test", "Peer", "Its time", "Default", "Paper's protocol"],
            singles,
        ),
        table(
            "The toy grid: 20,400 tests and 6,800 effects",
            ["Protocol", "Time", "Share of one tigramite test"],
            [[f"`{p}`", duration(s), f"1/{rivals['cmiknn'][1] / s:.0f}"] for p, s in wholes.items()],
        ),
    ]


def fixed_costs() -> str:
    rng = np.random.default_rng(0)
    x, steps = rng.standard_normal((1000, 20)), iter(range(100))
    with tempfile.TemporaryDirectory() as folder:
        tracker = ft.Tracker(x, np.arange(1000) % 2, Path(folder, "run"))
        log = median_seconds(lambda: tracker.log(next(steps), x[:, 0] + rng.standard_normal(1000)), 51)
        first, later = (fresh_process((200, 2, 1, 2), NUMBA_CACHE_DIR=folder) for _ in range(2))
    costs = {
        "`Tracker.log`: 20 features, 1,000 rows, stored on disk": log,
        "`import featrace`": later[0],
        "A process's first call, which loads the libraries and the compiled code": later[1],
        "The very first call, which compiles": first[1],
    }
    return table("Fixed costs", ["Work", "Time"], [[work, duration(s)] for work, s in costs.items()])


def scale() -> str:
    rows = []
    for size in SIZES:
        *_, seconds, peak = fresh_process(size)
        rows.append([*(f"{count:,}" for count in size), duration(seconds), f"{peak:.1f} GB"])
    return table("Scale", ["Rows", "Features", "Steps", "Classes", "Time", "Peak memory"], rows)


def main() -> None:
    versions = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("tigramite", "causal-learn", "numba")
    )
    parts = [f"Measured on {hardware()}, with {versions}.\n", *beside_the_peers(), fixed_costs(), scale()]
    with replacing(PROJECT_ROOT / "book" / "_speed-tables.md") as scratch:
        scratch.write_text("\n".join(parts), encoding="utf-8")
    print("\n".join(parts))


if __name__ == "__main__":
    main()
