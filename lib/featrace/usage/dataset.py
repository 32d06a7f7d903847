"""The data set behind a result. It is written to netCDF as it stands, so its attributes are JSON text.

===========================  ======================  ====================================================
variable                     dimensions
===========================  ======================  ====================================================
pvalue, statistic            step, feature, test     NaN where untestable; never corrected
effect, _low, _high          step, feature
verdict, reason              step, feature
n                            feature
run_pvalue                   step, feature           over the whole run; stands in for dropped inputs
feature_value                feature, row            input; categories as codes, named in ``levels``
sparse_row, sparse_value     entry                   input: instead, where any feature is sparse; by feature
sparse_count, sparse_fill    feature                 input: its entries, and the value of all other rows
given_value                  given, row              input, where there are given features
label, group                 row                     input
prediction                   step, row[, output]     input: the score that was tested
class_prediction             step, row, class        input: of many classes, each one's score
strongest                    step, feature           of several outputs, the one that depends most
correct, true_log_odds       step, row               input, for costs, where the score does not tell them
===========================  ======================  ====================================================
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import xarray as xr

from featrace import __version__
from featrace.costs.answers import Answers, read_answers
from featrace.independence.outcomes import Outcome
from featrace.independence.strata import bounds_of, slices
from featrace.inputs.columns import Column, SparseColumn, as_sparse
from featrace.inputs.study import Options, Study
from featrace.usage.verdicts import adjusted, vote

GRADES = ("correct", "true_log_odds")
SPARSE = ("sparse_row", "sparse_value", "sparse_count", "sparse_fill")
CELL = ("step", "feature")


def study_dataset(study: Study) -> xr.Dataset:
    data = xr.Dataset(
        {
            **_feature_variables(list(study.features.values())),
            "label": ("row", study.label.values),
        },
        coords={"feature": _coordinate(study.features)},
    )
    if study.given:
        data["given_value"] = ("given", "row"), [column.values for column in study.given.values()]
        data.coords["given"] = _coordinate(study.given)
    if study.groups is not None:
        data["group"] = "row", study.groups.values
    levels = {
        "feature": [column.levels for column in study.features.values()],
        "given": [column.levels for column in study.given.values()],
        "label": study.label.levels,
    }
    return data.assign_attrs(
        options=as_json(asdict(study.options)),
        given_names=as_json(list(study.given)),
        levels=as_json(levels),
        featrace_version=__version__,
        **({"remarks": as_json(study.remarks)} if study.remarks else {}),
    )


def _feature_variables(columns: list[Column]) -> dict[str, Any]:
    if not any(isinstance(column, SparseColumn) for column in columns):
        return {"feature_value": (("feature", "row"), [column.values for column in columns])}
    kept = [column if isinstance(column, SparseColumn) else as_sparse(column) for column in columns]
    return {
        "sparse_row": ("entry", np.concatenate([column.rows for column in kept])),
        "sparse_value": ("entry", np.concatenate([column.data for column in kept])),
        "sparse_count": ("feature", [len(column.rows) for column in kept]),
        "sparse_fill": ("feature", [column.fill for column in kept]),
    }


def result_dataset(
    study: Study, steps: np.ndarray, scores: np.ndarray, outcomes: Sequence[Outcome], n: np.ndarray
) -> xr.Dataset:
    """``scores`` is (steps, rows, outputs)."""
    statistic, pvalue, effect, reason = (
        np.array([getattr(outcome, field) for outcome in outcomes])
        for field in ("statistic", "pvalue", "effect", "reason")
    )
    data = study_dataset(study).assign_coords(step=steps, test=list(study.options.tests))
    if scores.shape[2] > 1:
        data["strongest"] = CELL, np.array([outcome.strongest for outcome in outcomes])
    main = study.main_scores(scores)
    if main.shape != scores.shape:
        data["class_prediction"] = ("step", "row", "class"), scores[..., 1:]
    return data.assign(
        verdict=(CELL, vote(pvalue, study.options)),
        reason=(CELL, reason),
        n=("feature", n),
        effect=(CELL, effect[..., 0]),
        effect_low=(CELL, effect[..., 1]),
        effect_high=(CELL, effect[..., 2]),
        pvalue=((*CELL, "test"), pvalue),
        statistic=((*CELL, "test"), statistic),
        prediction=(("step", "row"), main[..., 0])
        if main.shape[2] == 1
        else (("step", "row", "output"), main),
    )


def with_grades(data: xr.Dataset, grades: np.ndarray | None) -> xr.Dataset:
    """``grades`` is (steps, 2, rows)."""
    if grades is None:
        return data
    return data.assign({name: (("step", "row"), grades[:, index]) for index, name in enumerate(GRADES)})


def answers_of(data: xr.Dataset) -> Answers:
    grades = np.stack([data[name].values for name in GRADES], axis=1) if GRADES[0] in data else None
    return read_answers(study_of(data), np.atleast_3d(data["prediction"].values), grades)


def with_features(data: xr.Dataset, places: np.ndarray) -> xr.Dataset:
    """The result for just the features at these places."""
    chosen = data.drop_vars(SPARSE, errors="ignore").isel(feature=places)
    if "levels" not in data.attrs:
        return chosen
    study = study_of(data)
    features = {name: study.features[name] for name in chosen["feature"].values.tolist()}
    inputs = study_dataset(replace(study, features=features))
    return chosen.assign(inputs.data_vars).assign_attrs(levels=inputs.attrs["levels"])


def corrected(data: xr.Dataset, correction: str | None) -> np.ndarray:
    """The p-values under a correction. A selection keeps those that allow for all features tested."""
    return (
        data["qvalue"].values
        if correction and "qvalue" in data
        else adjusted(data["pvalue"].values, correction)
    )


def options_of(data: xr.Dataset) -> Options:
    # Files that lack these options were made that way.
    stored: dict[str, Any] = {"revision": 1, "missing": "omit"} | json.loads(data.attrs["options"])
    return Options(**{name: _as_tuples(value) for name, value in stored.items()})


def study_of(data: xr.Dataset) -> Study:
    levels = json.loads(data.attrs["levels"])

    def columns(kind: str) -> dict[Any, Column]:
        if kind not in data.coords:
            return {}
        if f"{kind}_value" not in data:
            rows, values, counts, fills = (data[name].values for name in SPARSE)
            entries = zip(
                data[kind].values.tolist(), slices(bounds_of(counts)), fills, levels[kind], strict=True
            )
            n = data.sizes["row"]
            return {
                name: SparseColumn(n, rows[at], values[at], fill, _as_tuples(of))
                for name, at, fill, of in entries
            }
        parts = zip(data[kind].values.tolist(), data[f"{kind}_value"].values, levels[kind], strict=True)
        return {name: Column(values, _as_tuples(names)) for name, values, names in parts}

    label = Column(data["label"].values, _as_tuples(levels["label"]))
    groups = Column(data["group"].values) if "group" in data else None
    remarks = _as_tuples(json.loads(data.attrs.get("remarks", "[]")))
    return Study(columns("feature"), columns("given"), label, groups, options_of(data), remarks=remarks)


def scores_of(data: xr.Dataset) -> np.ndarray:
    """(steps, rows, outputs)."""
    main = np.atleast_3d(data["prediction"].values)
    return np.dstack([main, data["class_prediction"].values]) if "class_prediction" in data else main


def as_json(value: Any) -> str:
    return json.dumps(value, default=lambda odd: odd.item() if isinstance(odd, np.generic) else str(odd))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _coordinate(names: Iterable[Any]) -> np.ndarray:
    listed = list(names)
    return np.array(listed, dtype=object if isinstance(listed[0], str) else np.int64)
