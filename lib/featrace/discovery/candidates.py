"""The candidates that each kind of input offers: sparse flags, and numbers that a cut makes into flags."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featrace.base.messages import listed
from featrace.features.encoding import embed
from featrace.features.images import measure_images
from featrace.features.slices import Slicer, read_embeddings
from featrace.features.texts import manner, overlap, term_flags
from featrace.inputs.columns import as_column, as_series, as_times, from_polars, from_tensor
from featrace.inputs.pictures import Pictures, read_rows
from featrace.inputs.study import named_columns
from featrace.inputs.texts import is_running_text, read_texts, words_of

LEAST_ROWS = 10  # of a word or a category
FEW_TEXTS = 4  # up to so many columns of text are compared two by two


@dataclass(frozen=True)
class Measures:
    """``flags`` is (rows, len(names)). ``numbers`` are NaN where unknown, and ``dated`` ones are seconds
    since 1970. ``tabular`` names the candidates that come from a table's own columns, and ``slices`` those
    from embeddings. Rows look alike if their ``points`` are close, which may have no dimension.
    """

    flags: sparse.csc_array
    names: list[str]
    numbers: dict[str, np.ndarray]
    dated: set[str]
    tabular: list[str]
    slices: set[str]
    points: np.ndarray

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def counts(self) -> np.ndarray:
        return self.flags.sum(axis=0, dtype=int)

    def take(self, rows: np.ndarray) -> "Measures":
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        return replace(self, flags=self.flags[rows], numbers=numbers, points=self.points[rows])


@dataclass(frozen=True)
class Inputs:
    """A user's rows: ``pictures``, or a table of which the columns ``texts`` hold running text."""

    n: int
    pictures: Pictures | None = None
    table: dict[str, Any] = field(default_factory=dict)
    texts: tuple[str, ...] = ()
    index: pd.Index | None = None
    embeddings: np.ndarray | None = None


def read_inputs(inputs: Any, texts: Sequence[str] | None = None, like: Pictures | None = None) -> Inputs:
    """``texts`` names a table's columns of running text, or is None to tell them by their values. Images
    keep the scale of those that they are ``like``.
    """
    index = inputs.index if isinstance(inputs, pd.Series | pd.DataFrame) else None
    inputs = from_polars(from_tensor(inputs))
    numbers = sparse.issparse(inputs) or (isinstance(inputs, np.ndarray) and inputs.ndim == 2)
    if numbers or isinstance(inputs, pd.DataFrame | Mapping):
        table = {f"column {n}" if isinstance(n, int) else n: v for n, v in named_columns(inputs).items()}
        columns = {name: as_column(values, f"inputs[{name!r}]") for name, values in table.items()}
        lengths = {len(column.values) for column in columns.values()}
        if len(lengths) > 1:
            raise ValueError(f"The columns of inputs have different lengths: {listed(sorted(lengths))}.")
        if absent := [name for name in texts or () if name not in table]:
            raise ValueError(f"inputs lacks the columns {listed(absent)}, which should hold text.")
        if texts is None:
            texts = [name for name, column in columns.items() if is_running_text(column.levels or ())]
        return Inputs(lengths.pop(), None, table, tuple(name for name in table if name in texts), index)
    rows = read_rows(inputs, "inputs", like)
    if isinstance(rows, Pictures):
        return Inputs(len(rows), rows, index=index)
    return Inputs(len(rows), None, {"": rows}, ("",), index)


def is_model(embeddings: Any) -> bool:
    """Whether the argument gives a network, and not its embeddings."""
    return isinstance(embeddings, str | PathLike) or callable(embeddings)


def with_embeddings(inputs: Inputs | None, embeddings: Any) -> Inputs:
    """Where ``embeddings`` is a model, it embeds the pictures or each column of text."""
    if is_model(embeddings):
        if inputs is None or (inputs.pictures is None and not inputs.texts):
            raise ValueError("embeddings names a model, so inputs must hold images or texts for it to embed.")
        embedded = [inputs.table[name] for name in inputs.texts] or [inputs.pictures]
        embeddings = np.hstack([embed(each, embeddings) for each in embedded])
    if embeddings is None:
        if inputs is None:
            raise ValueError("The search needs inputs, or else embeddings.")
        return inputs
    values = read_embeddings(embeddings)
    if inputs is not None and len(values) != inputs.n:
        raise ValueError(f"inputs has {inputs.n} rows, but embeddings has {len(values)}.")
    return replace(inputs or Inputs(len(values)), embeddings=values)


