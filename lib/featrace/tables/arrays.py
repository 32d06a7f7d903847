"""Predictions in NumPy's own files, ``.npy`` and ``.npz``."""

import zipfile
from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.messages import listed
from featrace.tables.joining import as_ids, steps_of_files
from featrace.tables.outputs import steps_in_names
from featrace.tables.selection import Request
from featrace.tables.table import name_key

ID_KEYS, STEP_KEYS = ("id", "ids"), ("step", "steps", "epoch", "epochs")
LABEL_KEYS = ("label", "labels", "y", "y_true", "target", "targets")


def array_files(patterns: Sequence[str]) -> list[Path]:
    """The files that --predictions names, or none where it names columns."""
    if not any(pattern.lower().endswith((".npy", ".npz")) for pattern in patterns):
        return []
    return [path for pattern in patterns for path in files_like(pattern, "--predictions")]


def files_like(pattern: str, option: str) -> list[Path]:
    found = [pattern] if Path(pattern).exists() or not set(pattern) & set("*?[") else sorted(glob(pattern))  # noqa: PTH207
    if not found:
        raise FileNotFoundError(f"{option}: no file matches {pattern!r}.")
    return list(map(Path, found))


def read_arrays(
    paths: list[Path], rows: pd.Index, request: Request, id_name: str | None
) -> dict[Any, np.ndarray]:
    """Each step's predictions for the table's ``rows``. An array without ids is in the order of the table's
    file.
    """
    by_step: dict[Any, np.ndarray] = {}
    for file_step, path in steps_of_files(paths).items():
        stored = _load(path)
        ids, steps = (_pop(stored, keys) for keys in ([*ID_KEYS, id_name or "id"], STEP_KEYS))
        _pop(stored, [*LABEL_KEYS, request.label or "label"])
        places, n = _places(path, ids, rows, request), len(rows) if ids is None else len(ids)
        own = _by_step(path, stored, None if steps is None else steps.ravel().tolist(), file_step, n)
        for step, values in own.items():
            if values.shape[:1] != (n,):
                raise ValueError(f"{path} has predictions of shape {values.shape}, but there are {n:,} rows.")
            if step in by_step:
                raise ValueError(f"The step {step} is in more than one file, such as {path}.")
            by_step[step] = values[places]
    return by_step


def _by_step(
    path: Path, stored: dict[str, np.ndarray], steps: list[Any] | None, file_step: Any, n: int
) -> dict[Any, np.ndarray]:
    """A file holds an array for each step, one array of all steps, or one step."""
    if len(stored) != 1:
        keys = steps_in_names(list(stored))
        if not keys or any(isinstance(step, str) for step in keys):
            raise ValueError(f"{path} holds [{listed(stored)}], which are no numbered steps. Keep just one.")
        return {step: stored[key] for step, key in keys.items()}
    (values,) = stored.values()
    if values.ndim == 3 or (values.ndim == 2 and values.shape[1] == n != len(values)):
        if steps is not None and len(set(steps)) != len(values):
            raise ValueError(f"{path} names {len(set(steps))} different steps, but holds {len(values)}.")
        return dict(zip(steps or range(len(values)), values, strict=True))
    return {steps[0] if steps and len(steps) == 1 else file_step: values}


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            return {"": content} if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} is damaged, or holds Python objects, which are unsafe to load. Save ids as strings."
        ) from error


def _pop(stored: dict[str, np.ndarray], names: Sequence[str]) -> np.ndarray | None:
    found = [stored.pop(key) for key in list(stored) if name_key(key) in map(name_key, names)]
    return found[0] if found else None


def _places(path: Path, ids: np.ndarray | None, rows: pd.Index, request: Request) -> np.ndarray:
    if request.ids is None:
        if ids is not None:
            raise ValueError(f"{path} holds ids. Name the table's column of ids with --id.")
        return np.arange(len(rows))
    own = request.ids if ids is None else pd.Index(as_ids(ids.astype(str)))
    if own.has_duplicates:
        raise ValueError(f"{path} repeats the id {listed(own[own.duplicated()].unique())}.")
    if len(absent := rows.difference(own)):
        raise ValueError(f"{path} has no predictions for the id {listed(absent)}.")
    if len(absent := own.difference(rows)):
        raise ValueError(f"The table has no row for the id {listed(absent)} of {path}.")
    return own.get_indexer(rows)
