"""The twelve skin lesion features of Penzel et al. (section 4.3), in featrace's own definitions."""

import re
import zlib
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skimage.color import rgb2lab

from featrace.base.messages import with_progress
from featrace.features import lesion_color, lesion_shape
from featrace.features.lesion_color import as_image, as_mask, segment_lesion
from featrace.features.lesion_shape import Classifier, read_digit

LESION_GROUPS = {
    "ABCD rule": ("asymmetry", "border", "colors", "structures"),
    "Bias": ("age", "sex", "skin_color", "patches"),
    "Control": ("rotation", "random_symmetry", "isic_id", "mnist_class"),
}
LESION_FEATURES = tuple(name for names in LESION_GROUPS.values() for name in names)


def lesion_features(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    metadata: Mapping[str, Any] | None = None,
    *,
    digit_classifier: Classifier | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """The twelve features of one dermoscopy image. One that cannot be known is NaN.

    Parameters
    ----------
    image : array, tensor, PIL image or path
        In colour. The patch detector is made for a short side near 160 pixels.
    mask : array, tensor, PIL image or path, optional
        True, white or opaque on the lesion. Without it, :func:`segment_lesion` finds one.
    metadata : mapping, optional
        What is known of ``isic_id``, ``age``, ``sex``, ``structures`` (a count) and ``patches`` (1 or 0).
        Where ``patches`` is unknown, a colour detector decides.
    digit_classifier : optional
        For ``mnist_class``: the result of :func:`digit_classifier`, or any model whose ``predict`` takes
        (n, 784) floats from 0 to 1.
    seed : int
        Draws the axis of ``random_symmetry``, together with the ``isic_id``.

    References
    ----------
    Penzel, Reimers, Bodesheim and Denzler (2022), *Investigating neural network training on a feature level
    using conditional independence*.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> disc = np.hypot(*np.mgrid[-80:80, -80:80]) < 40
    >>> image = np.where(disc[..., None], [0.35, 0.2, 0.1], [0.9, 0.7, 0.6])  # brown on pale skin
    >>> features = ft.features.lesion_features(image, disc, {"age": 40})
    >>> len(features), features["age"], features["colors"]
    (12, 40, 1.0)
    """
    image = as_image(image)
    mask = segment_lesion(image) if mask is None else as_mask(mask, image.shape)
    known = {} if metadata is None else {name: value for name, value in metadata.items() if pd.notna(value)}
    name = str(known.get("isic_id", ""))
    number = re.fullmatch(r"(?:ISIC_)?(\d+)", name)
    lab = rgb2lab(image)
    patches = lesion_color.find_patches(lab)
    skin = lesion_color.find_skin(lab, mask, patches)
    features: dict[str, Any] = {
        "colors": lesion_color.count_colors(image, mask, skin),
        "skin_color": lesion_color.typology_angle(lab, skin),
        "patches": float(known.get("patches", patches.any())),
        "isic_id": float(number[1]) if number else np.nan,
        **{key: known[key] for key in ("structures", "age", "sex") if key in known},
    }
    if (shape := lesion_shape.main_part(mask)) is not None:
        axis = np.random.default_rng([seed, zlib.crc32(name.encode())]).uniform(0, 180)
        features["asymmetry"] = lesion_shape.asymmetry(shape)
        features["border"] = lesion_shape.border(shape)
        features["rotation"] = lesion_shape.rotation(shape)
        features["random_symmetry"] = lesion_shape.mirror_overlap(shape, axis)
        if digit_classifier is not None:
            features["mnist_class"] = read_digit(shape, digit_classifier)
    return {key: features.get(key, np.nan) for key in LESION_FEATURES}


def lesion_table(
    pictures: Iterable[tuple[ArrayLike, ArrayLike | None]],
    metadata: pd.DataFrame,
    *,
    digit_classifier: Classifier | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """:func:`lesion_features` of many images, as a row each, ready for ``feature_usage``.

    Parameters
    ----------
    pictures : iterable
        An (image, mask) pair for each row of ``metadata``. With a generator, one image at a time is in
        memory.
    metadata : DataFrame
        Its index holds the ISIC ids.
    digit_classifier, seed
        As for :func:`lesion_features`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, featrace as ft
    >>> disc = np.hypot(*np.mgrid[-80:80, -80:80]) < 40
    >>> image = np.where(disc[..., None], [0.35, 0.2, 0.1], [0.9, 0.7, 0.6])  # brown on pale skin
    >>> metadata = pd.DataFrame({"age": [40, 65]}, index=["ISIC_0000001", "ISIC_0000002"])
    >>> ft.features.lesion_table([(image, disc), (image, None)], metadata).shape
    (2, 12)
    """
    rows: list[dict[str, Any]] = []
    pairs = with_progress(pictures, "Measuring lesions", len(metadata))
    for picture, row in zip_longest(pairs, metadata.iterrows()):
        if picture is None or row is None:
            count = "more" if row is None else len(rows)
            raise ValueError(f"metadata has {len(metadata)} rows, but pictures holds {count}.")
        (image, mask), (name, known) = picture, row
        try:
            described = {"isic_id": name, **known}
            rows.append(lesion_features(image, mask, described, digit_classifier=digit_classifier, seed=seed))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    # The index loses its name, which would clash with the feature isic_id.
    table = pd.DataFrame(rows, index=metadata.index.rename(None), columns=list(LESION_FEATURES))
    return table.astype({"sex": "category", "mnist_class": "category"})
