"""What a repair subtracts from a model's scores.

A *reader* is a ridge regression that tells a feature from the inputs, among rows of one label. The repaired
score is the model's own less a multiple of the reader's, which leaves it no covariance with the feature,
given the label. That needs the feature to vary in one class only. A model fits its few rows against the
shortcut all too well, so the multiple is found on rows that neither model nor reader has seen.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import ridge_regression
from sklearn.utils.class_weight import compute_sample_weight

from featrace.base.messages import listed
from featrace.costs.reweighting import Target
from featrace.steering import held_out
from featrace.steering.basis import beyond, beyond_label, trend_and_curves, whitened, whitening
from featrace.typing import Name

READER_RIDGE = 10  # per input; a strong one lets the reader carry over to the classes that lack the feature


class Correction(NamedTuple):
    """The repaired scores are ``scale * (scores - encoded @ slopes) + offsets``."""

    slopes: np.ndarray
    scale: float
    offsets: np.ndarray


def correction_of(
    encoded: np.ndarray, scores: np.ndarray, labels: np.ndarray, target: Target, class_weight: Any
) -> tuple[Correction, dict[Name, float]]:
    """From the ``encoded`` inputs and the held-out ``scores``. With it comes the strength of each feature."""
    study, blocks = target.study, _feature_blocks(target)

    def within(values: np.ndarray) -> np.ndarray:
        return beyond_label(values, study.label, target.classes)

    def calibration(values: np.ndarray) -> tuple[float, np.ndarray]:
        """The shortcut had a part in the scale and the offsets, so they are fitted again."""
        return _platt(values, labels, class_weight) if study.label.categorical else _line(values, labels)

    basis, plain = np.hstack([*blocks.values()]), within(scores)
    readers, readings = _readers(encoded, basis, target)
    ends = np.cumsum([block.shape[1] for block in blocks.values()])[:-1]
    inverses = np.split(_inverse(basis, within(readings), plain), ends, axis=1)
    multiples = {name: each @ (blocks[name].T @ plain) for name, each in zip(blocks, inverses, strict=True)}

    unrepaired = scores
    strengths, scores = {}, scores - readings @ sum(multiples.values())
    scale, offsets = calibration(scores)
    for name, multiple in multiples.items():
        _warn_if_left(name, blocks[name], plain, within(scores))
        untouched = scores + readings @ multiple
        its_scale, its_offsets = calibration(untouched)
        tried = [its_scale * untouched + its_offsets, scale * scores + offsets]
        strengths[name] = held_out.safe_strength(tried, labels, [study.features[name]], target)
        if strengths[name] < 1:
            scores = untouched - strengths[name] * readings @ multiple
            scale, offsets = calibration(scores)
    _warn_if_blunted(unrepaired, scores, basis, target)
    slopes = readers @ sum(strengths[name] * multiple for name, multiple in multiples.items())
    return Correction(slopes, scale, offsets), strengths


def _feature_blocks(target: Target) -> dict[Name, np.ndarray]:
    """Each feature as columns that are uncorrelated with the label and with those of earlier features."""
    blocks, earlier = {}, np.zeros((target.study.n, 0))
    for name, column in target.study.features.items():
        values = beyond_label(np.hstack(trend_and_curves(column)), target.study.label, target.classes)
        if np.abs(values).max() < 1e-6:
            raise ValueError(
                f"{name!r} never varies among rows with the same label, so nothing tells it from the task. "
                "Leave it out, or add rows in which it differs: edited copies will do."
            )
        blocks[name] = whitened(beyond(values, earlier))
        earlier = np.hstack([earlier, blocks[name]])
    return blocks


def _readers(encoded: np.ndarray, basis: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """The mean (inputs, columns) slopes of the folds' readers, and their (n, columns) held-out readings."""
    within, folds = beyond_label(encoded, target.study.label, target.classes), held_out.folds_of(target)
    solver = "sparse_cg" if 30 * basis.shape[1] < encoded.shape[1] else "cholesky"  # the faster one
    slopes, readings, ridge = [], np.zeros_like(basis), READER_RIDGE * encoded.shape[1]
    for held in (folds == fold for fold in range(held_out.FOLDS)):
        found = ridge_regression(
            within[~held], basis[~held].astype(within.dtype), ridge, solver=solver, tol=1e-3
        )
        slopes.append(np.atleast_2d(found).T)
        readings[held] = (encoded @ slopes[-1])[held]
    return np.mean(slopes, axis=0), readings


