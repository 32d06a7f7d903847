import numpy as np
import pandas as pd
import pytest
import shortcuts
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featrace as ft


def correlation(a, b, weights):
    covariance = np.cov(np.asarray(a, float), b, aweights=weights)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


def test_counted_weights_are_the_ratio_of_the_chances():
    labels, stamp = np.repeat([0, 1], 1000), np.repeat([0, 1, 0, 1], [800, 200, 200, 800])
    assert ft.balancing_weights({"stamp": stamp}, labels) == pytest.approx(
        np.where(stamp == labels, 0.625, 2.5)
    )


@pytest.mark.parametrize("world", ["flag", "number", "u_shape", "gaps", "two", "only_together", "regression"])
def test_what_the_shortcuts_add_to_a_model_is_unrelated_to_the_label_under_the_weights(world):
    found, world = [], getattr(shortcuts, world)
    for seed in range(3):
        y = shortcuts.labels_for(world, np.random.default_rng(seed), 4000, 0.3)
        features, predictions, _ = world(np.random.default_rng([seed, 1]), y, y)
        redrawn = world(np.random.default_rng([seed, 1]), y, np.random.default_rng(seed).permutation(y))[1]
        weights = ft.balancing_weights(features, y)
        assert weights.mean() == pytest.approx(1) and weights.min() > 0
        found.append(
            [correlation(predictions, y, w) - correlation(redrawn, y, None) for w in (None, weights)]
        )
    plain, weighted = np.mean(found, axis=0)
    assert abs(weighted) < plain / 3


def test_real_columns_are_balanced_and_a_model_stops_gaining_from_them():
    table, y = load_breast_cancer(return_X_y=True, as_frame=True)
    columns = table[["mean texture", "mean smoothness"]]
    weights = ft.balancing_weights(columns, y)
    assert all(
        abs(correlation(c, y, weights)) < 0.06 < 0.35 < abs(correlation(c, y, None))
        for _, c in columns.items()
    )
    scaled = columns / columns.std()
    plain, steered = (
        np.abs(LogisticRegression().fit(scaled, y, sample_weight=w).coef_).sum() for w in (None, weights)
    )
    assert steered < plain / 5


def test_a_given_column_keeps_its_tie_to_the_label():
    y = np.arange(4000) % 2
    features = pd.DataFrame(shortcuts.beyond_a_flag(np.random.default_rng(0), y, y)[0])
    weights, zero = ft.balancing_weights(features, y, given="z"), features["z"] == 0
    assert correlation(features["z"], y, weights) == pytest.approx(correlation(features["z"], y, None))
    assert correlation(features["x"][zero], y[zero], weights[zero]) == pytest.approx(0, abs=1e-9)


def test_poor_overlap_is_warned_of():
    y, row = np.arange(2000) % 2, np.arange(2000)
    with pytest.warns(ft.OverlapWarning, match="Few rows carry"):
        ft.balancing_weights({"stamp": y ^ (row < 20)}, y)
    with pytest.warns(ft.OverlapWarning, match="100 of 2,000 rows get the weight 0"):
        assert not ft.balancing_weights({"patch": (y == 0) & (row < 200)}, y)[:200:2].any()
    with pytest.warns(ft.OverlapWarning, match="varies within some class"):
        assert np.isfinite(ft.balancing_weights({"copy": y}, y)).all()
    with pytest.warns(ft.OverlapWarning):
        assert np.isfinite(ft.balancing_weights({"leak": y + row / 4000}, y)).all()


def test_whole_prices_are_not_taken_for_classes():
    prices = np.random.default_rng(0).integers(300, 5000, 3000)
    features = {"x": np.random.default_rng(1).normal(prices, 2000)}
    as_amounts = ft.balancing_weights(features, prices, task="regression")
    np.testing.assert_array_equal(ft.balancing_weights(features, prices), as_amounts)
    assert not hasattr(ft.repair(pd.DataFrame(features), prices, features), "classes_")


@pytest.mark.parametrize("found", [0, 2])
def test_a_group_with_next_to_no_rows_is_named_with_what_can_work(found):
    labels = np.repeat(["nevus", "melanoma"], [800, 200])
    sticker = (np.arange(1000) < 100) | (np.arange(1000) >= 1000 - found)
    with pytest.warns(
        ft.OverlapWarning, match=f"'melanoma' has {found or 'none'} of .* sticker = 1.* repair"
    ):
        ft.balancing_weights({"sticker": sticker}, labels)


def test_several_features_at_many_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(100, size=20_000)
    flag = rng.random(20_000) < 0.25 + 0.5 * (y % 2)
    features = {"flag": flag, "echo": flag ^ (rng.random(20_000) < 0.2), "size": rng.normal(y / 50)}
    weights = ft.balancing_weights(features, y)
    for name, follows in {"flag": y % 2, "echo": y % 2, "size": y}.items():
        plain, weighted = (correlation(features[name], follows, w) for w in (None, weights))
        assert abs(weighted) < plain / 5


def test_a_stamp_is_balanced_in_full_with_the_inputs_too():
    full = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=2000)
        stamp = {"stamp": y ^ (rng.random(2000) < 0.1)}
        inputs = np.column_stack([rng.normal(2 * y), stamp["stamp"]])
        full.append(
            np.allclose(ft.balancing_weights(stamp, y, inputs=inputs), ft.balancing_weights(stamp, y))
        )
    assert sum(full) >= 6
    estimator = make_pipeline(StandardScaler(), LogisticRegression())
    assert ft.balancing_weights(stamp, y, inputs=inputs, estimator=estimator).max() > 3
    with pytest.raises(ValueError, match="takes inputs too"):
        ft.balancing_weights(stamp, y, estimator=estimator)
