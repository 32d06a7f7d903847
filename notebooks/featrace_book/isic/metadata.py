"""One table from the many formats in which ISIC metadata is published."""

import re
import warnings
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from featrace.base.messages import listed
from featrace.tables.files import open_table
from featrace.tables.table import Table
from featrace.tables.values import typed_columns

STRUCTURES = ("pigment_network", "negative_network", "streaks", "milia_like_cyst", "globules")
MARKS = ("patches", "dark_corner", "ruler")

# The names under which each column is published. The first one that a file has is taken.
_IDS = ("isic_id", "image_id", "image_name", "image", "name")
_AGES = ("age_approx", "age_approximate", "age")
_TEXTS = {
    "lesion_id": ("lesion_id",),
    "collection": ("collection", "dataset", "attribution"),
    "source": ("ham10000_source", "dataset"),
    "image_type": ("image_type",),
    "license": ("copyright_license",),
}
_LABELS = (
    "diagnosis",
    "diagnosis_2",
    "diagnosis_3",
    "dx",
    "mel",
    "nv",
    "unk",
    "melanoma",
    "seborrheic_keratosis",
)
_KNOWN = {*_IDS, *_AGES, *chain(*_TEXTS.values()), *_LABELS, *STRUCTURES, "sex", *MARKS}

_UNKNOWN = ("", "unknown", "unk", "na", "n/a", "nan", "null", "none", "-")
# Birthmarks of glands, vessels or fat, which share the name but have no pigment cells.
_NO_MOLES = "sebace|comedon|an[ae]+mic|lipomat|flamm|arane|epiderm"
_SEXES = {"female": "female", "f": "female", "male": "male", "m": "male"}
_FLAGS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}


def read_metadata(*paths: str | Path) -> pd.DataFrame:
    """Merge metadata and label files into a row per image, indexed by ``isic_id``.

    The columns are ``diagnosis`` (``"melanoma"``, ``"nevus"`` or ``"other"``), ``age``, ``sex``,
    ``lesion_id``, ``collection``, ``source`` (the clinic or device within HAM10000), ``image_type``,
    ``license``, ``patches``, ``dark_corner``, ``ruler``, the five dermoscopic structures (1 or 0) and their
    sum ``structures``. What no file states is missing. So is a diagnosis on which rows disagree. Where they
    disagree on anything else, the first one holds. Both come with a warning.

    Parameters
    ----------
    paths : paths
        Tables as the Archive, HAM10000 and the challenges publish them.
    """
    if not paths:
        raise ValueError("Give at least one metadata file.")
    images = pd.concat([_read_file(Path(path)) for path in paths]).groupby("isic_id")
    table, disputed = images.first(), images.nunique() > 1
    table["diagnosis"] = table["diagnosis"].mask(disputed["diagnosis"])
    for column in disputed.columns[disputed.any()]:
        ids = disputed.index[disputed[column]]
        message = f"The rows of {', '.join(map(str, paths))} disagree on the {column} of {listed(ids, 20)}."
        remedy = "These images count as unlabelled." if column == "diagnosis" else "The first value is used."
        warnings.warn(f"{message} {remedy}", stacklevel=2)
    return table.assign(structures=table[list(STRUCTURES)].sum(axis=1, skipna=False))


def image_id(name: str) -> str:
    """The id in a file name or a table's entry: ``isic_0000017_downsampled.jpg`` gives ``ISIC_0000017``."""
    return re.sub(r"(_DOWNSAMPLED)?(\.JPE?G|\.PNG)?$", "", name.strip().upper())


