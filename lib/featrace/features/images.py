"""Plain properties of any image, as a whole and by region."""

import hashlib
from functools import lru_cache

import numpy as np
import pandas as pd

from featrace.base.messages import with_progress
from featrace.inputs.pictures import Pictures
from featrace.typing import Images

LONGEST_SIDE = 384  # larger images are averaged down by a whole factor
DARK = 0.15
# Along either side: all of it, its first and last eighth, and its thirds.
BANDS = ((0, 1), (0, 1 / 8), (7 / 8, 1), (0, 1 / 3), (1 / 3, 2 / 3), (2 / 3, 1))
REGIONS = {
    "": (0, 0),
    **{
        "top left corner": (1, 1),
        "top right corner": (1, 2),
        "bottom left corner": (2, 1),
        "bottom right corner": (2, 2),
    },
    **{"top edge": (1, 0), "bottom edge": (2, 0), "left edge": (0, 1), "right edge": (0, 2)},
    **{
        "top left": (3, 3),
        "top": (3, 4),
        "top right": (3, 5),
        "left": (4, 3),
        "centre": (4, 4),
        "right": (4, 5),
    },
    **{"bottom left": (5, 3), "bottom": (5, 4), "bottom right": (5, 5)},
}
OF_LIGHT = ("brightness", "contrast", "brightest point", "darkest point", "edges", "sharpness", "noise")
OF_COLOUR = ("redness", "greenness", "blueness", "saturation", "odd colour")
OF_SHAPE = ("width", "height", "aspect")
MOST_REMEMBERED = 50_000  # images, at 2 kB each
_MEASURED: dict[bytes, np.ndarray] = {}
_PLACES = tuple(np.array([*REGIONS.values()]).T)


def image_features(images: Images, *, regions: bool = True) -> pd.DataFrame:
    """Measure the light, colour, focus and frame of each image.

    - ``brightness`` is the mean, from 0 to 1, and ``contrast`` the standard deviation. The ``brightest
      point`` and the ``darkest point`` show a small mark.
    - ``edges`` is the mean step between neighbouring pixels, as hair or a ruler raises it. ``sharpness`` is
      how abrupt those steps are, and ``noise`` what no smooth surface explains.
    - ``redness``, ``greenness`` and ``blueness`` are a channel less the mean of the other two, so yellow is a
      low blueness. ``saturation`` is the distance from grey, and ``odd colour`` that from the image's mean
      colour.
    - ``dark border`` is the share of nearly black pixels along the frame, and ``dark corners`` how much
      darker the corners are than the edges.
    - ``width``, ``height`` and ``aspect`` are there if they vary, and the colours if any image has some.

    Parameters
    ----------
    images : an array or tensor, or a list of arrays, tensors, PIL images or paths
        Channels may come first or last, and sizes may differ. Bytes run to 255, and floats to 1 or 255.
        Images of 10 to 16 bits share one scale. Tensors that were standardised for a network are turned back
        where their pixels can be recovered exactly, and are otherwise refused.
    regions : bool
        Also measure four corners, four edges and the nine ninths, as in ``"brightness, top left corner"``.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> images = np.zeros((2, 32, 32))
    >>> images[1, :4, :4] = 1
    >>> ft.features.image_features(images)["brightness, top left corner"].tolist()
    [0.0, 1.0]
    """
    table = measure_images(Pictures(images))
    measure = table.columns.str.partition(",").get_level_values(0)
    idle = [name for name in OF_SHAPE if table[name].nunique() == 1] + [*OF_COLOUR] * (
        not table["saturation"].any()
    )
    table = table.loc[:, ~measure.isin(idle) & (regions | (measure == table.columns))]
    return table.set_axis(images.index) if isinstance(images, pd.Series) else table


def measure_images(pictures: Pictures) -> pd.DataFrame:
    """With every column, whatever the images."""
    names = [f"{name}, {region}" if region else name for region in REGIONS for name in OF_LIGHT + OF_COLOUR]
    rows = [_measured_once(pictures[row]) for row in with_progress(range(len(pictures)), "Measuring images")]
    return pd.DataFrame(
        np.array(rows, float).round(6), columns=[*names, "dark border", "dark corners", *OF_SHAPE]
    )


def _measured_once(planes: np.ndarray) -> np.ndarray:
    """Several searches over the same images, as for several models, share the measuring."""
    key = hashlib.sha256(planes.data).digest() + repr(planes.shape).encode()
    if (measures := _MEASURED.get(key)) is None:
        if len(_MEASURED) >= MOST_REMEMBERED:
            _MEASURED.clear()
        measures = _MEASURED[key] = _measure(planes)
    return measures


def _measure(planes: np.ndarray) -> np.ndarray:
    height, width = planes.shape[1:]
    if (factor := min(-(-max(height, width) // LONGEST_SIDE), min(height, width) // 3)) > 1:
        whole = planes[:, : height - height % factor, : width - width % factor]
        planes = whole.reshape(len(planes), height // factor, factor, -1, factor).mean(axis=2).mean(axis=3)
    grey = planes.mean(axis=0)
    (down, down_spans), (across, across_spans) = map(_bands, grey.shape)

    def means(values: np.ndarray) -> np.ndarray:
        return (down @ values @ across.T)[_PLACES]

    def extremes(choose: np.ufunc) -> np.ndarray:
        rows = np.array([choose.reduce(grey[span]) for span in down_spans])
        return np.array([choose.reduce(rows[:, span], axis=1) for span in across_spans]).T[_PLACES]

    padded = np.pad(grey, 1, mode="edge")
    steps_down, steps_across = np.diff(padded, axis=0), np.diff(padded, axis=1)
    bends_down, bends_across = np.diff(steps_down, axis=0), np.diff(steps_across, axis=1)
    steps = steps_down[1:, 1:-1] ** 2 + steps_across[1:-1, 1:] ** 2
    brightness, usual = means(grey), grey.mean()
    light = [
        brightness,
        np.sqrt(np.maximum(means((grey - usual) ** 2) - (brightness - usual) ** 2, 0)).round(3),
        extremes(np.maximum),
        extremes(np.minimum),
        means(np.sqrt(steps)),
        np.sqrt(means(bends_down[:, 1:-1] ** 2 + bends_across[1:-1] ** 2) / (means(steps) + 1e-6)),
        means(np.abs(np.diff(bends_down, 2, axis=1))) / 4.8,  # so that white noise gives its deviation
    ]
    colour = [0 * brightness] * len(OF_COLOUR)
    if len(planes) == 3 and (planes[1:] != planes[0]).any():
        tints = 1.5 * (planes - grey)
        odd = tints - tints.mean(axis=(1, 2), keepdims=True)
        colour = [
            *map(means, tints),
            means(planes.max(axis=0) - planes.min(axis=0)),
            np.sqrt(means((odd**2).sum(axis=0))),
        ]
    frame = (
        means((grey < DARK).astype(np.float32))[5:9].mean(),
        brightness[5:9].mean() - brightness[1:5].mean(),
    )
    return np.r_[np.array(light + colour).T.ravel(), frame, width, height, width / height]


@lru_cache(maxsize=64)
def _bands(length: int) -> tuple[np.ndarray, list[slice]]:
    """(bands, length) weights that average over each band, and the bands as slices."""
    spans = [
        slice(start := min(round(a * length), length - 1), max(round(b * length), start + 1))
        for a, b in BANDS
    ]
    weights = np.zeros((len(spans), length), np.float32)
    for row, span in zip(weights, spans, strict=True):
        row[span] = 1 / (span.stop - span.start)
    return weights, spans
