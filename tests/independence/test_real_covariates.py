"""The vote's level and power on real columns, in groups, and with many classes or labels."""

import numpy as np
import pandas as pd
import pytest

import featrace as ft
from featrace_book.adult import data as adult
from featrace_book.trust.hard_cases import CASES, IDLE, ON_PRICES, SHAPES, diamonds_file

POWER = {
    "given 100 sites and a number": 0.8,
    **{f"given six pixels, with a {shape}": 0.3 for shape in SHAPES},
    "patients, tied within": 0.9,
    "patients, tied at both levels": 0.9,
    "patients, tied between": 0.5,
    "ten classes, one pushed": 0.9,
    "ten classes, two swapped": 0.9,
    "two labels a row": 0.5,
    **dict.fromkeys(ON_PRICES, 0.5),
}


def flagged(usage):
    return usage.data["verdict"].values[0] == "dependent"


@pytest.mark.parametrize("case", CASES | ON_PRICES)
def test_a_hard_case_keeps_level_and_power(case):
    if case in ON_PRICES and not diamonds_file().exists():
        pytest.skip("FEATRACE_DATA lacks the diamonds")
    draws = [(CASES | ON_PRICES)[case](np.random.default_rng([seed, 5])) for seed in range(10)]
    found = np.array([flagged(drawn.usage(n_jobs=1)) for drawn in draws])
    assert found[:, :IDLE].mean() <= 0.03
    assert case not in POWER or found[:, IDLE:].mean() >= POWER[case]


@pytest.mark.skipif(not adult.is_present(), reason="FEATRACE_DATA lacks Adult")
def test_noise_is_not_flagged_given_the_small_strata_of_a_census():
    table, frames = adult.load()["test"], []
    for seed in range(4):
        rng, rows = np.random.default_rng(seed), table.sample(2000, random_state=seed)
        given = rows[["occupation", "education", "age"]]
        coins = given.assign(**{f"coin {j}": rng.random(2000) < 0.5 for j in range(25)})
        usage = ft.feature_usage(coins, rng.normal(size=2000), rows["income"], given=list(given))
        frames.append(usage.to_frame())
    cells = pd.concat(frames)
    assert (cells["verdict"] == "dependent").mean() <= 0.03
    assert cells["effect"].mean() < 0.1


def test_a_note_says_that_the_given_inputs_explain_the_score():
    usage = CASES["given all 3 inputs"](np.random.default_rng(0)).usage()
    assert "explain all of the score's variance" in " ".join(n for n in usage.notes if n.kind == "explained")
    assert set(usage.to_frame()["verdict"]) == {"not detected"}


@pytest.mark.parametrize(("case", "classes"), [("one pushed", {"0"}), ("two swapped", {"3", "8"})])
def test_the_class_that_a_flag_moves_is_named(case, classes):
    for seed in range(3):
        usage = CASES[f"ten classes, {case}"](np.random.default_rng(seed)).usage(tests=["rcot"])
        assert usage.shifts()["output"].iloc[-1] in classes


def test_one_label_at_a_time_would_mislead():
    drawn = CASES["two labels a row"](np.random.default_rng(0))
    assert (
        flagged(ft.feature_usage(drawn.features.T, drawn.predictions[:, 0], drawn.labels[:, 0])).mean() > 0.7
    )
    with pytest.raises(ValueError, match="task='multilabel'"):
        ft.feature_usage(drawn.features.T, drawn.predictions, drawn.labels)


def test_named_labels_match_their_predictions_in_any_order():
    drawn = CASES["two labels a row"](np.random.default_rng(0))
    labels, scores = (pd.DataFrame(v, columns=["fluid", "mass"]) for v in (drawn.labels, drawn.predictions))
    usage = ft.feature_usage(
        {"x": drawn.predictions[:, 0]}, scores[["mass", "fluid"]], labels, task="multilabel"
    )
    assert usage.summary(full=True).loc[0, ["verdict", "toward"]].tolist() == ["dependent", "fluid"]


def test_verdicts_on_groups_hardly_depend_on_the_seed():
    draws = [CASES["patients, tied between"](np.random.default_rng(seed)) for seed in range(10)]
    assert np.mean([flagged(drawn.usage(seed=0)) != flagged(drawn.usage(seed=1)) for drawn in draws]) < 0.05


@pytest.mark.parametrize(
    ("sizes", "correlation", "measure"),
    [
        ([900] + [2] * 100, 0.36, np.positive),
        ([3] * 200, 0.55, lambda x: x > 1.7),
        ([5] * 45, 0.5, np.positive),
    ],
    ids=["a giant group", "a rare flag", "few groups of copies"],
)
def test_groups_lose_little_against_one_row_of_each(sizes, correlation, measure):
    groups, found = np.repeat(np.arange(len(sizes)), sizes), []
    for seed in range(5):
        draws = np.random.default_rng(seed).standard_normal((len(sizes), 41))
        score, x = (
            draws[:, 0],
            measure(correlation * draws[:, :1] + np.sqrt(1 - correlation**2) * draws[:, 1:]),
        )
        labels = np.arange(len(sizes)) % 2
        grouped = ft.feature_usage(x[groups], score[groups], labels[groups], groups=groups, classes=[0, 1])
        found.append([flagged(grouped).mean(), flagged(ft.feature_usage(x, score, labels)).mean()])
    grouped, single = np.mean(found, axis=0)
    assert single > 0.3
    assert grouped > single - 0.08  # four points by design, and the error of 200 cases


def test_the_effect_of_noise_is_small_with_few_groups_in_each_class():
    groups, rng = np.repeat(np.arange(200), 4), np.random.default_rng(0)
    values = rng.standard_normal((200, 101))[groups] + rng.standard_normal((800, 101)) / 2
    cells = ft.feature_usage(values[:, 1:], values[:, 0], groups % 40, groups=groups, tests="rcot").to_frame()
    assert (cells["effect_low"] > 0).mean() <= 0.1
