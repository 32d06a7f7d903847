import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import log_softmax, softmax
from studies import notes, pvalues, small_study

import featrace as ft

RNG = np.random.default_rng(0)
NAMES = np.array(["ant", "bee", "cow", "doe"])
CODES = RNG.permutation(400) % 4
X = {"boosts doe": RNG.standard_normal(400), "noise": RNG.standard_normal(400)}
LOGITS = 2 * np.eye(4)[CODES] + RNG.standard_normal((400, 4)) + np.outer(X["boosts doe"], [0, 0, 0, 1.5])


def scores(predictions, labels=NAMES[CODES], **options):
    return ft.feature_usage(X, predictions, labels, tests=["rcot"], **options).data["prediction"].values[0]


def test_the_default_is_the_log_odds_of_the_true_class():
    true = softmax(LOGITS, axis=1)[np.arange(400), CODES]
    forms = LOGITS, softmax(LOGITS, axis=1), log_softmax(LOGITS, axis=1), LOGITS[None], LOGITS.tolist()
    for form in (*forms, torch.tensor(LOGITS, requires_grad=True), [torch.tensor(LOGITS)]):
        np.testing.assert_allclose(scores(form), np.log(true / (1 - true)), atol=1e-9)


def test_two_columns_equal_one():
    features, predictions, labels = small_study()
    two = np.stack([0 * predictions, predictions], axis=2)
    found = [pvalues(ft.feature_usage(features, p, labels)) for p in (predictions, two, softmax(two, axis=2))]
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[0], found[2])


def test_a_probability_of_one_keeps_its_precision_in_the_other_columns():
    rounded = softmax(12 * LOGITS, axis=1).astype(np.float32)
    assert (rounded == 1).mean() > 0.03
    assert len(np.unique(scores(rounded))) == 400


def test_infinite_logits_are_extreme_scores():
    logits = LOGITS.copy()
    logits[0, CODES[0]], logits[1, CODES[1]], logits[2, CODES[2] - 1] = np.inf, -np.inf, np.inf
    assert scores(logits)[:3].tolist() == [np.inf, -np.inf, -np.inf]


def test_the_paper_protocol_leaves_probabilities_as_they_are():
    probabilities = softmax(LOGITS, axis=1)
    np.testing.assert_array_equal(
        scores(probabilities, protocol="paper"), probabilities[np.arange(400), CODES]
    )


def test_the_order_of_the_classes():
    expected = pytest.approx(scores(LOGITS))
    assert scores(LOGITS[:, ::-1], classes=NAMES[::-1]) == expected
    assert scores(pd.DataFrame(LOGITS[:, ::-1], columns=NAMES[::-1])) == expected
    assert scores(LOGITS, CODES) == expected
    assert scores(LOGITS, CODES + 1) == expected


def test_labels_may_number_columns_of_which_some_are_absent():
    assert scores(np.c_[LOGITS, np.full(400, -np.inf)], CODES) == pytest.approx(scores(LOGITS))


def test_one_class_or_all():
    doe = softmax(LOGITS, axis=1)[:, 3]
    assert scores(LOGITS, output="doe") == pytest.approx(np.log(doe / (1 - doe)))
    whole = ft.feature_usage(X, LOGITS, NAMES[CODES], output="all")
    each = [pvalues(ft.feature_usage(X, LOGITS, NAMES[CODES], output=name)) for name in NAMES]
    np.testing.assert_allclose(pvalues(whole), np.minimum(4 * np.min(each, axis=0), 1))
    assert whole.summary()["verdict"].tolist() == ["dependent", "not detected"]


def test_predicted_classes_are_accepted_with_a_note():
    for hard, labels in ((NAMES[LOGITS.argmax(axis=1)], NAMES[CODES]), (LOGITS.argmax(axis=1), CODES)):
        assert "are hard" in notes(ft.feature_usage(X, hard, labels))


def test_regression_takes_a_column_as_it_is():
    np.testing.assert_array_equal(scores(LOGITS, X["noise"] + CODES, output=2), LOGITS[:, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": "dog"}, "output names 'dog', which is no class. Did you mean 'doe'"),
        ({"output": "doe", "predictions": LOGITS[:, 0]}, "output chooses among columns"),
        ({"classes": NAMES[:3]}, "classes names 3 columns, but predictions at step 0 has 4"),
        ({"classes": ["ant", "bee", "cow", "elk"]}, "labels holds 'doe', which classes does not name"),
        ({"predictions": LOGITS[:, :3]}, "labels holds 4 classes"),
        ({"labels": X["noise"]}, "labels are numbers"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        scores(**{"predictions": LOGITS, **arguments})


@pytest.mark.parametrize("pattern", ["p_{}", "{} score", "P({})", "epoch_3_{}", "logit-{}"])
@pytest.mark.parametrize("classes", [["fox", "Dog", "cat"], ["red fox", "fox", "cat"], [2, 0, 1]])
def test_columns_that_name_their_classes_may_come_in_any_order(pattern, classes):
    rng = np.random.default_rng(0)
    labels, x, logits = np.array(classes)[np.arange(90) % 3], rng.random(90), rng.random((90, 3))
    table = pd.DataFrame(logits, columns=[pattern.format(name) for name in classes])
    by_name = ft.feature_usage({"x": x}, table, labels, tests=["rcot"])
    by_hand = ft.feature_usage({"x": x}, logits, labels, tests=["rcot"], classes=classes)
    assert by_name.data["prediction"].equals(by_hand.data["prediction"])


def test_two_named_columns_in_either_order_push_toward_the_same_class():
    x, noise = np.random.default_rng(0).standard_normal((2, 200))
    logits, labels = pd.DataFrame({"dog": x + noise, "cat": 0.0}), ["cat", "dog"] * 100
    for order in (["dog", "cat"], ["cat", "dog"]):
        assert ft.feature_usage(x, logits[order], labels).shifts()["toward"][0] == "dog"
