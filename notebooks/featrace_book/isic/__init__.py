"""The melanoma chapter. Its loaders of ISIC images and metadata are named here too, as ``isic.load``."""

from featrace_book.isic.folder import (
    PARTS,
    is_present,
    load,
    missing_images,
    split_by_lesion,
    structure_table,
)
from featrace_book.isic.images import pictures, read_image, read_mask, thumbnails
from featrace_book.isic.metadata import read_metadata

__all__ = [
    "PARTS",
    "is_present",
    "load",
    "missing_images",
    "pictures",
    "read_image",
    "read_mask",
    "read_metadata",
    "split_by_lesion",
    "structure_table",
    "thumbnails",
]
