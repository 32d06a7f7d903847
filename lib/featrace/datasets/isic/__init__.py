"""A folder of ISIC images with its metadata, as people download it."""

from featrace.datasets.isic.drawings import draw_lesion
from featrace.datasets.isic.folder import is_present, load, missing_images
from featrace.datasets.isic.images import pictures, read_image, read_mask, thumbnails
from featrace.datasets.isic.metadata import read_metadata
from featrace.datasets.isic.split import PARTS, split_by_lesion
from featrace.datasets.isic.structures import structure_table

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
