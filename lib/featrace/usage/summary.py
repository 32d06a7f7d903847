"""Summing a run up: one verdict per feature, and one step's effect and direction within each class."""

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.extensions import ExtensionArray
from scipy.special import ndtri

from featrace.columns import Column
from featrace.independence.familywise import familywise_pvalues
from featrace.independence.grid import Grid, rank_features
from featrace.independence.machine import cores, single_threaded_blas
from featrace.independence.strata import center_classes
from featrace.independence.variables import Variable
from featrace.inputs.study import Study
from featrace.usage.dataset import options_of, scores_of, study_of
from featrace.usage.verdicts import NOT_DETECTED, UNTESTABLE, as_verdicts, vote_pvalues


def run_pvalues(data: xr.Dataset) -> np.ndarray:
    """(steps, features) p-values, adjusted for all cells of the run. NaN where untestable."""
    study, scores = study_of(data), scores_of(data)
    tested = data["verdict"].values != UNTESTABLE
    live, pvalues = np.flatnonzero(tested.any(axis=1)), np.full(tested.shape, np.nan)
    if len(live):
        outputs = [output for step in live for output in scores[step].T]
        with single_threaded_blas():
            ranked = rank_features(list(study.features.values()), study.conditions, study.options.seed)
            cells = familywise_pvalues(ranked, outputs, study.options.settings(workers=cores()))
        pvalues[live] = cells.reshape(len(live), scores.shape[2], -1).min(axis=1)
    return np.where(tested, pvalues, np.nan)


def summarise(data: xr.Dataset, pvalues: np.ndarray) -> pd.DataFrame:
    """A cell is flagged where the vote finds it and it also stands out among all cells of the run."""
    options, tested = options_of(data), data["verdict"].values != UNTESTABLE
    pvalues = np.maximum(pvalues, vote_pvalues(data["pvalue"].values, options))
    flagged = pvalues < options.alpha
    found, main = flagged.any(axis=0), _strongest_stretch(data, flagged)
    steps = pd.array(data["step"].values.tolist())

    def step_at(positions: np.ndarray) -> ExtensionArray:
        return steps.take(np.where(found, positions, -1), allow_fill=True)

    final = data[["effect", "effect_low", "effect_high", "reason"]].isel(
        step=xr.DataArray(_last(tested), dims="feature")
    )
    return pd.DataFrame(
        {
            "feature": data["feature"].values,
            "verdict": as_verdicts(found, tested.any(axis=0)),
            "onset": step_at(main.argmax(axis=0)),
            "until": step_at(_last(main)),
            "first": step_at(flagged.argmax(axis=0)),
            **{name: final[name].values for name in ("effect", "effect_low", "effect_high")},
            "pvalue": np.fmin.reduce(pvalues),
            "n": data["n"].values,
            "reason": final["reason"].values,
        }
    )


def _strongest_stretch(data: xr.Dataset, flagged: np.ndarray) -> np.ndarray:
    """Of each feature's flagged steps, those of the stretch that holds its largest effect.

    An untrained network depends on nearly everything for a while, which would put every onset at the start.
    Two steps in a row end a stretch if they are not dependent and their effect is clearly below that peak.
    """
    peak = np.where(flagged, data["effect"].values, -1).argmax(axis=0), np.arange(flagged.shape[1])
    quiet = (data["verdict"].values == NOT_DETECTED) & (
        data["effect_high"].values < data["effect_low"].values[peak]
    )
    stretch = np.zeros(flagged.shape, int)
    stretch[1:] = np.cumsum(quiet[1:] & quiet[:-1], axis=0)
    return flagged & (stretch == stretch[peak])


def _last(mask: np.ndarray) -> np.ndarray:
    return len(mask) - 1 - mask[::-1].argmax(axis=0)


def effects_by_class(study: Study, scores: np.ndarray) -> pd.DataFrame:
    """For one step's (n, outputs) scores. A continuous label has a single class, ``"all"``."""
    codes = study.label.values if study.label.categorical else np.zeros(study.n)
    if np.isnan(scores).any():  # a diverged step is untestable as a whole
        scores = np.full_like(scores, np.nan)
    tables = []
    with single_threaded_blas():
        for code, rows in pd.Series(codes).groupby(codes).indices.items():
            grid = study.effects_only(rows).grid()
            effect, low, high = grid.evaluate_all(scores[rows]).effect.T
            correlation = _rank_correlations(grid, scores[rows]) + 0 * effect
            clear = np.abs(correlation) * np.sqrt(grid.ranked.n) > -ndtri(study.options.alpha / 2)
            # A U that is slightly lopsided has a significant correlation, but no direction to speak of.
            monotone = clear & (np.abs(correlation) > 2 / 3 * effect)
            table = {
                "feature": list(study.features),
                "class": [(study.label.levels or ("all",))[int(code)]] * len(effect),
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
    """Spearman's, given the conditions. Categories and several outputs have none."""
    correlations = np.full(len(grid.ranked.n), np.nan)
    if scores.shape[1] > 1 or np.isnan(scores).any():
        return correlations
    for block in grid.ranked.blocks:
        output = _unit_ranks(block.rows.variable(Column(scores[:, 0]), is_output=True))
        for member, variable in zip(block.members, block.variables, strict=True):
            if not grid.features[member].categorical:
                correlations[member] = _unit_ranks(variable) @ output
    return correlations


def _unit_ranks(variable: Variable) -> np.ndarray:
    ranks = center_classes(variable.pattern.ordered[variable.places], variable.pattern.bounds)
    return ranks / max(float(np.linalg.norm(ranks)), 1e-12)
