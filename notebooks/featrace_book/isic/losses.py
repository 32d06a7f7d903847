"""The loss of section 5.3: cross-entropy with class weights and LOW's sample weights."""

import numpy as np

from featrace.extras import needing

with needing("torch", "Training a network"):
    import torch
    from torch import nn


def class_weights(counts: np.ndarray, alpha: float = 1.2) -> np.ndarray:
    """Weights in proportion to ``counts ** -alpha`` that average 1 (Yao et al. 2021)."""
    if np.min(counts) < 1:
        raise ValueError(f"Every class needs a training image, but the counts are {list(map(int, counts))}.")
    weights = np.asarray(counts, float) ** -alpha
    return weights / weights.mean()


def low_weights(logits: torch.Tensor, labels: torch.Tensor, penalty: float = 0.1) -> torch.Tensor:
    """Sample weights that favour steep gradients (LOW, Santiago et al. 2021). They average 1.

    They solve a quadratic programme, whose solution is the projection of g² / (2 ``penalty``) onto the
    weights allowed. g is the norm of the batch-mean loss's gradient at each sample's logits.
    """
    errors = logits.detach().softmax(dim=1) - nn.functional.one_hot(labels, logits.shape[1])
    squared_gradients = (errors / len(labels)).square().sum(dim=1)
    return _project_on_simplex(squared_gradients / (2 * penalty), total=len(labels))


def weighted_loss(logits: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Cross-entropy under both the classes' ``weights`` and :func:`low_weights`."""
    losses = nn.functional.cross_entropy(logits, labels, reduction="none")
    return (weights[labels] * low_weights(logits, labels) * losses).sum() / weights[labels].sum()


def _project_on_simplex(values: torch.Tensor, total: float) -> torch.Tensor:
    ordered = values.sort(descending=True).values
    shifts = (ordered.cumsum(0) - total) / torch.arange(1, len(values) + 1, device=values.device)
    return (values - shifts.max()).clamp(min=0)