def _inverse(basis: np.ndarray, readings: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The inverse of ``basis.T @ readings``, in the canonical directions that are read well enough."""
    n, spread = len(basis), readings.std(axis=0) + 1e-300
    white = whitening(readings / spread) / spread[:, None]
    left, correlations, right = np.linalg.svd(basis.T @ readings @ white / n, full_matrices=False)
    by_chance = (2 * np.sqrt(basis.shape[1]) + 1) / np.sqrt(n)
    # A reader that is far worse than the score at telling the feature would drown the score in its noise.
    by_score = np.linalg.norm(left.T @ (basis.T @ scores), axis=1) / (
        np.sqrt(n) * np.linalg.norm(scores) + 1e-300
    )
    kept = correlations > np.maximum(by_chance, by_score / 2)
    return white @ right[kept].T / (n * correlations[kept]) @ left[:, kept].T


def _warn_if_left(name: Name, block: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    was, left = (np.sum((block.T @ scores) ** 2) for scores in (before, after))
    if left > max(was / 4, stats.chi2.isf(1e-4, block.shape[1]) * after.var(axis=0).sum() * len(block)):
        warnings.warn(
            f"The model still depends on {name!r}, which no linear function of the inputs tells. Use a "
            "linear estimator, or train with balancing_weights or DependencePenalty.",
            stacklevel=6,
        )


def _warn_if_blunted(before: np.ndarray, after: np.ndarray, basis: np.ndarray, target: Target) -> None:
    """Among rows with the same features, a shortcut tells nothing, so a repair should cost little there."""
    study = target.study
    features = np.hstack([part for column in study.features.values() for part in trend_and_curves(column)])
    features = features - features.mean(axis=0)

    def signal(scores: np.ndarray) -> float:
        """The variance that the label explains beyond the features, over that which is left."""
        left = beyond(beyond_label(scores, study.label, target.classes), basis).var(axis=0).sum()
        whole = beyond(scores - scores.mean(axis=0), features).var(axis=0).sum()
        return float(whole / (left + 1e-300) - 1)

    was = signal(before)
    if was * study.n > stats.chi2.isf(1e-4, target.classes.codes.max() + 1) and signal(after) < was / 2:
        warnings.warn(
            "The repair has taken most of what tells the labels apart, since the inputs show "
            f"{listed(study.features)} mainly through what the task needs too. Compare it with a plain model "
            "on held-out rows. Copies of rows with the feature edited in or out tell the two apart.",
            stacklevel=6,
        )


def _platt(scores: np.ndarray, labels: np.ndarray, class_weight: Any) -> tuple[float, np.ndarray]:
    """The scale and the offsets with the least log loss. A weak prior keeps them finite."""
    weights = compute_sample_weight("balanced" if isinstance(class_weight, str) else class_weight, labels)
    rows, places = np.arange(len(labels)), np.unique(labels, return_inverse=True)[1]
    logits = held_out.with_both_classes(scores)
    spread = logits.std(axis=1).mean() + 1e-12

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(logits * (point[0] / spread) + point[1:], axis=1)
        errors = np.exp(logs)
        errors[rows, places] -= 1
        slope = np.r_[weights @ np.einsum("ij,ij->i", errors, logits) / spread, weights @ errors]
        return point @ point / 20 - weights @ logs[rows, places], slope + point / 10

    start = np.r_[spread, np.zeros(logits.shape[1])]
    bounds = [(0.01, None)] + [(None, None)] * logits.shape[1]
    point = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    return point[0] / spread, point[1:] if scores.shape[1] > 1 else np.diff(point[1:])


def _line(scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The scale and the offset with the least squared error."""
    scale = max(np.cov(scores[:, 0], labels, ddof=0)[0, 1], 0) / (scores.var() + 1e-300)
    return scale, labels.mean() - scale * scores.mean(axis=0)
