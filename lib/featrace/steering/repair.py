"""A model without a shortcut, from inputs that stay as they are.

A *reader* is a ridge regression that tells a feature from the inputs, among rows of one label. The repaired
score is the model's own less a multiple of the reader's, which leaves it no covariance with the feature,
given the label. That needs the feature to vary in one class only. A model fits its few rows against the
shortcut all too well, so the multiple is found on rows that neither model nor reader has seen.
"""

import warnings
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.linear_model import ridge_regression
from sklearn.utils import Tags, get_tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from featrace.base.arguments import check_choice
from featrace.costs.reweighting import Target
from featrace.inputs.labels import read_labels
from featrace.inputs.study import plain_options, read_classes, read_study
from featrace.steering import held_out
from featrace.steering.basis import beyond, beyond_label, trend_and_curves, whitened, whitening
from featrace.typing import Embeddings, Features, Name, Task, Values

READER_RIDGE = 10  # per input; a strong one lets the reader carry over to the classes that lack the feature


def repair(
    inputs: Embeddings,
    labels: Values,
    features: Features,
    *,
    estimator: BaseEstimator | None = None,
    groups: Values | None = None,
    classes: Values | None = None,
    task: Task = "auto",
    seed: int = 0,
) -> "RepairedClassifier | RepairedRegressor":
    """Fit a model whose scores do not follow the features among rows of one label.

    It needs the features only here, and none to predict. It works where a class never has a feature, as
    when no melanoma has a sticker. Where the full repair would reverse a gap between groups on held-out
    training rows, it stops short of that.

    Parameters
    ----------
    inputs : (n, dimensions) array or tensor, or a data frame
        The embeddings or the table of the training rows. A table may have text and gaps.
    labels, features, groups, classes, task
        Of the same rows, as for :func:`reliance`. The features need not be among the inputs.
    estimator : scikit-learn estimator, optional
        The model to repair, which gets the inputs as they are given. The default is a logistic regression
        in which every class counts alike, or a ridge regression.
    seed : int
        Fixes the three folds. The result is the mean of a model for each.

    Returns
    -------
    A fitted scikit-learn estimator
        It has ``predict``, and for classes ``decision_function``, ``predict_proba`` and ``classes_``.
        ``strength_`` says how much of each feature was taken out, from 0 to 1. A linear model has ``coef_``
        and ``intercept_``, in the inputs as they were given. Text and gaps add indicators, and
        ``coef_names_`` names all columns.

    References
    ----------
    Belrose et al. (2023), *LEACE: perfect linear concept erasure in closed form*, erase a feature from the
    inputs, and with it all that it tells of the label.

    Examples
    --------
    A stamp is on half the rows of one class, and on none of the other:

    >>> import numpy as np, featrace as ft
    >>> labels = np.arange(2000) % 2
    >>> stamp = np.arange(2000) % 4 == 0
    >>> inputs = np.column_stack([np.random.default_rng(0).normal(2 * labels), stamp])
    >>> content, shortcut = ft.repair(inputs, labels, {"stamp": stamp}).coef_[0]
    >>> bool(abs(shortcut) < content / 10)
    True
    """
    check_choice("task", task, ("auto", "classification", "regression"))
    if estimator is None:
        classifies = read_labels(labels, task, read_classes(classes)).column.categorical
    else:
        classifies = is_classifier(estimator)
    model = (RepairedClassifier if classifies else RepairedRegressor)(estimator, classes=classes, seed=seed)
    return model.fit(inputs, labels, features=features, groups=groups)


