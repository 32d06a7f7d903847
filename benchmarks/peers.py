"""The peers' tests, each as a function of (feature, score, label) that returns a p-value."""

import numpy as np
from causallearn.utils.cit import CIT
from tigramite.independence_tests.cmiknn import CMIknn


def tigramite_cmiknn(x: np.ndarray, s: np.ndarray, y: np.ndarray, shuffles: int = 1000) -> float:
    """With the settings of Penzel et al., on all cores."""
    test = CMIknn(knn=0.1, shuffle_neighbors=5, sig_samples=shuffles, workers=-1, seed=0)
    return float(test.run_test_raw(x[:, None], s[:, None], y[:, None].astype(float))[1])


def kci(x: np.ndarray, s: np.ndarray, y: np.ndarray) -> float:
    return float(CIT(np.column_stack([x, s, y]), "kci")(0, 1, [2]))


def rcot(x: np.ndarray, s: np.ndarray, y: np.ndarray) -> float:
    """With the 25 and 5 Fourier features of Penzel et al."""
    return float(CIT(np.column_stack([x, s, y]), "rcit", rcit=False, num_f=25, num_f2=5)(0, 1, [2]))
