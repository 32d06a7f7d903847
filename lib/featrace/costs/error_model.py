"""A regression's error as a smooth function of the features and the label.

Weights are constant within a range of labels, where the feature still follows the label a little, and they
cannot reach combinations that never occur. Alone, they price a feature too low. So the signed error is fitted
as f(x) + g(y, z), and each row is given the f(x) of other rows with a like z. The weights then correct only
what this fit misses, which makes the estimate doubly robust.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from featrace.base.arguments import stream
from featrace.costs.levels import is_discrete
from featrace.costs.propensity import curves
from featrace.costs.reweighting import Target
from featrace.inputs.columns import Column

PARTNERS = 4  # the other rows whose features each row is given


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """``fitted`` (n, steps) is each row's expected loss. ``unrelated`` (steps,) is its mean once x is
    unrelated to y, and ``influence`` (n, steps) is how each row moves that mean.
    """

    fitted: np.ndarray
    unrelated: np.ndarray
    influence: np.ndarray


def error_model(features: Sequence[Column], target: Target, errors: np.ndarray, power: int) -> ErrorModel:
    """``errors`` (n, steps) are signed, and a row's loss is its absolute error to this ``power``."""
    of_features, of_rest = design(features), conditions_design(target)
    both = sparse.hstack([of_features, of_rest], format="csr")
    coefficients = least_squares(both, errors)
    fitted, shift = both @ coefficients, of_features @ coefficients[: of_features.shape[1]]
    noise = (np.abs(errors - fitted) ** power).mean(axis=0) ** (2 / power)

    def loss(mean_error: np.ndarray) -> np.ndarray:
        """Exact for the squared error. For the absolute one it is exact at 0 and far from it."""
        return (mean_error**2 + noise) ** (power / 2)

    order = stream(target.study.options.seed, "partners").permutation(len(errors))[:, None]
    if target.given:  # What z says of the shift stays with the row, and partners are its neighbours in that.
        of_given = design(target.given)
        kept = of_given @ least_squares(of_given, shift)
        shift = shift - kept
        order = order[kept[order[:, 0]].argsort(axis=0, kind="stable"), 0]
    rest, shift = (np.take_along_axis(values, order, axis=0) for values in (fitted - shift, shift))
    as_receiver, as_partner = np.zeros((2, *errors.shape))
    for distance in range(1, PARTNERS + 1):
        losses = loss(rest + np.roll(shift, distance, axis=0)) / PARTNERS
        as_receiver += losses
        as_partner += np.roll(losses, -distance, axis=0)
    influence = np.empty(errors.shape)
    np.put_along_axis(influence, order, as_receiver + as_partner, axis=0)
    return ErrorModel(loss(fitted), as_receiver.mean(axis=0), influence)


@lru_cache(maxsize=1)  # All features share it.
def conditions_design(target: Target) -> sparse.csr_array:
    return design([target.study.label, *target.given])


def design(columns: Sequence[Column]) -> sparse.csr_array:
    """(n, functions) for an additive fit. A number's own values are among them, for a straight line."""
    lines = [sparse.csr_array(_line(column)[:, None]) for column in columns if not is_discrete(column)]
    return sparse.hstack([*map(curves, columns), *lines], format="csr")


def _line(column: Column) -> np.ndarray:
    """Standardised, with 0 for what is missing or infinite."""
    finite, line = np.isfinite(column.values), np.zeros(len(column.values))
    line[finite] = column.values[finite] / np.abs(column.values[finite]).max()  # so that squares stay finite
    return np.where(finite, (line - line[finite].mean()) / line[finite].std(), 0)


def least_squares(inputs: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """The coefficients. A slight ridge settles those that the inputs leave open."""
    gram = inputs.T @ inputs + 0.01 * sparse.eye_array(inputs.shape[1])
    return splu(sparse.csc_array(gram)).solve(inputs.T @ targets)
