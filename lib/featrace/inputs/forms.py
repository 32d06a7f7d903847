"""Predictions as frameworks return them: in batches, beside other outputs, or as an array per row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.messages import listed
from featrace.inputs.columns import from_polars, from_tensor

OUTPUT_NAMES = (
    "logits",
    "logit",
    "predictions",
    "preds",
    "probabilities",
    "probs",
    "scores",
    "out",
    "output",
)
OTHER_OUTPUTS = {"loss", "labels", "label", "label_ids", "targets", "target", "y", "y_true", "ids", "id"}
OTHER_OUTPUTS |= {
    "hidden",
    "hidden_states",
    "attentions",
    "embeddings",
    "embedding",
    "features",
    "aux_logits",
}


def one_step(outputs: Any, n: int, where: str) -> Any:
    """One step's predictions for ``n`` rows as an array or a table. What fits no form passes through."""
    outputs = logits_in(outputs, where)
    outputs = list(outputs) if isinstance(outputs, Iterator) else outputs
    if isinstance(outputs, list | tuple):
        return _of_sequence(outputs, n, where)
    column = from_polars(outputs)
    column = column.iloc[:, 0] if isinstance(column, pd.DataFrame) and column.shape[1] == 1 else column
    column = column.to_pandas() if type(column).__module__.startswith("pyarrow") else column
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


def is_by_step(predictions: Mapping[Any, Any]) -> bool:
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
            return one_step(whole[0], n, where)
    parts = [from_tensor(logits_in(item, where)) for item in items]
    if not any(map(_has_rows, parts)):
        return parts
    if len(parts) == n:  # a row each, or batches of one
        return _stacked(parts, where)
    return _joined(parts, n, where)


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
