"""The digit that a lesion's outline resembles: a control feature with no medical meaning."""

from typing import Any

import numpy as np
from PIL import Image

SIDE, BOX = 28, 20  # MNIST fits each digit into a box of 20 pixels, in a picture of 28


def digit_classifier(images: np.ndarray, labels: np.ndarray, *, epochs: int = 5, seed: int = 0) -> Any:
    """A small scikit-learn perceptron, trained on (n, 28, 28) MNIST bytes."""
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


def read_digit(shape: np.ndarray, classifier: Any) -> str:
    """The digit that ``classifier`` reads in a cropped mask. It is text, since digits are categories."""
    return str(classifier.predict(digit_inputs(as_digit(shape)[None]))[0])
