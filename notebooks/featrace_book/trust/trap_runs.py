"""How often each trap misleads, with and without its remedy, over many seeded studies."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from featrace.independence.settings import stream
from featrace.jobs import run_resumable
from featrace.usage.analysis import feature_usage
from featrace.usage.notes import NoteKind
from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT, vote_pvalues
from featrace_book.recording import Recipe, obtain
from featrace_book.trust import traps

STUDIES_PER_JOB = 10

Analyse = Callable[..., Usage]


class Trial(NamedTuple):
    """Whether one study misleads as it stands and with the remedy, and whether a real finding stays."""

    misled: bool
    misled_with_remedy: bool
    real_found: bool


def trap_run(*, studies: int, alpha: float, seed: int, reuse: bool = True) -> xr.Dataset:
    """Run every trap ``studies`` times, or load the recorded run. Its variables are those of a trial."""
    if studies < 1:
        raise ValueError(f"studies must be 1 or more, not {studies}.")
    return obtain(TRAPS, {"studies": studies, "alpha": alpha, "seed": seed}, reuse=reuse)


def _found(usage: Usage, feature: str) -> bool:
    return bool((usage.data["verdict"].sel(feature=feature) == DEPENDENT).any())


def _many_cells(rng: np.random.Generator, analyse: Analyse) -> Trial:
    usage = analyse(*traps.many_cells(rng))
    overall = usage.summary().set_index("feature")["verdict"] == DEPENDENT
    noise = overall.index.drop("used")
    return Trial(any(_found(usage, name) for name in noise), overall[noise].any(), overall["used"])


def _patients(rng: np.random.Generator, analyse: Analyse) -> Trial:
    study, ids = traps.patients(rng)
    return _before_and_after(analyse(*study), analyse(*study, groups=ids))


def _proxies(rng: np.random.Generator, analyse: Analyse) -> Trial:
    table, *rest = traps.proxies(rng)
    inputs = traps.DIABETES_INPUTS
    proxy, real = str(rng.choice(table.columns.drop(inputs))), str(rng.choice(inputs))

    def found(name: str, given: list[str]) -> bool:
        return _found(analyse(table[[name, *given]], *rest, given=given, task="regression"), name)

    return Trial(found(proxy, []), found(proxy, inputs), found(real, [n for n in inputs if n != real]))


def _untrained(rng: np.random.Generator, analyse: Analyse) -> Trial:
    rates = traps.STALLED, traps.LEARNING
    stalled, learning = (analyse(*traps.ink_network(rng, rate)).to_frame() for rate in rates)

    def grew(cells: pd.DataFrame) -> bool:
        return cells["effect_low"].iloc[-1] > cells["effect_high"].iloc[0]

    return Trial(stalled["verdict"].iloc[-1] == DEPENDENT, grew(stalled), grew(learning))


def _noted(
    make: Callable[..., traps.Arguments], kind: NoteKind, rng: np.random.Generator, analyse: Analyse
) -> Trial:
    """Where no cure exists, a study misleads unless one of its notes names the feature."""
    usage = analyse(*make(rng))

    def unwarned(name: str) -> bool:
        return _found(usage, name) and not any(
            note.kind == kind and name in note.features for note in usage.notes
        )

    return Trial(_found(usage, "unused"), unwarned("unused"), unwarned("used"))


def _saturation(rng: np.random.Generator, analyse: Analyse) -> Trial:
    """To mislead here is to fail to rank the strong feature above the weak one."""
    usage = analyse(*traps.two_strengths(rng))
    weak, strong = vote_pvalues(usage.data["pvalue"].values, usage.options)[0]
    smaller, larger = usage.data["effect"].values[0]
    return Trial(strong >= weak, larger <= smaller, _found(usage, "weak") and _found(usage, "strong"))


def _binned(rng: np.random.Generator, analyse: Analyse) -> Trial:
    features, predictions, label = traps.continuous_label(rng)
    quartiles = pd.qcut(label, 4, labels=False)
    return _before_and_after(analyse(features, predictions, quartiles), analyse(features, predictions, label))


def _before_and_after(plain: Usage, repaired: Usage) -> Trial:
    return Trial(_found(plain, "unused"), _found(repaired, "unused"), _found(repaired, "used"))


TRIALS: dict[str, Callable[[np.random.Generator, Analyse], Trial]] = {
    "many features and steps": _many_cells,
    "several images a patient": _patients,
    "proxies": _proxies,
    "untrained networks": _untrained,
    "wrong labels": partial(_noted, traps.wrong_labels, "tells the label"),
    "causes of the label": partial(_noted, traps.label_causes, "only given the label"),
    "p-values at their floor": _saturation,
    "a binned label": _binned,
}


def _measure(workspace: Path, studies: int, alpha: float, seed: int) -> xr.Dataset:
    jobs = {
        f"{trap} {start}": partial(_run, trap, range(studies)[start : start + STUDIES_PER_JOB], alpha, seed)
        for trap in TRIALS
        for start in range(0, studies, STUDIES_PER_JOB)
    }
    results = run_resumable(jobs, workspace, "Simulating traps").values()
    trials = np.array([trial for result in results for trial in result["trials"]], np.int8)
    by_field = trials.T.reshape(len(Trial._fields), len(TRIALS), studies)
    return xr.Dataset(
        {field: (("trap", "study"), values) for field, values in zip(Trial._fields, by_field, strict=True)},
        coords={"trap": list(TRIALS)},
        attrs={
            "seconds": sum(result["seconds"] for result in results),
            "data": "simulated, and scikit-learn's diabetes table and digits; the time is processor time",
        },
    )


def _run(trap: str, studies: range, alpha: float, seed: int) -> dict[str, Any]:
    started, analyse = time.process_time(), partial(feature_usage, alpha=alpha, seed=seed, n_jobs=1)
    trials = [list(map(bool, TRIALS[trap](stream(seed, trap, study), analyse))) for study in studies]
    return {"trials": trials, "seconds": time.process_time() - started}


TRAPS = Recipe("calibration-traps", 1, _measure, lambda: None)
