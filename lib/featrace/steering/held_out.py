"""Trying a remedy on training rows that its model has not seen, to find the strength that does not overshoot.

A *gap* is how much more often the model is right at one level of a feature than at the others, within one
class. A remedy overshoots where it takes a gap past zero, or widens one.
"""

from dataclasses import replace
from itertools import pairwise
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing, check_array

from featrace.base.arguments import stream
from featrace.costs.reweighting import Target
from featrace.inputs.columns import Column, check_same_rows, from_polars, from_tensor
from featrace.inputs.study import Study, plain_options, read_study
from featrace.steering.basis import MOST_LEVELS, beyond_label, trend_and_curves
from featrace.typing import Features, Task, Values

FOLDS = 3
LOGIT_VARIANCE = 1.5  # of the default model's prior, whatever the number of inputs
SMALLEST_CHANCE = 0.005  # a forest gives exact zeros, which have no logit
OVERSHOOT_WEIGHT = 10  # a gap past zero counts this many times as much as one that is left


def read_target(
    features: Features, labels: Values, given: Any, groups: Any, classes: Any, task: Task, seed: int
) -> Target:
    """The training rows. Features whose numbers only name things, such as sites, become categories."""
    study = read_study(features, labels, given, groups, task, plain_options(seed, classes), tested=False)
    typed = Target(study).typed
    return Target(replace(study, features={name: typed(each) for name, each in study.features.items()}))


def as_table(inputs: Any) -> pd.DataFrame | np.ndarray:
    inputs = from_polars(from_tensor(inputs))
    if isinstance(inputs, pd.DataFrame):
        return inputs
    return check_array(inputs, ensure_all_finite="allow-nan", input_name="inputs")


def labelled_rows(inputs: Any, study: Study) -> tuple[pd.DataFrame | np.ndarray, np.ndarray]:
    """The inputs and labels of the study's rows, as scikit-learn takes them."""
    table, label = as_table(inputs), study.label
    lengths = {"inputs": len(table), "labels": study.rows_given}
    indexed = {} if study.index is None else {"labels or features": pd.DataFrame(index=study.index)}
    check_same_rows({"inputs": inputs, **indexed}, lengths)
    labels = pd.Series(label.levels).to_numpy()[label.values.astype(int)] if label.levels else label.values
    return table if study.kept is None else table[study.kept], labels


def encoder_for(table: pd.DataFrame | np.ndarray) -> Pipeline:
    """To standardised numbers. A gap becomes the mean and an indicator, and a category its indicators."""
    encoder = SimpleImputer(add_indicator=True, keep_empty_features=True)
    if isinstance(table, pd.DataFrame):
        numeric = np.array([pd.api.types.is_numeric_dtype(kind) for kind in table.infer_objects().dtypes])
        indicators = OneHotEncoder(handle_unknown="ignore", max_categories=MOST_LEVELS, sparse_output=False)
        as_text = FunctionTransformer(methodcaller("astype", str), feature_names_out="one-to-one")
        steps = [("numbers", encoder, numeric), ("text", make_pipeline(as_text, indicators), ~numeric)]
        encoder = ColumnTransformer(steps, verbose_feature_names_out=False)
    return make_pipeline(encoder, StandardScaler())


def linear_model(columns: int, classifies: bool, class_weight: str | None = "balanced") -> Any:
    """The default estimator, for standardised inputs."""
    if classifies:
        return LogisticRegression(C=LOGIT_VARIANCE / columns, class_weight=class_weight, max_iter=1000)
    return RidgeCV(columns * np.logspace(-3, 2, 11))


def folds_of(target: Target) -> np.ndarray:
    """Groups are dealt out by class and feature, so that each fold gets its share of a rare combination."""
    first = np.unique(target.units, return_index=True)[1]
    if len(first) < FOLDS:
        raise ValueError(f"Holding rows out takes at least {FOLDS} rows or groups, not {len(first)}.")
    keys = [column.values[first] for column in target.study.features.values()]
    ties = stream(target.study.options.seed, "held-out rows").random(len(first))
    return (np.argsort(np.lexsort([ties, *keys[::-1], target.classes.codes[first]])) % FOLDS)[target.units]


def cross_fitted(
    estimator: Any, inputs: Any, labels: np.ndarray, target: Target, weights: np.ndarray | None = None
) -> tuple[list[Any], np.ndarray]:
    """A model for each fold, fitted on the other folds, and each row's scores from its fold's model."""
    folds, codes, models, scores = folds_of(target), target.classes.codes, [], []
    keyword = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    for fold in range(FOLDS):
        # A class that lies in this fold alone is trained on, so that all models have the same classes.
        train = np.flatnonzero((folds != fold) | ~np.isin(codes, codes[folds != fold]))
        weighted = {} if weights is None else {f"{keyword}sample_weight": weights[train]}
        models.append(clone(estimator).fit(_safe_indexing(inputs, train), labels[train], **weighted))
        scores.append(scores_of(models[-1], _safe_indexing(inputs, np.flatnonzero(folds == fold))))
    return models, np.vstack(scores)[np.argsort(np.argsort(folds, kind="stable"))]


def scores_of(model: Any, inputs: Any) -> np.ndarray:
    """(n, classes) logits, or (n, 1) for two classes or a regression."""
    if hasattr(model, "decision_function"):
        scores = model.decision_function(inputs)
    elif hasattr(model, "classes_"):
        scores = np.log(model.predict_proba(inputs) + SMALLEST_CHANCE / len(model.classes_))
        scores = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
    else:
        scores = model.predict(inputs)
    return scores.reshape(len(scores), -1).astype(float)


def with_both_classes(scores: np.ndarray) -> np.ndarray:
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def safe_strength(
    scores: list[np.ndarray], labels: np.ndarray, features: list[Column], target: Target
) -> float:
    """From held-out ``scores`` at evenly spaced strengths from 0 to 1. It is 1, unless that overshoots."""
    label, classes, n = target.study.label, target.classes, len(labels)
    trends = beyond_label(np.hstack([trend_and_curves(column)[0] for column in features]), label, classes)
    by_class = sparse.csc_array((np.ones(n), classes.codes, np.arange(n + 1)))
    errors = np.sqrt(by_class @ trends**2) / 2 + 1e-9  # the largest that a rate can have
    places = np.unique(labels, return_inverse=True)[1]

    def gaps(scores: np.ndarray) -> np.ndarray:
        """In standard errors. A regression's are gaps in the prediction."""
        if label.categorical:
            outcome = with_both_classes(scores).argmax(axis=1) == places
        else:
            outcome = scores[:, 0] / (2 * beyond_label(scores, label, classes).std() + 1e-300)
        return by_class @ (trends * outcome[:, None]) / errors

    def overshoot(gap: np.ndarray) -> np.ndarray:
        return np.abs(gap - gap.clip(np.minimum(plain, 0), np.maximum(plain, 0)))

    plain = gaps(scores[0])
    if overshoot(gaps(scores[-1])).max() < np.sqrt(2 * np.log(plain.size)):  # the most that chance gives
        return 1.0
    between = (gaps(a + share * (b - a)) for a, b in pairwise(scores) for share in np.arange(1, 21) / 20)
    losses = [np.sum(gap**2 + OVERSHOOT_WEIGHT * overshoot(gap) ** 2) for gap in (plain, *between)]
    return float(np.argmin(losses) / (len(losses) - 1))
