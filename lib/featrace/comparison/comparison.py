"""Whether two runs, or two sets of runs, differ in their effects and their costs."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from featrace.base.arguments import check_choice, check_seed, stream
from featrace.base.machine import single_threaded_blas
from featrace.base.messages import listed, with_progress
from featrace.comparison.differences import Design
from featrace.costs.answers import Answers, NoMetricError
from featrace.costs.estimate import Estimate
from featrace.costs.metrics import LOSSES, metric_for, why_unknown
from featrace.costs.pricing import Pricing
from featrace.costs.result import Reliance
from featrace.independence.grid import Grid
from featrace.independence.strata import independent_rows
from featrace.independence.studies import (
    conditions_of,
    grid_of,
)
from featrace.inputs.predictions import step_place
from featrace.inputs.study import REVISION, Study
from featrace.tracking.tracker import Tracker, load
from featrace.typing import FilePath, Metric, Name, Step
from featrace.usage import dataset
from featrace.usage.result import Usage

SPLITS = 40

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
    correction: Literal["bonferroni", "fdr"] | None = None,
    paired: bool = False,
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
    seed : int
        Fixes the random halves.
    metric : optional
        Of the costs, as for :func:`reliance`. The default is that of the first run, if it has one.
    correction : None, "bonferroni" or "fdr"
        Allows for the number of features. With "bonferroni", all intervals of the effects hold at once, and
        so do those of the costs. "fdr" changes only the p-values and what differs (Benjamini-Hochberg).
    paired : bool
        The runs of the two sides come in pairs, in order, that share a seed. What a seed does to both then
        cancels.

    Returns
    -------
    DataFrame
        A row per feature, with ``effect_a``, ``effect_b``, ``difference``, ``low``, ``high``, and
        ``differs``, which says whether its ``pvalue`` is below 0.05. The metric now is ``score_a`` and
        ``score_b``. The costs have ``cost_a``, ``cost_b``, ``cost_difference``, ``cost_low``, ``cost_high``,
        ``cost_differs`` and ``cost_pvalue``, or else a ``cost_reason``.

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
    check_choice("correction", correction, (None, "bonferroni", "fdr"))
    if paired and len(a) != len(b):
        raise ValueError(f"paired needs as many runs on each side, not {len(a)} and {len(b)}.")
    if len({(run.study.options.revision, run.study.options.protocol) for run in a + b}) > 1:
        a, b = ([_with_current_method(run) for run in side] for side in (a, b))
    design = Design(len(a), len(b), paired, correction)
    names = _common_features([run.study for run in a + b])
    _warn_of_other_questions([run.study for run in a + b])
    metric = metric_for(
        metric or getattr(a[0].result, "metric", None), regression=not a[0].study.label.categorical
    )
    with single_threaded_blas():
        effects = _effect_columns(a + b, design, names, check_seed(seed))
        table = pd.DataFrame({"feature": names, **effects, **_cost_columns(a + b, design, names, metric)})
    table.attrs["metric"] = metric
    return table


def _effect_columns(runs: list[Run], design: Design, names: list[Name], seed: int) -> dict[str, np.ndarray]:
    study, rng, contrast = runs[0].study, stream(seed, "halves"), design.contrast
    rows = np.flatnonzero(independent_rows(conditions_of(study), study.options.seed))
    effects, deviations, units = _effects(runs, names, np.arange(study.n)), [], conditions_of(study).units
    for _ in with_progress(range(SPLITS), "Comparing"):
        dealt = rows[np.lexsort((rng.random(len(rows)), conditions_of(study).classes[rows]))]
        halves = [
            dealt[i::2] if units is None else np.flatnonzero(np.isin(units, units[dealt[i::2]]))
            for i in (0, 1)
        ]
        first, second = (_effects(runs, names, half) for half in halves)
        # Half the gap between two halves varies as much as an estimate from all rows does.
        deviations.append(contrast @ (first - second) / 2)
    found = design.judge(effects, _row_variance(np.array(deviations)), SPLITS)
    found["low"], found["high"] = np.maximum(found["low"], -1), np.minimum(found["high"], 1)
    return {"effect_a": found.pop("a"), "effect_b": found.pop("b"), **found}


def _cost_columns(
    runs: list[Run], design: Design, names: list[Name], metric: Metric
) -> dict[str, np.ndarray]:
    """Each row's influence on the difference is the difference of its influences on the runs."""
    sign, contrast = -1 if metric in LOSSES else 1, design.contrast
    scores, costs = np.full((2, len(runs), len(names)), np.nan)
    unseen, reasons = np.zeros(len(names)), np.full(len(names), "", object)
    pricings = {run.alike: Pricing(run.study) for run in runs}
    units = pricings[runs[0].alike].target.units.max() + 1
    influence, column = np.zeros((len(names), units)), {name: at for at, name in enumerate(names)}
    for index, run in enumerate(runs):
        pricing = pricings[run.alike]
        estimates, problem = _estimates(run, pricing, metric)
        for name, at in column.items():
            priced = pricing.priced(name)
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
    found = design.judge(costs, (influence**2).sum(axis=1) + unseen, max(units - 1, 1))
    sides = {"score_a": scores[: design.a].mean(axis=0), "score_b": scores[design.a :].mean(axis=0)}
    return {**sides, **{f"cost_{name}": values for name, values in found.items()}, "cost_reason": reasons}


