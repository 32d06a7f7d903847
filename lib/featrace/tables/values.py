"""Giving each column its type: numbers as any country writes them, truth values, dates or categories."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featrace.base.messages import listed
from featrace.inputs.dates import UnclearDatesError, read_dates
from featrace.tables.table import Table, holds_identifiers, tidy

_DIGIT_GROUP = "(\\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](\\d{3})"
_CURRENCY = "[$€£¥]"
# What programs and people put around a number, in the order in which it comes off.
_WRAPPERS = (
    ("[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    (r"""^'|^="(.*)"$""", r"\1"),
    (r"^(?:tensor|np\.float\d+|np\.int\d+)\(([^,()]*)(?:,.*)?\)$", r"\1"),
    (r"^\[ ?([^ ]*) ?\]$", r"\1"),
    (f" ?{_CURRENCY} ?", ""),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
    (r"^\+", ""),
    (_DIGIT_GROUP, r"\1\2"),
    (_DIGIT_GROUP, r"\1\2"),  # again, since the matches of one pass cannot overlap
)
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    decimal, group = f"[{mark}]", f"[{_OTHER[mark]}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    return rf"(?i)-?(?:(?:{whole}(?:{decimal}\d*)?|{decimal}\d+)(?:e[+-]?\d+)?|inf|infinity)"


@dataclass(frozen=True)
class Spellings:
    """A column's values without their wrappers, and which of them each decimal mark can read."""

    bare: pd.Series
    scale: np.ndarray
    fits: dict[str, np.ndarray]

    @property
    def numeric(self) -> np.ndarray:
        return self.fits["."] | self.fits[","]

    @property
    def ambiguous(self) -> np.ndarray:
        """Such as 1,234: a thousand with one mark, and about one with the other."""
        return self.fits["."] & self.fits[","] & self.bare.str.contains("[.,]").to_numpy(bool)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some value can only be read with."""
        return {mark for mark, fits in self.fits.items() if (fits & ~self.fits[_OTHER[mark]]).any()}

    def read(self, preferred: str) -> np.ndarray:
        """Each value by the mark that fits it, and by ``preferred`` where both do."""
        numbers = np.full(len(self.bare), np.nan)
        for mark in (_OTHER[preferred], preferred):
            plain = self.bare[self.fits[mark]].str.replace(_OTHER[mark], "").str.replace(mark, ".")
            numbers[self.fits[mark]] = plain.astype("float64[pyarrow]").to_numpy(float)
        return numbers / self.scale


def spellings(texts: pd.Series) -> Spellings:
    """For values that are present and tidied."""
    percent = texts.str.endswith("%").to_numpy(bool)
    bare = texts.str.rstrip("% ")
    if not bare.str.fullmatch(r"[-\d.,eE]*\d").all():
        for wrapper, inside in _WRAPPERS:
            bare = bare.str.replace(wrapper, inside, regex=True)
    fits = {mark: bare.str.fullmatch(_pattern(mark)).to_numpy(bool) for mark in _OTHER}
    return Spellings(bare, np.where(percent, 100.0, 1.0), fits)


MISSING = {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "<na>", "\\n", "?", ".", "-", "--"}
MISSING |= {"\N{EN DASH}", "\N{EM DASH}", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"}
# Among numbers these mean missing too. Among text they may well be a category.
MISSING_NUMBERS = MISSING | {"none", "nil", "missing", "unknown"}
TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "wahr": 1, "falsch": 0, "vrai": 1, "faux": 0}


def typed_columns(
    table: Table,
    names: Sequence[str],
    *,
    as_text: Collection[str] = (),
    as_written: Collection[str] = (),
    verbatim: Collection[str] = (),
    optional: Collection[str] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read some columns, indexed by line number.

    ``as_text`` are categories, whatever they look like. So are ``as_written``, whose letter case counts too,
    and ``verbatim``, in which only an empty entry is missing.
    The caller skips ``optional`` columns that hold identifiers, so those may mix numbers and text.
    """
    as_text = {*as_text, *as_written, *verbatim}
    arrays, lines = table.load(names)
    if not len(lines):
        raise ValueError("The table has a header but no rows.")
    columns: dict[str, pd.Series] = {}
    unclear: dict[str, Spellings] = {}
    marks: set[str] = set()
    for name, array in arrays.items():
        if not _is_text(array.type):
            values = (pd.Series(array.to_pandas()) if name in as_text else _stored(array)).set_axis(lines)
            columns[name] = values.astype(object).map(str, na_action="ignore") if name in as_text else values
        elif name in verbatim:
            columns[name] = (texts := _tidied(array, lines).astype(object)).mask(texts == "")
        elif name in as_text:
            columns[name] = _categories(_tidied(array, lines), name, table, merge=name not in as_written)
        elif (numbers := _plain_numbers(array)) is not None:
            columns[name] = pd.Series(numbers, lines)
            marks |= {"."} if (numbers % 1 > 0).any() else set()
        else:
            typed = _typed(_tidied(array, lines), name, name in optional, table)
            if isinstance(typed, Spellings):
                unclear[name], marks = typed, marks | typed.marks
            else:
                columns[name] = typed
    for name, written in unclear.items():
        mark = decimal or _decimal_mark(written, marks, name, table)
        columns[name] = pd.Series(written.read(mark), written.bare.index)
    return pd.DataFrame({name: columns[name].reindex(lines) for name in names})


