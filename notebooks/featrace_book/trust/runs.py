"""Recorded p-values of one method on many draws of every scenario."""

import math
import time
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from featrace.base.arguments import check_choice
from featrace.base.extras import require
from featrace.base.machine import single_threaded_blas
from featrace.inputs.study import REVISION
from featrace_book.jobs import run_resumable
from featrace_book.recording import Recipe, obtain
from featrace_book.trust.methods import METHODS, PEER_SHUFFLES, PEERS
from featrace_book.trust.problems import SCENARIOS, SHAPES, null_of, simulate

STRENGTHS = (0.6, 1.0, 1.4)
DRAWS_PER_JOB = 20
FEWEST_ROWS = 160  # forty classes of four
PACKAGES = {
    "kci": "causal-learn",
    "rcot": "causal-learn",
    "tigramite": "tigramite",
    "mlconfound": "mlconfound",
}


def calibration_run(
    method: str, *, rows: int, null_draws: int, power_draws: int, alpha: float, seed: int, reuse: bool = True
) -> xr.Dataset:
    """Run a protocol or a peer on every scenario, or load the recorded run.

    ``pvalue`` is (case, test), and each case has a ``scenario``, a ``strength`` and a ``draw``. All methods
    see the same data in a draw. Slow peers get the first few draws only, and one strength under the harder
    conditions.
    """
    check_choice("method", method, METHODS)
    if rows < FEWEST_ROWS:
        raise ValueError(
            f"rows must be {FEWEST_ROWS} or more, so that forty classes can be tested, not {rows}."
        )
    if min(null_draws, power_draws) < 1:
        raise ValueError(f"null_draws and power_draws must be 1 or more, not {null_draws} and {power_draws}.")
    if not 1 / (1 + PEER_SHUFFLES) < alpha < 1:
        raise ValueError(f"alpha must lie between 1/{1 + PEER_SHUFFLES} and 1, not at {alpha}.")
    sizes = {"rows": rows, "null_draws": null_draws, "power_draws": power_draws}
    # A new revision of featrace's tests outdates neither the peers' runs nor those of the paper's protocol.
    revision = {"revision": REVISION} if method == "robust" else {}
    return obtain(
        CALIBRATION, {"method": method, **sizes, "alpha": alpha, "seed": seed, **revision}, reuse=reuse
    )


def _measure(
    workspace: Path,
    method: str,
    rows: int,
    null_draws: int,
    power_draws: int,
    alpha: float,
    seed: int,
    **_: int,
) -> xr.Dataset:
    if method in PEERS:
        require("bench", f"Running the peer {method}")
    wanted = {(null_of(name), 0.0): null_draws for name in SCENARIOS}
    for name in SCENARIOS:
        strengths = (1.0,) if METHODS[method].slow and name not in SHAPES else STRENGTHS
        wanted |= {(name, strength): power_draws for strength in strengths}
    parts = []
    for (name, strength), draws in wanted.items():
        # A peer's cost grows much faster than the rows do.
        share = METHODS[method].share / (int(max(SCENARIOS[name].rows, 1)) if method in PEERS else 1)
        count = math.ceil(draws * share)
        starts = range(0, count, DRAWS_PER_JOB)
        parts += [(name, strength, range(start, min(start + DRAWS_PER_JOB, count))) for start in starts]
    jobs = {
        f"{name.replace('/', '-')} {strength} {draws.start}-{draws.stop}": partial(
            _run, method, name, strength, draws, alpha, rows=rows, seed=seed
        )
        for name, strength, draws in parts
    }
    results = run_resumable(jobs, workspace, f"Simulating {method}").values()
    names, strengths, numbers = zip(
        *((name, strength, d) for name, strength, ds in parts for d in ds), strict=True
    )
    peer = f", tested by {PACKAGES[method]} {metadata.version(PACKAGES[method])}" if method in PEERS else ""
    return xr.Dataset(
        {
            "pvalue": (("case", "test"), np.array([p for r in results for p in r["pvalues"]], np.float32)),
            "scenario": ("case", np.array([list(SCENARIOS).index(name) for name in names], np.int8)),
            "strength": ("case", np.array(strengths)),
            "draw": ("case", np.array(numbers, np.int32)),
        },
        coords={"test": list(METHODS[method].tests), "scenario_name": list(SCENARIOS)},
        attrs={
            "seconds": sum(result["seconds"] for result in results),
            "data": f"simulated{peer}; the time is processor time",
        },
    )


def _run(
    method: str, name: str, strength: float, draws: Sequence[int], alpha: float, **options: int
) -> dict[str, Any]:
    started, pvalues = time.process_time(), []
    with single_threaded_blas(), warnings.catch_warnings():
        if method in PEERS:
            warnings.simplefilter("ignore")  # such as a fit that does not converge, thousands of times
        for draw in draws:
            problem = simulate(name, strength, draw=draw, **options)
            pvalues.append(METHODS[method].pvalues(problem, draw, alpha).tolist())
    return {"pvalues": pvalues, "seconds": time.process_time() - started}


CALIBRATION = Recipe("calibration-rates", 1, _measure, lambda: None)
