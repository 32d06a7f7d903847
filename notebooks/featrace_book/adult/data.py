"""Adult, a sample of the 1994 US census (Becker and Kohavi 1996), from ``FEATRACE_DATA/adult``."""

import gzip
from pathlib import Path

import pandas as pd

from featrace.base.files import data_folder, replacing
from featrace_book.downloads import zip_members
from featrace_book.recording import fingerprint_arrays

URL = "https://archive.ics.uci.edu/static/public/2/adult.zip"
FILES = {"train": "adult.data", "test": "adult.test"}
COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *(
        "relationship",
        "race",
        "sex",
        "capital-gain",
        "capital-loss",
        "hours-per-week",
        "native-country",
        "income",
    ),
)


def is_present() -> bool:
    return all(path.exists() for path in _paths())


def load() -> dict[str, pd.DataFrame]:
    """The official ``"train"`` and ``"test"`` tables, downloaded if they are missing."""
    if not is_present():
        for path, content in zip(_paths(), zip_members(URL, list(FILES.values()), _paths()), strict=True):
            with replacing(path) as scratch:
                scratch.write_bytes(gzip.compress(content))
    return {part: _read(path) for part, path in zip(FILES, _paths(), strict=True)}


def fingerprint() -> str | None:
    if not is_present():
        return None
    return fingerprint_arrays(
        *(pd.util.hash_pandas_object(t.astype(str)).to_numpy() for t in load().values())
    )


def _paths() -> list[Path]:
    plain = (data_folder() / "adult" / name for name in FILES.values())
    return [path if path.exists() else path.with_name(f"{path.name}.gz") for path in plain]


def _read(path: Path) -> pd.DataFrame:
    """The test file begins with a remark, and its labels end in a full stop."""
    table = pd.read_csv(path, names=COLUMNS, skipinitialspace=True, comment="|").replace("?", "unknown")
    return table.assign(income=table["income"].str.rstrip("."))