def _stored(array: pa.ChunkedArray) -> pd.Series:
    """A column of Parquet. pandas would make objects of some types, which then pass for identifiers."""
    if pa.types.is_time(array.type):
        array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.float64())
    elif pa.types.is_decimal(array.type) or (pa.types.is_boolean(array.type) and array.null_count):
        array = array.cast(pa.float64())
    return pd.Series(array.to_pandas(date_as_object=False))


def _is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind) and not kind.ordered:
        kind = kind.value_type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


MOST_CODES = 1000


def codes_in(array: pa.ChunkedArray) -> list[str]:
    """The spellings in a column of text, where they repeat as the names of classes do, or else none."""
    if not _is_text(array.type):
        return []
    for some in (array[: 10 * MOST_CODES], array):
        distinct = pc.unique(some.cast(pa.string())).drop_null()
        if len(distinct) > min(MOST_CODES, len(some) / 4):
            return []
    return sorted(set(map(tidy, distinct.to_pylist())) - {""})


def equal_as_numbers(codes: Sequence[str]) -> bool:
    """Whether it has two codes such as 1.1 and 1.10, 7 and 007, or 1E2 and 100. But 1 and 1.0 are one."""
    bare = {re.sub(r"[.,]0*$", "", code).replace(",", ".") for code in codes}
    numbers = [float(code) for code in bare if re.fullmatch(r"\d+(\.\d+)?([eE]\d+)?", code)]
    return len(set(numbers)) < len(numbers)


