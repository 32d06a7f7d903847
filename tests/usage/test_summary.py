import numpy as np
import pytest
import scenarios
from scipy.stats import false_discovery_control
from studies import small_study

import featrace as ft
from featrace.usage.verdicts import adjusted


def drifting(rng, n=200):
    """30 steps, each much like the last."""
    steps = rng.standard_normal((30, n))
    for step in range(1, 30):
        steps[step] = 0.95 * steps[step - 1] + np.sqrt(1 - 0.95**2) * steps[step]
    return steps + 2 * scenarios.balanced(n)


def test_noise_is_flagged_in_about_alpha_of_the_studies():
    whole_run, any_cell, stood_out = [], [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        usage = ft.feature_usage(
            rng.standard_normal((120, 20)),
            drifting(rng, 120),
            scenarios.balanced(120),
            alpha=0.05,
            tests=["rcot"],
            seed=seed,
            n_jobs=1,
        )
        whole_run.append((usage.summary()["verdict"] == "dependent").any())
        any_cell.append(usage.relative_usage.any())
        stood_out.append(usage.without_inputs().data["run_pvalue"].min() < 0.5)
    assert np.mean(whole_run) <= 0.08
    assert np.mean(any_cell) > 0.9
    assert 0.4 < np.mean(stood_out) < 0.6  # exact, and not merely cautious


def test_a_planted_shortcut_is_found_at_its_step():
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x, predictions = rng.standard_normal((500, 20)), drifting(rng, 500)
        predictions[5 + seed : 25] += 0.4 * x[:, 7]
        row = ft.feature_usage(x, predictions, scenarios.balanced(500)).summary().iloc[7]
        errors += [row["onset"] - 5 - seed, row["until"] - 24]
    assert np.abs(errors).max() <= 2


def test_features_of_other_kinds_do_not_drown_a_shortcut():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = {
            "shortcut": rng.standard_normal(500),
            "rare": rng.random(500) < 0.01,
            "city": rng.integers(0, 40, 500).astype(str),
        }
        x["gaps"] = np.where(rng.random(500) < 0.5, np.nan, rng.standard_normal(500))
        usage = ft.feature_usage(x, drifting(rng, 500)[:5] + 0.35 * x["shortcut"], scenarios.balanced(500))
        assert usage.summary()["verdict"][0] == "dependent"


def test_the_summary_has_a_row_per_feature():
    usage = ft.feature_usage(*small_study(), steps=[0, 10, 20, 30], alpha=1e-4)
    summary = usage.summary()
    assert summary["feature"].tolist() == ["used", "noise", "site"]
    assert summary["verdict"].tolist() == ["dependent", "not detected", "not detected"]
    assert summary["onset"].fillna(-1).tolist() == [20, -1, -1]
    np.testing.assert_array_equal(summary["effect"], usage.data["effect"][-1])


def test_fdr_is_benjamini_hochberg_over_the_testable_features():
    pvalues = np.random.default_rng(0).random((4, 30, 3)) ** 3
    pvalues[:, 5] = np.nan
    found = adjusted(pvalues, "fdr")
    assert np.isnan(found[:, 5]).all()
    np.testing.assert_allclose(
        np.delete(found, 5, 1), false_discovery_control(np.delete(pvalues, 5, 1), axis=1)
    )


@pytest.mark.parametrize("protocol", ["robust", "paper"])
def test_fdr_finds_two_inputs_among_a_hundred_with_every_test(protocol):
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal((400, 100)), scenarios.balanced(400)
    usage = ft.feature_usage(x, x[:, 0] + x[:, 99] + labels, labels, correction="fdr", protocol=protocol)
    found = usage.to_frame().query("verdict == 'dependent'")
    assert found["feature"].tolist() == [0, 99]
    assert (found.filter(like="q_") < 0.01).all(axis=None)


def test_effects_by_class_have_their_direction():
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal(2000), np.array(["up", "down", "u", "flat"])[np.arange(2000) % 4]
    shape = np.select([labels == "up", labels == "down", labels == "u"], [x, -x, x**2])
    table = (
        ft.feature_usage({"x": x}, shape + rng.standard_normal(2000) / 2, labels)
        .by_class()
        .set_index("class")
    )
    assert table["direction"].to_dict() == {
        "down": "decreasing",
        "flat": "none",
        "u": "none",
        "up": "increasing",
    }
    assert (table["effect_low"] > 0.3).to_dict() == {"down": True, "flat": False, "u": True, "up": True}
    assert (table["n"] == 500).all()


def test_the_onset_skips_what_an_untrained_network_shows():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, predictions = rng.standard_normal(500), drifting(rng, 500)
        predictions[:2] += 0.4 * x
        predictions[20:] += x
        row = ft.feature_usage(x, predictions, scenarios.balanced(500)).summary().iloc[0]
        assert row[["first", "onset", "until"]].tolist() == [0, 20, 29]


def test_a_weak_dependence_that_flickers_keeps_its_onset():
    late = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, predictions = rng.standard_normal(500), rng.standard_normal((30, 500))
        predictions[5:] += 0.2 * x
        row = ft.feature_usage(x, predictions, scenarios.balanced(500)).summary().iloc[0]
        late.append(row["onset"] > row["first"])
    assert np.mean(late) <= 0.1
