"""Time featrace beside its peers, in one run, and write the tables that the book shows."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
from breakdown import products_against_peak, time_by_stage
from measuring import duration, median_seconds, table
from scipy.special import softmax
from widgets import control_seconds

import featrace as ft
from featrace.base.files import replacing
from featrace.independence.registry import title_of
from featrace_book.paths import PROJECT_ROOT
from featrace_book.recording import hardware
from featrace_book.toy.data import toy_problem
from featrace_book.training import mlp, train
from featrace_book.trust import methods
from featrace_book.trust.problems import Problem

SIZES = [(10_000, 20, 10, 2), (100_000, 20, 10, 2), (10_000, 200, 10, 2), (10_000, 20, 100, 2)]
SIZES += [(100_000, 20, 100, 2), (100_000, 20, 10, 1000), (1_000_000, 20, 10, 2)]


def fresh_process(size: Sequence[int]) -> list[float]:
    command = [sys.executable, str(Path(__file__).with_name("fresh_process.py")), *map(str, size)]
    return [float(word) for word in subprocess.check_output(command).split()]


def toy_run() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The toy network's 1,000 test rows, its logits at 68 epochs, and the labels."""
    inputs, labels = toy_problem(11_000)
    logits = train(mlp(100), inputs[:10_000], labels[:10_000], watch=inputs[10_000:], epochs=67).logits
    return inputs[10_000:], logits, labels[10_000:]


def beside_the_peers(x: np.ndarray, logits: np.ndarray, y: np.ndarray) -> list[str]:
    # A dependent pair, so that no shuffle test can stop early.
    cell = x[:, 0].astype(float), (logits[10, :, 1] - logits[10, :, 0]).astype(float), y
    grids = {
        p: partial(ft.feature_usage, x, softmax(logits, axis=2), y, protocol=p) for p in ("robust", "paper")
    }
    for protocol in grids:  # compile, or load the compiled code
        ft.feature_usage(x[:, :2], logits[10], y, protocol=protocol)
    problem = Problem(*cell)
    methods.cmiknn(problem, shuffles=2)

    rivals = {
        "cmiknn": ("tigramite CMIknn", median_seconds(partial(methods.cmiknn, problem), 1)),
        "chsic": ("causal-learn KCI", median_seconds(partial(methods.kci, problem), 5)),
        "rcot": ("causal-learn RCoT", median_seconds(partial(methods.rcot, problem), 51)),
    }
    singles = []
    for method, (rival, theirs) in rivals.items():
        test = partial(ft.independence_test, *cell, method=method)
        ours = [median_seconds(partial(test, protocol=protocol), 21) for protocol in grids]
        singles.append(
            [
                title_of(method),
                rival,
                duration(theirs),
                *(f"{duration(s)} ({theirs / s:.1f}x)" for s in ours),
            ]
        )
    wholes = {protocol: median_seconds(grid, 5) for protocol, grid in grids.items()}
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
        later = fresh_process((200, 2, 1, 2))
    costs = {
        "`Tracker.log`: 20 features, 1,000 rows, stored on disk": log,
        "`import featrace`": later[0],
        "A process's first call, which loads the libraries and the compiled code": later[1],
    }
    controls = control_seconds().values()
    costs["The slowest control of `explore` on the 500-epoch MNIST run"] = max(m for m, _ in controls)
    costs["Its slowest single move"] = max(worst for _, worst in controls)
    return table("Fixed costs", ["Work", "Time"], [[work, duration(s)] for work, s in costs.items()])


def scale() -> str:
    rows, times = [], {}
    for size in SIZES:
        *_, times[size], peak = fresh_process(size)
        tenths = [(*size[:axis], size[axis] // 10, *size[axis + 1 :]) for axis in range(3)]
        growth = [f"{times[size] / times[tenth]:.1f}x" for tenth in tenths if tenth in times]
        counts = [f"{count:,}" for count in size]
        rows.append([*counts, duration(times[size]), ", ".join(growth), f"{peak:.1f} GB"])
    header = ["Rows", "Features", "Steps", "Classes", "Time", "Against a tenth the size", "Peak memory"]
    return table("Scale", header, rows)


def main() -> None:
    versions = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("tigramite", "causal-learn", "numba")
    )
    x, logits, y = toy_run()
    parts = [f"Measured on {hardware()}, with {versions}.\n", *beside_the_peers(x, logits, y), fixed_costs()]
    parts += [make(x, softmax(logits, axis=2), y) for make in (time_by_stage, products_against_peak)]
    parts.append(scale())
    with replacing(PROJECT_ROOT / "book" / "_speed-tables.md") as scratch:
        scratch.write_text("\n".join(parts), encoding="utf-8")
    print("\n".join(parts))


if __name__ == "__main__":
    main()
