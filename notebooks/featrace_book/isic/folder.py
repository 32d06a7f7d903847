"""Finding the images, masks and metadata files in a folder, joining them, and splitting the images."""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from featrace.base.files import data_folder
from featrace.base.messages import listed, with_progress
from featrace_book.isic.images import is_blank
from featrace_book.isic.metadata import STRUCTURES, image_id, read_metadata

_PICTURE = re.compile(r"(?P<name>.+?)(?P<mask>_segmentation)?\.(jpe?g|png)", re.IGNORECASE)
# The Harvard Dataverse serves HAM10000's table without a suffix, or as .tab.
_TABLE = re.compile(
    r"(?!\.).*(metadata|ground_?truth|lesion_?groupings)([^.]*|.*\.(csv|tsv|tab|xlsx|parquet)(\.gz)?)", re.I
)


def is_present() -> bool:
    """Whether ``FEATRACE_DATA/isic`` holds images and metadata. With only one of the two, it warns."""
    tables, images, _ = _scan(folder := _folder(None))
    if bool(tables) != bool(images):
        lacks = "images" if tables else "metadata file"
        warnings.warn(
            f"{folder} has no {lacks}, as after an interrupted download, and is not used.", stacklevel=1
        )
    return bool(tables and images)


def load(folder: str | Path | None = None) -> pd.DataFrame:
    """A row per melanoma or nevus image in ``folder``, sorted by id.

    Sub-folders are searched too. The columns of :func:`read_metadata` are joined by ``melanoma`` (the label),
    ``lesion`` (the lesion's id, or else the image's), ``part`` (of the split) and the paths ``image`` and
    ``mask`` (missing where there is none). A warning names the images that the metadata lists and the folder
    lacks, and the reverse. No image is decoded yet.

    Parameters
    ----------
    folder : path, optional
        The default is ``FEATRACE_DATA/isic``.
    """
    folder = _folder(folder)
    table, tables, unlisted = _join(folder)
    missing = table.index[table["image"].isna()]
    _report(missing, f"listed images that are not in {folder} (isic.missing_images() names them all)")
    _report(unlisted, "images that no metadata file lists")
    table = table.dropna(subset="image")
    if table.empty:
        raise ValueError(
            f"No image in {folder} is labelled as melanoma or nevus by {', '.join(map(str, tables))}. "
            "The challenge sets keep their labels in a GroundTruth file of its own."
        )
    melanoma = (table["diagnosis"] == "melanoma").astype(bool)
    lesion = table["lesion_id"].fillna(table.index.to_series())
    return table.assign(melanoma=melanoma, lesion=lesion, part=split_by_lesion(melanoma, lesion))


def missing_images(folder: str | Path | None = None) -> list[str]:
    """The ids of all melanomas and nevi that the metadata lists and the folder lacks."""
    table = _join(_folder(folder))[0]
    return table.index[table["image"].isna()].tolist()


def _folder(folder: str | Path | None) -> Path:
    return data_folder() / "isic" if folder is None else Path(folder).expanduser()


def _join(folder: Path) -> tuple[pd.DataFrame, list[Path], pd.Index]:
    """The listed melanomas and nevi with their files, the tables that were read, and the unlisted images."""
    tables, images, masks = _scan(folder)
    if not tables or not images:
        raise FileNotFoundError(
            f"{folder} has no {'metadata file' if images else 'images'}. It needs images named like "
            "ISIC_0000000.jpg, and tables with 'metadata' or 'GroundTruth' in their names. To fetch both, "
            f"run: isic image download {folder}. Or set FEATRACE_DATA to the folder that holds 'isic'."
        )
    metadata = read_metadata(*tables)
    table = metadata[metadata["diagnosis"].isin(["melanoma", "nevus"])]
    dermoscopic = table["image_type"].fillna("dermoscopic").str.match("dermo|dermato", case=False)
    _report(table.index[~dermoscopic], "images that are no dermoscopy, by their image_type")
    table = table[dermoscopic]
    table = table.assign(image=table.index.map(images.get), mask=table.index.map(masks.get))
    present = pd.Index([name for name in images if re.fullmatch(r"ISIC_\d+", name)])
    return table, tables, present.difference(metadata.index)


def _scan(folder: Path) -> tuple[list[Path], dict[str, str], dict[str, str]]:
    tables: list[Path] = []
    images: dict[str, str] = {}
    masks: dict[str, str] = {}
    for parent, _, names in sorted(os.walk(folder, followlinks=True)):
        for name in sorted(names):
            path = f"{parent}{os.sep}{name}"
            if not os.access(path, os.F_OK):  # a broken link
                continue
            if picture := _PICTURE.fullmatch(name):
                found = masks if picture["mask"] else images
                found.setdefault(image_id(picture["name"]), path)
            elif _TABLE.fullmatch(name) and not name.startswith("~$"):  # Excel's lock file
                tables.append(Path(path))
    return tables, images, masks


def _report(ids: pd.Index, what: str) -> None:
    if len(ids):
        warnings.warn(f"Left out {len(ids):,} {what}: {listed(ids, 20)}.", stacklevel=3)


PARTS = {"train": 0.7, "validation": 0.1, "test": 0.2}  # and their shares


def split_by_lesion(labels: pd.Series, lesions: pd.Series, *, seed: int = 0) -> pd.Series:
    """Name a part for each image: 70/10/20 within each class, with all images of a lesion in one part.

    The result does not depend on the order of the rows.
    """
    groups = labels.groupby(lesions).agg(["max", "size"])
    shuffled = groups.iloc[np.random.default_rng(seed).permutation(len(groups))]
    sizes = shuffled.groupby("max")["size"]
    # Lay a class's lesions end to end, and cut that line. A lesion goes where its middle falls.
    position = (sizes.cumsum() - shuffled["size"] / 2) / sizes.transform("sum")
    parts = np.array(list(PARTS))[np.searchsorted(np.cumsum(list(PARTS.values())), position)]
    return lesions.map(pd.Series(parts, index=shuffled.index)).rename("part")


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
