"""The candidates that each kind of input offers: sparse flags, and numbers that a cut makes into flags."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featrace.base.messages import listed, shortened
from featrace.features.images import REGIONS, measure_images
from featrace.features.texts import PAIR, WORD, manner, overlap, read_texts, term_flags
from featrace.inputs.columns import as_column, as_series, as_times, from_polars, from_tensor
from featrace.inputs.pictures import IMAGE_SUFFIXES, Pictures
from featrace.inputs.study import named_columns

LEAST_ROWS = 10  # of a word or a category


@dataclass(frozen=True)
class Measures:
    """``flags`` is (rows, len(names)). ``numbers`` are NaN where unknown, and ``dated`` ones are seconds
    since 1970.
    """

    flags: sparse.csc_array
    names: list[str]
    numbers: dict[str, np.ndarray]
    dated: set[str] = field(default_factory=set)

    def take(self, rows: np.ndarray) -> "Measures":
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        return Measures(self.flags[rows], self.names, numbers, self.dated)


@dataclass(frozen=True)
class Inputs:
    """A user's rows: ``pictures``, and a table of which the columns ``texts`` hold running text."""

    n: int
    pictures: Pictures | None = None
    table: dict[str, Any] = field(default_factory=dict)
    texts: tuple[str, ...] = ()
    index: pd.Index | None = None


def read_inputs(inputs: Any, texts: Sequence[str] | None = None) -> Inputs:
    """``texts`` names a table's columns of running text, or is None to tell them by their values."""
    if isinstance(inputs, str | PathLike):
        raise ValueError(
            "inputs must hold an image or a text per row. For a folder, pass the list of its files."
        )
    index = inputs.index if isinstance(inputs, pd.Series | pd.DataFrame) else None
    inputs = from_polars(from_tensor(inputs))
    numbers = sparse.issparse(inputs) or (isinstance(inputs, np.ndarray) and inputs.ndim == 2)
    if numbers or isinstance(inputs, pd.DataFrame | Mapping):
        table = {f"column {n}" if isinstance(n, int) else n: v for n, v in named_columns(inputs).items()}
        lengths = {len(as_column(values, f"inputs[{name!r}]").values) for name, values in table.items()}
        if len(lengths) > 1:
            raise ValueError(f"The columns of inputs have different lengths: {listed(sorted(lengths))}.")
        if absent := [name for name in texts or () if name not in table]:
            raise ValueError(f"inputs lacks the columns {listed(absent)}, which should hold text.")
        chosen = tuple(name for name in table if (_is_text(table[name]) if texts is None else name in texts))
        return Inputs(lengths.pop(), None, table, chosen, index)
    items = inputs if isinstance(inputs, np.ndarray) else list(inputs)
    if (
        len(items)
        and (isinstance(items[0], str) or items[0] is None)
        and not all(map(_is_image_file, items[:20]))
    ):
        return Inputs(len(items), None, {"": read_texts(items, "inputs")}, ("",), index)
    return Inputs(len(items), Pictures(items), index=index)


def _is_image_file(text: object) -> bool:
    return isinstance(text, str) and Path(text).suffix.lower() in IMAGE_SUFFIXES


def _is_text(values: Any) -> bool:
    levels = as_column(values, "inputs").levels or ()
    return len(levels) > 50 and float(np.mean([str(level).count(" ") for level in levels[:1000]])) >= 2


def measure(inputs: Inputs, wanted: Collection[str] | None = None) -> Measures:
    """``wanted`` names the flags to make, which are otherwise all that enough rows have."""
    flags, numbers, dated = [sparse.csc_array((inputs.n, 0), dtype=np.uint8)], {}, set()
    names: list[str] = []
    columns = {name: values for name, values in inputs.table.items() if name not in inputs.texts}
    if inputs.pictures is not None:
        columns |= dict(measure_images(inputs.pictures).items())
    strings = {name: read_texts(inputs.table[name], f"inputs[{name!r}]") for name in inputs.texts}
    for name, texts in strings.items():
        prefix = f"{name}, " * bool(name)
        own = wanted and [each.removeprefix(prefix) for each in wanted if each.startswith(prefix)]
        terms, found = term_flags(texts, LEAST_ROWS, own)
        flags, names = [*flags, terms], names + [prefix + term for term in found]
        columns |= dict(manner(texts).add_prefix(prefix).items())
        columns |= {
            f"{prefix}overlap with {n}": overlap(texts, each) for n, each in strings.items() if n != name
        }
    for name, values in columns.items():
        plain, is_date = _plain(values)
        column = as_column(plain, f"inputs[{name!r}]")
        known, levels = column.values, column.levels
        if levels is not None:
            codes = np.where(column.missing, len(levels), known).astype(int)
            titles = [*(f"{name} = {level}" for level in levels), f"{name} is missing"]
            flags.append(
                sparse.csc_array(
                    (np.ones(inputs.n, np.uint8), (np.arange(inputs.n), codes)), (inputs.n, len(titles))
                )
            )
            names += titles
        else:
            are_flags = ((known == 0) | (known == 1) | column.missing).all()
            both = [known == 1, column.missing]
            flags.append(sparse.csc_array(np.column_stack(both), dtype=np.uint8))
            names += [name, f"{name} is missing"]
            if not are_flags:  # the flag stays for other rows, but is empty
                flags[-1], numbers[name] = flags[-1] * np.array([0, 1], np.uint8), known
            elif wanted is not None:
                numbers[name] = known
            dated |= {name} if is_date else set()
    return Measures(sparse.hstack(flags, format="csc"), names, numbers, dated)


def _plain(values: Any) -> tuple[Any, bool]:
    """Times from a fixed origin and ordered categories by name, so that a cut fits other rows too."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return pd.Series(values).astype(object), False
    if hasattr(values, "__len__") and (times := as_times(as_series(values, "inputs"), "inputs")) is not None:
        return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), True
    return values, False


@dataclass(frozen=True)
class Rule:
    """A flag: the one of that name, or where the number ``source`` lies above a ``cut``, or below it."""

    source: str
    cut: float | None = None
    above: bool = True
    dated: bool = False

    @property
    def name(self) -> str:
        if self.cut is None:
            return self.source
        side = ("after", "before") if self.dated else ("above", "below")
        cut = f"{pd.Timestamp(self.cut, unit='s'):%Y-%m-%d %H:%M}" if self.dated else f"{self.cut:z.12g}"
        return f"{self.source} {side[not self.above]} {cut}"

    @property
    def is_word(self) -> bool:
        return WORD in self.source

    @property
    def is_detail(self) -> bool:
        """A pair of words, or a measure of a region or of a single pixel."""
        name, _, region = self.source.partition(", ")
        return PAIR in self.source or region in REGIONS.keys() - {""} or name.endswith("est point")

    @property
    def words(self) -> str:
        """The word or pair that it flags, or ""."""
        return self.source.partition(WORD if self.is_word else PAIR)[2]


def flags_of(rules: Sequence[Rule], measures: Measures) -> np.ndarray:
    """(rows, rules). A word or category that these rows lack is False."""
    place = {name: at for at, name in enumerate(measures.names)}
    flags = np.zeros((measures.flags.shape[0], len(rules)), bool)
    for column, rule in zip(flags.T, rules, strict=True):
        if rule.cut is not None:
            if rule.source not in measures.numbers:
                raise ValueError(f"The inputs lack the number {shortened(rule.source, 60)!r}.")
            values = measures.numbers[rule.source]
            column[:] = values > rule.cut if rule.above else values < rule.cut
        elif rule.source in place:
            column[:] = measures.flags[:, [place[rule.source]]].toarray()[:, 0]
    return flags
