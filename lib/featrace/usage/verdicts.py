"""From p-values, as (..., features, tests), to verdicts."""

import numpy as np
import xarray as xr

from featrace.inputs.study import Options

DEPENDENT, NOT_DETECTED, UNTESTABLE = "dependent", "not detected", "untestable"


def adjusted(pvalues: np.ndarray, correction: str | None) -> np.ndarray:
    """Benjamini-Hochberg over the features that could be tested, for each step and test apart."""
    if correction is None:
        return pvalues
    order = np.argsort(pvalues, axis=-2)  # NaN sorts last
    tested = (~np.isnan(pvalues)).sum(axis=-2, keepdims=True)
    scaled = np.take_along_axis(pvalues, order, -2) * tested / np.arange(1, pvalues.shape[-2] + 1)[:, None]
    monotone = np.flip(np.fmin.accumulate(np.flip(scaled, -2), axis=-2), -2)
    return np.take_along_axis(monotone, np.argsort(order, axis=-2), -2)


def vote_pvalues(pvalues: np.ndarray, options: Options, needed: str = "majority") -> np.ndarray:
    """The level above which the ``"majority"`` (more than half), ``"any"`` or ``"all"`` tests reject."""
    deciding = {"majority": pvalues.shape[-1] // 2, "any": 0, "all": -1}[needed]
    return np.sort(adjusted(pvalues, options.correction), axis=-1)[..., deciding]


def vote(pvalues: np.ndarray, options: Options, needed: str = "majority") -> np.ndarray:
    level = vote_pvalues(pvalues, options, needed)
    return as_verdicts(level < options.alpha, ~np.isnan(level))


def share_found(found: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    """Over the features, which are the last axis. It is unknown at a step where nothing could be tested."""
    return np.where((verdicts == UNTESTABLE).all(axis=-1), np.nan, found.mean(axis=-1))


def as_verdicts(dependent: np.ndarray, tested: np.ndarray) -> np.ndarray:
    return np.array([UNTESTABLE, NOT_DETECTED, DEPENDENT], dtype=object)[tested * (1 + dependent)]


def reason_holds(data: xr.Dataset, words: str) -> np.ndarray:
    """Which cells of a result have these words in their reason."""
    reasons = data["reason"].values
    return np.array([words in reason for reason in reasons.flat], bool).reshape(reasons.shape)
