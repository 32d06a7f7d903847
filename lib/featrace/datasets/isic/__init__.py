"""A folder of ISIC images with its metadata, as people download it."""

from featrace.datasets.isic.folder import is_present, load
from featrace.datasets.isic.images import read_image, read_mask, thumbnails
from featrace.datasets.isic.metadata import read_metadata
from featrace.datasets.isic.split import PARTS, split_by_lesion

__all__ = [
    "PARTS",
    "is_present",
    "load",
    "read_image",
    "read_mask",
    "read_metadata",
    "split_by_lesion",
    "thumbnails",
]
