"""A whole run, read once: its study, its steps, and each step's predictions."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featrace.base.messages import listed
from featrace.inputs.class_order import (
    CLEAR,
    ClassOrderWarning,
    doubt_on,
    lead_over_sorted,
    skill_of,
)
from featrace.inputs.coding import decoded
from featrace.inputs.forms import RawStep, count_rows, raw_step, split_steps
from featrace.inputs.labels import sorted_classes
from featrace.inputs.predictions import Prediction, missing_rows
from featrace.inputs.study import Options, Study, unlabelled_study, with_labels
from featrace.typing import Features, Names, Outputs, Predictions, Step, Task, Values


@dataclass(frozen=True, eq=False)
class Run:
    """The ``study`` holds the rows that have a label and predictions, and so does each of ``predictions``."""

    study: Study
    steps: np.ndarray
    predictions: list[Prediction]

    def take(self, rows: np.ndarray) -> "Run":
        """The run on the rows at these positions, with no tests to run."""
        return Run(self.study.untested_rows(rows), self.steps, [each.take(rows) for each in self.predictions])


def read_predictions(
    predictions: Predictions,
    labels: Values | None,
    options: Options,
    *,
    features: Features | None = None,
    steps: Values | None = None,
    given: Names | None = None,
    groups: Values | None = None,
    task: Task = "auto",
    tested: bool = True,
    last_only: bool = False,
) -> Run:
    """The arguments of :func:`featrace.feature_usage`. Only a ``tested`` run may be multilabel."""
    study = unlabelled_study(features, labels, given, groups, options)
    names, by_step = split_steps(predictions, steps, study.n)
    if last_only:
        names, by_step = names[-1:], by_step[-1:]
    raw = [
        raw_step(outputs, study.n, study.index, f"predictions at step {name}")
        for name, outputs in zip(names.tolist(), by_step, strict=True)
    ]
    study = with_labels(study, labels, task, tested=tested, outputs=raw[-1].values)
    return _judged_run(_with_predicted_rows(study, names, raw), names, raw, judges=len(raw))


def read_alike(
    named: Mapping[str, Any],
    labels: Values | None,
    options: Options,
    *,
    groups: Values | None = None,
    task: Task = "auto",
) -> Run:
    """Several predictions for the same rows, as steps under their arguments' names.

    The first one alone shows whether the classes are in order, since the others may come from ruined inputs.
    """
    where, first = next(iter(named.items()))
    n = count_rows(first, where) if labels is None else None
    study, names = unlabelled_study(None, labels, None, groups, options, n), np.array(list(named), object)
    indexes = [study.index, *(outputs.index for outputs in named.values() if hasattr(outputs, "iloc"))]
    index = next((index for index in indexes if index is not None), None)
    raw = [raw_step(outputs, study.n, index, name) for name, outputs in named.items()]
    study = with_labels(study, labels, task, tested=False, outputs=raw[0].values)
    return _judged_run(_with_predicted_rows(study, names, raw), names, raw, judges=1)


def read_step(predictions: Outputs, study: Study, where: str) -> Prediction:
    """One step of a run that is still going on. It may hold NaN."""
    return decoded([raw_step(predictions, study.rows_given, study.index, where)], study)[0]


def step_place(steps: np.ndarray, step: Step | None) -> int:
    """Where a step stands among a result's. None is the last."""
    names = steps.tolist()
    if step is not None and step not in names:
        raise ValueError(f"step {step!r} is not among the result's steps: {listed(names)}.")
    return len(names) - 1 if step is None else names.index(step)


def _with_predicted_rows(study: Study, names: np.ndarray, raw: Sequence[RawStep]) -> Study:
    """Less the rows that lack a prediction. A step that lacks most has diverged, and takes no rows away."""
    missing, sound, first_gap = np.zeros(study.n, bool), False, None
    for name, step in zip(names.tolist(), raw, strict=True):
        if (gaps := missing_rows(step.values)[study.positions]).mean() <= 0.5:
            missing, sound = missing | gaps, True
            first_gap = name if first_gap is None and gaps.any() else first_gap
    if not sound or missing.mean() > 0.5:
        raise ValueError(
            "predictions has missing values (NaN) in more than half of the rows. If training diverged, "
            "leave out those steps."
        )
    if not missing.any():
        return study
    rows = study.positions[missing]
    shown = listed((rows if study.index is None else study.index[rows]).tolist())
    return study.without(
        missing,
        f"{len(rows):,} of {study.n:,} rows lack a prediction, first at step {first_gap}, and are left "
        f"out of every step: {shown}.",
    )


def _judged_run(study: Study, names: np.ndarray, raw: Sequence[RawStep], judges: int) -> Run:
    """Of the first so many steps, the best one tells whether the classes are in order."""
    predictions = decoded(raw, study)
    best = max(reversed(range(judges)), key=lambda at: skill_of(predictions[at], study))
    if lead_over_sorted(predictions[best], study) <= -CLEAR:
        order = sorted_classes(study.options.declared or ())
        study = replace(study, options=replace(study.options, declared=order)).remarking(
            "The predictions fit the sorted classes, as scikit-learn's do, and not the order of the labels' "
            f"categories. They are read as those of [{listed(order, 30)}].",
            "coding",
        )
        predictions = decoded(raw, study)
    if doubt := doubt_on(predictions[best], study):
        if isinstance(study.options.output, tuple) and predictions[best].width > 2:
            raise ValueError(f"output could choose the wrong column. {doubt}")
        warnings.warn(doubt, ClassOrderWarning, stacklevel=4)
    return Run(study.remarking(doubt, "class order"), names, predictions)
