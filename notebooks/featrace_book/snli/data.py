"""SNLI's sentence pairs (Bowman et al. 2015), from ``FEATRACE_DATA/snli``."""

import csv
import io
from pathlib import Path

import pandas as pd

from featrace.base.files import data_folder, replacing
from featrace_book.downloads import zip_members
from featrace_book.recording import fingerprint_arrays

URL = "https://nlp.stanford.edu/projects/snli/snli_1.0.zip"
PARTS = ("train", "dev", "test")
CLASSES = ["contradiction", "entailment", "neutral"]
COLUMNS = {"gold_label": "label", "sentence1": "premise", "sentence2": "hypothesis"}


def is_present() -> bool:
    return all(path.exists() for path in _paths())


def load() -> dict[str, pd.DataFrame]:
    """The pairs of each part on whose label the annotators agreed. Missing files are downloaded."""
    if not is_present():
        contents = zip_members(URL, [f"snli_1.0/snli_1.0_{part}.txt" for part in PARTS], _paths())
        for path, content in zip(_paths(), contents, strict=True):
            with replacing(path) as scratch:
                _read(io.BytesIO(content)).to_csv(
                    scratch, sep="\t", index=False, quoting=csv.QUOTE_NONE, quotechar=None, compression="gzip"
                )
    tables = (_read(path).rename(columns=COLUMNS) for path in _paths())
    return {
        part: t[t["label"].isin(CLASSES)].reset_index(drop=True)
        for part, t in zip(PARTS, tables, strict=True)
    }


def fingerprint() -> str | None:
    if not is_present():
        return None
    return fingerprint_arrays(*(pd.util.hash_pandas_object(t).to_numpy() for t in load().values()))


def _paths() -> list[Path]:
    return [data_folder() / "snli" / f"{part}.tsv.gz" for part in PARTS]


def _read(source: Path | io.BytesIO) -> pd.DataFrame:
    return pd.read_csv(source, sep="\t", quoting=csv.QUOTE_NONE, usecols=list(COLUMNS), keep_default_na=False)