def _read_file(path: Path) -> pd.DataFrame:
    try:
        table = _read_known_columns(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    ids = _column(table, *_IDS)
    nameless = ~ids.str.contains(r"\w", na=False)
    if nameless.any():
        raise ValueError(f"{path}: line {nameless.idxmax()} has no {ids.name}.")
    table.index = pd.Index(ids.map(image_id), name="isic_id")
    return pd.DataFrame(
        {
            "diagnosis": _diagnosis(table, path),
            "age": _age(_column(table, *_AGES), path),
            "sex": _translate(_column(table, "sex"), _SEXES, path).astype("string"),
            **{name: _column(table, *published) for name, published in _TEXTS.items()},
            **{name: _flag(table, name, path) for name in (*MARKS, *STRUCTURES)},
        }
    )


def _read_known_columns(path: Path) -> pd.DataFrame:
    """As text, by line number. Other columns are not read, so nothing in them can be wrong."""
    file = open_table(path)
    if len(file.names) == 2 and re.match(r"ISIC_\d+", file.names[0], re.IGNORECASE):
        return _read_2016(file)
    keys = {name: re.sub(r"[\s-]+", "_", name.lower()) for name in file.names}
    if not set(keys.values()) & set(_IDS):
        raise ValueError(
            f"The image ids belong in a column named one of: {', '.join(_IDS)}. "
            f"The columns are: {', '.join(file.names)}."
        )
    wanted = [name for name in file.names if keys[name] in _KNOWN]
    text = typed_columns(file, wanted, as_text=wanted).rename(columns=keys).astype("string")
    if text.columns.has_duplicates:
        raise ValueError(f"Several columns stand for {text.columns[text.columns.duplicated()][0]}. Keep one.")
    return text.mask(text.apply(lambda column: column.str.lower().isin(_UNKNOWN))).dropna(how="all")


def _read_2016(file: Table) -> pd.DataFrame:
    """That ground truth has no header. Its benign lesions are not all nevi, so they stay unknown."""
    body = typed_columns(file, file.names, as_text=file.names)
    table = pd.DataFrame([file.names, *body.to_numpy()], [0, *body.index], ["image", "truth"], "string")
    truth = table["truth"].str.replace(r"[.,]0+$", "", regex=True).str.lower()
    if len(odd := truth[~truth.isin(["benign", "malignant", "0", "1"])]):
        raise ValueError(
            f"With no header, the second column must say benign or malignant, but has {odd.iloc[0]!r}."
        )
    return table[["image"]].assign(
        diagnosis=truth.map({"malignant": "melanoma", "1": "melanoma"}).astype("string")
    )


def _column(table: pd.DataFrame, *names: str) -> pd.Series:
    absent = pd.Series(pd.NA, index=table.index, dtype="string")
    return next((table[name] for name in names if name in table), absent)


def _diagnosis(table: pd.DataFrame, path: Path) -> pd.Series:
    if {"mel", "nv"} <= set(table):  # ISIC 2018 and 2019: a column per diagnosis
        melanoma, nevus, unknown = (_flag(table, name, path) for name in ("mel", "nv", "unk"))
        known = melanoma.notna() & nevus.notna() & (unknown != 1)
        _refuse(table["mel"], (melanoma == 1) & (nevus == 1), path, "0 where NV is 1")
        return _name_classes(melanoma == 1, nevus == 1, known)
    if {"melanoma", "seborrheic_keratosis"} <= set(table):  # ISIC 2017: the third class has no column
        melanoma, keratosis = (_flag(table, name, path) for name in ("melanoma", "seborrheic_keratosis"))
        return _name_classes(melanoma == 1, keratosis == 0, melanoma.notna() & keratosis.notna())
    # The Archive's hierarchy names the diagnosis on its third level. Some melanomas stop at the second.
    text = _column(table, "diagnosis_3").fillna(_column(table, "diagnosis", "dx")).str.lower()
    text = text.str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True)  # "névus" is a nevus
    melanoma_branch = _column(table, "diagnosis_2").str.lower().str.endswith("(melanoma)", na=False)
    text = text.mask(text.isna() & melanoma_branch, "melanoma")
    melanoma = text.str.match(r"mel$|melanom(?!a metastasis)", na=False)
    branch = _column(table, "diagnosis_2").fillna("melanocytic").str.contains("melanocytic", case=False)
    nevus = text.str.match(r"nv$|na?evus", na=False) & ~text.str.contains(_NO_MOLES, na=False) & branch
    return _name_classes(melanoma, nevus, text.notna())


def _name_classes(melanoma: pd.Series, nevus: pd.Series, known: pd.Series) -> pd.Series:
    names = np.select([melanoma.to_numpy(bool), nevus.to_numpy(bool)], ["melanoma", "nevus"], "other")
    return pd.Series(names, index=known.index, dtype="string").where(known)


def _age(text: pd.Series, path: Path) -> pd.Series:
    years = pd.to_numeric(text.str.replace(",", ".").str.removesuffix("+"), errors="coerce").astype(float)
    _refuse(text, text.notna() & ~years.between(0, 130), path, "a number of years")
    return years


def _flag(table: pd.DataFrame, name: str, path: Path) -> pd.Series:
    return _translate(_column(table, name).str.replace(r"[.,]0+$", "", regex=True), _FLAGS, path).astype(
        float
    )


def _translate(text: pd.Series, meanings: dict, path: Path) -> pd.Series:
    values = text.str.lower().map(meanings)
    _refuse(text, text.notna() & values.isna(), path, f"one of {', '.join(meanings)}")
    return values


def _refuse(text: pd.Series, wrong: pd.Series, path: Path, expected: str) -> None:
    if wrong.any():
        image, value = next(iter(text[wrong].items()))
        raise ValueError(f"{path}: the {text.name} of {image} is {value!r}. It must be {expected}, or empty.")
