"""Summing a run up: one verdict per feature, and one step's effect and direction within each class."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.extensions import ExtensionArray
from scipy.special import ndtri

from featrace.base.machine import cores, single_threaded_blas
from featrace.base.messages import listed
from featrace.independence.familywise import familywise_pvalues
from featrace.independence.grid import Grid
from featrace.independence.outcomes import ALLOWING, BY_GAPS
from featrace.independence.strata import center_classes
from featrace.independence.studies import conditions_of, feature_batches, grid_of, output_shares, settings_of
from featrace.independence.variables import Variable
from featrace.inputs.columns import Column
from featrace.inputs.study import Study
from featrace.usage.dataset import corrected, options_of, scores_of, study_of
from featrace.usage.directions import two_levels
from featrace.usage.verdicts import (
    DEPENDENT,
    NOT_DETECTED,
    UNTESTABLE,
    as_verdicts,
    reason_holds,
    vote_pvalues,
)

MAIN_COLUMNS = ["feature", "verdict", "onset", "effect", "effect_low", "effect_high", "pvalue", "sentence"]


def run_pvalues(data: xr.Dataset) -> np.ndarray:
    """(steps, features) p-values, adjusted for all cells of the run. NaN where untestable."""
    study, scores = study_of(data), scores_of(data)
    tested = data["verdict"].values != UNTESTABLE
    live, pvalues = np.flatnonzero(tested.any(axis=1)), np.full(tested.shape, np.nan)
    if len(live):
        shares = output_shares(study, scores.shape[2])
        with single_threaded_blas():
            features, settings = list(study.features.values()), settings_of(study.options, workers=cores())
            # Outputs with one share of alpha are one family.
            for family in (np.flatnonzero(shares == share) for share in np.unique(shares)):
                outputs = [scores[step, :, output] for step in live for output in family]
                cells = familywise_pvalues(features, conditions_of(study), outputs, settings)
                least = cells.reshape(len(live), len(family), -1).min(axis=1) / (
                    shares[family].sum() if len(family) < len(shares) else 1
                )
                pvalues[live] = np.fmin(pvalues[live], np.minimum(least, 1))
    # The shuffles know of no allowance, so the cells that have one divide alpha among themselves.
    allowing = reason_holds(data, ALLOWING)
    votes = vote_pvalues(data["pvalue"].values, replace(study.options, correction=None))
    pvalues[allowing] = np.maximum(pvalues[allowing], votes[allowing] * allowing.sum()).clip(max=1)
    return np.where(tested, pvalues, np.nan)


def summarise(data: xr.Dataset, pvalues: np.ndarray, ways: xr.Dataset, step_name: str) -> pd.DataFrame:
    """A cell is flagged where the vote finds it and it also stands out among all cells of the run."""
    options, tested = options_of(data), data["verdict"].values != UNTESTABLE
    votes = vote_pvalues(corrected(data, options.correction), replace(options, correction=None))
    pvalues = np.maximum(pvalues, votes)
    flagged, features = pvalues < options.alpha, np.arange(tested.shape[1])
    found, steps = flagged.any(axis=0), pd.array(data["step"].values.tolist())
    effect, low, high = (data[name].values for name in ("effect", "effect_low", "effect_high"))
    first, last, peak = tested.argmax(axis=0), _last(tested), np.where(flagged, effect, -1).argmax(axis=0)
    # An untrained network depends on nearly everything for a while, which would put every onset at the start.
    # So two steps in a row end a stretch if they are not dependent and their effect is clearly below the
    # peak.
    quiet = (data["verdict"].values == NOT_DETECTED) & (high < low[peak, features])
    stretch = np.zeros(flagged.shape, int)
    stretch[1:] = np.cumsum(quiet[1:] & quiet[:-1], axis=0)
    main = flagged & (stretch == stretch[peak, features])
    grown = np.where(low[peak, features] > high[first, features], "grew", "from the start")
    origin = np.where(
        data["verdict"].values[first, features] == DEPENDENT,
        grown,
        np.where(grown == "grew", "learned", "unclear"),
    )

    def step_at(positions: np.ndarray) -> ExtensionArray:
        return steps.take(np.where(found, positions, -1), allow_fill=True)

    shown = np.where(found, peak, last)
    final = data[["effect", "effect_low", "effect_high"]].isel(step=xr.DataArray(last, dims="feature"))
    at_peak = ways.isel(step=xr.DataArray(shown, dims="feature"))
    table = pd.DataFrame(
        {
            "feature": data["feature"].values,
            "verdict": as_verdicts(found, tested.any(axis=0)),
            "onset": step_at(main.argmax(axis=0)),
            "until": step_at(_last(main)),
            "first": step_at(flagged.argmax(axis=0)),
            **{name: final[name].values for name in ("effect", "effect_low", "effect_high")},
            "pvalue": np.fmin.reduce(pvalues),
            "n": data["n"].values,
            "reason": data["reason"].values[shown, features],
            "peak": step_at(peak),
            "peak_effect": np.where(found, effect[peak, features], np.nan),
            "ended": found & quiet[last, features],
            "stretches": [
                _stretches(data["step"].values, *each) for each in zip(flagged.T, stretch.T, strict=True)
            ],
            "origin": np.where(found & (tested.sum(axis=0) > 1), origin, "").astype(object),
            "largest_allowed": np.fmax.reduce(high),
            **{str(name): at_peak[name].values for name in ways},
        }
    )
    table.loc[~found, ["direction", "toward"]] = "none", ""
    starts = data["step"].values[first]
    sentences = [
        _sentence(row, step_name, len(steps) > 1, at)
        for row, at in zip(table.itertuples(), starts, strict=True)
    ]
    return table.assign(sentence=sentences)


def named_at_last_step(data: xr.Dataset) -> str:
    """The dependent features. Under the default protocol, their false discovery rate is held at alpha."""
    options, last = options_of(data), data.isel(step=[-1])
    dependent = clear = last["verdict"].values[0] == DEPENDENT
    if options.protocol != "paper":
        clear = vote_pvalues(corrected(last, "fdr"), replace(options, correction=None))[0] < options.alpha
    text = listed(data["feature"].values[clear].tolist(), 10) or "none"
    if by_gaps := data["feature"].values[clear & reason_holds(last, BY_GAPS)[0]].tolist():
        text += f"\nWhat counts for {listed(by_gaps)} is whether the value is missing."
    if others := np.count_nonzero(dependent & ~clear):
        text += f"\nOther features that pass alpha singly, but could be chance among so many: {others}"
    return text


def _stretches(steps: np.ndarray, flagged: np.ndarray, stretch: np.ndarray) -> str:
    """As in "0 to 3, 20 to 40"."""
    found = (steps[flagged & (stretch == each)] for each in np.unique(stretch[flagged]))
    return ", ".join(f"{each[0]} to {each[-1]}" if len(each) > 1 else str(each[0]) for each in found)


def _sentence(row: Any, unit: str, several: bool, start: object) -> str:
    if row.verdict == UNTESTABLE:
        return f"{row.feature!r} cannot be tested: {row.reason}."
    if row.verdict == NOT_DETECTED:
        why = f" ({row.reason})" if row.reason else ""
        limit = f"The data allow an effect of up to {row.largest_allowed:.2f}."
        return f"No dependence on {row.feature!r} is detected{why}. {limit}"
    by_gaps = BY_GAPS in row.reason
    text = "The predictions depend on " + (
        f"whether {row.feature!r} is missing" if by_gaps else repr(row.feature)
    )
    if not several:
        text += f", with an effect of {row.effect:.2f}."
    else:
        end = "it has ended" if row.ended else f"it is {row.effect:.2f} at the end"
        text += f" at {unit} {row.stretches}. The effect peaks at {row.peak_effect:.2f} at {unit} {row.peak}"
        text += f", and {end}."
        text += {
            "learned": f" It was learned after {unit} {start}.",
            "grew": f" It was there at {unit} {start}, and grew.",
            "from the start": f" It was about as strong at {unit} {start}.",
        }.get(row.origin, "")
    if row.direction != "none":
        subject = f"The value {row.level!r} moves" if row.level else "Higher values move"
        subject = "A missing value moves" if by_gaps else subject
        toward = f", toward class {row.toward}" if row.toward else ""
        return f"{text} {subject} the score by {row.shift:+.3g}{toward}."
    return text


def _last(mask: np.ndarray) -> np.ndarray:
    return len(mask) - 1 - mask[::-1].argmax(axis=0)


def effects_by_class(study: Study, scores: np.ndarray) -> pd.DataFrame:
    """For one step's (n, outputs) scores. A continuous label, or several labels, make a single class,
    ``"all"``.
    """
    if len(batches := feature_batches(study)) > 1:
        return pd.concat([effects_by_class(batch, scores) for batch in batches], ignore_index=True)
    classes = study.label.levels if not study.multilabel else None
    codes = study.label.values if classes else np.zeros(study.n)
    if np.isnan(scores).any():  # a diverged step is untestable as a whole
        scores = np.full_like(scores, np.nan)
    tables = []
    with single_threaded_blas():
        for code, rows in pd.Series(codes).groupby(codes).indices.items():
            grid = grid_of(study.untested_rows(rows))
            effect, low, high = grid.evaluate_all(scores[rows]).effect.T
            correlation = _rank_correlations(grid, scores[rows]) + 0 * effect
            clear = np.abs(correlation) * np.sqrt(grid.ranked.n) > -ndtri(study.options.alpha / 2)
            # A U that is slightly lopsided has a significant correlation, but no direction to speak of.
            monotone = clear & (np.abs(correlation) > 2 / 3 * effect)
            table = {
                "feature": list(study.features),
                "class": [(classes or ("all",))[int(code)]] * len(effect),
                "n": grid.ranked.n,
                "effect": effect,
                "effect_low": low,
                "effect_high": high,
                "correlation": correlation,
                "direction": np.where(
                    monotone, np.where(correlation > 0, "increasing", "decreasing"), "none"
                ),
            }
            tables.append(pd.DataFrame(table))
    tables.sort(key=lambda table: (isinstance(name := table["class"][0], str), name))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def _rank_correlations(grid: Grid, scores: np.ndarray) -> np.ndarray:
    """Spearman's, given the conditions. More than two categories, and several outputs, have none."""
    correlations = np.full(len(grid.ranked.n), np.nan)
    if scores.shape[1] > 1 or np.isnan(scores).any():
        return correlations
    for block in grid.ranked.blocks:
        output = _unit_ranks(block.rows.variable(Column(scores[:, 0]), is_output=True))
        for member, variable in zip(block.members, block.variables, strict=True):
            feature = grid.features[member]
            if order := two_levels(feature):
                variable = block.rows.variable(Column(1.0 * (feature.values == order[1])), is_output=False)
            if order or not feature.categorical:
                correlations[member] = _unit_ranks(variable) @ output
    return correlations


def _unit_ranks(variable: Variable) -> np.ndarray:
    ranks = center_classes(variable.pattern.ordered[variable.places], variable.pattern.bounds)
    return ranks / max(float(np.linalg.norm(ranks)), 1e-12)
