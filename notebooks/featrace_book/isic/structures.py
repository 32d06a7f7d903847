"""Which dermoscopic structures an image shows, from the masks of the ISIC 2018 challenge's second task."""

from pathlib import Path

import pandas as pd

from featrace.progress import with_progress
from featrace_book.isic.images import is_blank
from featrace_book.isic.metadata import STRUCTURES, image_id


def structure_table(folder: str | Path) -> pd.DataFrame:
    """A row per image and a column per structure: 1 where its mask marks any pixel, else 0.

    The masks in ``folder`` are named like ``ISIC_0000000_attribute_streaks.png``. A structure without a mask
    is missing. Save the table as a CSV file with "metadata" in its name, and :func:`load` reads it.
    """
    masks = [(path, name) for name in STRUCTURES for path in Path(folder).rglob(f"*_attribute_{name}.png")]
    found: dict[str, dict[str, int]] = {name: {} for name in STRUCTURES}
    for path, name in with_progress(masks, "Reading structures"):
        if not path.name.startswith("."):  # macOS leaves such twins in archives
            found[name][image_id(path.name.partition("_attribute_")[0])] = int(not is_blank(path))
    if not any(found.values()):
        raise FileNotFoundError(f"{folder} has no masks named like ISIC_0000000_attribute_streaks.png.")
    return pd.DataFrame(found).astype("Int8").sort_index().rename_axis("isic_id")
