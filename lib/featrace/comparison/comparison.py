"""Whether two runs, or two sets of runs, differ in their harms, costs and effects."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from featrace.base.arguments import check_choice, check_seed, stream
from featrace.base.machine import single_threaded_blas
from featrace.base.messages import listed, with_progress
from featrace.comparison.differences import Design, harm_changes
from featrace.costs.answers import Answers, NoMetricError
from featrace.costs.metrics import LOSSES, default_metric, metric_for, why_unknown
from featrace.costs.pricing import Found, Pricing
from featrace.costs.result import Reliance
from featrace.independence.grid import Grid
from featrace.independence.strata import independent_rows
from featrace.independence.studies import conditions_of, grid_of
from featrace.inputs.run import step_place
from featrace.inputs.study import Study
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
    correction: Literal["bonferroni", "fdr"] | None = "bonferroni",
    paired: bool = False,
) -> pd.DataFrame:
    """How each feature's harm, cost and effect differ between a and b, such as before and after a remedy.

    Differences are a minus b. Their 95% intervals cover the draw of the rows, on which the runs are paired.
    For the effect, that comes from how the difference varies between random halves of them. Where a side has
    several runs (seeds), the intervals cover their spread too, by Welch's t; a single run on the other side
    is taken to vary as much. With one run a side, the
    result speaks of those two models only, and not of the way they were trained.

    Parameters
    ----------
    runs_a : a result, a tracker or a path, or a list of them
        The first side, such as plain training. Results come from :func:`feature_usage` or :func:`reliance`,
        with their inputs.
    runs_b : the same
        The second side, on the same rows. Features that all runs have are compared.
    step : optional
        The step to compare. The default is each run's last.
    seed : int
        Fixes the random halves.
    metric : optional
        Of the costs, as for :func:`reliance`. The default is that of the first run, if it has one.
    correction : "bonferroni", "fdr" or None
        Allows for the number of features. With "bonferroni", the intervals of all their effects and costs
        hold at once. "fdr" changes only the p-values and what differs (Benjamini-Hochberg).
    paired : bool
        The runs of the two sides come in pairs, in order, that share a seed. What a seed does to both then
        cancels.

    Returns
    -------
    DataFrame
        A row per feature. ``harm_a`` and ``harm_b`` are the harms, of ``harm_group_a`` and ``harm_group_b``.
        ``harm_differs`` if the gap of some group has changed by more than chance.
        ``reversed`` says that b surely harms a group that a favoured: a remedy has overshot.

        The metric is ``score_a`` and ``score_b``. The costs have ``cost_a``, ``cost_b``, ``cost_difference``,
        ``cost_low``, ``cost_high``, ``cost_differs`` and ``cost_pvalue``, or else a ``cost_reason``. The
        effects have ``effect_a``, ``effect_b``, ``difference``, ``low``, ``high``, and ``differs``, which
        says whether its ``pvalue`` is below 0.05.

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
    if len({run.study.options.protocol for run in a + b}) > 1:
        a, b = ([_with_robust_protocol(run) for run in side] for side in (a, b))
    design = Design(len(a), len(b), paired, correction)
    names = _common_features([run.study for run in a + b])
    _check_same_question([run.study for run in a + b])
    metric = _metric_of(a[0], metric)
    with single_threaded_blas():
        effects = _effect_columns(a + b, design, names, check_seed(seed))
        table = pd.DataFrame({"feature": names, **_price_columns(a + b, design, names, metric), **effects})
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


def _metric_of(run: Run, asked: Metric | None) -> Metric:
    label, answers = run.study.label, _answers(run)
    usual = None if isinstance(answers, str) else default_metric(label, answers)
    return metric_for(asked or getattr(run.result, "metric", usual), regression=not label.categorical)


def _answers(run: Run) -> Answers | str:
    """Or why there are none: effects can be compared even where the predictions give no metric."""
    try:
        return run.result.answers if isinstance(run.result, Reliance) else dataset.answers_of(run.result.data)
    except NoMetricError as error:
        return str(error)


def _price(run: Run, pricing: Pricing, names: list[Name], metric: Metric) -> Iterator[Found] | str:
    """An entry per feature, or why there is none."""
    if isinstance(answers := _answers(run), str):
        return answers
    try:
        problem = why_unknown(metric, answers, run.place)
        return problem or pricing.estimates(metric, answers, np.array([run.place]), names)
    except NoMetricError as error:
        return str(error)


def _price_columns(runs: list[Run], design: Design, names: list[Name], metric: Metric) -> dict[str, object]:
    """Each row's influence on the difference of the costs is the difference of its influences on the runs."""
    sign, contrast = -1 if metric in LOSSES else 1, design.contrast
    pricings = {run.alike: Pricing(run.study) for run in runs}
    priced = [_price(run, pricings[run.alike], names, metric) for run in runs]
    problem = next((each for each in priced if isinstance(each, str)), "")
    scores, costs = np.full((2, len(runs), len(names)), np.nan)
    variance, reasons, harms = np.zeros(len(names)), [problem] * len(names), []
    for at in with_progress(range(len(names)), "Pricing"):
        found = [] if problem else [next(each) for each in priced if not isinstance(each, str)]
        harms.append(harm_changes(found, design, len(names)))
        influence = np.zeros(1)
        for index, (feature, _, _, score, result) in enumerate(found):
            scores[index, at], reasons[at] = score[0], reasons[at] or feature.reason
            if result and feature.weights and feature.weights.answerable:
                costs[index, at] = sign * (result.plain - result.reweighted)[0]
                influence = influence + contrast[index] * result.influence[:, 0]
                absent = (result.most - result.least)[0] ** 2 / 12  # as if anywhere between the bounds
                variance[at] += abs(contrast[index]) * (result.small_bin_variance[0] + absent)
        variance[at] += influence @ influence
    judged = design.judge(costs, variance, max(pricings[runs[0].alike].target.units.max(), 1))
    return {
        **pd.DataFrame(harms).to_dict("series"),
        "score_a": scores[: design.a].mean(axis=0),
        "score_b": scores[design.a :].mean(axis=0),
        **{f"cost_{name}": values for name, values in judged.items()},
        "cost_reason": reasons,
    }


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


def _with_robust_protocol(run: Run) -> Run:
    """Effects are computed anew here, and must be so in one way for all runs."""
    options = replace(run.study.options, protocol="robust")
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


def _check_same_question(studies: list[Study]) -> None:
    """Otherwise a difference could come from the question, and not from the models."""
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
        raise ValueError(
            f"The runs have {what}, so even one and the same model would differ. Analyse them alike."
        )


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
            grids[key] = grid_of(study.untested_rows(rows))
        by_name = dict(zip(study.features, grids[key].evaluate_all(scores[rows]).effect[:, 0], strict=True))
        effects.append([by_name[name] for name in names])
    return np.array(effects)


def _row_variance(deviations: np.ndarray) -> np.ndarray:
    """Where the halves are mostly too small to have an effect, nothing is known, and the variance is huge."""
    known = np.isfinite(deviations).sum(axis=0)
    return np.where(known >= SPLITS / 2, np.nansum(deviations**2, axis=0) / np.maximum(known, 1), 4.0)