def _plain_numbers(array: pa.ChunkedArray) -> np.ndarray | None:
    """The fast path: nothing but numbers as a program writes them, some of which prove the decimal point."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        numbers = pc.cast(array, pa.float64()).to_numpy()
        sample = array[:1000].to_pylist()
        proven = any(re.search(r"^-?0\.|\.(\d\d?|\d{4,})$", text or "") for text in sample)
        if np.isfinite(numbers).all() and (proven or not pc.any(pc.match_substring(array, ".")).as_py()):
            return numbers
    return None


def _tidied(array: pa.ChunkedArray, lines: np.ndarray) -> pd.Series:
    texts = pd.Series(pd.array(array.cast(pa.string()), "string[pyarrow]"), lines).fillna("")
    untidy = texts.str.contains(r"[^!-~]")
    return texts.mask(untidy, texts[untidy].map(tidy))


def _typed(texts: pd.Series, name: str, optional: bool, table: Table) -> pd.Series | Spellings:
    folded = texts.str.lower()
    present = texts[~folded.isin(MISSING_NUMBERS)]
    if present.str.lower().isin([*TRUTHS]).all() and not folded.isin(["none", "unknown"]).any():
        return folded.map(TRUTHS).astype(float)
    try:
        if (dates := read_dates(present)) is not None:
            return dates
    except UnclearDatesError as error:
        raise ValueError(
            f"Column {name!r} holds dates such as {present[error.where]!r} in {table.unit} {error.where}, "
            f"which {error.problem}. Write them as 2024-12-31."
        ) from None
    written = spellings(present)
    if written.numeric.all():
        return written
    if optional and holds_identifiers(name, present.nunique()):
        return present.astype(object)
    if written.numeric.mean() >= 0.5:
        line = present.index[~written.numeric][0]
        raise ValueError(
            f"Column {name!r} holds numbers, but {table.unit} {line} has {present[line]!r}. Correct it, "
            f"leave it empty, or read the column as categories with --categorical {name!r}."
        )
    if (
        present.str.fullmatch(r"[^\w]?-?\d+([.,]\d+)? ?([^\d._-][^\d]*)?").mean() >= 0.5
        and present.nunique() > 10
    ):
        line = present.index[~written.numeric][0]
        raise ValueError(
            f"Column {name!r} seems to hold numbers with a unit or sign, such as {present[line]!r} in "
            f"{table.unit} {line}. Leave the bare numbers, or use --categorical {name!r}."
        )
    return _categories(texts, name, table)


def _decimal_mark(written: Spellings, file_marks: set[str], name: str, table: Table) -> str:
    """The column's own evidence decides first, then that of the other columns."""
    marks = written.marks or file_marks
    if len(marks) == 1:
        return next(iter(marks))
    doubtful = written.bare[written.ambiguous]
    points_only = not doubtful.str.contains(",").any() and "," not in marks and table.delimiter != ";"
    if doubtful.empty or points_only:
        return "."
    raise ValueError(
        f"Column {name!r} has {doubtful.iloc[0]!r} in {table.unit} {doubtful.index[0]}, which could be a "
        "decimal or a thousand. Name the decimal mark with --decimal . or --decimal ,"
    )


def _categories(texts: pd.Series, name: str, table: Table, *, merge: bool = True) -> pd.Series:
    """``merge`` turns spellings that differ only in letter case, width or a final stop into the commonest."""
    levels = texts.value_counts(sort=False).sort_values(ascending=False, kind="stable").index.tolist()
    missing = {level for level in levels if level.lower() in MISSING and not (level == "-" and "+" in levels)}
    # Python writes None for a missing value. Among other capitalised words it is likelier a category.
    if not any(level.istitle() and level.isalpha() for level in set(levels) - missing - {"None"}):
        missing |= {"None"} & set(levels)
    # Among other capitals, NA may be North America, Namibia or noradrenaline.
    like_na = "NA" in missing and all(re.fullmatch("[A-Z]{1,5}", each) for each in set(levels) - missing)
    if like_na and not merge:
        missing.remove("NA")
    commonest = {_spelling_key(level): level for level in reversed(levels) if level not in missing}
    spelling = {
        level: commonest[_spelling_key(level)] if merge else level for level in levels if level not in missing
    }
    if missing - {""}:
        remedy = f" If 'NA' is a category, add --categorical {name!r}." * (like_na and merge)
        table.notes.append(f"In column {name!r}, {listed(sorted(missing - {''}))} counts as missing.{remedy}")
    if merge and len(commonest) < len(spelling):
        table.notes.append(
            f"In column {name!r}, spellings that differ as 'cat' and 'Cat' do count as one. "
            f"--categorical {name!r} keeps them apart."
        )
    return texts.astype(object).map(spelling).astype(object)


def as_class(name: str, labels: pd.Series | None) -> object:
    """The label that a user's text stands for, typed as the column is. No row need have it."""
    if labels is None or not pd.api.types.is_numeric_dtype(labels):
        known = [] if labels is None else labels.unique().tolist()
        return name if name in known else {_spelling_key(c): c for c in known}.get(_spelling_key(name), name)
    try:
        number = float(TRUTHS.get(name.lower(), name))
    except ValueError:
        raise ValueError(f"--classes names {name!r}, but the labels are numbers.") from None
    return int(number) if number.is_integer() else number


def _spelling_key(level: str) -> str:
    return unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
