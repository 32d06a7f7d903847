"""One form for every kind of input: a column of floats, with names where they code categories."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from featrace.base.messages import listed
from featrace.inputs.dates import UnclearDatesError, read_dates


def from_tensor(values: Any) -> Any:
    """A tensor, or a list of them, as arrays or numbers off its device and graph. All else passes through.

    The arrays may share the tensors' memory. Floats of fewer than 32 bits become float32, which is exact.
    """
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return [from_tensor(item) for item in values]
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    if values.is_floating_point() and values.element_size() < 4:
        values = values.float()
    return values.numpy() if values.ndim else values.item()


NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TIME_KINDS = ("datetime", "datetime64", "date")


@dataclass(frozen=True, eq=False)
class Column:
    """``values`` are floats, NaN where missing. Categories are numbered in order of first appearance,
    so that renaming them changes nothing, and ``levels`` holds their names."""

    values: np.ndarray
    levels: tuple[Any, ...] | None = None

    @property
    def categorical(self) -> bool:
        return self.levels is not None

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.values[rows], self.levels)


class SparseColumn(Column):
    """A column that keeps only its ``rows`` with ``data`` other than ``fill``. ``values`` is made at each
    use.
    """

    n: int
    rows: np.ndarray
    data: np.ndarray
    fill: float

    def __init__(
        self,
        n: int,
        rows: np.ndarray,
        data: np.ndarray,
        fill: float = 0,
        levels: tuple[Any, ...] | None = None,
    ) -> None:
        vars(self).update(
            n=n, rows=rows.astype(np.int64), data=data.astype(float), fill=float(fill), levels=levels
        )

    @property
    def values(self) -> np.ndarray:
        values = np.full(self.n, self.fill)
        values[self.rows] = self.data
        return values

    def take(self, rows: np.ndarray) -> "SparseColumn":
        return as_sparse(Column(self.values[rows], self.levels), self.fill)


def as_sparse(column: Column, fill: float = 0) -> SparseColumn:
    values = column.values
    rows = np.flatnonzero(~np.isnan(values) if np.isnan(fill) else values != fill)
    return SparseColumn(len(values), rows, values[rows], fill, column.levels)


def from_polars(values: Any) -> Any:
    """A table or column of Polars or Arrow as one of pandas. All else passes through."""
    if not type(values).__module__.startswith(("polars.", "pyarrow.")):
        return values
    return (values.collect() if hasattr(values, "collect") else values).to_pandas()


def as_series(values: Any, argument: str) -> pd.Series:
    """One-dimensional input as a pandas series; a single column counts as one-dimensional."""
    values = from_polars(from_tensor(values))
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    # Lists go through objects, because NumPy would turn a NaN among strings into the text "nan".
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asanyarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{argument} must hold one value per row, but has shape {array.shape}.")
    if array.dtype == object:
        array = np.array([_scalar(item, argument) for item in array], dtype=object)
    elif array.dtype == np.float16 or array.dtype.kind == "V":  # half precisions, which pandas lacks
        array = array.astype(float)
    return pd.Series(array).infer_objects()


def _scalar(item: Any, argument: str) -> Any:
    if np.ndim(item) or isinstance(item, set | dict):
        raise ValueError(f"{argument} must hold one value per row, but holds {item!r}.")
    return item.item() if isinstance(item, np.ndarray) else item


def is_plain(values: Any, kinds: str) -> bool:
    """A flat NumPy array of one of these kinds needs none of pandas's checks, which are slow."""
    return (
        type(values) is np.ndarray
        and values.ndim == 1
        and values.dtype.kind in kinds
        and values.dtype.isnative
    )


def as_times(series: pd.Series, argument: str) -> pd.Series | None:
    """In UTC, or None where the values are no dates."""
    kind = types.infer_dtype(series, skipna=True)
    if kind in _TIME_KINDS:
        return pd.to_datetime(series, utc=True)
    if kind == "period":
        return pd.to_datetime(series.infer_objects().dt.start_time, utc=True)
    if kind != "string":
        return None
    codes, distinct = pd.factorize(series)
    texts = pd.Series(distinct, dtype=object)
    try:
        dates = read_dates(texts[~texts.isin(["", "NaT", "nan", "None", "NA"])])
    except UnclearDatesError as error:
        warnings.warn(
            f"{argument} holds dates such as {texts[error.where]!r}, which {error.problem}. They count as "
            "unordered categories. Convert them with pandas.to_datetime.",
            stacklevel=2,
        )
        return None
    return None if dates is None else dates.reindex(codes).set_axis(series.index)


def as_column(values: Any, argument: str) -> Column:
    """Numbers, booleans, times and ordered categoricals keep their order. Text is a category, unless it
    holds dates.
    """
    if isinstance(values, Column):
        return values
    if is_plain(values, "bf"):
        return Column(values.astype(float))
    if (
        isinstance(kept := getattr(values, "array", values), pd.arrays.SparseArray)
        and kept.dtype.kind in "biuf"
    ):
        fill = np.nan if pd.isna(kept.fill_value) else kept.fill_value
        return SparseColumn(len(kept), kept.sp_index.to_int_index().indices, kept.sp_values, fill)
    series = as_series(values, argument)
    if isinstance(series.dtype, pd.CategoricalDtype):
        if not series.dtype.ordered:
            return as_categories(series, argument)
        return Column(series.cat.codes.where(series.notna()).to_numpy(float))
    kind = types.infer_dtype(series, skipna=True)
    if (times := as_times(series, argument)) is not None:
        return Column((times - times.min()).dt.total_seconds().to_numpy(float))
    if kind in ("timedelta", "timedelta64"):
        return Column(pd.to_timedelta(series).dt.total_seconds().to_numpy(float))
    if kind == "integer" and series.notna().any() and max(int(series.max()), -int(series.min())) > 2**53:
        series = series.astype(object) - int(series.min())  # floats would merge neighbouring values
    if kind in NUMBER_KINDS or series.isna().all():
        return Column(series.to_numpy(float, copy=True, na_value=np.nan))
    if kind == "complex" or (kind.startswith("mixed") and series.dropna().map(types.is_number).any()):
        odd = next(value for value in series.dropna() if kind == "complex" or not types.is_number(value))
        raise ValueError(f"{argument} must hold real numbers or else text, but has {odd!r} among numbers.")
    return as_categories(series, argument)


def as_categories(values: Any, argument: str) -> Column:
    """Treat values of any type as unordered categories."""
    try:
        codes, levels = pd.factorize(values if is_plain(values, "biu") else as_series(values, argument))
    except TypeError as error:
        raise ValueError(f"{argument} must hold one value per row ({error}).") from error
    return Column(np.where(codes < 0, np.nan, codes), tuple(levels.tolist()))


def check_same_rows(inputs: Mapping[str, Any], lengths: Mapping[str, int]) -> None:
    """Refuse inputs of different lengths, and pandas inputs whose indexes disagree."""
    (first, n), *others = lengths.items()
    for argument, length in others:
        if length != n:
            raise ValueError(f"{first} has {n} rows, but {argument} has {length}.")
    indexed = [(name, v.index) for name, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for argument, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]} and {argument} have different pandas indexes ({len(indexed[0][1])} and "
                f"{len(index)} rows), so their rows may not match. Align them, or pass plain arrays."
            )


def check_complete(missing: np.ndarray, argument: str) -> None:
    """Refuse missing values, naming the rows."""
    rows = np.flatnonzero(missing)
    if len(rows):
        shown = listed(rows.tolist())
        raise ValueError(f"{argument}: missing values (NaN) in {len(rows)} of {len(missing)} rows: {shown}.")
