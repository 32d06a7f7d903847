"""What the callbacks share: a tracker that follows a run, and takes its class order from the batches."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.files import local_path
from featrace.inputs.labels import Labels, read_labels, sorted_classes
from featrace.tracking.tracker import Tracker, load
from featrace.usage.result import Usage


class Following:
    """A tracker that opens only in the process that writes, with the ``options`` of a :class:`Tracker`."""

    def __init__(self, features: Any, labels: Any, path: Any, options: dict[str, Any]) -> None:
        Tracker(features, labels, **options)  # so that bad input fails now, and not after an epoch
        self._features, self._labels, self._options = features, labels, options
        self._classes = _read_classes(labels, options)
        self.path = None if path is None else local_folder(path)
        self._tracker: Tracker | None = None
        self._resumed_at: float | None = None
        self._class_names: Sequence[Any] = ()  # as the data set or the model declares them

    def usage(self) -> Usage:
        """All steps so far."""
        if self._tracker is not None:
            return self._tracker.usage()
        if self.path is None:
            raise ValueError("The callback has not run in this process. Give it a path, and read that.")
        return load(self.path)

    def _begin(self, resumed_at: float | None) -> None:
        self._end()
        self._tracker, self._resumed_at = None, resumed_at

    def _end(self) -> None:
        if self._tracker is not None:
            self._tracker.close()

    def _log(
        self, step: float | None, logits: np.ndarray, codes: Mapping[Any, np.ndarray]
    ) -> dict[str, float]:
        """The scalars for a logger, unless the run has the step already. With no step, this only checks.

        ``codes`` holds the entries of the batches that may be their labels.
        """
        if len(logits) != len(self._labels):
            raise ValueError(
                f"The held-out data has {len(logits):,} rows, but labels has {len(self._labels):,}."
            )
        names = {} if self._classes is None else _names_by_code(codes, self._classes)
        if self._tracker is None:
            count = max(logits[0].size, 2)
            classes = self._classes and _class_order(names, self._class_names, self._classes, count)
            options: dict[str, Any] = {"classes": classes} | self._options
            self._tracker = Tracker(self._features, self._labels, self.path, **options)
            self._tracker.rewind(self._resumed_at)  # steps from after the checkpoint, or of an earlier run
        if step is None or step in self._tracker.steps:
            return {}
        return {f"featrace/{name}": value for name, value in self._tracker.log(step, logits).items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tracker": None}  # a spawned process opens its own


def local_folder(path: Any) -> Path:
    try:
        return local_path(path).absolute()
    except ValueError:
        raise ValueError(
            f"{path} is no local folder. The tracker stores each held-out row's features and label, and "
            "sends them nowhere. Give the callback a local path=."
        ) from None


def _read_classes(labels: Any, options: dict[str, Any]) -> Labels | None:
    """The labels as the tracker reads them, if they are one class for each row."""
    if np.shape(labels)[1:] not in ((), (1,)):
        return None
    classes = None if options.get("classes") is None else list(options["classes"])
    read = read_labels(labels, options.get("task", "auto"), classes)
    return read if read.column.categorical else None


def _names_by_code(codes: Mapping[Any, np.ndarray], labels: Labels) -> dict[Any, Any]:
    """Which of the user's labels each of the batches' labels stands for. Both must group the rows alike."""
    rows = np.arange(len(labels.column.values)) if labels.kept is None else np.flatnonzero(labels.kept)
    ours, places = pd.factorize(labels.column.values.astype(int))
    names, mismatches = np.array(labels.column.levels, object)[places], []
    for column in codes.values():
        theirs, values = pd.factorize(column[rows])
        if len(values) == len(names) < len(rows) / 2:
            if (theirs == ours).all():
                return dict(sorted(zip(values.tolist(), names, strict=True)))
            mismatches.append(rows[(theirs != ours).argmax()])
    if mismatches:
        raise ValueError(
            f"The held-out data has another label in row {mismatches[0]}. The callback's features and labels "
            "must be in the order of that data set."
        )
    return {}


def _class_order(
    names: dict[Any, Any], declared: Sequence[Any], labels: Labels, count: int
) -> list[Any] | None:
    """The class of each of ``count`` outputs, or None where the labels tell that, or nothing does."""
    present = sorted_classes(labels.column.levels or ())
    if names and list(names) == list(names.values()):
        return None
    if len(names) == count:
        order = list(names.values())
    elif names and set(names) < set(range(count)):  # the held-out rows lack a class
        order = [names.get(code, f"class {code}") for code in range(count)]
    elif len(declared) == count and set(present) <= set(declared):
        order = list(declared)
    else:
        return None
    return None if labels.declared is None and tuple(order) == present else order
