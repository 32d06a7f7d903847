"""Whether two runs, or two sets of runs, differ in their effects."""

import hashlib
from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from featrace.independence.grid import Grid
from featrace.independence.machine import single_threaded_blas
from featrace.independence.settings import check_seed, stream
from featrace.independence.strata import independent_rows
from featrace.inputs.study import Study
from featrace.messages import with_progress
from featrace.typing import (
    FilePath,
    Name,
    Step,
)
from featrace.usage.result import Usage
from featrace.usage.tracker import Tracker, load

SPLITS = 40
Run = tuple[Study, np.ndarray]  # with the scores of the step to compare


Runs = Usage | Tracker | FilePath | Sequence[Usage | Tracker | FilePath]


def compare(runs_a: Runs, runs_b: Runs, *, step: Step | None = None, seed: int = 0) -> pd.DataFrame:
    """The difference in effect per feature, a minus b, with a 95% interval.

    The interval covers the draw of the rows, on which the runs are paired: it comes from how the difference
    varies between random halves of them. Where a side has several runs (seeds), it covers their spread too,
    by Welch's t; a single run on the other side is taken to vary as much. With one run a side, the result
    speaks of those two models only, and not of the way they were trained.

    Parameters
    ----------
    runs_a, runs_b : a result, a tracker or a path, or a list of them
        All on the same rows, with their inputs. Features that all runs have are compared.
    step : optional
        The step to compare. The default is each run's last.

    Returns
    -------
    DataFrame
        A row per feature, with ``effect_a``, ``effect_b``, ``difference``, ``low``, ``high``, and
        ``differs``, which says whether the interval leaves out 0. It is not corrected for the number of
        features.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> labels, (size, noise) = np.arange(200) % 2, np.random.default_rng(0).normal(size=(2, 200))
    >>> before, after = (ft.feature_usage({"size": size}, labels + x, labels) for x in (size, noise))
    >>> ft.compare(before, after)["differs"].tolist()
    [True]
    """
    a, b = _read_side(runs_a, step, "runs_a"), _read_side(runs_b, step, "runs_b")
    runs, study = a + b, a[0][0]
    names = _common_features([other for other, _ in runs])
    contrast = np.r_[np.full(len(a), 1 / len(a)), np.full(len(b), -1 / len(b))]
    rng = stream(check_seed(seed), "halves")
    rows = np.flatnonzero(independent_rows(study.conditions, study.options.seed))
    classes = study.conditions.classes
    alike = [_fingerprint(other) for other, _ in runs]
    with single_threaded_blas():
        effects = _effects(runs, alike, names, np.arange(study.n))
        deviations = []
        for _ in with_progress(range(SPLITS), "Comparing"):
            dealt = rows[np.lexsort((rng.random(len(rows)), classes[rows]))]
            first, second = (_effects(runs, alike, names, dealt[i::2]) for i in (0, 1))
            # Half the gap between two halves varies as much as an estimate from all rows does.
            deviations.append(contrast @ (first - second) / 2)
    parts = [
        (_row_variance(np.array(deviations)), SPLITS),
        *_seed_variances(effects[: len(a)], effects[len(a) :]),
    ]
    variance = sum(part for part, _ in parts)
    noise = sum(part**2 / freedom for part, freedom in parts)
    reach = np.sqrt(variance) * stdtrit(np.maximum(variance**2 / np.maximum(noise, 1e-300), 1), 0.975)
    effect_a, effect_b = effects[: len(a)].mean(axis=0), effects[len(a) :].mean(axis=0)
    difference = effect_a - effect_b
    return pd.DataFrame(
        {
            "feature": names,
            "effect_a": effect_a,
            "effect_b": effect_b,
            "difference": difference,
            "low": np.maximum(difference - reach, -1),
            "high": np.minimum(difference + reach, 1),
            "differs": np.abs(difference) > reach + 1e-12,
        }
    )


def _read_side(runs: Runs, step: Step | None, argument: str) -> list[Run]:
    side = []
    for run in runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]:
        if isinstance(run, str | PathLike):
            run = load(run)
        usage = run.usage() if isinstance(run, Tracker) else run
        if not isinstance(usage, Usage):
            raise ValueError(f"{argument} must hold results, trackers or paths, not {type(run).__name__}.")
        side.append(usage.inputs_at(step, f"compare ({argument})"))
    if not side:
        raise ValueError(f"{argument} holds no run.")
    return side


def _common_features(studies: list[Study]) -> list[Name]:
    first = studies[0]
    for study in studies[1:]:
        if not np.array_equal(study.label.values, first.label.values):
            raise ValueError(
                f"runs_a and runs_b must be on the same rows in the same order, but their labels differ "
                f"({first.n} and {study.n} rows)."
            )
        groups = [np.zeros(0) if s.groups is None else s.groups.values for s in (first, study)]
        if not np.array_equal(groups[0], groups[1], equal_nan=True):
            raise ValueError("runs_a and runs_b must have the same groups.")
    names = [name for name in first.features if all(name in study.features for study in studies)]
    if not names:
        raise ValueError("runs_a and runs_b have no feature in common.")
    return names


def _fingerprint(study: Study) -> bytes:
    """Equal for runs whose features can be ranked once for all."""
    digest = hashlib.sha256(repr([list(study.features), list(study.given), study.options.seed]).encode())
    for column in [*study.features.values(), *study.given.values()]:
        digest.update(bytes([column.categorical]) + column.values.tobytes())
    return digest.digest()


def _effects(runs: list[Run], alike: list[bytes], names: list[Name], rows: np.ndarray) -> np.ndarray:
    """(runs, features) on some rows."""
    grids: dict[bytes, Grid] = {}
    effects = []
    for (study, scores), key in zip(runs, alike, strict=True):
        if key not in grids:
            grids[key] = study.effects_only(rows).grid()
        by_name = dict(zip(study.features, grids[key].evaluate_all(scores[rows]).effect[:, 0], strict=True))
        effects.append([by_name[name] for name in names])
    return np.array(effects)


def _row_variance(deviations: np.ndarray) -> np.ndarray:
    """Where the halves are mostly too small to have an effect, nothing is known, and the variance is huge."""
    known = np.isfinite(deviations).sum(axis=0)
    return np.where(known >= SPLITS / 2, np.nansum(deviations**2, axis=0) / np.maximum(known, 1), 4.0)


def _seed_variances(a: np.ndarray, b: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """What the choice of seeds adds to the variance, each part with its degrees of freedom."""
    several = [side for side in (a, b) if len(side) > 1]
    borrowed = 2 - len(several)
    return [(side.var(axis=0, ddof=1) * (1 / len(side) + borrowed), len(side) - 1) for side in several]