class _Repaired(BaseEstimator):
    def __init__(
        self, estimator: BaseEstimator | None = None, *, classes: Values | None = None, seed: int = 0
    ) -> None:
        self.estimator, self.classes, self.seed = estimator, classes, seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.estimator is None or get_tags(self.estimator).input_tags.allow_nan
        return tags

    def fit(self, X: Any, y: Any, features: Features | None = None, groups: Values | None = None) -> Self:
        """As :func:`repair`. In cross-validation, pass ``params={"features": features}``."""
        classifies = is_classifier(self)
        if features is None:
            warnings.warn("fit got no features, so this model is not repaired.", stacklevel=2)
            table, y = held_out.as_table(X), validate_data(self, y=y)
        else:
            task: Task = "classification" if classifies else "regression"
            study = read_study(
                features, y, None, groups, task, plain_options(self.seed, self.classes), tested=False
            )
            table, y = held_out.labelled_rows(X, study)
        validate_data(self, table, skip_check_array=True)
        self.encoder_ = held_out.encoder_for(table)
        encoded = self.encoder_.fit_transform(table)
        estimator, inputs = self.estimator, table
        if estimator is None:
            estimator, inputs = held_out.linear_model(encoded.shape[1], classifies), encoded
        if features is None:
            self.estimators_ = [clone(estimator).fit(inputs, y)]
            self.correction_, self.scale_, self.offset_ = np.zeros((encoded.shape[1], 1)), 1.0, np.zeros(1)
        else:
            target = Target(study)
            self.estimators_, scores = held_out.cross_fitted(estimator, inputs, y, target)
            self._correct(encoded, scores, y, target)
        if classifies:
            self.classes_ = self.estimators_[0].classes_
        self._keep_coefficients(table[:100])
        return self

    def _correct(self, encoded: np.ndarray, scores: np.ndarray, y: np.ndarray, target: Target) -> None:
        study, blocks = target.study, _feature_blocks(target)
        basis = np.hstack([*blocks.values()])
        readers, readings = _readers(encoded, basis, target)
        within = beyond_label(scores, study.label, target.classes)
        steps = _steps(basis, beyond_label(readings, study.label, target.classes), within)
        ends = np.cumsum([block.shape[1] for block in blocks.values()])[:-1]
        multiples = {
            name: step @ (block.T @ within)
            for (name, block), step in zip(blocks.items(), np.split(steps, ends, axis=1), strict=True)
        }
        self.strength_, scores = {}, scores - readings @ sum(multiples.values())
        for name, multiple in multiples.items():
            _warn_if_left(name, blocks[name], within, beyond_label(scores, study.label, target.classes))
            taken = readings @ multiple
            tried = [self._calibrated(each, y) for each in (scores + taken, scores)]
            self.strength_[name] = held_out.safe_strength(tried, y, [study.features[name]], target)
            scores = scores + (1 - self.strength_[name]) * taken
        self.correction_ = readers @ sum(self.strength_[name] * multiples[name] for name in multiples)
        self._calibrated(scores, y)

    def _calibrated(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Fit the scale and the offsets, which the shortcut had a part in, and apply them."""
        if is_classifier(self):
            options = self.estimators_[0].get_params()
            weight = next((value for name, value in options.items() if name.endswith("class_weight")), None)
            weights = compute_sample_weight("balanced" if isinstance(weight, str) else weight, y)
            self.scale_, self.offset_ = _platt(scores, np.unique(y, return_inverse=True)[1], weights)
        else:
            self.scale_ = max(np.cov(scores[:, 0], y, ddof=0)[0, 1], 0) / (scores.var() + 1e-300)
            self.offset_ = y.mean() - self.scale_ * scores.mean(axis=0)
        return self.scale_ * scores + self.offset_

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table = validate_data(self, held_out.as_table(X), skip_check_array=True, reset=False)
        encoded = self.encoder_.transform(table)
        inputs = encoded if self.estimator is None else table
        scores = sum(held_out.scores_of(model, inputs) for model in self.estimators_) / len(self.estimators_)
        return self.scale_ * (scores - encoded @ self.correction_) + self.offset_

    def _keep_coefficients(self, table: Any) -> None:
        """Where the estimator has coefficients, and its scores on these rows are linear in them."""
        if not hasattr(self.estimators_[0], "coef_"):
            return
        scaler, numbers = self.encoder_[-1], self.encoder_[0].transform(table).astype(float)
        own = np.mean([np.atleast_2d(model.coef_) for model in self.estimators_], axis=0, dtype=float)
        own = own / scaler.scale_ if self.estimator is None else own
        scores = self._scores(table)
        if own.shape == (scores.shape[1], numbers.shape[1]):
            coef = self.scale_ * (own - self.correction_.T / scaler.scale_)
            rest = scores - numbers @ coef.T
            if rest.std(axis=0).max() <= 1e-3 * scores.std(axis=0).max() + 1e-6:
                self.coef_, self.intercept_ = coef, rest.mean(axis=0)
                self.coef_names_ = self.encoder_.get_feature_names_out()
                if not is_classifier(self):
                    self.coef_, self.intercept_ = coef[0], self.intercept_[0]


class RepairedClassifier(ClassifierMixin, _Repaired):
    """What :func:`repair` returns for classes."""

    def decision_function(self, X: Any) -> np.ndarray:
        """(n, classes) logits, or for two classes the (n,) log odds of the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(held_out.with_both_classes(self._scores(X)), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        places = self.predict_proba(X).argmax(axis=1)
        return self.classes_[places]


class RepairedRegressor(RegressorMixin, _Repaired):
    """What :func:`repair` returns for a regression."""

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0]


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
        found = ridge_regression(within[~held], basis[~held].astype(within.dtype), ridge, solver=solver)
        slopes.append(np.atleast_2d(found).T)
        readings[held] = (encoded @ slopes[-1])[held]
    return np.mean(slopes, axis=0), readings


def _steps(basis: np.ndarray, readings: np.ndarray, scores: np.ndarray) -> np.ndarray:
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
            stacklevel=5,
        )


def _platt(scores: np.ndarray, places: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The scale and the offsets with the least log loss. A weak prior keeps them finite."""
    logits, rows, outputs = held_out.with_both_classes(scores), np.arange(len(places)), scores.shape[1]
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
    return point[0] / spread, point[1:] if outputs > 1 else np.diff(point[1:])
