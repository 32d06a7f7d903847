"""Which way each feature moves the score, how far in the score's own units, and toward which class."""

import numpy as np
import xarray as xr
from scipy.special import ndtri

from featrace.independence.continuous import Ranker
from featrace.independence.outcomes import ALLOWING, BY_GAPS
from featrace.independence.strata import Strata, center_classes, stratify
from featrace.independence.studies import (
    conditions_of,
)
from featrace.independence.variables import normal_quantiles
from featrace.inputs.coding import single_coding
from featrace.inputs.columns import Column
from featrace.inputs.scores import TRUE_CLASS, output_names
from featrace.inputs.study import Study
from featrace.usage.dataset import CELL, scores_of, study_of
from featrace.usage.verdicts import DEPENDENT, reason_holds

UNKNOWN = {"shift": np.nan, "level": "", "direction": "none", "output": "", "toward": ""}
NAMES = tuple(UNKNOWN)
QUARTILES_APART = 2 * ndtri(0.75)
MOST_LEVELS, FEWEST_ROWS = 20, 5
CLEAR = 0.4  # of the effect; a weaker correlation is that of a lopsided U, or of classes that disagree
BLOCK_VALUES = 2**23


def of_result(data: xr.Dataset) -> xr.Dataset:
    """The variables of ``NAMES`` for each cell, as :meth:`featrace.Usage.shifts` describes them."""
    if "prediction" not in data:
        kept = {
            n: data[n].values
            if n in data
            else np.full(data["verdict"].shape, v, object if n != "shift" else float)
            for n, v in UNKNOWN.items()
        }
        return xr.Dataset({name: (CELL, values) for name, values in kept.items()})
    study, scores = study_of(data), scores_of(data)
    shape, names = data["verdict"].shape, np.array(_speaking_for(study, scores, data), object)
    chosen = data["strongest"].values if "strongest" in data else np.zeros(shape, int)
    features, by_gaps = list(study.features.values()), reason_holds(data, BY_GAPS)
    shift, correlation, level = _of_features(features, study, scores, chosen)
    if len(places := np.flatnonzero(by_gaps.any(axis=0))):
        flags = [Column(1.0 * features[index].missing, ("known", "missing")) for index in places]
        of_gaps = _of_features(flags, study, scores, chosen[:, places])
        for cells, found in zip((shift, correlation, level), of_gaps, strict=True):
            cells[by_gaps] = found[by_gaps[:, places]]
    effect = data["effect"].values
    if study.doubt or (len(study.label.levels or ()) > 2 and names.tolist() == [""]):
        shift[:], correlation[:], level[:], names[:] = np.nan, np.nan, "", ""
    # Under an allowance, the slope of a feature that was not found is mostly what the conditions left.
    shift[np.isnan(effect) | (reason_holds(data, ALLOWING) & (data["verdict"].values != DEPENDENT))] = np.nan
    clear = (data["verdict"].values == DEPENDENT) & (np.abs(correlation) > CLEAR * effect)
    direction = np.where(clear, np.where(shift > 0, "increasing", "decreasing"), "none").astype(object)
    toward = np.where(clear, np.where(shift > 0, names[chosen], _opposites(study, names)[chosen]), "")
    columns = shift, level, direction, names[chosen], toward
    return xr.Dataset({name: (CELL, values) for name, values in zip(NAMES, columns, strict=True)})


