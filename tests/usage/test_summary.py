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
        row = ft.feature_usage(x, predictions, scenarios.balanced(500)).summary(full=True).iloc[7]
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
    summary = usage.summary(full=True)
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
        row = ft.feature_usage(x, predictions, scenarios.balanced(500)).summary(full=True).iloc[0]
        assert row[["first", "onset", "until"]].tolist() == [0, 20, 29]


def test_a_weak_dependence_that_flickers_keeps_its_onset():
    late = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, predictions = rng.standard_normal(500), rng.standard_normal((30, 500))
        predictions[5:] += 0.2 * x
        row = ft.feature_usage(x, predictions, scenarios.balanced(500)).summary(full=True).iloc[0]
        late.append(row["onset"] > row["first"])
    assert np.mean(late) <= 0.1


@pytest.mark.parametrize(("groups", "studies"), [(None, 300), (np.arange(240) % 80, 100)])
def test_the_level_holds_at_the_default_alpha(groups, studies):
    rows, flagged = np.arange(80) if groups is None else groups, []
    for seed in range(studies):
        rng = np.random.default_rng(seed)
        x, predictions = rng.standard_normal((80, 8))[rows], drifting(rng, 80)[:4, rows]
        x, predictions = (values + 0.7 * rng.standard_normal(values.shape) for values in (x, predictions))
        usage = ft.feature_usage(x, predictions, rows % 2, groups=groups, tests=["rcot"], seed=seed, n_jobs=1)
        flagged.append((usage.summary()["verdict"] == "dependent").any())
    assert np.mean(flagged) <= 0.03


@pytest.fixture(scope="module")
def histories():
    rng = np.random.default_rng(0)
    names = ["early", "late", "both", "always", "idle"]
    x, step = dict(zip(names, rng.standard_normal((5, 2000)), strict=True)), np.arange(10)[:, None]
    x["sex"], labels = rng.choice(["male", "female"], 2000), rng.choice(["nevus", "tumour"], 2000)
    predictions = (
        x["early"] * np.array([0, 0.5, 1.5, 0, 0, 0, 0, 0, 0, 0])[:, None]
        - x["late"] * (step >= 6)
        + x["both"] * (0.4 * (step < 2) + (step >= 7))
        + 0.5 * x["always"] * np.where(step == 0, 1.5, 1)
        - (x["sex"] == "male")
    )
    usage = ft.feature_usage(x, predictions + rng.standard_normal((10, 2000)), labels)
    return usage.summary(step_name="epoch", full=True).set_index("feature")


def test_an_early_dependence_shows_its_peak_and_its_end(histories):
    early = histories.loc["early"]
    assert early[["verdict", "peak", "ended", "stretches"]].tolist() == ["dependent", 2, True, "1 to 2"]
    assert early["peak_effect"] > 0.5 > 0.1 > early["effect"]
    assert "at epoch 2, and it has ended" in early["sentence"]
    assert not histories.loc["late", "ended"]


def test_an_earlier_stretch_is_not_hidden(histories):
    assert histories.loc["both", ["onset", "stretches"]].tolist() == [7, "0 to 1, 7 to 9"]


def test_what_was_learned_is_told_from_what_was_there(histories):
    assert histories["origin"][["late", "both", "always"]].tolist() == ["learned", "grew", "from the start"]


def test_the_summary_says_which_way_and_toward_which_class(histories):
    assert histories["toward"][["early", "late", "idle"]].tolist() == ["tumour", "nevus", ""]
    assert histories.loc["sex", ["level", "direction", "toward"]].tolist() == ["male", "decreasing", "nevus"]
    assert histories.loc["sex", "shift"] == pytest.approx(-1, abs=0.2)


def test_not_detected_says_what_the_data_still_allow(histories):
    x, noise = np.random.default_rng(0).standard_normal((2, 40))
    few = ft.feature_usage(x, noise, scenarios.balanced(40)).summary(full=True).iloc[0]
    assert few["largest_allowed"] > 0.25 > 0.12 > histories.loc["idle", "largest_allowed"] > 0
    assert f"up to {few['largest_allowed']:.2f}" in few["sentence"]


@pytest.mark.parametrize("share", [0.5, 0.02, 0.005])
def test_the_shift_of_a_flag_does_not_depend_on_how_rare_it_is(share):
    shifts = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        labels, flag = rng.integers(2, size=5000), rng.random(5000) < share
        usage = ft.feature_usage(flag, labels + 3 * flag + rng.normal(size=5000), labels, tests=["rcot"])
        shifts.append(usage.shifts()["shift"].item())
    assert np.mean(shifts) == pytest.approx(3, abs=0.2)


def test_the_usage_of_a_diverged_step_is_unknown():
    features, predictions, labels = small_study()
    tracker = ft.Tracker(features, labels)
    tracker.log(0, predictions[3])
    assert np.isnan(tracker.log(1, np.full(200, np.nan))["relative_usage"])
    assert tracker.usage().relative_usage.isna().tolist() == [False, True]
