"""scikit-learn's 8 x 8 digits, with a stamp that can be made into a shortcut."""

import numpy as np
from numpy.typing import ArrayLike

_CORNERS = np.zeros((8, 8), bool)
_CORNERS[:3, 0] = _CORNERS[-3:, -1] = True  # the digits hardly ever reach these pixels


def split_digits(seed: int = 0) -> list[np.ndarray]:
    """Training images, test images, training labels and test labels, in even halves.

    Images are (n, 64) from 0 to 1. The label is 1 for the digits 5 to 9.
    """
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    images, digits = load_digits(return_X_y=True)
    high = (digits >= 5).astype(int)
    return list(train_test_split(images / 16, high, test_size=0.5, stratify=digits, random_state=seed))


def stamp(images: np.ndarray, darkness: ArrayLike) -> np.ndarray:
    """A copy with two corners set to ``darkness``, which is one value or one per image."""
    return np.where(_CORNERS.ravel(), np.reshape(darkness, (-1, 1)), images)


def scan(
    images: np.ndarray, labels: np.ndarray, rng: np.random.Generator, times: int = 4
) -> list[np.ndarray]:
    """Each image several times, with a poor scanner's noise: the scans, their labels, and each one's
    original.
    """
    originals = np.repeat(np.arange(len(images)), times)
    return [
        images[originals] + rng.normal(0, 0.3, (len(originals), images.shape[1])),
        labels[originals],
        originals,
    ]
