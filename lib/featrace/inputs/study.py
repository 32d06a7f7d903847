"""What stays fixed during a run: the features, the labels, what else to condition on, and the options."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from featrace.base.arguments import as_tuple, check_choice, check_seed
from featrace.base.messages import listed, nearest
from featrace.inputs.columns import (
    Column,
    SparseColumn,
    as_categories,
    as_column,
    as_series,
    check_same_rows,
    from_polars,
    from_tensor,
)
from featrace.inputs.labels import read_labels, sorted_classes
from featrace.typing import Features, Name, Names, Task, Values

# Of the methods for continuous conditions, groups and many classes. Each stored result names its own.
REVISION = 3
TASKS = get_args(Task)
NO_CLASSES = ("all",)  # the levels of a study without labels
ONE_LABEL_AT_A_TIME = (
    "Costs and steering take one of several labels at a time. Pass the others as given features."
)


@dataclass(frozen=True)
class Options:
    """See :func:`featrace.feature_usage`. ``output`` is None, ``"all"`` or a tuple of classes.
    ``declared`` are the labels' own categories, in their order.
    """

    tests: tuple[str, ...]
    alpha: float
    protocol: str
    correction: str | None
    seed: int
    output: str | tuple[Any, ...] | None
    classes: tuple[Any, ...] | None
    revision: int = REVISION
    multilabel: bool = False
    declared: tuple[Any, ...] | None = None
    missing: str = "test"


def plain_options(seed: int, classes: Values | None = None) -> Options:
    """For the calls that run no test."""
    return Options((), 0.01, "robust", None, check_seed(seed), None, read_classes(classes))


def read_classes(classes: Values | None) -> tuple[Any, ...] | None:
    if classes is None:
        return None
    names = as_tuple(classes)
    if len(set(names)) < len(names):
        raise ValueError("classes must name each column of the predictions once, but repeats a class.")
    return names


@dataclass(frozen=True, eq=False)
class Study:
    """``index`` is the pandas index of the rows as they were given, where they had one. ``kept`` marks
    those that the columns hold, where some were left out. ``remarks`` are notes, with their kinds, and
    ``marks`` the labels that were taken to mean none.
    """

    features: dict[Name, Column]
    given: dict[Name, Column]
    label: Column
    groups: Column | None
    options: Options
    index: pd.Index | None = None
    kept: np.ndarray | None = None
    remarks: tuple[tuple[str, Any], ...] = ()
    marks: tuple[Any, ...] = ()

    @property
    def labelled(self) -> bool:
        return self.label.levels is not NO_CLASSES

    @property
    def class_order(self) -> tuple[Any, ...]:
        """The labels' classes in the order that they declare, or else sorted."""
        place = {name: at for at, name in enumerate(self.options.declared or ())}
        return tuple(sorted(sorted_classes(self.label.levels or ()), key=lambda name: place.get(name, 0)))

    @property
    def doubt(self) -> str:
        """Why the predictions may stand for other classes than they are taken for, or ""."""
        stated = self.options.classes is not None and not self.multilabel
        return next((text for text, kind in self.remarks if kind == "class order" and not stated), "")

    @property
    def rows_given(self) -> int:
        return self.n if self.kept is None else len(self.kept)

    @property
    def positions(self) -> np.ndarray:
        """Of its rows among those given."""
        return np.arange(self.n) if self.kept is None else np.flatnonzero(self.kept)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values of its rows at their positions among those given, with zeros between."""
        if self.kept is None:
            return values
        spread = np.zeros((self.rows_given, *values.shape[1:]), values.dtype)
        spread[self.kept] = values
        return spread

    def remarking(self, text: str, kind: str) -> "Study":
        return replace(self, remarks=(*self.remarks, (text, kind))) if text else self

    def without(self, rows: np.ndarray, why: str) -> "Study":
        """Less the ``rows`` of a mask."""
        smaller = self.untested_rows(np.flatnonzero(~rows))
        smaller = replace(smaller, options=self.options, index=self.index, kept=self.spread(~rows))
        return smaller.remarking(why, "rows left out")

    @property
    def n(self) -> int:
        return len(self.label.values)

    @property
    def multilabel(self) -> bool:
        """Then each of the label's levels is a row of the matrix of labels, and ``classes`` names its
        columns.
        """
        return self.options.multilabel

    def main_scores(self, scores: np.ndarray) -> np.ndarray:
        """Of (..., outputs) scores, all but those that the default adds for each of many classes."""
        return scores if self.options.output is not None or self.multilabel else scores[..., :1]

    def untested_rows(self, rows: np.ndarray) -> "Study":
        """The study on some of its rows, with no tests to run."""
        return Study(
            {name: column.take(rows) for name, column in self.features.items()},
            {name: column.take(rows) for name, column in self.given.items()},
            self.label.take(rows),
            self.groups and self.groups.take(rows),
            replace(self.options, tests=()),
            remarks=self.remarks,
            marks=self.marks,
        )


def read_study(
    features: Features,
    labels: Values,
    given: Names | None,
    groups: Values | None,
    task: Task,
    options: Options,
    *,
    tested: bool = True,
) -> Study:
    """For calls without predictions. Only a ``tested`` study may have several labels per row."""
    if labels is None:
        raise ValueError("labels must hold one value per row, but is None.")
    study = unlabelled_study(features, labels, given, groups, options)
    return with_labels(study, labels, task, tested=tested)


def unlabelled_study(
    features: Features | None,
    labels: Values | None,
    given: Names | None,
    groups: Values | None,
    options: Options,
    n: int | None = None,
) -> Study:
    """All but the labels, of which only the rows are checked. ``n`` counts those of the predictions."""
    raw = {} if features is None else named_columns(features)
    argument = {name: f"features[{name!r}]" if isinstance(features, Mapping) else "features" for name in raw}
    columns = {name: as_column(values, f"features[{name!r}]") for name, values in raw.items()}
    ids = None if groups is None else _group_ids(groups)

    inputs = {**{argument[name]: values for name, values in raw.items()}, "labels": labels, "groups": groups}
    lengths = {} if n is None else {"predictions": n}
    lengths |= {argument[name]: len(column.values) for name, column in columns.items()}
    lengths |= {} if labels is None else {"labels": _count_labels(labels)}
    lengths |= {} if ids is None else {"groups": len(ids.values)}
    check_same_rows(inputs, lengths)
    if not (n := max(lengths.values())):
        raise ValueError(f"Nothing is left to test: {next(iter(lengths))} has no rows.")
    index = next((v.index for v in inputs.values() if isinstance(v, pd.Series | pd.DataFrame)), None)

    conditioned = {name: columns[name] for name in column_choice(given, columns, "given")}
    others = {name: column for name, column in columns.items() if name not in conditioned}
    if conditioned and not others:
        raise ValueError("given names every column of features, so none is left to test.")
    return Study(others, conditioned, Column(np.zeros(n), NO_CLASSES), ids, options, index)


def _count_labels(labels: Any) -> int:
    if shape := getattr(labels, "shape", ()):
        return shape[0]
    return len(labels if isinstance(labels, list | tuple) else as_series(labels, "labels"))


def with_labels(
    study: Study, labels: Values | None, task: Task, *, tested: bool, outputs: np.ndarray | None = None
) -> Study:
    """The study with its labels, on the rows that have one. For ``outputs``, see :func:`read_labels`."""
    check_choice("task", task, TASKS)
    options = study.options
    if labels is None:
        return study
    if task == "multilabel":
        label, options = _label_matrix(labels, options, tested)
        return replace(study, label=label, options=options)
    if len(shape := tuple(getattr(labels, "shape", ()))) == 2 and shape[1] != 1:
        raise ValueError(
            f"labels has shape {shape}. For several labels per row, pass task='multilabel'. "
            "For one-hot classes, pass each row's class."
        )
    read = read_labels(labels, task, options.classes, outputs)
    if read.kept is not None:
        study = study.without(~read.kept, "")
    if not tested and task == "auto" and options.classes is None and outputs is None:
        _refuse_amounts(read.column)
    options = replace(options, declared=read.declared)
    return replace(study, label=read.column, options=options, remarks=read.remarks, marks=read.marks)


def _label_matrix(labels: Any, options: Options, tested: bool) -> tuple[Column, Options]:
    if not tested:
        raise ValueError(ONE_LABEL_AT_A_TIME)
    labels = from_polars(labels)
    table = labels if isinstance(labels, pd.DataFrame) else np.asarray(from_tensor(labels))
    if table.ndim != 2:
        raise ValueError(f"For task='multilabel', labels must be (n, labels), but has shape {table.shape}.")
    table = pd.DataFrame(table)
    odd = table.to_numpy()[~table.isin([0, 1]).to_numpy(bool)].tolist()
    if odd:
        raise ValueError(f"For task='multilabel', labels must hold 0 and 1 alone, but has {odd[0]!r}.")
    names = options.classes or as_tuple(table.columns)
    if len(set(names)) != table.shape[1]:
        raise ValueError(
            f"Each of the {table.shape[1]} columns of labels needs a name of its own, not {listed(names)}."
        )
    rows, codes = np.unique(table.to_numpy(int), axis=0, return_inverse=True)
    label = Column(codes.ravel().astype(float), tuple(map(tuple, rows.tolist())))
    return label, replace(options, classes=names, multilabel=True)


def _refuse_amounts(label: Column) -> None:
    """Prices in whole dollars would pass for thousands of classes. Classes are numbered with few gaps."""
    levels = label.levels or ()
    if (
        len(levels) > 100
        and all(isinstance(level, int | float) for level in levels)
        and np.ptp(levels) > 1.2 * len(levels)
    ):
        raise ValueError(
            f"labels holds {len(levels):,} different numbers, which could be amounts or classes. "
            "Pass task='regression' or task='classification'."
        )


def named_columns(features: Any) -> dict[Name, Any]:
    """Names stay as they are if all are whole numbers, and are text otherwise."""
    if isinstance(features, pd.Series):
        features = features.to_frame()
    elif sparse.issparse(features):
        features = dict(enumerate(_sparse_columns(features)))
    elif not isinstance(features, Mapping | pd.DataFrame):
        if (table := from_polars(features)) is not features:  # it has no index that could disagree
            return {name: values.array for name, values in named_columns(table).items()}
        features = from_tensor(features)
        if hasattr(features, "to_pandas"):  # xarray
            return named_columns(features.to_pandas())
        array = np.array(features, dtype=object) if isinstance(features, list) else np.asanyarray(features)
        if array.ndim not in (1, 2):
            raise ValueError(
                f"features must be a DataFrame, a dict of columns or an (n, features) array, but has shape "
                f"{array.shape}."
            )
        fields = array.dtype.names
        features = {f: array[f] for f in fields} if fields else dict(enumerate(np.atleast_2d(array.T)))
    pairs = list(features.items())
    if not pairs:
        raise ValueError("features has no columns.")
    numbered = all(isinstance(name, Integral) and not isinstance(name, bool) for name, _ in pairs)
    names: list[Name] = [int(name) if numbered else str(name) for name, _ in pairs]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"features has more than one column named {listed(repeated)}.")
    return {name: values for name, (_, values) in zip(names, pairs, strict=True)}


def _sparse_columns(matrix: Any) -> list[SparseColumn]:
    matrix = sparse.csc_array(matrix.reshape(matrix.shape[0], -1), copy=True)
    matrix.sum_duplicates()
    return [
        SparseColumn(matrix.shape[0], matrix.indices[start:stop], matrix.data[start:stop])
        for start, stop in pairwise(matrix.indptr)
    ]


def column_choice(chosen: Names | None, columns: Collection[Name], argument: str) -> list[Name]:
    """The columns that an argument names, in their own order."""
    if isinstance(chosen, Mapping | pd.DataFrame) or len(as_tuple(chosen)) > len(columns) + 1:
        raise ValueError(
            f"{argument} takes names of columns of features. Add the values to features as a column."
        )
    by_text = {str(name): name for name in columns}
    names = [] if chosen is None else [str(name) for name in as_tuple(chosen)]
    for name in names:
        if name not in by_text:
            raise ValueError(
                f"{argument} names {name!r}, which is no column of features. {nearest(name, columns)}"
            )
    return [name for text, name in by_text.items() if text in names]


def _group_ids(groups: Any) -> Column:
    """The ids themselves are dropped: they may name patients, and only their equality matters."""
    ids = as_categories(as_series(groups, "groups"), "groups")
    blank = [code for code, name in enumerate(ids.levels or ()) if isinstance(name, str) and not name.strip()]
    return Column(np.where(np.isin(ids.values, blank), np.nan, ids.values))
