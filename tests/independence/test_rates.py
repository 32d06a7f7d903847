"""False alarms and power, as rates over thousands of seeded cases."""

from unittest.mock import Mock

import numpy as np
import pytest
import scenarios
from scenarios import rates

import featrace as ft
from featrace.independence import kernel_null
from featrace.independence.registry import DEFAULT_VOTE, REGISTERED


def assert_level(found, most, cases=2000):
    assert found["cases"] >= cases
    assert max(found[test] for test in REGISTERED if test in found) <= most, found


@pytest.mark.parametrize("protocol", ["robust", "paper"])
@pytest.mark.parametrize("null", scenarios.NULLS)
def test_the_level_holds(null, protocol):
    assert_level(rates(scenarios.NULLS[null], 6, protocol=protocol, tests=REGISTERED), 0.02)


def test_the_tests_are_not_merely_timid():
    found = rates(scenarios.plain, 6, alpha=0.1)
    assert all(0.07 < found[test] < 0.13 for test in DEFAULT_VOTE), found


@pytest.mark.parametrize("alternative", scenarios.ALTERNATIVES)
def test_the_default_protocol_detects(alternative):
    usage = ft.feature_usage(*scenarios.ALTERNATIVES[alternative](np.random.default_rng(0)))
    assert (np.diag(usage.data["verdict"]) == "dependent").mean() >= 0.9


def test_the_paper_protocol_detects_a_plain_dependence_with_each_test():
    x, predictions, labels = scenarios.dependent(lambda x, y, noise: x + noise, scenarios.balanced(200))(
        np.random.default_rng(0)
    )
    pvalues = ft.feature_usage(x, predictions, labels, protocol="paper").data["pvalue"].values
    assert ((np.diagonal(pvalues) < 0.01).mean(axis=1) >= 0.9).all()


@pytest.mark.parametrize("protocol", ["robust", "paper"])
def test_regression_holds_the_level(protocol):
    assert_level(rates(scenarios.regression, 5, protocol=protocol), 0.03)


@pytest.mark.parametrize("kind", [bool, str])
def test_regression_holds_the_level_for_discrete_features(kind):
    def problem(rng):
        x, predictions, labels = scenarios.regression(rng)
        levels = (x > np.median(x, axis=0)) if kind is bool else np.clip(x.round(), -1, 2).astype(str)
        return levels, predictions, labels

    assert_level(rates(problem, 5), 0.03)


@pytest.mark.parametrize("inputs", [1, 3])
def test_proxies_are_flagged_alone_and_cleared_given_their_inputs(inputs):
    assert_level(rates(lambda rng: scenarios.proxies(rng, inputs=inputs), 5), 0.03)
    assert rates(lambda rng: scenarios.proxies(rng, inputs=inputs)[:3], 1)["vote"] > 0.6


def test_a_proxy_is_cleared_given_a_category():
    def problem(rng):
        x, predictions, labels = scenarios.plain(rng, 600)
        site = rng.integers(0, 3, 600)
        features = {f: x[:, f] + 2 * site for f in range(scenarios.FEATURES)}
        return (
            {**features, "site": np.array(list("abc"))[site]},
            predictions + 2 * site,
            labels,
            {"given": "site"},
        )

    assert_level(rates(problem, 5), 0.02)
    assert rates(lambda rng: problem(rng)[:3], 1)["vote"] == 1


def test_conditioning_on_numbers_keeps_real_dependence():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        z, x, noise = rng.standard_normal((3, 600))
        predictions = z**2 + 0.5 * x + 0.5 * noise
        given = ft.feature_usage({"z": z, "x": x + z}, predictions, scenarios.balanced(600), given=["z"])
        regression = ft.feature_usage({"x": x + z}, predictions, z)
        assert given.relative_usage[0] == regression.relative_usage[0] == 1


@pytest.mark.parametrize("mixed", [False, True])
def test_groups_repair_the_level(mixed):
    assert_level(rates(lambda rng: scenarios.patients(rng, mixed), 5), 0.03)
    assert rates(lambda rng: scenarios.patients(rng, mixed)[:3], 1)["vote"] > 0.2


def kernel_rates(features, outputs, labels, alpha):
    usage = ft.feature_usage(features, outputs, labels, tests=["chsic", "rcot"])
    return (usage.data["pvalue"].values < alpha).mean(axis=(0, 1))


def test_rare_flags_hold_the_level_when_only_their_partners_are_drawn(monkeypatch):
    drawn = Mock(wraps=kernel_null.samples)
    monkeypatch.setattr(kernel_null, "samples", drawn)
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    flags = rng.random((600, 20)) < 0.01 * (1 + labels[:, None])
    outputs = rng.standard_normal((150, 600)) + labels
    assert ((found := kernel_rates(flags, outputs, labels, 0.05)) < 0.065).all() and (found > 0.025).all()
    assert drawn.called


def test_the_limit_for_many_classes_holds_the_level(monkeypatch):
    monkeypatch.setattr(kernel_null, "MANY_ROWS", 0)
    monkeypatch.setattr(kernel_null, "ShuffleNull", None)
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(60), np.arange(30, 90))
    features, outputs = rng.standard_normal((len(labels), 50)), rng.standard_normal((40, len(labels)))
    assert ((found := kernel_rates(features, outputs, labels, 0.05)) < 0.065).all() and (found > 0.02).all()
