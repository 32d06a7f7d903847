"""Costs against the truth, as rates over seeded draws of simulated models."""

import numpy as np
import pandas as pd
import pytest
import shortcuts
from shortcuts import labels_for, measure, true_cost

import featrace as ft


def draws(world, metric, positives, count, n=1000):
    rows = []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        y = labels_for(world, rng, n, positives)
        features, predictions, options = world(rng, y, y)
        rows.append(ft.reliance(features, predictions, y, metric=metric, **options).to_frame().iloc[-1])
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("world", "metric", "positives", "count"),
    [
        *(
            (world, "accuracy", 0.5, 100)
            for world in [
                "flag",
                "number",
                "u_shape",
                "gaps",
                "category",
                "ignored",
                "beyond_a_flag",
                "patients",
            ]
        ),
        *(("flag", metric, 0.2, 100) for metric in ["accuracy", "balanced_accuracy", "roc_auc", "log_loss"]),
        *(("five_classes", metric, 0, 60) for metric in ["accuracy", "roc_auc"]),
        ("two", "accuracy", 0.5, 12),
        ("proxy", "accuracy", 0.5, 12),
    ],
)
def test_the_estimate_is_near_the_truth_and_its_interval_covers(world, metric, positives, count):
    world = getattr(shortcuts, world)
    truth, found = true_cost(world, metric, positives), draws(world, metric, positives, count)
    assert found["cost"].notna().mean() > 0.9
    assert found["cost"].mean() == pytest.approx(truth, abs=0.025)
    assert ((found["cost_low"] <= truth) & (truth <= found["cost_high"])).mean() >= 0.9
    assert (found["cost_high"] - found["cost_low"]).median() < 10 * found["cost"].std()  # and is of some use


@pytest.mark.parametrize("metric", ["absolute_error", "squared_error"])
def test_a_regressions_cost_is_within_five_percent(metric):
    truth, found = true_cost(shortcuts.regression, metric, 0), draws(shortcuts.regression, metric, 0, 60)
    assert found["cost"].mean() == pytest.approx(truth, rel=0.05)
    assert ((found["cost_low"] <= truth) & (truth <= found["cost_high"])).mean() >= 0.9
    assert (found["score_without"] > found["score"]).all()


def test_features_that_tell_only_together_cost_only_together():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 2
    features, predictions, options = shortcuts.only_together(rng, y, y)
    costs = ft.reliance(features, predictions, y, **options).to_frame()["cost"]
    assert costs.tolist() == pytest.approx(
        [0, 0, true_cost(shortcuts.only_together, "accuracy", 0.5)], abs=0.03
    )


def test_rows_of_one_patient_are_not_taken_for_independent():
    rng = np.random.default_rng(0)
    y = labels_for(shortcuts.patients, rng, 2000, 0.5)
    features, predictions, options = shortcuts.patients(rng, y, y)
    grouped, naive = (ft.reliance(features, predictions, y, **o).to_frame().iloc[0] for o in (options, {}))
    assert grouped["cost"] == naive["cost"]
    assert grouped["cost_high"] - grouped["cost_low"] > 2.5 * (naive["cost_high"] - naive["cost_low"])


@pytest.mark.parametrize(
    ("world", "metric"),
    [
        *(
            (w, m)
            for w in ["flag", "five_classes"]
            for m in ["accuracy", "balanced_accuracy", "roc_auc", "log_loss"]
        ),
        ("regression", "absolute_error"),
        ("regression", "squared_error"),
    ],
)
def test_the_score_now_is_scikit_learns(world, metric):
    rng, world = np.random.default_rng(0), getattr(shortcuts, world)
    y = labels_for(world, rng, 500, 0.3)
    features, predictions, _ = world(rng, y, y)
    score = ft.reliance(features, predictions, y, metric=metric).to_frame()["score"][0]
    assert score == pytest.approx(abs(measure(metric, y, predictions)), abs=1e-6)


def test_a_rare_class_gets_a_metric_that_sees_it():
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(5000) < 0.02)
    stamp = rng.random(5000) < np.where(y, 0.8, 0.1)
    logits = y + rng.standard_normal(5000) + 3.6 * stamp - 5.9
    result = ft.reliance({"stamp": stamp}, logits, y)
    assert result.to_frame()["cost"][0] == pytest.approx(0.21, abs=0.08) and "ROC AUC" in repr(result)
    assert ft.reliance({"stamp": stamp}, logits > -3, y).metric == "balanced_accuracy"


@pytest.mark.parametrize("options", [{}, {"given": "site"}, {"together": True}, {"groups": "site"}])
def test_sites_cost_the_same_by_number_as_by_name(options):
    rng = np.random.default_rng(0)
    site = rng.integers(100, size=4000)
    rate = rng.permutation([0.2, 0.8] * 50)[site]
    y, flag = 1 * (rng.random((2, 4000)) < rate)
    logits = shortcuts.content(rng, y) + 2 * np.sign(rate - 0.5)
    options = {"groups": site} if "groups" in options else options
    numbered, named = (
        ft.reliance({"site": ids, "flag": flag}, logits, y, **options).to_frame()["cost"]
        for ids in (site, site.astype(str))
    )
    assert numbered.tolist() == pytest.approx(named.tolist())


def test_ages_stay_numbers():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        age = rng.integers(18, 90, size=3000)
        y = 1 * (rng.random(3000) < age / 100)
        assert len(ft.reliance({"age": age}, shortcuts.content(rng, y), y).by_class()) == 8
