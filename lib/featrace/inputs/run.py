"""A whole run's predictions: its steps, and the rows that have a prediction at each."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from featrace.base.arguments import as_tuple
from featrace.base.messages import listed
from featrace.inputs.class_order import ClassOrderWarning, doubt_on_columns, doubt_on_sign
from featrace.inputs.columns import from_tensor
from featrace.inputs.forms import is_by_step, logits_in, one_step, shape_of
from featrace.inputs.predictions import as_numbers
from featrace.inputs.study import Study


def read_run(
    predictions: Any, steps: Any, study: Study, *, last_only: bool = False
) -> tuple[Study, np.ndarray, list[Any]]:
    """The study without the rows that lack a prediction, the steps, and each one's predictions.

    A step that lacks most of them has diverged. It stays, and takes no rows from the others.
    """
    names, parts = _split_steps(predictions, steps, study.rows_given)
    if last_only:
        names, parts = names[-1:], parts[-1:]
    places = [f"predictions at step {name}" for name in names.tolist()]
    parts = [one_step(part, study.rows_given, where) for part, where in zip(parts, places, strict=True)]
    missing, sound, first_gap = np.zeros(study.n, bool), None, None
    for name, part, where in zip(names.tolist(), parts, places, strict=True):
        gaps = np.isnan(as_numbers(part, study, where)[0]).any(axis=1)
        if gaps.mean() <= 0.5:
            missing, sound = missing | gaps, part
            first_gap = name if first_gap is None and gaps.any() else first_gap
    if sound is None or missing.mean() > 0.5:
        raise ValueError(
            "predictions has missing values (NaN) in more than half of the rows. If training diverged, "
            "leave out those steps."
        )
    if missing.any():
        rows = study.positions[missing]
        shown = listed((rows if study.index is None else study.index[rows]).tolist())
        study = study.without(
            missing,
            f"{len(rows):,} of {study.n:,} rows lack a prediction, first at step {first_gap}, and are left "
            f"out of every step: {shown}.",
        )
    if doubt := doubt_on_columns(sound, study):
        warnings.warn(doubt, ClassOrderWarning, stacklevel=3)
    return study.remarking(doubt or doubt_on_sign(sound, study), "class order"), names, parts


def _split_steps(predictions: Any, steps: Any, n: int) -> tuple[np.ndarray, list[Any]]:
    """The steps, in order if they are numbers, and each one's predictions."""
    if isinstance(predictions, Mapping) and is_by_step(predictions):
        if steps is not None:
            raise ValueError("predictions is a dict, whose keys are the steps, so steps must be None.")
        steps, parts = list(predictions), list(predictions.values())
    else:
        parts = _parts(predictions, steps is not None and len(as_tuple(steps)) > 1, n)
    if not parts:
        raise ValueError("predictions holds no step.")
    index = pd.Index(range(len(parts)) if steps is None else as_tuple(steps))
    if len(index) != len(parts):
        raise ValueError(
            f"steps has {len(index)} entries, but predictions holds {len(parts)}. Steps run along its first "
            f"axis: (steps, {n}) or (steps, {n}, classes)."
        )
    if index.hasnans or index.has_duplicates:
        odd = index[index.duplicated() | index.isna()].tolist()
        raise ValueError(f"steps must be distinct and none may be missing, but has {listed(odd)}.")
    if not types.is_numeric_dtype(index):
        return np.array([str(step) for step in index], dtype=object), parts
    order = index.argsort()
    return index.to_numpy()[order], [parts[position] for position in order]


def _parts(predictions: Any, several_steps: bool, n: int) -> list[Any]:
    predictions = predictions.collect() if hasattr(predictions, "collect") else predictions
    predictions = logits_in(predictions, "predictions")
    predictions = list(predictions) if isinstance(predictions, Iterator | range) else predictions
    # A list is not stacked, so that each of its pandas items keeps its index for the check.
    is_list = isinstance(predictions, list | tuple)
    if not is_list and not hasattr(predictions, "shape"):
        raise ValueError(f"predictions must be an array or a list of them, not {type(predictions).__name__}.")
    shape = shape_of(predictions)
    if shape == (n, n) and not several_steps:
        raise ValueError(
            f"predictions has shape {shape} and labels has {n} rows, so it could be (steps, n) or "
            f"(n, classes). Pass steps= for the first, or an array of shape (1, {n}, {n}) for the second."
        )
    if is_list:
        is_outputs = isinstance(predictions, tuple) and len(set(map(shape_of, predictions))) > 1
        by_step = several_steps or not predictions or (_is_whole(predictions[0], n) and not is_outputs)
        return list(predictions) if by_step and shape != (n,) else [predictions]
    if len(shape) in (2, 3) and shape[1] == n:
        return list(predictions.to_numpy() if hasattr(predictions, "columns") else from_tensor(predictions))
    if len(shape) in (1, 2) and shape[0] == n:
        return [predictions]
    raise ValueError(
        f"predictions has shape {shape}, but labels has {n} rows. It must be ({n},), ({n}, classes), "
        f"(steps, {n}) or (steps, {n}, classes)."
    )


def _is_whole(item: Any, n: int) -> bool:
    """Whether an item of a list is a step, and not a row or a batch."""
    try:
        return shape_of(one_step(item, n, "predictions"))[:1] == (n,)
    except ValueError:
        return isinstance(item, tuple) and shape_of(item)[1:2] == (n,)
