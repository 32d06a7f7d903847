"""An exact search of the published formula's family: logs of products of powers of a few statistics.

Such a formula is a weighted sum of logs. With weights w, its correlation with accuracy is
w'c / sqrt(w'Sw), where S holds the logs' covariances and c their covariances with standardised accuracy.
"""

import math
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from featrace.accuracy.predictor import safe_log

EXPONENTS = (1.0, 0.5, -0.5, -1.0)
BLOCK_CANDIDATES = 2**16  # keeps the arrays in the processor's cache


@dataclass(frozen=True)
class LogProduct:
    """The log of the product of the statistics raised to ``exponents``, signed to rise with accuracy."""

    exponents: dict[str, float]
    fitness: float

    def __call__(self, statistics: Any) -> Any:
        return sum(exponent * safe_log(statistics[name]) for name, exponent in self.exponents.items())


def exact_search(
    statistics: pd.DataFrame, accuracy: Any, *, groups: Any = None, max_terms: int = 5
) -> list[LogProduct]:
    """The fittest formula of 1, 2, ... ``max_terms`` of the columns of ``statistics``.

    Fitness is the absolute correlation with accuracy, and with ``groups`` its smallest value in any group.

    Parameters
    ----------
    statistics : DataFrame
        A row per pair of data set and extractor, and a column per statistic.
    accuracy : (rows,)
        What the formula should follow.
    groups : (rows,), optional
        Such as pretrained and untrained.
    max_terms : int
        The most statistics in a formula.
    """
    logs, target = safe_log(statistics.to_numpy(float)), np.asarray(accuracy, float)
    if max_terms < 1:
        raise ValueError(f"max_terms must be 1 or more, not {max_terms}.")
    if target.shape != (len(logs),) or not (np.isfinite(logs).all() and np.isfinite(target).all()):
        raise ValueError("The search needs one accuracy per row of statistics, and no NaN in either.")
    moments = [_moments(logs[rows], target[rows]) for rows in group_rows(target, groups)]
    best = []
    for terms in range(1, min(max_terms, logs.shape[1]) + 1):
        fitness, columns, weights = _fittest(moments, terms)
        weights = weights if np.cov(logs[:, columns] @ weights, target)[0, 1] >= 0 else -weights
        best.append(
            LogProduct(dict(zip(statistics.columns[columns], weights.tolist(), strict=True)), fitness)
        )
    return best


def family_size(statistics: int, max_terms: int = 5) -> int:
    """How many formulas the search covers. It skips those that only change another's sign or scale."""
    return sum(math.comb(statistics, terms) * len(EXPONENTS) ** terms for terms in range(1, max_terms + 1))


def group_rows(accuracy: np.ndarray, groups: Any) -> list[np.ndarray]:
    """The rows of each group, checked to allow a correlation."""
    groups = np.full(len(accuracy), "all") if groups is None else np.asarray(groups)
    members = {name: np.flatnonzero(groups == name) for name in pd.unique(groups)}
    for name, rows in members.items():
        if len(rows) < 3 or np.ptp(accuracy[rows]) == 0:
            raise ValueError(
                f"A correlation needs three rows or more whose accuracies differ. The group '{name}' has "
                f"{len(rows)}, with {len(set(accuracy[rows]))} different accuracies."
            )
    return list(members.values())


def _moments(logs: np.ndarray, accuracy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    covariance = np.cov(logs, accuracy / accuracy.std(ddof=1), rowvar=False)
    return covariance[:-1, :-1], covariance[:-1, -1]


def _fittest(
    moments: list[tuple[np.ndarray, np.ndarray]], terms: int
) -> tuple[float, np.ndarray, np.ndarray]:
    subsets = np.array(list(combinations(range(len(moments[0][1])), terms)))
    weights = np.array([w for w in product(EXPONENTS, repeat=terms) if w[0] > 0 and max(map(abs, w)) == 1])
    left, right = np.triu_indices(terms)
    pair_weights = (weights[:, left] * weights[:, right] * np.where(left == right, 1, 2)).T
    best = (-1.0, subsets[0], weights[0])
    step = max(1, BLOCK_CANDIDATES // len(weights))
    for block in np.split(subsets, range(step, len(subsets), step)):
        squared = np.ones((len(block), len(weights)))
        for among, with_accuracy in moments:
            variance = among[block[:, left], block[:, right]] @ pair_weights
            # The small term gives a constant formula the fitness 0, where rounding would give it any.
            np.minimum(squared, (with_accuracy[block] @ weights.T) ** 2 / (variance + 1e-12), out=squared)
        row, column = np.unravel_index(squared.argmax(), squared.shape)
        if (fitness := math.sqrt(max(squared[row, column], 0))) > best[0]:
            best = (fitness, block[row], weights[column])
    return best