def _of_features(
    features: list[Column], study: Study, scores: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three arrays of :func:`_shifts`, each feature on the rows in which it is known."""
    shift, correlation = np.full((2, *chosen.shape), np.nan)
    level = np.full(chosen.shape, "", object)
    same_rows: dict[bytes, list[int]] = {}
    for index, feature in enumerate(features):
        same_rows.setdefault(np.packbits(feature.missing).tobytes(), []).append(index)
    for members in same_rows.values():
        strata = stratify(
            conditions_of(study).classes, conditions_of(study).complete & ~features[members[0]].missing, 0
        )
        if len(strata.rows):
            basis, size = _basis(study, strata), max(BLOCK_VALUES // (MOST_LEVELS * study.n), 8)
            for block in (members[at : at + size] for at in range(0, len(members), size)):
                found = _shifts([features[i] for i in block], scores, chosen[:, block], strata, basis)
                shift[:, block], correlation[:, block], level[:, block] = found
    return shift, correlation, level


def _speaking_for(study: Study, scores: np.ndarray, data: xr.Dataset) -> list[str]:
    """The class that each higher score speaks for. Predicted classes have an order only if they are two."""
    of_columns = "true_log_odds" in data and np.isfinite(data["true_log_odds"].values).any()
    if scores.shape[2] == 1 and not (of_columns or study.multilabel or study.options.output):
        coding = single_coding(list(scores[..., 0]), study)
        if coding.kind == "classes":
            return [str(coding.classes[np.argmax(coding.codes)]) if len(coding.classes) == 2 else ""]
    return output_names(study, scores.shape[2])


def two_levels(column: Column) -> list[int] | None:
    """The codes of a text column with two values, in the order of their names."""
    if column.levels is None or len(column.levels) != 2:
        return None
    return sorted((0, 1), key=lambda code: (isinstance(name := (column.levels or ())[code], str), name))


def _basis(study: Study, strata: Strata) -> np.ndarray:
    """Orthonormal columns for the continuous conditions: lines, and curves as far as the rows allow."""
    values = conditions_of(study).continuous[strata.rows]
    if not values.size:
        return values
    return Ranker(values, strata, regression=False).trend.splines.stiff


def _sides(column: Column, rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Names, and (sides, rows) values whose slope is the shift."""
    values = column.values[rows]
    if column.levels is not None:
        counts = np.bincount(values.astype(int))
        common = np.argsort(-counts, kind="stable")[: max(min(MOST_LEVELS, (counts >= FEWEST_ROWS).sum()), 1)]
        codes = (two_levels(column) or [])[1:] or common.tolist()
        return [str(column.levels[code]) for code in codes], 1.0 * (values == np.array(codes)[:, None])
    if ((values == values.min()) | (values == values.max())).all():
        return [""], 1.0 * (values == values.max())[None]
    quantiles = normal_quantiles(values)
    return [""], quantiles[None] / quantiles.std() / QUARTILES_APART


def _shifts(
    features: list[Column], scores: np.ndarray, chosen: np.ndarray, strata: Strata, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(steps, features): slopes and correlations given the conditions, at each feature's best side."""

    def unexplained(values: np.ndarray) -> np.ndarray:
        values = center_classes(values, strata.bounds)
        return values - values @ basis @ basis.T

    names, sides = zip(*(_sides(feature, strata.rows) for feature in features), strict=True)
    counts, contrasts = [len(each) for each in names], unexplained(np.vstack(sides))
    lengths = np.linalg.norm(contrasts, axis=1)
    lengths[lengths < 1e-9] = np.nan
    slopes, correlations = np.full((2, len(scores), len(contrasts)), np.nan)
    for step, outputs in enumerate(np.repeat(chosen, counts, axis=1)):
        used, place = np.unique(outputs, return_inverse=True)
        values = scores[step][np.ix_(strata.rows, used)].T
        finite = np.abs(values) < 1e100
        if finite.any() and not np.isnan(values).any():
            values = unexplained(values.clip(values[finite].min(), values[finite].max()))
            products = (contrasts @ values.T)[np.arange(len(place)), place] / lengths
            slopes[step] = products / lengths
            correlations[step] = products / np.maximum(np.linalg.norm(values, axis=1), 1e-300)[place]
    starts, steps = np.cumsum([0, *counts[:-1]]), np.arange(len(scores))[:, None]
    strengths = np.nan_to_num(np.abs(correlations))
    best = np.column_stack(
        [at + strengths[:, at : at + n].argmax(axis=1) for at, n in zip(starts, counts, strict=True)]
    )
    return (
        slopes[steps, best],
        correlations[steps, best],
        np.array([n for each in names for n in each], object)[best],
    )


def _opposites(study: Study, names: np.ndarray) -> np.ndarray:
    """What a lower score speaks for."""
    levels = [str(level) for level in study.label.levels or ()]
    other = {
        name: opposite
        for name, opposite in zip(levels, levels[::-1], strict=True)
        if len(levels) == 2 and not study.multilabel
    }
    other |= {TRUE_CLASS: "wrong classes", "": ""}
    return np.array([other.get(name, f"not {name}") for name in names], object)
