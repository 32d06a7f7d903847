"""From predictions as frameworks return them (by step, in batches, beside other outputs) to plain tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from featrace.base.arguments import as_tuple
from featrace.base.messages import listed
from featrace.inputs.columns import NUMBER_KINDS, from_polars, from_tensor

OUTPUT_NAMES = ["logits", "logit", "predictions", "preds", "probabilities", "probs", "scores"]
OUTPUT_NAMES += ["out", "output"]
OTHER_OUTPUTS = {"loss", "labels", "label", "label_ids", "targets", "target", "y", "y_true", "ids", "id"}
OTHER_OUTPUTS |= {"hidden", "hidden_states", "attentions", "embeddings", "embedding", "features"}
OTHER_OUTPUTS |= {"aux_logits"}


@dataclass(frozen=True, eq=False)
class RawStep:
    """One step's (n, columns) ``values``: numbers, NaN where missing, or a single column of class names.

    ``names`` are those of the columns, where they have any, and ``where`` names the step in messages.
    """

    values: np.ndarray
    names: tuple[Any, ...]
    where: str


def raw_step(outputs: Any, n: int, index: pd.Index | None, where: str) -> RawStep:
    """For ``n`` rows, which may have a pandas ``index``. An array of floats is not copied."""
    outputs = _one_step(outputs, n, where)
    table = from_polars(from_tensor(outputs))
    array = np.array(table, object) if isinstance(table, list | tuple) else np.asarray(table)
    if array.ndim not in (1, 2) or len(array) != n or not array.size:
        raise ValueError(
            f"{where} has shape {array.shape}, but labels has {n} rows. One step's predictions must "
            f"be ({n},) or ({n}, classes)."
        )
    if (
        isinstance(outputs, pd.Series | pd.DataFrame)
        and index is not None
        and not outputs.index.equals(index)
    ):
        raise ValueError(
            f"{where} has another pandas index than features and labels, so their rows may not match. "
            "Align them, or pass plain arrays."
        )
    if np.ma.isMA(outputs):
        array = np.where(np.ma.getmaskarray(outputs), np.nan, array)
    named = isinstance(table, pd.DataFrame) and not isinstance(table.columns, pd.RangeIndex)
    return RawStep(
        _numbers_or_names(array.reshape(n, -1), where), as_tuple(table.columns) if named else (), where
    )


def _numbers_or_names(array: np.ndarray, where: str) -> np.ndarray:
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "V":  # bfloat16, which NumPy does not know
        return array.astype(np.float32)
    known = ~pd.isna(array)
    if types.infer_dtype(array[known]) in NUMBER_KINDS:
        return np.where(known, array, np.nan).astype(float)
    if array.shape[1] > 1 or array.dtype.kind == "c":
        odd = next(
            (value for value in array[known].tolist() if not isinstance(value, float)), array[known][0]
        )
        raise ValueError(f"{where} must hold real numbers, or a class of labels per row, but has {odd!r}.")
    return array.astype(object)


def count_rows(outputs: Any, where: str) -> int:
    """Of one step's predictions, where nothing else tells their number."""
    outputs = logits_in(outputs, where)
    if not hasattr(outputs, "__len__"):
        raise ValueError(f"{where} must be an array or a list, not {type(outputs).__name__}.")
    in_batches = isinstance(outputs, list | tuple) and len(shape_of(outputs)) == 3
    return sum(map(len, outputs)) if in_batches else len(outputs)


def _one_step(outputs: Any, n: int, where: str) -> Any:
    """One step's predictions for ``n`` rows as an array or a table. What fits no form passes through."""
    outputs = logits_in(outputs, where)
    outputs = list(outputs) if isinstance(outputs, Iterator) else outputs
    if isinstance(outputs, list | tuple):
        return _of_sequence(outputs, n, where)
    column = from_polars(outputs)
    column = column.iloc[:, 0] if isinstance(column, pd.DataFrame) and column.shape[1] == 1 else column
    if getattr(column, "ndim", 0) == 1 and getattr(column.dtype, "kind", "") == "O":
        rows = list(column)
        if any(map(_has_rows, rows)):
            stacked = _stacked(rows, where)
            return pd.DataFrame(stacked, outputs.index) if hasattr(outputs, "iloc") else stacked
    return outputs


