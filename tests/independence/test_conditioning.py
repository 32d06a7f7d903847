"""Verdicts where conditioning is imperfect or values are missing, and that every view of a result agrees."""

import numpy as np
import pytest

import featrace as ft
from featrace.independence.correlation import POOLED_SHARE, PooledTest
from featrace.independence.strata import stratify
from featrace.independence.variables import as_variable
from featrace.usage.rules import judge, own_rule
from featrace_book.trust.hard_cases import IDLE, IMPERFECT, RECORDS, Drawn, noises, pixels, recorded_label


def rates(case, draws):
    """The false alarms and the power of one kernel test."""
    results = [case(np.random.default_rng([seed, 6])).usage(tests="rcot", n_jobs=1) for seed in range(draws)]
    found = np.array([usage.data["verdict"].values[0] == "dependent" for usage in results])
    return found[:, :IDLE].mean(), found[:, IDLE:].mean()


@pytest.mark.parametrize("case", [name for name in IMPERFECT if "label" in name or "missing" in name])
def test_a_coarse_label_and_gaps_keep_level_and_power(case):
    alarms, power = rates(IMPERFECT[case], 10)
    assert alarms <= 0.03 and power >= (0.6 if "quartiles" in case else 0.8)


@pytest.mark.parametrize(
    "measure",
    [lambda v: 1.0 * (v > 0), np.square, lambda v: np.digitize(v, [-1, 0, 1]).astype(str)],
    ids=["flags", "squares", "categories"],
)
def test_any_kind_of_feature_may_follow_a_rounded_label(measure):
    def case(rng):
        exact, (features, score) = rng.standard_normal(1000), noises(rng, 1000, 0.7)
        return Drawn(measure(exact + features / 2), exact + score / 2, np.round(exact))

    alarms, power = rates(case, 10)
    assert alarms <= 0.03 and power >= 0.8


@pytest.mark.parametrize("record", ["rounded", "floored"])
def test_a_feature_that_does_not_follow_the_label_mostly_needs_no_allowance(record):
    rng = np.random.default_rng(0)
    exact, noise = rng.standard_normal((2, 1000))
    usage = ft.feature_usage(
        rng.standard_normal((1000, 100)), exact + noise / 2, RECORDS[record](exact), tests="rcot"
    )
    assert (usage.to_frame()["reason"] != "").mean() < 0.2


def test_numbered_classes_are_no_rounded_label():
    rng, labels = np.random.default_rng(0), np.arange(900) % 3
    logits = labels[:, None] * [1, 2, 3] + 3 * np.eye(3)[labels] + rng.standard_normal((900, 3))
    for predictions in (logits, np.where(rng.random(900) < 0.7, labels, rng.integers(3, size=900))):
        usage = ft.feature_usage(
            labels + rng.standard_normal(900), predictions, labels, tests="rcot", classes=[0, 1, 2]
        )
        assert usage.to_frame()["reason"][0] == ""


def test_a_trend_that_is_too_rough_to_fit_keeps_level_and_power():
    alarms, power = rates(
        lambda rng: pixels(rng, lambda z: np.sign(z[:, :3]).prod(axis=1), n=600, tie=0.8), 2
    )
    assert alarms <= 1 / 20 and power >= 0.8


@pytest.mark.parametrize(("tie", "least", "most"), [(0, 0.003, 0.01), (0.12, 0.8, 1)])
def test_the_pooled_correlation_of_flags_in_100_sites(tie, least, most):
    rng, found = np.random.default_rng(0), []
    for _ in range(20):
        site, labels = rng.integers(100, size=2000), rng.integers(2, size=2000)
        strata, level = stratify(2 * site + labels, np.ones(2000, bool), 0), rng.standard_normal(100)[site]
        shared = rng.standard_normal((1 if tie else 20, 2000))
        flags = 1.0 * (tie * shared[0] + rng.standard_normal((40, 2000)) + 0.7 * level > 0)
        features, outputs = (
            [as_variable(v[strata.rows], strata, categorical=False, is_output=False) for v in values]
            for values in (flags, shared + level + labels)
        )
        found += list(map(PooledTest(features, strata).pvalues, outputs))
    assert least <= np.mean(np.array(found) < 0.01 * POOLED_SHARE) <= most


def test_a_kernel_test_and_the_pooled_correlation_hold_the_level_together():
    rng, labels = np.random.default_rng(0), np.arange(400) % 40
    features, scores = (rng.standard_normal((count, 400)) + 3 * (labels % 2) for count in (100, 100))
    usage = ft.feature_usage(features.T, scores, labels.astype(str), tests="rcot")
    assert (usage.data["verdict"] == "dependent").mean() <= 0.0125


def with_gaps(values):
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    missing = rng.random(600) < 0.2 + 0.3 * labels
    features = {"lab": np.where(missing, np.nan, values), "noise": rng.standard_normal(600)}
    return features, labels + 2 * missing + rng.standard_normal(600), labels


@pytest.mark.parametrize("values", [np.sin(np.arange(600)), np.ones(600)], ids=["noise", "constant"])
def test_a_result_says_that_it_is_the_gap(values):
    usage = ft.feature_usage(*with_gaps(values))
    row = usage.summary(full=True).iloc[0]
    assert row["effect_low"] > 0.3 and row["shift"] == pytest.approx(2, abs=0.3)
    assert "depend on whether 'lab' is missing" in row["sentence"]
    assert "'lab' is whether the value is missing" in repr(usage)
    for options in ({"protocol": "paper"}, {"missing": "omit"}):
        alone = ft.feature_usage(*with_gaps(values), **options)
        assert "dependent" not in (alone.to_frame()["verdict"][0], alone.summary()["verdict"][0])


def as_arguments(drawn):
    return {f"x{index}": drawn.features[index] for index in (0, -1)}, drawn.predictions, drawn.labels


@pytest.mark.parametrize(
    "arguments",
    [
        with_gaps(np.sin(np.arange(600))),
        *(
            as_arguments(recorded_label(np.random.default_rng(0), RECORDS[name]))
            for name in ("rounded", "capped")
        ),
    ],
    ids=["gaps", "rounded", "capped"],
)
def test_every_view_agrees_with_the_cells(arguments, tmp_path):
    features, predictions, labels = arguments
    usage = ft.feature_usage(*arguments)
    cells = usage.to_frame()
    verdicts = cells["verdict"].tolist()
    assert sorted(verdicts) == ["dependent", "not detected"]
    assert (
        usage.summary()["verdict"].tolist() == judge(usage, own_rule(usage)).verdicts[0].tolist() == verdicts
    )
    singly = [ft.independence_test(values, predictions, labels).pvalue for values in features.values()]
    assert singly == pytest.approx(cells["p_rcot"].tolist())
    tracker = ft.Tracker(features, labels, path=tmp_path)
    tracker.log(0, predictions)
    assert tracker.usage().to_frame().equals(cells)


def test_printing_names_noise_in_few_studies():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    scores = 2 * labels + rng.standard_normal((100, 200))
    usage = ft.feature_usage(np.c_[rng.standard_normal((200, 100)), scores[0]], scores, labels)
    lines = [repr(ft.Usage(usage.data.isel(step=[step]))).splitlines()[1] for step in range(100)]
    assert lines[0] == "Dependent at step 0: 100"
    assert np.mean([not line.endswith("none") for line in lines[1:]]) <= 0.05
