"""Recorded p-values of featrace and of causal-learn's tests on the hard cases, and their rates."""

import hashlib
import time
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from featrace.base.arguments import stream
from featrace.base.extras import require
from featrace.base.machine import single_threaded_blas
from featrace.inputs.study import REVISION
from featrace.usage.verdicts import vote_pvalues
from featrace_book.jobs import run_resumable
from featrace_book.recording import Recipe, entry_of, obtain, tables_of
from featrace_book.trust import methods
from featrace_book.trust.hard_cases import CASES, IDLE, IMPERFECT, ON_PRICES, Drawn, diamonds_file

TITLES = {"featrace": "featrace", "rcot": "causal-learn RCoT", "kci": "causal-learn KCI"}
FEW_ALARMS = 0.03
KCI_ROWS, KCI_FEATURES = 300, (0, 1, 2, IDLE)  # its time grows with the cube of the rows


def hard_runs(
    peers: Sequence[str], *, draws: int, seed: int, reuse: bool = True, on_prices: bool = False
) -> list[xr.Dataset]:
    """Runs for featrace, and for each of the ``peers`` that can take these cases."""
    if draws < 1:
        raise ValueError(f"case_draws must be 1 or more, not {draws}.")
    # A new revision of featrace's tests does not outdate the peers' runs.
    own = {"method": "featrace", "draws": draws, "seed": seed, "revision": REVISION}
    others = [{"method": name, "draws": draws, "seed": seed} for name in TITLES if name in peers]
    return [
        obtain(recipe, parameters, reuse=reuse)
        for recipe in ([PRICES] if on_prices else [BUNDLED, CONDITIONING])
        for parameters in [own, *others]
        if not (recipe is CONDITIONING and parameters["method"] == "kci")  # they have too many rows for it
    ]


def hard_rates(runs: Sequence[xr.Dataset], alpha: float) -> pd.DataFrame:
    """A row per case, with each method's false alarms and power. An untestable feature is not flagged."""
    cells = tables_of(*runs)["cells"]
    cells = cells.assign(found=cells["pvalue"] < alpha, rate=np.where(cells["tied"], "power", "false alarms"))
    rates = cells.pivot_table("found", "case", ["rate", "method"], sort=False)
    return rates[["false alarms", "power"]].rename(columns=TITLES).rename_axis(columns=[None, None])


def on_hard_cases(rates: pd.DataFrame) -> str:
    """How many cases each method gets through, from :func:`hard_rates`."""
    alarms = rates["false alarms"]
    lines = []
    for method in alarms:
        own = alarms[method].dropna()
        worst = f"Its highest rate is {own.max():.1%}, for *{own.idxmax()}*."
        held = f"**{(own <= FEW_ALARMS).sum()} of {len(own)}**"
        lines.append(f"- {method} has at most {FEW_ALARMS:.0%} false alarms in {held} cases. {worst}")
    return "\n".join(lines)


def _measure(
    cases: dict[str, Any], workspace: Path, method: str, draws: int, seed: int, **_: int
) -> xr.Dataset:
    if method != "featrace":
        require("bench", f"Running the peer {method}")
    jobs = {case: partial(_run, case, method, draws, seed) for case in cases}
    results = run_resumable(jobs, workspace, f"Hard cases for {method}")
    rows = [(case, method, *cell) for case, result in results.items() for cell in result["cells"]]
    source = "ggplot2's diamonds" if cases is ON_PRICES else "scikit-learn's breast-cancer table and digits"
    return entry_of({"cells": pd.DataFrame(rows, columns=["case", "method", "tied", "pvalue"])}).assign_attrs(
        seconds=sum(result["seconds"] for result in results.values()),
        data=f"simulated features on {source}; the time is processor time",
    )


def _run(case: str, method: str, draws: int, seed: int) -> dict[str, Any]:
    started, cells = time.process_time(), []
    for draw in range(draws):
        drawn = (CASES | IMPERFECT | ON_PRICES)[case](stream(seed, case, draw))
        if method == "featrace":
            usage = drawn.usage(seed=draw // 10, n_jobs=1)
            pvalues = dict(enumerate(vote_pvalues(usage.data["pvalue"].values, usage.options)[0]))
        else:
            pvalues = _of_peer(method, drawn, draw)
        cells += [(index >= IDLE, float(pvalue)) for index, pvalue in pvalues.items()]
    return {"cells": cells, "seconds": time.process_time() - started}


def _of_peer(method: str, drawn: Drawn, seed: int) -> dict[int, float]:
    """It gets every output at once, classes and sites as indicator columns, and no word of groups.

    It cannot take missing values, so it gets the rows in which the feature is known.
    """
    if method == "kci" and len(drawn.labels) > KCI_ROWS:
        return {}
    n, given = len(drawn.labels), [*np.atleast_2d(drawn.labels.T), *drawn.given.values()]
    conditions = np.hstack([methods.as_columns(values) for values in given])
    chosen = [i for i in range(len(drawn.features)) if method != "kci" or i in KCI_FEATURES]
    test = {"kci": methods.kci_of_columns, "rcot": methods.rcot_of_columns}[method]
    outputs, known = drawn.predictions.reshape(n, -1), ~np.isnan(drawn.features)
    with single_threaded_blas(), warnings.catch_warnings(action="ignore"):
        return {
            i: test(drawn.features[i, known[i], None], outputs[known[i]], conditions[known[i]], seed)
            for i in chosen
        }


def _of_diamonds() -> str | None:
    path = diamonds_file()
    return (
        hashlib.sha256(pd.read_csv(path)["price"].to_numpy(float).tobytes()).hexdigest()[:16]
        if path.exists()
        else None
    )


BUNDLED = Recipe("calibration-hard", 1, partial(_measure, CASES), lambda: None)
CONDITIONING = Recipe("calibration-conditioning", 1, partial(_measure, IMPERFECT), lambda: None)
PRICES = Recipe("calibration-prices", 1, partial(_measure, ON_PRICES), _of_diamonds)
