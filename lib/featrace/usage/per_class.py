"""The effect within each class, and its direction."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from featrace.independence.columns import Column
from featrace.independence.grid import Grid
from featrace.independence.strata import center_classes
from featrace.independence.threads import single_threaded_blas
from featrace.independence.variables import Variable
from featrace.usage.study import Study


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
            clear = np.abs(correlation) * np.sqrt(grid.layout.n) > -ndtri(study.options.alpha / 2)
            # A U that is slightly lopsided has a significant correlation, but no direction to speak of.
            monotone = clear & (np.abs(correlation) > 2 / 3 * effect)
            table = {
                "feature": list(study.features),
                "class": [(study.label.levels or ("all",))[int(code)]] * len(effect),
                "n": grid.layout.n,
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
    correlations = np.full(len(grid.layout.n), np.nan)
    if scores.shape[1] > 1 or np.isnan(scores).any():
        return correlations
    for block in grid.layout.blocks:
        output = _unit_ranks(block.rows.variable(Column(scores[:, 0]), is_output=True))
        for member, variable in zip(block.members, block.variables, strict=True):
            if not grid.features[member].categorical:
                correlations[member] = _unit_ranks(variable) @ output
    return correlations


def _unit_ranks(variable: Variable) -> np.ndarray:
    ranks = center_classes(variable.pattern.scores[variable.places], variable.pattern.bounds)
    return ranks / max(float(np.linalg.norm(ranks)), 1e-12)