def _estimates(run: Run, pricing: Pricing, metric: Metric) -> tuple[dict[Name, Estimate], str]:
    """Or why there are none: effects can be compared even where the predictions give no metric."""
    try:
        answers: Answers = (
            run.result.answers if isinstance(run.result, Reliance) else dataset.answers_of(run.result.data)
        )
        if problem := why_unknown(metric, answers, run.place):
            return {}, problem
        return {
            name: each for name, _, each in pricing.estimates(metric, answers, np.array([run.place])) if each
        }, ""
    except NoMetricError as error:
        return {}, str(error)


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


def _with_current_method(run: Run) -> Run:
    """Effects are computed anew here, and must be so in one way for all runs."""
    options = replace(run.study.options, revision=REVISION, protocol="robust")
    return run._replace(study=replace(run.study, options=options))


def _common_features(studies: list[Study]) -> list[Name]:
    first = studies[0]
    for study in studies[1:]:
        if not np.array_equal(study.label.values, first.label.values):
            raise ValueError(
                f"runs_a and runs_b must be on the same rows in the same order, but their labels differ "
                f"({first.n} and {study.n} rows)."
                + "".join(
                    f" In one, {text}" for text, kind in first.remarks + study.remarks if "rows" in kind
                )
            )
        groups = [np.zeros(0) if s.groups is None else s.groups.values for s in (first, study)]
        if not np.array_equal(groups[0], groups[1], equal_nan=True):
            raise ValueError("runs_a and runs_b must have the same groups.")
    names = [name for name in first.features if all(name in study.features for study in studies)]
    if not names:
        raise ValueError("runs_a and runs_b have no feature in common.")
    return names


def _warn_of_other_questions(studies: list[Study]) -> None:
    """A difference may then come from the question, and not from the models."""
    first = studies[0]
    for study in studies[1:]:
        if set(study.given) != set(first.given):
            sides = (listed(each.given) or "none" for each in (first, study))
            what = f"different `given` features ({' against '.join(sides)})"
        elif changed := [
            name
            for name, column in first.given.items()
            if not np.array_equal(column.values, study.given[name].values, equal_nan=True)
        ]:
            what = f"different values of the `given` {listed(changed)}"
        elif study.options.output != first.options.output:
            what = f"a different `output` ({first.options.output!r} against {study.options.output!r})"
        else:
            continue
        warnings.warn(
            f"The runs have {what}, so even one and the same model would differ. To compare the models, "
            "analyse them alike.",
            stacklevel=3,
        )
        return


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
            grids[key] = grid_of(study.effects_only(rows))
        by_name = dict(
            zip(
                study.features,
                grids[key].evaluate_all(scores[rows]).effect[:, 0],
                strict=True,
            )
        )
        effects.append([by_name[name] for name in names])
    return np.array(effects)


def _row_variance(deviations: np.ndarray) -> np.ndarray:
    """Where the halves are mostly too small to have an effect, nothing is known, and the variance is huge."""
    known = np.isfinite(deviations).sum(axis=0)
    return np.where(known >= SPLITS / 2, np.nansum(deviations**2, axis=0) / np.maximum(known, 1), 4.0)
