"""The melanoma chapter. Its loaders of ISIC images and metadata are named here too, as ``isic.load``."""

from featrace_book.isic.drawings import draw_lesion
from featrace_book.isic.folder import is_present, load, missing_images
from featrace_book.isic.images import pictures, read_image, read_mask, thumbnails
from featrace_book.isic.metadata import read_metadata
from featrace_book.isic.split import PARTS, split_by_lesion
from featrace_book.isic.structures import structure_table

__all__ = [
    "PARTS",
    "draw_lesion",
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
