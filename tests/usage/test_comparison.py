import numpy as np
import pytest
import scenarios
from scipy.stats import false_discovery_control
from studies import small_study

import featrace as ft

LABELS = scenarios.balanced(300)


def run(x, predictions):
    return ft.feature_usage(x, predictions, LABELS, tests=["rcot"], n_jobs=1)


def test_a_run_does_not_differ_from_itself(tmp_path):
    usage = ft.feature_usage(*small_study())
    usage.save(tmp_path / "run.nc")
    table = ft.compare(usage, tmp_path / "run.nc")
    assert (table[["difference", "low", "high"]] == 0).all(axis=None)
    assert not table["differs"].any()


def test_equal_effects_are_covered_and_a_real_difference_is_found():
    tables = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((300, 10))
        shared = x[:, 2:6].sum(axis=1)  # features 2 to 5 matter to both, and 6 to 9 to neither
        a, b = (run(x, shared + 2 * x[:, own] + rng.standard_normal(300)) for own in (0, 1))
        tables.append(ft.compare(a, b, correction=None))
    differs = np.array([table["differs"] for table in tables])
    assert differs[:, :2].all()
    assert 0.005 < differs[:, 2:6].mean() <= 0.1
    assert differs[:, 6:].mean() <= 0.1
    assert all(table["low"][0] > 0 > table["high"][1] for table in tables)


def test_pairing_narrows_the_interval():
    rng = np.random.default_rng(0)
    x, noise, more = rng.standard_normal((3, 300))
    usage = run(x, x + noise)
    row = ft.compare(usage, run(x, x + noise + more / 20)).iloc[0]
    assert row["high"] - row["low"] < (usage.data["effect_high"] - usage.data["effect_low"]).item() / 4


def test_seeds_that_vary_widen_the_interval():
    across, single = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, noise = rng.standard_normal((2, 300))
        runs = [run(x, rng.normal(1, 0.3) * x + noise) for _ in range(6)]
        across.append(ft.compare(runs[:3], runs[3:])["differs"][0])
        single.append(ft.compare(runs[0], runs[3])["differs"][0])
    assert np.mean(across) <= 0.15
    assert np.mean(single) > 0.5


def test_a_step_can_be_chosen():
    features, predictions, labels = small_study()
    a, b = (ft.feature_usage(features, steps, labels) for steps in (predictions, predictions[::-1]))
    assert ft.compare(a, b)["low"][0] > 0 > ft.compare(a, b, step=0)["high"][0]


def test_runs_that_cannot_be_paired_are_refused():
    features, predictions, labels = small_study()
    usage = ft.feature_usage(features, predictions, labels)
    refusals = {
        "labels differ": ft.feature_usage(features, predictions, np.sort(labels)),
        "same groups": ft.feature_usage(features, predictions, labels, groups=np.arange(200) // 2),
        "no feature in common": ft.feature_usage(features.add_prefix("x"), predictions, labels),
        "saved without them": usage.without_inputs(),
        "runs_b holds no run": [],
        "runs_b must hold results": predictions,
    }
    for message, other in refusals.items():
        with pytest.raises(ValueError, match=message):
            ft.compare(usage, other)


def test_classes_too_small_to_halve_leave_the_difference_open():
    x, noise = np.random.default_rng(0).standard_normal((2, 120))
    a, b = (ft.feature_usage(x, s, np.arange(120) // 6, tests=["rcot"]) for s in (x + noise, x - noise))
    assert ft.compare(a, b)[["low", "high", "differs"]].values.tolist() == [[-1, 1, False]]


def seeded_runs(rng, x, seeds):
    """Each seed weighs the features in its own way. With one seed a side, only the rows are left to vary."""
    weights = 0.3 + 0.08 * rng.standard_normal((seeds, x.shape[1])) * (seeds > 1)
    return [run(x, x @ own + rng.standard_normal(300)) for own in weights]


@pytest.mark.parametrize("seeds", [1, 2, 3, 5])
def test_the_level_holds_with_any_number_of_seeds(seeds):
    differs = []
    for draw in range(10):
        rng = np.random.default_rng([draw, seeds])
        x = rng.standard_normal((300, 20))
        sides = seeded_runs(rng, x, seeds), seeded_runs(rng, x, seeds)
        differs += ft.compare(*sides, correction=None)["differs"].tolist()
    assert np.mean(differs) <= 0.09


def test_a_correction_allows_for_the_number_of_features():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 20))
    a, b = run(x, 2 * x[:, 0] + x[:, 1:].sum(axis=1) / 4), run(x, x[:, 1:].sum(axis=1) + rng.normal(size=300))
    strict, plain, fdr = ft.compare(a, b), *(ft.compare(a, b, correction=each) for each in (None, "fdr"))
    np.testing.assert_allclose(strict["pvalue"], np.minimum(40 * plain["pvalue"], 1))
    np.testing.assert_allclose(fdr["pvalue"], false_discovery_control(plain["pvalue"]))
    assert (strict["differs"] == ((strict["low"] > 0) | (strict["high"] < 0))).all()
    assert strict["differs"][0]


def test_pairing_by_seed_finds_what_the_seeds_spread_hides():
    found = []
    for draw in range(6):
        x, noise = np.random.default_rng(draw).standard_normal((2, 300))
        a, b = ([run(x, gain * slope * x + noise) for slope in (0.4, 0.7, 1, 1.4)] for gain in (1.3, 1))
        found.append([ft.compare(a, b, paired=paired)["differs"][0] for paired in (False, True)])
    assert np.mean(found, axis=0).tolist() == [0, 1]
    with pytest.raises(ValueError, match="as many runs on each side"):
        ft.compare(a, b[:2], paired=True)
