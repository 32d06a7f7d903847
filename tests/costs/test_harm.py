"""Harms against the truth, as rates over seeded draws of simulated models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import featrace as ft


def predicted(rng, y, chance_right, classes=2):
    return np.where(rng.random(len(y)) < chance_right, y, (y + 1) % classes)


def draws(world, count):
    """A world takes a generator, and returns the arguments of ``reliance``."""
    tables = []
    for seed in range(count):
        *arguments, options = world(np.random.default_rng(seed))
        tables.append(ft.reliance(*arguments, **options).to_frame().assign(seed=seed))
    return pd.concat(tables, ignore_index=True)


def hit_by(make, **options):
    """``make`` gives a feature and the rows that it hits, of which label 1 loses 30 points."""

    def world(rng):
        y, (x, hit) = rng.integers(2, size=2000), make(rng, 2000)
        return {"x": x}, predicted(rng, y, 0.9 - 0.3 * (hit & (y == 1))), y, options

    return world


def flag(rng, n):
    return (x := rng.random(n) < 0.1), x


def category(rng, n):
    return (x := rng.choice(["arm", "back", "face", "leg"], n)), x == "face"


def top_quarter(rng, n):
    return (x := rng.permutation(n) / n), x >= 0.75


def top_twentieth(rng, n):
    return (x := rng.permutation(n) / n), x >= 0.95


def missing(rng, n):
    return np.where(hit := rng.random(n) < 0.1, np.nan, rng.random(n)), hit


def numbered_site(rng, n):
    return (x := rng.integers(15, size=n)), x == 7


@pytest.mark.parametrize(
    ("world", "group"),
    [
        (hit_by(flag), "label 1 with x"),
        (hit_by(flag, groups=np.arange(2000) // 50), "label 1 with x"),
        (hit_by(category), "label 1 with x = face"),
        (hit_by(top_quarter), "label 1 with x = 0.75 or more"),
        (hit_by(top_twentieth), "label 1 with x = 0.95 or more"),
        (hit_by(missing), "label 1 with x = missing"),
        (hit_by(numbered_site), "label 1 with x = 7"),
    ],
)
def test_a_harm_is_named_and_covered(world, group):
    found = draws(world, 20)
    assert (found["harm_group"] == group).mean() >= 0.75 and not found["harm_is_assumed"].any()
    assert found["harm"].median() == pytest.approx(0.3, abs=0.04)
    assert ((found["harm_low"] <= 0.3) & (found["harm_high"] >= 0.3)).mean() >= 0.9
    assert (found["harm_low"] > 0).mean() >= 0.75


def test_a_regressions_harm_is_in_its_error():
    def world(rng):
        y, x = rng.normal(size=1000), rng.random(1000) < 0.1
        return {"x": x}, y + (1 + x) * rng.normal(size=1000), y, {}

    found, truth = draws(world, 20), np.sqrt(2 / np.pi)
    assert found["harm"].median() == pytest.approx(truth, rel=0.15) and (found["harm_low"] > 0).all()
    assert ((found["harm_low"] <= truth) & (truth <= found["harm_high"])).mean() >= 0.9


def idle(rng):
    y = 1 * (rng.random(600) < 0.25)
    features = {
        "rare": rng.random(600) < 0.02,
        "number": rng.normal(size=600) + 2 * y,
        "site": rng.integers(15, size=600).astype(str),
        "one label only": (rng.random(600) < 0.05) & (y == 0),
    }
    return features, 3 * y - 1.5 + rng.normal(size=600), y, {}


def idle_by_patient(rng):
    patient = np.repeat(np.arange(40), rng.integers(1, 40, 40))
    y, level = rng.integers(2, size=40)[patient], rng.normal(size=(3, 40))[:, patient]
    logits = 2 * y - 1 + level[0] + rng.normal(size=len(y)) / 2
    return {"flag": level[1] > 0.5, "number": level[2]}, logits, y, {"groups": patient}


def idle_in_a_skewed_regression(rng):
    y = np.exp(rng.normal(size=800))
    features = {"follows": np.log(y) + rng.normal(size=800) / 2, "rare": rng.random(800) < 0.02}
    return features, y**0.8 * np.exp(0.4 * rng.normal(size=800)), y, {"metric": "squared_error"}


def many_idle(rng):
    y = np.arange(300) % 2
    return rng.random((300, 15)) < 0.2, predicted(rng, y, 0.7), y, {}


@pytest.mark.parametrize("world", [idle, idle_by_patient, idle_in_a_skewed_regression, many_idle])
def test_idle_features_seldom_show_a_harm(world):
    found = draws(world, 40)
    assert (found["harm_low"] > 0).groupby(found["seed"]).any().mean() <= 0.05


def test_given_clears_a_proxy_and_keeps_the_shortcut():
    rng = np.random.default_rng(0)
    y, flag = rng.integers(2, size=(2, 3000))
    z = y + rng.normal(size=3000)
    features = {"z": z, "proxy": z + 0.3 * rng.normal(size=3000), "flag": flag}
    logits = 2 * y - 3 + 2 * z + 2 * flag + rng.normal(size=3000)
    alone, given = (ft.reliance(features, logits, y, given=g).to_frame()["harm_low"] for g in (None, "z"))
    assert (alone > 0).tolist() == [True, True, True] and (given > 0).tolist() == [False, True]


def sticker_study(push, both=0):
    """A sticker on a tenth of label 0, and on ``both`` rows of label 1."""
    rng, y = np.random.default_rng(0), 1 * (np.arange(4000) >= 3000)
    sticker = (np.arange(4000) < 300) | (np.arange(4000) >= 4000 - both)
    features = {"sticker": sticker, "hair": rng.random(4000) < 0.5}
    return features, 2 * y - 1 + rng.normal(size=4000) - push * sticker + 0.3 * features["hair"] - 0.15, y


@pytest.mark.parametrize("both", [0, 2])
@pytest.mark.parametrize("form", [np.asarray, lambda logits: logits > 0])
def test_a_shift_is_carried_over_to_the_label_that_lacks_the_feature(form, both):
    features, logits, y = sticker_study(1.5, both)
    row = ft.reliance(features, form(logits), y).summary().iloc[0]
    assert row["harm_group"] == "label 1 with sticker" and row["harm_is_assumed"]
    assert row["harm"] == pytest.approx(ndtr(1) - ndtr(-0.5), abs=0.12) and row["harm_low"] > 0.15
    assert "would be predicted rightly in about" in row["sentence"] and "assumed" in row["sentence"]


def test_a_shift_is_carried_over_in_a_regression():
    rng = np.random.default_rng(0)
    y = rng.normal(size=4000)
    mark = (y < -1) & (rng.random(4000) < 0.3)
    predictions = y + rng.normal(size=4000) / 2 + (y < -0.7) / 2 - mark  # Where it occurs, it does no harm.
    row = ft.reliance({"mark": mark}, predictions, y).summary().iloc[0]
    assert row["harm_is_assumed"] and row["harm"] == pytest.approx(0.6, abs=0.15)


def test_lack_of_data_never_reads_as_harmless():
    features, logits, y = sticker_study(0)
    features |= {"leak": y, "constant": 0 * y}
    table = ft.reliance(features, logits, y).summary().set_index("feature")
    assert table.index.tolist() == ["hair", "leak", "sticker", "constant"]
    assert (table["harm_high"][["leak", "sticker"]] > 0.8).all() and np.isnan(table["harm"]["leak"])
    assert "too few rows of label 1 with sticker" in table["sentence"]["sticker"]
    assert "is unknown" in table["sentence"]["leak"]


@pytest.mark.parametrize("hit_classes", [20, 1000])
def test_a_rare_flag_comes_first_among_a_thousand_classes(hit_classes):
    rng, y = np.random.default_rng(0), np.arange(40_000) % 1000
    flags = rng.random((40_000, 16)) < np.geomspace(0.002, 0.5, 16)
    flags[:, 5] = (y < hit_classes) & (rng.random(40_000) < 10 / hit_classes)
    right = rng.uniform(0.4, 1, 1000)[y] - 0.3 * flags[:, 5]
    table = ft.reliance(flags, predicted(rng, y, right, 1000), y).summary()
    assert table["feature"][0] == 5 and table["harm"][0] == pytest.approx(0.3, abs=0.08)
    assert (table["harm_low"][1:] <= 0).all()


def test_a_noisy_estimate_does_not_beat_a_sure_one():
    row, y = np.arange(4000), np.arange(4000) % 2
    features = {"few": row >= 3920, "many": row < 2000}
    wrong = np.where(features["few"], row // 2 % 2 == 0, row // 2 % 10 < np.where(features["many"], 3, 1))
    table = ft.reliance(features, y ^ wrong, y).summary()
    assert table["feature"].tolist() == ["many", "few"] and table["harm"][1] > table["harm"][0]


@pytest.mark.parametrize(("after", "differs", "reverses"), [(0.5, 0, 0), (0, 1, 0), (-0.5, 1, 1)])
def test_compare_says_when_a_gap_has_reversed(after, differs, reverses, monkeypatch):
    monkeypatch.setattr("featrace.comparison.comparison.SPLITS", 2)  # the effects are not at issue
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y, x = rng.integers(2, size=(2, 2000))
        runs = [2 * y - 1 + rng.normal(size=2000) + push * (2 * x - 1) for push in (0.5, after)]
        found.append(ft.compare(*(ft.reliance({"x": x}, logits, y) for logits in runs)).iloc[0])
    rates = pd.DataFrame(found)[["harm_differs", "reversed"]].mean().tolist()
    assert rates == pytest.approx([differs, reverses], abs=0.1)


def test_a_model_that_never_varies_harms_nobody():
    features, _, y = sticker_study(0)
    for predictions, labels in [
        (0.1 * y - 0.03, y),
        (np.linspace(0, 1, 4000) + 0.1, np.linspace(0, 1, 4000)),
    ]:
        assert not (ft.reliance(features, predictions, labels).to_frame()["harm_low"] > 0).any()


def test_the_worst_of_many_equal_groups_does_not_look_bad():
    def world(rng):
        y = np.arange(1200) % 2
        return {"site": rng.integers(20, size=1200).astype(str)}, predicted(rng, y, 0.8), y, {}

    found = draws(world, 30)
    assert (found["harm_others_rate"] - found["harm_group_rate"]).mean() > 0.14 and found[
        "harm"
    ].mean() < 0.06
