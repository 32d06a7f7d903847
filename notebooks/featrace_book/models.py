"""The small networks of Penzel et al. They return logits."""

from collections.abc import Sequence
from itertools import pairwise

from featrace.accuracy.devices import seeded
from featrace.extras import needing

with needing("torch", "Training a network"):
    from torch import nn


def mlp(inputs: int, hidden: Sequence[int] = (128, 128, 35), outputs: int = 2, *, seed: int = 0) -> nn.Module:
    """A ReLU perceptron. The default widths are those of section 5.1."""
    widths = [inputs, *hidden]
    with seeded(seed):
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


def mnist_cnn(*, seed: int = 0) -> nn.Module:
    """The network of Table 1, for (n, 1, 28, 28) images and two classes."""
    with seeded(seed):
        return nn.Sequential(
            nn.Conv2d(1, 8, 5, padding=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(8, 16, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.AvgPool2d(28),  # global average pooling, with a faster backward pass than the adaptive layer
            nn.Flatten(),
            nn.Linear(16, 128),
            nn.ReLU(inplace=True),
            nn.Linear(128, 2),
        )
