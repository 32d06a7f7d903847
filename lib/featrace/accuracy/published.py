"""The formula of Chamand and Risser-Maroix, and its two parts.

Each function takes a mapping of statistics or a table of them.
"""

from typing import Any

import numpy as np

SMALLEST = 1e-9
PUBLISHED_EXPONENTS = {
    "sb_trace": 1.0,
    "st_trace": -1.0,
    "n_classes": -0.5,
    "feats_corr": -0.5,
    "prototypes_cos_sim": -0.5,
}


def safe_log(values: Any) -> Any:
    """The log of the size, as in gplearn: a mean cosine is negative or 0 for some signed embeddings."""
    return np.log(np.maximum(np.abs(values), SMALLEST))


def separability(statistics: Any) -> Any:
    """SEP: the log of the share of the variance that lies between the classes."""
    return safe_log(statistics["sb_trace"] / statistics["st_trace"])


def correlation(statistics: Any) -> Any:
    """COR: grows with the number of classes and with the likeness of dimensions and of prototypes."""
    return sum(safe_log(statistics[name]) for name in ("n_classes", "feats_corr", "prototypes_cos_sim")) / 2


def published_formula(statistics: Any) -> Any:
    """GPF = SEP - COR. It follows accuracy up to a linear calibration."""
    return separability(statistics) - correlation(statistics)
