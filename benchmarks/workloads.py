"""Time what a user waits for: whole processes, awkward shapes, and each option at two sizes."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import duration, in_new_process, median_seconds, publish, table

import featrace as ft
from featrace_book.paths import PROJECT_ROOT

FEATURES, STEPS, SIZES = 10, 3, (10_000, 100_000)


def python(*arguments: object, repeats: int = 1, **environment: str) -> float:
    command = [sys.executable, *map(str, arguments)]
    options: dict[str, Any] = {"env": os.environ | environment, "capture_output": True, "check": True}
    return median_seconds(partial(subprocess.run, command, **options), repeats)


def analyze(file: Path, out: Path, repeats: int = 1) -> float:
    options = "--label", "label", "--predictions", "epoch_*", "--out", out
    return python("-m", "featrace", "analyze", file, *options, repeats=repeats)


def whole_processes(folder: Path) -> str:
    example = re.findall(r"```python\n(.*?)```", (PROJECT_ROOT / "README.md").read_text("utf-8"), re.S)[0]
    python("-c", example)  # Python's own byte code is not what is timed
    first, later = (python("-c", example, repeats=n, NUMBA_CACHE_DIR=str(folder / "code")) for n in (1, 3))
    imports = python("-c", "import pandas, scipy.stats, matplotlib.pyplot", repeats=3)
    small = analyze(PROJECT_ROOT / "examples" / "predictions.csv", folder / "small", 3)
    values = np.random.default_rng(0).standard_normal((300, 2200)).round(4)
    values[:, 2000:] += values[:, :1]
    names = [*(f"x{i}" for i in range(2000)), *(f"epoch_{i}" for i in range(200))]
    pd.DataFrame(values, columns=names).assign(label=np.arange(300) % 2).to_csv(folder / "w.csv", index=False)
    rows = [
        ["The README's example", duration(later), ""],
        ["Its first run, which compiles", duration(first), f"{first / later:.1f}x"],
        ["Importing pandas, `scipy.stats` and `matplotlib.pyplot`", duration(imports), ""],
        ["`featrace analyze` on the example table", duration(small), f"{small / imports:.1f}x"],
        [
            "The same on 2,000 features, 200 steps and 300 rows",
            duration(analyze(folder / "w.csv", folder)),
            "",
        ],
    ]
    return table("Whole processes", ["Work", "Time", "Against the row above"], rows)


def flags(count: int, rows: int, share: float, summary: bool) -> Callable[[], object]:
    rng, labels = np.random.default_rng(0), np.arange(rows) % 2
    features = np.array([rng.random(rows) < share for _ in range(count)]).T
    logits = rng.standard_normal(rows) + features[:, 0]
    ft.feature_usage(rng.random((400, 9)) < 0.02, logits[:400], labels[:400]).summary()  # loads the code

    def work() -> object:
        usage = ft.feature_usage(features, logits, labels)
        return usage.summary() if summary else usage

    return work


def rare_flags() -> str:
    cases = [(40, 6000, 0.3, False), (40, 6000, 0.02, False), (1255, 20_000, 0.02, True)]
    rows = [
        [
            f"{case[0]:,}",
            f"{case[1]:,}",
            f"{case[2]:.0%}",
            "yes" if case[3] else "no",
            *in_new_process(flags, *case),
        ]
        for case in cases
    ]
    header = ["Flags", "Rows", "Each is set in", "With `summary()`", "Time", "Peak memory"]
    return table("Flags, such as words, at one step", header, rows)


def options(rows: int) -> dict[str, Callable[[], object]]:
    rng, labels = np.random.default_rng(0), np.arange(rows) % 2
    x, target = rng.standard_normal((rows, FEATURES)), rng.standard_normal(rows)
    logits = rng.standard_normal((STEPS, rows)) + x[:, 1] + labels
    return {
        "`feature_usage`, the baseline": partial(ft.feature_usage, x, logits, labels),
        "`given` two of the numbers": partial(ft.feature_usage, x, logits, labels, given=[0, 2]),
        "`groups` of ten rows": partial(ft.feature_usage, x, logits, labels, groups=np.arange(rows) // 10),
        "Regression": partial(ft.feature_usage, x, logits + target, target),
        "`reliance`": partial(ft.reliance, x, logits, labels),
        "`discover`, at the last step": partial(ft.discover, pd.DataFrame(x), logits[-1], labels),
    }


def growth() -> str:
    for work in options(1000).values():
        work()
    small, large = ({name: median_seconds(work, 1) for name, work in options(n).items()} for n in SIZES)
    baseline = next(iter(large.values()))
    rows = [
        [name, duration(small[name]), duration(s), f"{s / small[name]:.1f}x", f"{s / baseline:.1f}x"]
        for name, s in large.items()
    ]
    header = ["Call", *(f"{n:,} rows" for n in SIZES), "Growth", "Against the baseline"]
    return table(f"Each option on {FEATURES} features and {STEPS} steps", header, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        publish("workloads", whole_processes(Path(scratch)), rare_flags(), growth())
