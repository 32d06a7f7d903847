"""Where the toy grid's time goes on one thread, and how near its products come to the processor's peak."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from measuring import duration, median_seconds, table

import featrace as ft
from featrace.base.machine import single_threaded_blas
from featrace.independence import chsic, cmiknn, familywise, grid, nulls, rcot
from featrace.independence.kernels import class_products
from featrace.independence.ranking import Rows
from featrace.usage import analysis

PROTOCOLS = ("robust", "paper")
REST = "Reading the inputs, and the rest"


class Stages:
    """Seconds by stage. Time in a stage within another counts for the inner one alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = Counter()
        self._open: list[str] = []

    def timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            self._open.append(stage)
            started = time.perf_counter()
            result = function(*arguments, **options)
            spent = time.perf_counter() - started
            self.seconds[self._open.pop()] += spent
            if self._open:
                self.seconds[self._open[-1]] -= spent
            return result

        return wrapper

    def timed_twice(self, stage: str, prepare: Callable[..., Any]) -> Callable[..., Any]:
        """For a function that prepares the features, and returns the one that runs at each step."""
        return lambda *arguments: self.timed(stage, self.timed(stage, prepare)(*arguments))


def stage_seconds(x: np.ndarray, predictions: np.ndarray, y: np.ndarray, protocol: str) -> dict[str, float]:
    stages = Stages()
    cmiknn.shared_null.cache_clear()
    with ExitStack() as patches:
        for owner, name, stage in [
            (Rows, "variable", "Ranking features and predictions"),
            (nulls.ShuffleNull, "draws", "Shared nulls, nearly all CMIknn's"),
            (analysis, "assemble", "Verdicts and notes"),
        ]:
            patches.enter_context(patch.object(owner, name, stages.timed(stage, getattr(owner, name))))
        effects = stages.timed_twice("Effects and their intervals", grid.effect_estimator)
        patches.enter_context(patch.object(grid, "effect_estimator", effects))
        for test in (chsic, rcot, cmiknn):
            timed = stages.timed_twice(test.TITLE, getattr(test, protocol))
            patches.enter_context(patch.object(test, protocol, timed))
        stages.timed(REST, ft.feature_usage)(x, predictions, y, protocol=protocol, n_jobs=1)
    return stages.seconds


def time_by_stage(x: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> str:
    columns = []
    for protocol in PROTOCOLS:
        runs = [stage_seconds(x, predictions, y, protocol) for _ in range(3)]
        columns.append(sorted(runs, key=lambda run: sum(run.values()))[1])
    rows = [
        [stage, *(f"{duration(run[stage])} ({run[stage] / sum(run.values()):.0%})" for run in columns)]
        for stage in sorted(columns[0], key=columns[0].__getitem__, reverse=True)
    ]
    return table(
        "Where the toy grid's time goes, on one thread", ["Stage", "Default", "Paper's protocol"], rows
    )


def products_against_peak(x: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> str:
    """The peak is the best of some products of two 2,000 x 2,000 matrices, in the same precision."""
    rng, rows, features = np.random.default_rng(0), len(y) // 2, x.shape[1]

    def rate(product: Callable[..., Any], left: int, inner: int, right: int, dtype: type) -> float:
        a, b = rng.random((left, inner)).astype(dtype), rng.random((inner, right)).astype(dtype)
        b = np.ascontiguousarray(b.T) if product is not np.matmul else b
        return (
            2 * left * inner * right / min(median_seconds(partial(product, a, b), 3) for _ in range(3)) / 1e9
        )

    with patch.object(chsic, "_accumulate", wraps=chsic._accumulate) as accumulate:
        ft.feature_usage(x, predictions[10], y, tests=["chsic"], protocol="paper")
    left, right = accumulate.call_args_list[2].args[0].shape  # the first batch of shuffles
    summary = (
        familywise.COMPONENTS * min(features, familywise.CACHED_FEATURES),
        rows,
        familywise.COMPONENTS * 100,
    )
    by_class = partial(class_products, bounds=np.array([0, rows]))
    with single_threaded_blas():
        single, double = (rate(np.matmul, 2000, 2000, 2000, dtype) for dtype in (np.float32, np.float64))
        products = {
            "Default kernel tests, summed in double precision": (by_class, (7 * features, rows, 7), double),
            "The paper's cHSIC, 50 shuffles at once": (np.matmul, (left, rows, right), single),
            "`summary()`, 100 shuffles at once": (np.matmul, summary, single),
        }
        lines = []
        for name, (product, shape, peak) in products.items():
            reached = rate(product, *shape, np.float32)
            sizes = " x ".join(f"{size:,}" for size in shape)
            lines.append([name, sizes, f"{reached:.0f}", f"{peak:.0f}", f"{reached / peak:.0%}"])
    header = ["Product, for one class", "Shape", "GFLOP/s", "Measured peak", "Share"]
    return table("Matrix products against the peak of one thread", header, lines)
