"""Predictions in another coding give the right cost and direction, or none and the reason."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import featrace as ft
from featrace.inputs.run import read_alike, read_predictions
from featrace.inputs.study import plain_options

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=600)
STAMP = Y ^ (RNG.random(600) < 0.2)
LOGIT = 2 * Y - 1 + 2 * STAMP - 1 + RNG.normal(size=600)
X, HARD, NAMES = {"stamp": STAMP}, 1 * (LOGIT > 0), np.array(["benign", "malignant"])
MANY = RNG.integers(10, size=600)
ARGMAX = np.where(STAMP, MANY, RNG.integers(10, size=600))


def cost(predictions, labels=Y, metric="accuracy", **options):
    return ft.reliance(X, predictions, labels, metric=metric, **options).to_frame().iloc[-1]


def usage(predictions, labels=Y, **options):
    return ft.feature_usage(X, predictions, labels, tests="rcot", **options)


def tracked(path, steps, labels=Y):
    tracker = ft.Tracker(X, labels, path, tests="rcot")
    for step, predictions in enumerate(steps):
        tracker.log(step, predictions)
    return ft.load(path)


@pytest.mark.parametrize(
    ("predictions", "labels"),
    [
        (HARD + 1, Y),
        (HARD, Y + 1),
        (2 * HARD - 1, Y),
        (HARD, 2 * Y - 1),
        (np.char.upper(NAMES[HARD]), NAMES[Y]),
    ],
)
def test_two_predicted_classes_in_any_numbering(predictions, labels):
    assert cost(predictions, labels)["cost"] == pytest.approx(cost(LOGIT)["cost"])
    for rows in (np.argsort(labels), np.argsort(labels)[::-1]):  # either class may come first
        found = ft.feature_usage({"stamp": STAMP[rows]}, predictions[rows], labels[rows], tests="rcot")
        assert found.shifts()["toward"][0] == str(max(labels))


@pytest.mark.parametrize(("predictions", "labels"), [(ARGMAX, MANY + 1), (ARGMAX + 1, MANY)])
def test_places_among_many_classes(predictions, labels, tmp_path):
    stored = tracked(tmp_path, [predictions], labels)
    for found in (cost(predictions, labels), stored.reliance("accuracy").to_frame().iloc[0]):
        assert found["score"] == pytest.approx(np.mean(ARGMAX == MANY))
    assert stored.shifts()["toward"][0] == ""  # a higher number is no truer class


def test_predicted_classes_in_a_falling_order():
    assert usage(HARD, classes=[1, 0]).shifts()["toward"][0] == "1"
    assert usage(HARD, pd.Categorical(Y, [1, 0])).shifts()["toward"][0] == "1"


def test_a_predicted_class_that_no_row_has_is_a_wrong_answer():
    labels = np.maximum(MANY, 1)
    assert cost(ARGMAX, labels)["score"] == pytest.approx(np.mean(labels == ARGMAX))


@pytest.mark.parametrize(
    "scores", [100 * expit(LOGIT), np.round(100 * expit(LOGIT)), np.exp(LOGIT), 0.5 + LOGIT / 5]
)
def test_scores_on_another_scale_have_only_an_auc(scores):
    for metric in ("accuracy", "log_loss"):
        assert np.isnan(cost(scores, metric=metric)["cost"])
        assert "divide percentages by 100" in cost(scores, metric=metric)["reason"]
    auc = cost(LOGIT, metric="roc_auc")["cost"]
    assert cost(scores, metric="roc_auc")["cost"] == pytest.approx(auc, abs=0.005)


def test_the_logits_of_a_rare_class_may_all_be_negative():
    rare = 1 * (np.random.default_rng(1).random(600) < expit(LOGIT / 3 - 3))
    assert cost(LOGIT / 3 - 3, rare)["score"] == pytest.approx(1 - rare.mean())


@pytest.mark.parametrize("swapped", [np.c_[LOGIT, 0 * LOGIT], -LOGIT, expit(-LOGIT), 1 - HARD])
def test_swapped_classes_keep_the_verdict_and_lose_cost_and_direction(swapped, tmp_path):
    with pytest.warns(ft.ClassOrderWarning, match=r"classes=\[1, 0\]"):
        results = usage(swapped), tracked(tmp_path, [0 * swapped, swapped])
    for found in results:
        assert found.to_frame()["verdict"].iloc[-1] == "dependent" and found.shifts()["toward"].iloc[-1] == ""
        costs = found.reliance().to_frame()
        assert costs["cost"].isna().all() and "classes=[1, 0]" in costs["reason"].iloc[-1]
    right = cost(LOGIT)["score"]
    assert cost(swapped, classes=[1, 0])["score"] == pytest.approx(right)
    assert cost(swapped, classes=[0, 1])["score"] == pytest.approx(1 - right)
    assert usage(swapped, classes=[1, 0]).shifts()["toward"][0] == "1"


def test_a_run_is_judged_by_its_best_step():
    pixels, digits = load_digits(return_X_y=True)
    rng, doubted = np.random.default_rng(0), []
    for _ in range(40):
        pair = rng.choice(10, 2, replace=False)
        x, labels = pixels[np.isin(digits, pair)] / 16, digits[np.isin(digits, pair)] == pair[1]
        untrained = np.maximum(x @ rng.normal(size=(64, 64)), 0) @ rng.normal(size=64) / 64
        trained = 3 * labels - 1.5 + rng.normal(size=len(x))
        with warnings.catch_warnings(action="ignore", category=ft.ClassOrderWarning):
            runs = [trained, untrained], [-trained, untrained]
            doubted.append(
                [bool(read_predictions(run, labels, plain_options(0)).study.doubt) for run in runs]
            )
    false, caught = np.mean(doubted, axis=0)
    assert false <= 0.05 and caught >= 0.9


@pytest.mark.parametrize("names", [["low", "high"], ["low", "medium", "high"]])
def test_scikit_learn_sorts_the_categories(names):
    x = np.c_[STAMP, LOGIT]
    labels = pd.qcut(LOGIT + 4 * np.random.default_rng(1).normal(size=600), len(names), labels=names)
    model = LogisticRegression().fit(x, labels)
    for predictions in (model.predict_proba(x), model.predict_proba(x)[:, np.argsort(np.argsort(names))]):
        assert cost(predictions, labels)["score"] == pytest.approx(model.score(x, labels))
    with pytest.warns(ft.ClassOrderWarning, match="sorted classes as in scikit-learn"):
        ft.Tracker(X, labels, tests="rcot").log(1, model.predict_proba(x))
    with pytest.warns(ft.ClassOrderWarning, match="sorted classes as in scikit-learn"):
        assert np.isnan(cost(np.random.default_rng(2).normal(size=(600, len(names))), labels)["cost"])


def test_multilabel_columns_in_another_order():
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=(600, 3))
    scores = 3 * labels + rng.normal(size=(600, 3)) + np.outer(STAMP, [2, 0, 0])
    assert usage(scores, labels, task="multilabel").shifts()["toward"][0] == "0"
    with pytest.warns(ft.ClassOrderWarning, match=r"\[2, 0, 1\]"):
        found = usage(np.roll(scores, 1, axis=1), labels, task="multilabel")
    assert found.to_frame()["verdict"][0] == "dependent" and found.shifts()["toward"][0] == ""
    with pytest.raises(ValueError, match="output could choose the wrong column"):
        usage(np.roll(scores, 1, axis=1), labels, task="multilabel", output=0)


def test_several_predictions_share_one_coding_and_the_first_shows_the_order():
    run = read_alike({"before": LOGIT, "after": -3 * LOGIT, "control": expit(LOGIT)}, Y, plain_options(0))
    assert [each.kind for each in run.predictions] == ["logits"] * 3 and not run.study.doubt


@pytest.mark.parametrize("label", [0, 1])
def test_rows_of_one_class(label):
    assert cost(expit(LOGIT), np.full(600, label))["score"] == pytest.approx(np.mean(label == HARD))
    assert cost(NAMES[HARD], NAMES[[label] * 600])["score"] == pytest.approx(np.mean(label == HARD))
    assert cost(4 * HARD - 2, np.full(600, label))["score"] == pytest.approx(np.mean(label == HARD))
    with pytest.raises(ValueError, match="name both in classes="):
        cost(LOGIT, NAMES[[label] * 600])
