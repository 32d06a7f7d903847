""":func:`repair`, and the scikit-learn estimators that it returns. ``correction`` has the method."""

import warnings
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featrace.base.arguments import check_choice
from featrace.base.machine import single_threaded_blas
from featrace.inputs.labels import read_labels
from featrace.inputs.study import read_classes
from featrace.steering import held_out
from featrace.steering.correction import Correction, correction_of
from featrace.typing import Embeddings, Features, Task, Values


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
    labels : (n,)
        The true labels of the same rows.
    features
        What the model must not follow, in any form that :func:`feature_usage` takes. They need not be among
        the inputs.
    groups : (n,) ids, optional
        Rows with one id, such as a patient's, stay in one fold.
    classes, task
        As for :func:`feature_usage`.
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
        # The linear model's products are small, and threads would spend their time waiting for each other.
        with single_threaded_blas() if self.estimator is None else nullcontext():
            return self._fit(X, y, features, groups)

    def _fit(self, X: Any, y: Any, features: Features | None, groups: Values | None) -> Self:
        classifies = is_classifier(self)
        if features is None:
            warnings.warn("fit got no features, so this model is not repaired.", stacklevel=3)
            table, y = held_out.as_table(X), validate_data(self, y=y)
        else:
            task: Task = "classification" if classifies else "regression"
            target = held_out.read_target(features, y, None, groups, self.classes, task, self.seed)
            table, y = held_out.labelled_rows(X, target.study)
        validate_data(self, table, skip_check_array=True)
        self.encoder_ = held_out.encoder_for(table)
        encoded = self.encoder_.fit_transform(table).astype(np.float32)  # which halves the time of each fit
        estimator, inputs = self.estimator, table
        if estimator is None:
            estimator, inputs = held_out.linear_model(encoded.shape[1], classifies), encoded
        if features is None:
            self.estimators_ = [clone(estimator).fit(inputs, y)]
            self.correction_ = Correction(np.zeros((encoded.shape[1], 1)), 1.0, np.zeros(1))
        else:
            self.estimators_, scores = held_out.cross_fitted(estimator, inputs, y, target)
            options = estimator.get_params()
            weight = next((value for name, value in options.items() if name.endswith("class_weight")), None)
            self.correction_, self.strength_ = correction_of(encoded, scores, y, target, weight)
        if classifies:
            self.classes_ = self.estimators_[0].classes_
        self._keep_coefficients(table[:100])
        return self

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table = validate_data(self, held_out.as_table(X), skip_check_array=True, reset=False)
        encoded = self.encoder_.transform(table)
        inputs = encoded if self.estimator is None else table
        scores = sum(held_out.scores_of(model, inputs) for model in self.estimators_) / len(self.estimators_)
        slopes, scale, offsets = self.correction_
        return scale * (scores - encoded @ slopes) + offsets

    def _keep_coefficients(self, table: Any) -> None:
        """Where the estimator has coefficients, and its scores on these rows are linear in them."""
        if not hasattr(self.estimators_[0], "coef_"):
            return
        scaler, numbers = self.encoder_[-1], self.encoder_[0].transform(table).astype(float)
        own = np.mean([np.atleast_2d(model.coef_) for model in self.estimators_], axis=0, dtype=float)
        own = own / scaler.scale_ if self.estimator is None else own
        scores = self._scores(table)
        if own.shape == (scores.shape[1], numbers.shape[1]):
            coef = self.correction_.scale * (own - self.correction_.slopes.T / scaler.scale_)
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
