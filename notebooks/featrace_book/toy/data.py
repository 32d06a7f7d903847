"""The toy problem of Penzel et al. (section 4.1), in which only the first and the last input matter."""

import numpy as np


def toy_problem(n: int, dimensions: int = 100, *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Inputs (n, dimensions), uniform on [0, 1], and balanced labels.

    Each row of class 0 has either its first or its last input negated.
    """
    if dimensions < 2:
        raise ValueError(f"dimensions must be 2 or more, not {dimensions}.")
    rng = np.random.default_rng(seed)
    inputs = rng.random((n, dimensions), dtype=np.float32)
    labels = rng.permutation(n) % 2
    negative = np.flatnonzero(labels == 0)
    inputs[negative, rng.choice([0, dimensions - 1], len(negative))] *= -1
    return inputs, labels
