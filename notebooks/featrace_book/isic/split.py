"""The split into training, validation and test images."""

import numpy as np
import pandas as pd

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
