"""How often each trap misleads, with and without its remedy, over many seeded studies.

The notebook's ``draw_study`` makes each study's data. A trial here makes the wrong call and the repair on it.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from featrace.base.arguments import stream
from featrace.usage.analysis import feature_usage
from featrace.usage.notes import NoteKind
from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT, vote_pvalues
from featrace_book.jobs import run_resumable
from featrace_book.recording import Recipe, obtain
from featrace_book.shown_code import Function

STUDIES_PER_JOB = 10

Analyse = Callable[..., Usage]
Drawn = Sequence[Any]  # what ``draw_study`` returns for one trap


class Trial(NamedTuple):
    """Whether one study misleads as it stands and with the remedy, and whether a real finding stays."""

    misled: bool
    misled_with_remedy: bool
    real_found: bool


def trap_run(
    *, studies: int, alpha: float, seed: int, reuse: bool = True, draw_study: Function | None = None
) -> xr.Dataset:
    """Run every trap ``studies`` times, or load the recorded run. Its variables are those of a trial.

    ``draw_study(trap, rng)`` is a notebook's own version of the book's function of that name.
    """
    if studies < 1:
        raise ValueError(f"studies must be 1 or more, not {studies}.")
    return obtain(TRAPS.using(draw_study), {"studies": studies, "alpha": alpha, "seed": seed}, reuse=reuse)


def _found(usage: Usage, feature: str) -> bool:
    return bool((usage.data["verdict"].sel(feature=feature) == DEPENDENT).any())


def _many_cells(study: Drawn, rng: np.random.Generator, analyse: Analyse) -> Trial:
    usage = analyse(*study)
    overall = usage.summary().set_index("feature")["verdict"] == DEPENDENT
    noise = overall.index.drop("used")
    return Trial(any(_found(usage, name) for name in noise), overall[noise].any(), overall["used"])


def _patients(study: Drawn, rng: np.random.Generator, analyse: Analyse) -> Trial:
    *arguments, patient = study
    return _before_and_after(analyse(*arguments), analyse(*arguments, groups=patient))


def _proxies(study: Drawn, rng: np.random.Generator, analyse: Analyse) -> Trial:
    table, *rest, inputs = study
    proxy, real = str(rng.choice(table.columns.drop(inputs))), str(rng.choice(inputs))

    def found(name: str, given: list[str]) -> bool:
        return _found(analyse(table[[name, *given]], *rest, given=given, task="regression"), name)

    return Trial(found(proxy, []), found(proxy, inputs), found(real, [n for n in inputs if n != real]))


def _untrained(study: Drawn, rng: np.random.Generator, analyse: Analyse) -> Trial:
    stalled, learning = (analyse(*network).to_frame() for network in study)

    def grew(cells: pd.DataFrame) -> bool:
        return cells["effect_low"].iloc[-1] > cells["effect_high"].iloc[0]

    return Trial(stalled["verdict"].iloc[-1] == DEPENDENT, grew(stalled), grew(learning))


def _noted(kind: NoteKind, study: Drawn, rng: np.random.Generator, analyse: Analyse) -> Trial:
    """Where no cure exists, a study misleads unless one of its notes names the feature."""
    usage = analyse(*study)

    def unwarned(name: str) -> bool:
        return _found(usage, name) and not any(
            note.kind == kind and name in note.features for note in usage.notes
        )

    return Trial(_found(usage, "unused"), unwarned("unused"), unwarned("used"))


def _saturation(study: Drawn, rng: np.random.Generator, analyse: Analyse) -> Trial:
    """To mislead here is to fail to rank the strong feature above the weak one."""
    usage = analyse(*study)
    weak, strong = vote_pvalues(usage.data["pvalue"].values, usage.options)[0]
    smaller, larger = usage.data["effect"].values[0]
    return Trial(strong >= weak, larger <= smaller, _found(usage, "weak") and _found(usage, "strong"))


def _before_and_after(plain: Usage, repaired: Usage) -> Trial:
    return Trial(_found(plain, "unused"), _found(repaired, "unused"), _found(repaired, "used"))


TRIALS: dict[str, Callable[[Drawn, np.random.Generator, Analyse], Trial]] = {
    "many features and steps": _many_cells,
    "several images a patient": _patients,
    "proxies": _proxies,
    "untrained networks": _untrained,
    "wrong labels": partial(_noted, "tells the label"),
    "causes of the label": partial(_noted, "only given the label"),
    "p-values at their floor": _saturation,
}


def _measure(workspace: Path, draw_study: Function, studies: int, alpha: float, seed: int) -> xr.Dataset:
    jobs = {
        f"{trap} {start}": partial(
            _run, draw_study, trap, range(studies)[start : start + STUDIES_PER_JOB], alpha, seed
        )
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


def _run(draw_study: Function, trap: str, studies: range, alpha: float, seed: int) -> dict[str, Any]:
    started, analyse = time.process_time(), partial(feature_usage, alpha=alpha, seed=seed, n_jobs=1)
    generators = (stream(seed, trap, study) for study in studies)
    trials = [list(map(bool, TRIALS[trap](draw_study(trap, rng), rng, analyse))) for rng in generators]
    return {"trials": trials, "seconds": time.process_time() - started}


TRAPS = Recipe("calibration-traps", 3, _measure, lambda: None, ("trust", "draw_study"))
