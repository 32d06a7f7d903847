"""A training run's course: its learning rate, when it records and validates, and when it ends."""

import math

import numpy as np

from featrace_book.isic.plan import Plan

WARM_UP = 0.05  # share of the batches, where their number is fixed
EARLY_BATCHES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
SMOOTHING = 3  # epochs; one epoch's balanced accuracy varies by more than a late epoch gains
CUTS, CUT, PATIENCE = (2, 4), 0.3, 5  # after so many epochs without a gain, the rate falls, and the run ends
LEAST_GAIN = 0.002  # about one melanoma of the validation images
MOST_EPOCHS = 100  # the paper's length


def rate_factor(step: int, batches: int) -> float:
    """The share of the peak learning rate at a step: a linear warm-up, and a cosine decay."""
    return min(1, step / (WARM_UP * batches)) * (1 + math.cos(math.pi * (step - 1) / batches)) / 2


class Course:
    """For a ``plan`` on so many training images.

    What it decides follows from ``validated``, the balanced accuracy on the validation images after each
    epoch so far. So a resumed run goes on as an uninterrupted one would.
    """

    def __init__(self, plan: Plan, images: int) -> None:
        self.plan, self.epoch = plan, max(1, images // plan.batch_size)
        self.most_batches = plan.batches or self.epoch * max(MOST_EPOCHS, plan.epochs)

    def rate(self, step: int, validated: list[float]) -> float:
        if self.plan.batches:
            return float(self.plan.learning_rate * rate_factor(step, self.plan.batches))
        cuts = np.isin(self._stale(validated), CUTS).sum()
        return float(self.plan.learning_rate * min(1, step / self.epoch) * CUT**cuts)

    def validates(self, step: int) -> bool:
        return not self.plan.batches and step > 0 and step % self.epoch == 0

    def has_converged(self, validated: list[float]) -> bool:
        return len(validated) >= self.plan.epochs and self._stale(validated)[-1] >= PATIENCE

    def records(self, step: int, validated: list[float]) -> bool:
        if self.plan.batches:
            return step in self.plan.steps
        if self.plan.schedule == "final":
            return step == self.most_batches or self.has_converged(validated)
        return (
            self.plan.schedule == "every"
            or self.validates(step)
            or (step < self.epoch and step in EARLY_BATCHES)
        )

    def _stale(self, validated: list[float]) -> list[int]:
        """After each epoch, how many have passed since the best. Half of the least length is spared."""
        best, stale = -1.0, [0]
        for epoch in range(1, len(validated) + 1):
            smooth = float(np.mean(validated[max(epoch - SMOOTHING, 0) : epoch]))
            gained = smooth > best + LEAST_GAIN
            stale.append(0 if gained or 2 * epoch <= self.plan.epochs + 1 else stale[-1] + 1)
            best = smooth if gained else best
        return stale
