"""The tail of a weighted sum of chi-squares, the limit of every kernel statistic here."""

import math

import numpy as np

from featrace.independence.compiled import compiled


@compiled
def weighted_chisquare_tail(statistics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """P(sum of weights * chi-square(1) >= statistic), by the saddlepoint approximation.

    Its relative error stays bounded far out in the tail, where corrections for many tests look. That of
    moment matching grows without bound.
    """
    pvalues = np.ones(len(statistics))
    largest = weights.max() if len(weights) else 0.0
    if largest > 0:
        scaled = np.maximum(weights, 0) / largest
        for index, statistic in enumerate(statistics):
            if statistic > 1e-12 * largest:
                pvalues[index] = _tail(statistic / largest, scaled)
    return pvalues


@compiled
def _tail(statistic: float, weights: np.ndarray) -> float:
    # Solve K'(s) = statistic for the cumulant function K. From this start, Newton on 1 / K' cannot overshoot.
    s = (1 - 1 / statistic) / 2
    for _ in range(100):
        slope = curvature = 0.0
        for weight in weights:
            tilted = weight / (1 - 2 * s * weight)
            slope += tilted
            curvature += 2 * tilted * tilted
        if abs(slope / statistic - 1) < 1e-12:
            break
        s += slope * (1 - slope / statistic) / curvature
    wald = s * math.sqrt(curvature)
    if abs(wald) < 1e-3:  # at the mean, the general form is 0 / 0
        z = wald + 8 * (weights**3).sum() / (6 * curvature**1.5)
    else:
        root = math.copysign(math.sqrt(2 * s * statistic + np.log1p(-2 * s * weights).sum()), s)
        z = root + math.log(wald / root) / root
    return max(0.5 * math.erfc(z / math.sqrt(2)), 1e-300)
