"""Take each public function to ten times its usual size along each axis, for time and memory.

With arguments, it prints only the functions whose names hold one of them, and writes nothing.
"""

import sys
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from measuring import duration, processor_seconds, publish, table

import featrace as ft

Work = Callable[[], object]
AXES = ("rows", "features", "steps", "classes", "levels", "groups", "texts")


@dataclass(frozen=True)
class Inputs:
    """Random inputs. Of the ``features``, every second one is a category with so many ``levels``.

    ``groups`` counts the ids, and ``texts`` the columns of text.
    """

    rows: int = 4000
    features: int = 4
    steps: int = 2
    classes: int = 4
    levels: int = 8
    groups: int = 0
    texts: int = 0

    @cached_property
    def labels(self) -> np.ndarray:
        return np.arange(self.rows) % self.classes

    @cached_property
    def table(self) -> pd.DataFrame:
        rng, columns = np.random.default_rng(0), {}
        for at in range(self.features):
            names = rng.integers(self.levels, size=self.rows).astype(str)
            columns[f"x{at}"] = np.char.add("v", names) if at % 2 else rng.normal(self.labels % 2 / 2)
        for at in range(self.texts):
            words = np.char.add("w", rng.integers(300, size=(self.rows, 10)).astype(str))
            columns[f"t{at}"] = np.array([" ".join(row) for row in words])
        return pd.DataFrame(columns)

    @cached_property
    def logits(self) -> np.ndarray:
        """They follow the label and the first feature."""
        logits = np.random.default_rng(1).standard_normal((self.steps, self.rows, self.classes))
        logits[:, np.arange(self.rows), self.labels] += 2 + self.table["x0"].to_numpy() / 2
        return logits

    @cached_property
    def embeddings(self) -> np.ndarray:
        rng = np.random.default_rng(2)
        return rng.standard_normal((self.rows, 64)) + self.logits[0] @ rng.normal(size=(self.classes, 64)) / 4

    @property
    def ids(self) -> np.ndarray | None:
        return np.arange(self.rows) * self.groups // self.rows if self.groups else None


def of_run(function: Callable[..., object], inputs: Inputs, **options: object) -> Work:
    return partial(function, inputs.table, inputs.logits, inputs.labels, groups=inputs.ids, **options)


def summary(inputs: Inputs) -> Work:
    usage = ft.feature_usage(inputs.table, inputs.logits, inputs.labels, groups=inputs.ids)
    return lambda: ft.Usage(usage.data).summary()


def tracker(inputs: Inputs) -> Work:
    def track() -> None:
        tracking = ft.Tracker(inputs.table, inputs.labels, groups=inputs.ids)
        for step, logits in enumerate(inputs.logits):
            tracking.log(step, logits)

    return track


def compare(inputs: Inputs) -> Work:
    runs = [ft.reliance(inputs.table, each, inputs.labels, groups=inputs.ids) for each in inputs.logits[:2]]
    return partial(ft.compare, *runs)


def discover(inputs: Inputs) -> Work:
    return partial(ft.discover, inputs.table, inputs.logits[0], inputs.labels, groups=inputs.ids)


def intervention(inputs: Inputs) -> Work:
    """Each further step is an edit."""
    edits = {f"edit {at}": logits for at, logits in enumerate(inputs.logits[1:])}
    return partial(ft.intervention, inputs.logits[0], edits, inputs.labels, groups=inputs.ids)


def repair(inputs: Inputs) -> Work:
    return partial(ft.repair, inputs.embeddings, inputs.labels, inputs.table, groups=inputs.ids)


def weights(inputs: Inputs) -> Work:
    return partial(ft.balancing_weights, inputs.table, inputs.labels, groups=inputs.ids)


def penalty_steps(inputs: Inputs) -> Work:
    import torch

    penalty, rows = ft.DependencePenalty(inputs.table, inputs.labels), torch.arange(128)
    logits = torch.tensor(inputs.logits[0, :128], dtype=torch.float32, requires_grad=True)
    return lambda: [penalty(logits, rows).backward() for _ in range(100)]


OF_TABLES = ("rows", "features", "classes", "levels")
FUNCTIONS: dict[str, tuple[Callable[[Inputs], Work], tuple[str, ...]]] = {
    "`feature_usage`": (partial(of_run, ft.feature_usage), (*OF_TABLES, "steps", "groups")),
    "Its `summary`": (summary, (*OF_TABLES, "steps", "groups")),
    "`Tracker`": (tracker, (*OF_TABLES, "steps", "groups")),
    "`discover`": (discover, (*OF_TABLES, "groups", "texts")),
    "`reliance`": (partial(of_run, ft.reliance), (*OF_TABLES, "steps", "groups")),
    "`reliance` by ROC AUC": (
        partial(of_run, ft.reliance, metric="roc_auc"),
        (*OF_TABLES, "steps", "groups"),
    ),
    "`intervention`": (intervention, ("rows", "classes", "steps", "groups")),
    "`repair`": (repair, (*OF_TABLES, "groups")),
    "`balancing_weights`": (weights, (*OF_TABLES, "groups")),
    "Making a `DependencePenalty`": (lambda i: partial(ft.DependencePenalty, i.table, i.labels), OF_TABLES),
    "100 steps of it": (penalty_steps, OF_TABLES),
    "`compare`": (compare, (*OF_TABLES, "groups")),
    "`predict_accuracy`": (
        lambda i: partial(ft.predict_accuracy, i.embeddings, i.labels),
        ("rows", "classes"),
    ),
}


def measured(work: Work) -> np.ndarray:
    """Seconds of processor time, and the most bytes that Python and NumPy held."""
    tracemalloc.start()  # this run also loads the code
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([processor_seconds(work), peak])


def row(name: str) -> list[str]:
    prepare, axes = FUNCTIONS[name]
    prepare(Inputs())()
    usual, cells = measured(prepare(Inputs())), dict.fromkeys(AXES, "")
    for axis in axes:
        start = {"groups": Inputs(groups=200), "texts": Inputs(texts=2)}.get(axis, Inputs())
        small = usual if start == Inputs() else measured(prepare(start))
        time, memory = measured(prepare(replace(start, **{axis: 10 * getattr(start, axis)}))) / small
        cells[axis] = f"{time:.1f} / {memory:.1f}"
    print(name, duration(usual[0]), cells, flush=True)
    return [name, duration(usual[0]), *cells.values()]


if __name__ == "__main__":
    for expected in (ft.OverlapWarning, ft.OutOfRangeWarning):
        warnings.simplefilter("ignore", expected)
    rows = [row(name) for name in FUNCTIONS if any(word in name for word in sys.argv[1:] or [""])]
    if not sys.argv[1:]:
        title = "Ten times the size, as a multiple of the time / of the memory"
        publish("growth", table(title, ["Call", "Usual size", *map(str.capitalize, AXES)], rows))
