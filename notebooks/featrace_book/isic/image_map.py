"""A t-SNE of the images (Fig. 3 of the appendix), as a recorded run.

It is kept as counts on a grid, so that it tells no image's label.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from featrace_book import isic
from featrace_book.isic.features import THUMBNAIL_SIZE
from featrace_book.isic.fingerprints import of_all_data
from featrace_book.recording import Recipe, obtain

POOLING = 4  # pixels a side that are averaged
COMPONENTS = 50
CELLS = 44


def image_map(*, seed: int = 0, reuse: bool = True) -> xr.Dataset:
    """Embed the images' pixels, at 24 x 24 and reduced to 50 principal components, in the plane.

    ``count`` (collection, diagnosis, y, x) is the number of images in each cell of a grid, and ``color``
    (y, x, channel) is their mean colour.
    """
    return obtain(IMAGE_MAP, {"seed": seed}, reuse=reuse)


def _embed(workspace: Path, seed: int) -> xr.Dataset:
    from skimage.measure import block_reduce
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    table = isic.load().fillna({"collection": "unknown"})
    images, readable = isic.thumbnails(table["image"], THUMBNAIL_SIZE)
    table, rows = table[readable], np.flatnonzero(readable)
    pixels = np.array([block_reduce(images[row], (POOLING, POOLING, 1), np.mean) for row in rows], np.float32)
    reduced = PCA(min(COMPONENTS, len(rows)), random_state=seed).fit_transform(pixels.reshape(len(rows), -1))
    places = TSNE(perplexity=min(30, len(rows) / 4), random_state=seed).fit_transform(reduced)

    x, y = (pd.cut(axis, CELLS, labels=False) for axis in places.T)
    collection, collections = pd.factorize(table["collection"], sort=True)
    count = np.zeros((len(collections), 2, CELLS, CELLS), np.int32)
    np.add.at(count, (collection, table["melanoma"].to_numpy(int), y, x), 1)
    color = np.zeros((CELLS, CELLS, 3))
    np.add.at(color, (y, x), pixels.mean(axis=(1, 2)))
    color /= np.maximum(count.sum(axis=(0, 1)), 1)[..., None]
    return xr.Dataset(
        {
            "count": (("collection", "diagnosis", "y", "x"), count),
            "color": (("y", "x", "channel"), color.round().astype(np.uint8)),
        },
        coords={"collection": collections.to_numpy(str), "diagnosis": ["nevus", "melanoma"]},
        attrs={"data": f"{len(rows):,} ISIC images"},
    )


IMAGE_MAP = Recipe("isic-map", 1, _embed, of_all_data)
