"""The ISIC images that the chapter uses."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from featrace.base.files import data_folder
from featrace_book import isic
from featrace_book.recording import fingerprint_arrays


def public_images() -> pd.DataFrame:
    """The rows of ``isic.load`` that are under CC0, with one image of each lesion."""
    table = isic.load()
    table = table[table["license"].isin(["CC-0", "CC0"])].drop_duplicates("lesion")
    if table["melanoma"].nunique() < 2:
        raise ValueError("The chapter needs melanomas and nevi whose copyright_license is CC-0.")
    return table


def squares(paths: Iterable[str], size: int) -> np.ndarray:
    """(n, size, size, 3) bytes."""

    def square(path: str) -> np.ndarray:
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB").resize((size, size)))

    return np.stack([square(path) for path in paths])


def fingerprint() -> str | None:
    return _fingerprint(data_folder())


@cache
def _fingerprint(_folder: Path) -> str | None:
    if not isic.is_present():
        return None
    table = isic.load()
    sizes = np.array([Path(path).stat().st_size for path in table["image"]], np.int64)
    return fingerprint_arrays(table["melanoma"].to_numpy(bool), sizes)
