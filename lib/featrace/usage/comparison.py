"""Whether two runs, or two sets of runs, differ in their effects and their costs."""

import hashlib
from collections.abc import Sequence
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from featrace.costs.answers import Answers, NoMetricError
from featrace.costs.estimate import Estimate
from featrace.costs.metrics import LOSSES, metric_for, why_unknown
from featrace.costs.pricing import Pricing
from featrace.costs.result import Reliance
from featrace.independence.grid import Grid
from featrace.independence.machine import single_threaded_blas
from featrace.independence.settings import check_seed, stream
from featrace.independence.strata import independent_rows
from featrace.inputs.predictions import step_place
from featrace.inputs.study import Study
from featrace.messages import with_progress
from featrace.typing import FilePath, Metric, Name, Step
from featrace.usage import dataset
from featrace.usage.result import Usage
from featrace.usage.tracker import Tracker, load

SPLITS = 40
OF_COST = ("score_a", "score_b", "cost_a", "cost_b", "cost_difference", "cost_low", "cost_high")

Source = Usage | Reliance | Tracker | FilePath


class Run(NamedTuple):
    """``place`` is where the step to compare stands, and ``alike`` is equal where the features are."""

    result: Usage | Reliance
    study: Study
    scores: np.ndarray
    place: int
    alike: bytes


def compare(
    runs_a: Source | Sequence[Source],
    runs_b: Source | Sequence[Source],
    *,
    step: Step | None = None,
    seed: int = 0,
    metric: Metric | None = None,
) -> pd.DataFrame:
    """The differences in effect and in cost per feature, a minus b, with 95% intervals.

    An interval covers the draw of the rows, on which the runs are paired. For the effect it comes from how
    the difference varies between random halves of them. Where a side has several runs (seeds), it covers
    their spread too, by Welch's t; a single run on the other side is taken to vary as much. With one run a
    side, the result speaks of those two models only, and not of the way they were trained.

    Parameters
    ----------
    runs_a, runs_b : a result, a tracker or a path, or a list of them
        From :func:`feature_usage` or :func:`reliance`, all on the same rows, with their inputs. Features that
        all runs have are compared.
    step : optional
        The step to compare. The default is each run's last.
    metric : optional
        Of the costs, as for :func:`reliance`. The default is that of the first run, if it has one.

    Returns
    -------
    DataFrame
        A row per feature, with ``effect_a``, ``effect_b``, ``difference``, ``low``, ``high``, and
        ``differs``, which says whether the interval leaves out 0. It is not corrected for the number of
        features. The metric now is ``score_a`` and ``score_b``. The costs have ``cost_a``, ``cost_b``,
        ``cost_difference``, ``cost_low``, ``cost_high`` and ``cost_differs``, or else a ``cost_reason``.

    Examples
    --------
    One model reads ``size``, which goes with the label, and the other is as good without it:

    >>> import numpy as np, featrace as ft
    >>> labels = np.arange(1000) % 2
    >>> size, other = 2 * labels - 1 + 1.5 * np.random.default_rng(0).normal(size=(2, 1000))
    >>> before, after = (ft.feature_usage({"size": size}, logits, labels) for logits in (size, other))
    >>> ft.compare(before, after)[["feature", "differs", "cost_differs"]]
      feature  differs  cost_differs
    0    size     True          True
    """
    a, b = _read_side(runs_a, step, "runs_a"), _read_side(runs_b, step, "runs_b")
    names = _common_features([run.study for run in a + b])
    metric = metric_for(
        metric or getattr(a[0].result, "metric", None), regression=not a[0].study.label.categorical
    )
    with single_threaded_blas():
        effects = _effect_columns(a + b, len(a), names, check_seed(seed))
        table = pd.DataFrame({"feature": names, **effects, **_cost_columns(a + b, len(a), names, metric)})
    table.attrs["metric"] = metric
    return table


def _effect_columns(runs: list[Run], in_a: int, names: list[Name], seed: int) -> dict[str, np.ndarray]:
    study, rng, contrast = runs[0].study, stream(seed, "halves"), _contrast(len(runs), in_a)
    rows = np.flatnonzero(independent_rows(study.conditions, study.options.seed))
    effects, deviations = _effects(runs, names, np.arange(study.n)), []
    for _ in with_progress(range(SPLITS), "Comparing"):
        dealt = rows[np.lexsort((rng.random(len(rows)), study.conditions.classes[rows]))]
        first, second = (_effects(runs, names, dealt[i::2]) for i in (0, 1))
        # Half the gap between two halves varies as much as an estimate from all rows does.
        deviations.append(contrast @ (first - second) / 2)
    reach = _reach((_row_variance(np.array(deviations)), SPLITS), effects[:in_a], effects[in_a:])
    effect_a, effect_b = effects[:in_a].mean(axis=0), effects[in_a:].mean(axis=0)
    difference = effect_a - effect_b
    return {
        "effect_a": effect_a,
        "effect_b": effect_b,
        "difference": difference,
        "low": np.maximum(difference - reach, -1),
        "high": np.minimum(difference + reach, 1),
        "differs": np.abs(difference) > reach + 1e-12,
    }