def logits_in(outputs: Any, where: str) -> Any:
    """The logits of a dictionary, a named tuple or a model's output object. All else passes through."""
    if hasattr(outputs, "shape") or type(outputs) in (list, tuple):
        return outputs
    named = {str(k).lower(): v for k, v in outputs.items()} if isinstance(outputs, Mapping) else None
    for name in OUTPUT_NAMES:
        if (found := getattr(outputs, name, None) if named is None else named.get(name)) is not None:
            return found
    if named is not None:
        raise ValueError(
            f"{where} is a dictionary of {listed(outputs)}, with no entry 'logits'. Pass the entry that "
            "holds the model's outputs."
        )
    return outputs


def _is_by_step(predictions: Mapping[Any, Any]) -> bool:
    """Whether the keys are steps, and not the names of a model's outputs."""
    keys = {str(key).lower() for key in predictions}
    if keys.isdisjoint(OUTPUT_NAMES):
        return True
    shapes = {shape_of(values) for values in predictions.values()}
    return type(predictions) is dict and keys.isdisjoint(OTHER_OUTPUTS) and len(shapes) == 1


def shape_of(values: Any) -> tuple[int, ...]:
    """Of a list, going by its first item."""
    if isinstance(values, list | tuple | range):
        return (len(values), *(shape_of(values[0]) if values else ()))
    return tuple(getattr(values, "shape", ()))


def _has_rows(item: Any) -> bool:
    return bool(shape_of(item))


def _of_sequence(items: list[Any] | tuple[Any, ...], n: int, where: str) -> Any:
    if not items or (len(items) == n and np.isscalar(items[0]) and not _has_rows(items[-1])):
        return items
    if isinstance(items, tuple) and len(items) != n:
        whole = [item for item in items if shape_of(item)[:1] == (n,)]
        if len(whole) > 1:
            raise ValueError(
                f"{where} is a tuple of outputs with the shapes {listed(map(shape_of, items))}. Pass the "
                "logits alone, as in outputs[0], or else a list with the logits of each step."
            )
        if whole:  # the others are a loss, or a tuple of hidden states
            return _one_step(whole[0], n, where)
    items = [from_tensor(logits_in(item, where)) for item in items]
    if not any(map(_has_rows, items)):
        return items
    if len(items) == n:  # a row each, or batches of one
        return _stacked(items, where)
    return _joined(items, n, where)


def _stacked(rows: list[Any], where: str) -> np.ndarray:
    """A row without an array is missing."""
    arrays = {at: np.ravel(from_tensor(row)) for at, row in enumerate(rows) if _has_rows(row)}
    first, width = next(iter(arrays)), len(next(iter(arrays.values())))
    for at, row in enumerate(rows):
        if len(arrays[at]) != width if at in arrays else not pd.isna(row):
            raise ValueError(
                f"{where} has {width} values in row {first}, but {len(arrays.get(at, [row]))} in row {at}. "
                "Each row needs one per class."
            )
    return np.array([arrays.get(at, np.full(width, np.nan)) for at in range(len(rows))])