def measure(inputs: Inputs, slicer: Slicer | None, wanted: Collection[str] | None = None) -> Measures:
    """``wanted`` names the flags to make, which are otherwise all that enough rows have."""
    flags, names = [sparse.csc_array((inputs.n, 0), dtype=np.uint8)], list[str]()
    own = {name: values for name, values in inputs.table.items() if name not in inputs.texts}
    made, points, slices = {}, np.zeros((inputs.n, 0)), pd.DataFrame()
    if inputs.pictures is not None:
        of_pictures = measure_images(inputs.pictures)
        made, points = dict(of_pictures.items()), of_pictures.to_numpy()
    strings = {name: read_texts(inputs.table[name], f"inputs[{name!r}]") for name in inputs.texts}
    for name, texts in strings.items():
        prefix = f"{name}, " * bool(name)
        its_terms = wanted and [each.removeprefix(prefix) for each in wanted if each.startswith(prefix)]
        terms, found = term_flags(texts, LEAST_ROWS, its_terms)
        flags.append(terms)
        names += [prefix + term for term in found]
        made |= dict(manner(texts).add_prefix(prefix).items())
    if slicer is not None and inputs.embeddings is not None:
        slices, points = slicer.columns(inputs.embeddings), inputs.embeddings
        if taken := [name for name in slices if name in own]:
            raise ValueError(
                f"inputs has a column {taken[0]!r}, which is the name of a slice of the embeddings."
            )

    numbers, dated, tabular = {}, set(), []
    for name, values in (own | made | _overlaps(strings) | dict(slices.items())).items():
        plain, is_date = _plain(values)
        column = as_column(plain, f"inputs[{name!r}]")
        if column.levels is not None:
            codes, titles = column.values, [f"{name} = {level}" for level in column.levels]
        else:
            is_flag = ((column.values == 0) | (column.values == 1) | column.missing).all()
            codes, titles = np.where(is_flag & (column.values == 1), 0, -1), [name]
            if not is_flag or wanted is not None:  # a few other rows can make a number look like a flag
                numbers[name] = column.values
        titles.append(f"{name} is missing")
        flags.append(_indicators(np.where(column.missing, len(titles) - 1, codes).astype(int), len(titles)))
        names += titles
        tabular += titles * (name in own)
        dated |= {name} if is_date else set()
    return Measures(sparse.hstack(flags, format="csc"), names, numbers, dated, tabular, set(slices), points)


def _indicators(codes: np.ndarray, count: int) -> sparse.csc_array:
    """A column of flags for each code. Rows with -1 have none."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csc_array((np.ones(len(rows), np.uint8), (rows, codes[rows])), (len(codes), count))


def _overlaps(strings: dict[str, list[str]]) -> dict[str, list[float]]:
    """The share of a text's words that another text of its row has too, or of many texts any other."""
    if len(strings) <= FEW_TEXTS:
        pairs = [(a, b) for a in strings for b in strings if a != b]
        return {f"{a}, overlap with {b}": overlap(strings[a], strings[b]) for a, b in pairs}
    shares: dict[str, list[float]] = {f"{name}, overlap with the other texts": [] for name in strings}
    for row in zip(*strings.values(), strict=True):
        distinct = [set(words_of(text)) for text in row]
        counts = Counter(word for words in distinct for word in words)
        for column, words in zip(shares.values(), distinct, strict=True):
            column.append(sum(counts[word] > 1 for word in words) / max(len(words), 1))
    return shares


def _plain(values: Any) -> tuple[Any, bool]:
    """Times from a fixed origin and ordered categories by name, so that a cut fits other rows too."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return pd.Series(values).cat.as_unordered(), False
    if hasattr(values, "__len__") and (times := as_times(as_series(values, "inputs"), "inputs")) is not None:
        return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), True
    return values, False