def _cost_columns(runs: list[Run], in_a: int, names: list[Name], metric: Metric) -> dict[str, np.ndarray]:
    """Each row's influence on the difference is the difference of its influences on the runs."""
    sign, contrast = -1 if metric in LOSSES else 1, _contrast(len(runs), in_a)
    scores, costs = np.full((2, len(runs), len(names)), np.nan)
    unseen, reasons = np.zeros(len(names)), np.full(len(names), "", object)
    pricings = {run.alike: Pricing(run.study) for run in runs}
    units = pricings[runs[0].alike].target.units.max() + 1
    influence, column = np.zeros((len(names), units)), {name: at for at, name in enumerate(names)}
    for index, run in enumerate(runs):
        pricing = pricings[run.alike]
        estimates, problem = _estimates(run, pricing, metric)
        for name, at in column.items():
            priced = pricing.priced[name]
            if name in estimates and priced.weights:
                result = estimates[name]
                scores[index] = result.now[0]
                costs[index, at] = (
                    sign * (result.now - result.then)[0] if priced.weights.answerable else np.nan
                )
                influence[at] += contrast[index] * result.influence[:, 0]
                in_holes = (result.most - result.least)[0] ** 2 / 12  # as if anywhere between the bounds
                unseen[at] += abs(contrast[index]) * (result.unseen[0] + in_holes)
            reasons[at] = problem or reasons[at] or priced.reason
    reach = _reach(((influence**2).sum(axis=1) + unseen, max(units - 1, 1)), costs[:in_a], costs[in_a:])
    sides = [part.mean(axis=0) for values in (scores, costs) for part in (values[:in_a], values[in_a:])]
    difference = sides[2] - sides[3]
    return {
        **dict(zip(OF_COST, [*sides, difference, difference - reach, difference + reach], strict=True)),
        "cost_differs": np.abs(difference) > reach + 1e-12,
        "cost_reason": reasons,
    }


def _estimates(run: Run, pricing: Pricing, metric: Metric) -> tuple[dict[Name, Estimate], str]:
    """Or why there are none: effects can be compared even where the predictions give no metric."""
    try:
        answers: Answers = (
            run.result.answers if isinstance(run.result, Reliance) else dataset.answers_of(run.result.data)
        )
        if problem := why_unknown(metric, answers, run.place):
            return {}, problem
        return {name: each for name, _, each in pricing.estimates(metric, answers, np.array([run.place]))}, ""
    except NoMetricError as error:
        return {}, str(error)


def _contrast(runs: int, in_a: int) -> np.ndarray:
    return np.r_[np.full(in_a, 1 / in_a), np.full(runs - in_a, -1 / (runs - in_a))]


def _reach(of_rows: tuple[np.ndarray, int], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Half the interval, from the rows' variance with its degrees of freedom, and each side's (runs,
    features).
    """
    parts = [of_rows, *_seed_variances(a, b)]
    variance = sum(part for part, _ in parts)
    noise = sum(part**2 / freedom for part, freedom in parts)
    return np.sqrt(variance) * stdtrit(np.maximum(variance**2 / np.maximum(noise, 1e-300), 1), 0.975)


def _read_side(sources: Source | Sequence[Source], step: Step | None, argument: str) -> list[Run]:
    side = []
    for source in sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]:
        result = load(source) if isinstance(source, str | PathLike) else source
        result = result.usage() if isinstance(result, Tracker) else result
        if isinstance(result, Usage):
            study, scores = result.inputs_at(step, f"compare ({argument})")
            place = step_place(result.data["step"].values, step)
        elif isinstance(result, Reliance):
            place = step_place(result.steps, step)
            study, scores = result.pricing.study, result.answers.scores[place]
        else:
            raise ValueError(f"{argument} must hold results, trackers or paths, not {type(result).__name__}.")
        side.append(Run(result, study, scores, place, _fingerprint(study)))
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


def _effects(runs: list[Run], names: list[Name], rows: np.ndarray) -> np.ndarray:
    """(runs, features) on some rows."""
    grids: dict[bytes, Grid] = {}
    effects = []
    for _, study, scores, _, key in runs:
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