def _joined(batches: list[Any], n: int, where: str) -> Any:
    if any(isinstance(batch, tuple) and len(set(map(shape_of, batch))) > 1 for batch in batches):
        raise ValueError(
            f"Each batch of {where} is a tuple of outputs. Keep the logits alone, as in batch[0]."
        )
    shapes = list(map(shape_of, batches))
    if shapes[-1] == shapes[0][1:]:  # squeeze() has taken the only row of the last batch
        batches, shapes[-1] = [*batches[:-1], np.asarray(batches[-1])[None]], (1, *shapes[-1])
    if () in shapes or len({shape[1:] for shape in shapes}) > 1:
        raise ValueError(f"The batches of {where} have different shapes: {listed(dict.fromkeys(shapes))}.")
    if (rows := sum(shape[0] for shape in shapes)) != n:
        raise ValueError(
            f"{where} holds {len(batches):,} arrays, the first {shapes[0]}, but labels has {n} rows. "
            f"As steps, each needs that many. As batches, they have {rows} together"
            f"{', as if the loader had drop_last=True' * (0 < n - rows < shapes[0][0])}."
        )
    if all(isinstance(batch, pd.DataFrame) for batch in batches):
        table = pd.concat(batches)
        return table if table.index.is_unique else table.reset_index(drop=True)
    return np.concatenate(batches)


def split_steps(predictions: Any, steps: Any, n: int) -> tuple[np.ndarray, list[Any]]:
    """The steps, in order if they are numbers, and each one's predictions."""
    if isinstance(predictions, Mapping) and _is_by_step(predictions):
        if steps is not None:
            raise ValueError("predictions is a dict, whose keys are the steps, so steps must be None.")
        steps, by_step = list(predictions), list(predictions.values())
    else:
        by_step = _by_step(predictions, steps is not None and len(as_tuple(steps)) > 1, n)
    if not by_step:
        raise ValueError("predictions holds no step.")
    index = pd.Index(range(len(by_step)) if steps is None else as_tuple(steps))
    if len(index) != len(by_step):
        raise ValueError(
            f"steps has {len(index)} entries, but predictions holds {len(by_step)}. Steps run along its "
            f"first axis: (steps, {n}) or (steps, {n}, classes)."
        )
    if index.hasnans or index.has_duplicates:
        odd = index[index.duplicated() | index.isna()].tolist()
        raise ValueError(f"steps must be distinct and none may be missing, but has {listed(odd)}.")
    if not types.is_numeric_dtype(index):
        return np.array([str(step) for step in index], dtype=object), by_step
    order = index.argsort()
    return index.to_numpy()[order], [by_step[position] for position in order]


def _by_step(predictions: Any, several_steps: bool, n: int) -> list[Any]:
    predictions = logits_in(predictions, "predictions")
    predictions = list(predictions) if isinstance(predictions, Iterator | range) else predictions
    # A list is not stacked, so that each of its pandas items keeps its index for the check.
    is_list = isinstance(predictions, list | tuple)
    plain = from_polars(predictions)
    if not is_list and not hasattr(plain, "shape"):
        raise ValueError(f"predictions must be an array or a list of them, not {type(predictions).__name__}.")
    shape = shape_of(plain)
    if shape == (n, n) and not several_steps:
        raise ValueError(
            f"predictions has shape {shape} and labels has {n} rows, so it could be (steps, n) or "
            f"(n, classes). Pass steps= for the first, or an array of shape (1, {n}, {n}) for the second."
        )
    if is_list:
        is_outputs = isinstance(predictions, tuple) and len(set(map(shape_of, predictions))) > 1
        are_steps = several_steps or not predictions or (_is_whole(predictions[0], n) and not is_outputs)
        return list(predictions) if are_steps and shape != (n,) else [predictions]
    if len(shape) in (2, 3) and shape[1] == n:
        return list(plain.to_numpy() if hasattr(plain, "columns") else from_tensor(plain))
    if len(shape) in (1, 2) and shape[0] == n:
        return [predictions]
    raise ValueError(
        f"predictions has shape {shape}, but labels has {n} rows. It must be ({n},), ({n}, classes), "
        f"(steps, {n}) or (steps, {n}, classes)."
    )


def _is_whole(item: Any, n: int) -> bool:
    """Whether an item of a list is a step, and not a row or a batch."""
    try:
        return shape_of(_one_step(item, n, "predictions"))[:1] == (n,)
    except ValueError:
        return isinstance(item, tuple) and shape_of(item)[1:2] == (n,)
