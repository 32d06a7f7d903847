"""What a lesion's outline tells: asymmetry, border, rotation, symmetry, and the digit that it resembles."""

from typing import Protocol

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import filters, measure

MIN_AREA = 16  # pixels; anything smaller has the shape of the pixel grid


def main_part(mask: np.ndarray) -> np.ndarray | None:
    """The mask's largest part, cropped and with its holes filled.

    None where there is no outline to measure: the mask is empty, tiny or the whole image.
    """
    regions = measure.regionprops(measure.label(mask))
    if not regions or mask.all():
        return None
    largest = max(regions, key=lambda region: region.area)
    return ndimage.binary_fill_holes(largest.image) if largest.area >= MIN_AREA else None


def rotation(shape: np.ndarray) -> float:
    """The major axis's angle in degrees, anticlockwise from the horizontal, from -90 to 90."""
    rows, columns = np.nonzero(shape)
    (xx, xy), (_, yy) = np.cov(columns, -rows)
    return float(np.degrees(np.arctan2(2 * xy, xx - yy) / 2))


def mirror_overlap(shape: np.ndarray, angle: float) -> float:
    """Intersection over union with the mirror image about the line through the centroid at ``angle``."""
    points = np.argwhere(shape)
    center = points.mean(axis=0)
    normal = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])  # as (row, column)
    mirrored = points - 2 * np.outer((points - center) @ normal, normal)
    shared = ndimage.map_coordinates(shape.astype(float), mirrored.T, order=1, mode="grid-constant") >= 0.5
    return float(shared.sum() / (2 * len(points) - shared.sum()))


def asymmetry(shape: np.ndarray) -> float:
    """One minus :func:`mirror_overlap`, averaged over the two principal axes. 0 for an ellipse."""
    major = rotation(shape)
    return 1 - (mirror_overlap(shape, major) + mirror_overlap(shape, major + 90)) / 2


def border(shape: np.ndarray) -> float:
    """Perimeter² / (4 pi area): 1 for a disc, and more the longer or more ragged the outline."""
    # The blur removes the pixel staircase, which would add a tenth. It grows with the lesion, so that a
    # larger copy shows no more detail than a smaller one.
    sigma = max(0.8, np.sqrt(shape.sum() / np.pi) / 40)
    blurred = filters.gaussian(np.pad(shape, int(4 * sigma) + 1).astype(float), sigma)
    outlines = measure.find_contours(blurred, min(0.5, blurred.max() * 0.75))
    perimeter = sum(np.linalg.norm(np.diff(outline, axis=0), axis=1).sum() for outline in outlines)
    area = abs(sum(_signed_area(outline) for outline in outlines))
    return float(perimeter**2 / (4 * np.pi * area))


def _signed_area(outline: np.ndarray) -> float:
    rows, columns = outline.T
    return float(rows[:-1] @ columns[1:] - rows[1:] @ columns[:-1]) / 2


SIDE, BOX = 28, 20  # MNIST fits each digit into a box of 20 pixels, in a picture of 28


class Classifier(Protocol):
    def predict(self, rows: np.ndarray, /) -> np.ndarray: ...


def digit_classifier(images: np.ndarray, labels: np.ndarray, *, epochs: int = 5, seed: int = 0) -> Classifier:
    """A small scikit-learn perceptron, trained on (n, 28, 28) MNIST bytes.

    Parameters
    ----------
    images : (n, 28, 28)
        From 0 to 255.
    labels : (n,)
        Their digits.
    epochs : int
        Passes over the images.
    seed : int
        Fixes every random choice.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> images = np.zeros((400, 28, 28), np.uint8)
    >>> images[::2, :, 12:16] = images[1::2, 4:8] = 255  # an upright stroke, and one across the top
    >>> classifier = ft.features.digit_classifier(images, np.array([1, 7] * 200))
    >>> classifier.predict(images[:2].reshape(2, 784) / 255).tolist()
    [1, 7]
    """
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        (64,), batch_size=min(200, len(images)), learning_rate_init=0.003, random_state=seed
    )
    inputs = digit_inputs(images)
    for _ in range(epochs):
        model.partial_fit(inputs, labels, classes=np.arange(10))
    return model


def digit_inputs(images: np.ndarray) -> np.ndarray:
    """(n, 28, 28) bytes as the classifier reads them: (n, 784) floats from 0 to 1."""
    return images.reshape(len(images), -1).astype(np.float32) / 255


def as_digit(shape: np.ndarray) -> np.ndarray:
    """A cropped mask, scaled and centred like an MNIST digit, as (28, 28) bytes."""
    height, width = (max(1, round(length * BOX / max(shape.shape))) for length in shape.shape)
    picture = Image.new("L", (SIDE, SIDE))
    small = Image.fromarray(shape).convert("L").resize((width, height), Image.Resampling.BOX)
    picture.paste(small, ((SIDE - width) // 2, (SIDE - height) // 2))
    return np.asarray(picture)


def read_digit(shape: np.ndarray, classifier: Classifier) -> str:
    """The digit that ``classifier`` reads in a cropped mask. It is text, since digits are categories."""
    return str(classifier.predict(digit_inputs(as_digit(shape)[None]))[0])
