"""What identifies the ISIC data behind a recorded run.

Files count by their size: hashing tens of gigabytes on every look-up would take minutes.
"""

import hashlib
import warnings
from pathlib import Path

import pandas as pd

from featrace.datasets import isic


def of_training_data() -> str | None:
    """Identifies the images, their labels and the split. None where the data is absent."""
    return _fingerprint(["melanoma", "part"], files=["image"])


def of_all_data() -> str | None:
    """Identifies the masks and the metadata too."""
    columns = ["melanoma", "part", "lesion", "collection", "age", "sex", "patches", "structures"]
    return _fingerprint(columns, files=["image", "mask"])


def _fingerprint(columns: list[str], files: list[str]) -> str | None:
    if not isic.is_present():
        return None
    with warnings.catch_warnings(action="ignore"):  # whoever uses the data loads it too, and is warned then
        table = isic.load()
    sizes = {
        kind: [0 if pd.isna(path) else Path(path).stat().st_size for path in table[kind]] for kind in files
    }
    return hashlib.sha256(table[columns].assign(**sizes).to_csv(lineterminator="\n").encode()).hexdigest()[
        :16
    ]
