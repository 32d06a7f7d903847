"""The call: what it takes, what it says where the data cannot answer, and the ways to it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shortcuts
from scipy.special import expit, softmax

import featrace as ft

RNG, LABELS = np.random.default_rng(0), np.arange(1000) % 2
FEATURES, LOGITS, _ = shortcuts.two(RNG, LABELS, LABELS)
FIVE = np.arange(1000) % 5
OF_FIVE, FIVE_LOGITS, _ = shortcuts.five_classes(RNG, FIVE, FIVE)


def first(*arguments, **options):
    return ft.reliance(*arguments, **options).summary(full=True).iloc[0]


def test_a_case_that_can_be_worked_by_hand():
    labels, stamp = np.repeat([0, 1], 100), np.repeat([0, 1, 0, 1], [90, 10, 10, 90])
    result = ft.reliance({"stamp": stamp}, stamp, labels)
    row = result.summary(full=True).iloc[0]
    assert row[["score", "score_without", "cost", "effective_rows"]].tolist() == pytest.approx(
        [0.9, 0.5, 0.4, 72]
    )
    assert "are predicted rightly in 0% of cases, against 100% otherwise" in row["sentence"]
    assert "unrelated to the label in these rows, accuracy would be 0.50 instead of 0.90" in row["sentence"]
    rates = result.by_class()[["class", "level", "n", "rate"]].to_numpy().tolist()
    assert rates == [[0, 0, 90, 1], [0, 1, 10, 0], [1, 0, 10, 0], [1, 1, 90, 1]]


def test_every_form_of_the_predictions_gives_one_result():
    names = np.array(["nevus", "melanoma"])  # sorted, melanoma comes first
    two = np.column_stack([0 * LOGITS, LOGITS])
    expected = ft.reliance(FEATURES, LOGITS, LABELS).to_frame()["cost"]
    for predictions, labels, options in [
        (expit(LOGITS), LABELS, {}),
        (two, LABELS, {}),
        (softmax(two, axis=1), LABELS == 1, {}),
        (LOGITS > 0, LABELS, {}),
        (1 + (LOGITS > 0), 1 + LABELS, {}),
        (names[1 * (LOGITS > 0)], names[LABELS], {}),
        (two[:, ::-1], names[LABELS], {}),
        (LOGITS, names[LABELS], {"classes": names}),
        (pd.DataFrame(two, columns=names), names[LABELS], {}),
    ]:
        assert ft.reliance(FEATURES, predictions, labels, **options).to_frame()[
            "cost"
        ].tolist() == pytest.approx(expected)
    with pytest.warns(ft.ClassOrderWarning, match="those of the other class"):
        doubted = ft.reliance(FEATURES, LOGITS, names[LABELS])
    assert doubted.to_frame()[["harm", "cost"]].isna().all(axis=None) and "classes=" in repr(doubted)


def test_scores_on_another_scale_are_priced_by_their_order():
    result = ft.reliance(FEATURES, 100 * expit(LOGITS), LABELS)
    expected = ft.reliance(FEATURES, LOGITS, LABELS, metric="roc_auc").to_frame()
    assert result.to_frame()["cost"].tolist() == pytest.approx(expected["cost"], abs=1e-4)
    assert result.to_frame()["harm"].isna().all() and "which class they choose" in repr(result)


@pytest.mark.parametrize("share", [0.02, 0.5])
def test_a_patch_on_one_class_only_gets_bounds_and_ranks_first(share):
    patch = (LABELS == 0) & (np.arange(1000) < 1000 * share)
    content = shortcuts.content(np.random.default_rng(1), LABELS)
    row = first({"row": np.arange(1000) // 2 % 2, "patch": patch}, content - 9 * patch, LABELS)
    assert row["feature"] == "patch" and np.isnan(row["cost"]) and np.isnan(row["score_without"])
    assert "never occur, such as label 1 with 'patch' = " in row["reason"]
    assert row["harm_is_assumed"] and "The data cannot price 'patch'" in row["sentence"]
    moved = np.roll(patch, 1) | patch  # on both classes, at twice the rate
    assert (
        row["cost_low"]
        < row["score"] - np.mean([(content - 9 * p > 0) == LABELS for p in (moved, 0)])
        < row["cost_high"]
    )


@pytest.mark.parametrize("options", [{}, {"given": "b"}, {"together": ["leak", "b"]}])
def test_a_number_that_parts_the_classes_is_not_extrapolated(options):
    leak = LABELS + 0.9 * np.random.default_rng(1).random(1000)
    table = ft.reliance({"leak": leak, "b": FEATURES["b"]}, leak - 0.95, LABELS, **options).to_frame()
    rows = table[table["feature"] != "b"]
    assert rows["cost"].isna().all() and (rows["reason"] != "").all()
    assert (rows["cost_low"] < 0.1).all() and (rows["cost_high"] > 0.35).all()


def test_a_small_hole_keeps_its_estimate_and_is_named():
    site = np.where((LABELS == 0) & (np.arange(1000) < 30), "rare", FEATURES["a"].astype(str))
    row = first({"site": site}, LOGITS, LABELS)
    assert row["cost"] > 0.05 and "'site' = rare" in row["sentence"]


@pytest.mark.parametrize(
    ("features", "predictions", "labels", "metric", "reason"),
    [
        ({"id": np.arange(1000).astype(str)}, LOGITS, LABELS, None, "too few rows"),
        (FEATURES, LOGITS, 0 * LABELS, None, "one class"),
        (FEATURES, [LOGITS, LOGITS * np.nan], LABELS, None, "NaN"),
        (FEATURES, LOGITS > 0, LABELS, "log_loss", "infinite"),
    ],
)
def test_what_is_unknown_has_a_reason(features, predictions, labels, metric, reason):
    result = ft.reliance(features, predictions, labels, metric=metric)
    assert result.summary()["cost"].isna().all() and reason in repr(result)
    assert result.plot().axes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f1"}, "metric must be one of"),
        ({"metric": "accuracy", "task": "regression"}, "task='classification'"),
        ({"together": ["a", "c"]}, "together names 'c'"),
        ({"together": {"a": ["a", "b"]}}, "title of their own"),
        ({"given": ["a", "b"]}, "none is left"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ft.reliance(FEATURES, LOGITS, LABELS, **options)


def test_one_number_a_row_cannot_price_many_classes():
    with pytest.raises(ValueError, match="a column per class"):
        ft.reliance(OF_FIVE, FIVE_LOGITS[:, 0], FIVE)


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
@pytest.mark.parametrize("options", [{}, {"protocol": "paper", "tests": ["rcot"]}, {"output": "all"}])
@pytest.mark.parametrize(
    ("features", "logits", "labels"), [(FEATURES, LOGITS, LABELS), (OF_FIVE, FIVE_LOGITS, FIVE)]
)
def test_a_result_a_tracker_and_their_files_give_the_same_costs(
    features, logits, labels, options, metric, tmp_path
):
    run = {3: logits + np.random.default_rng(3).normal(0, 3, logits.shape), 7: logits}
    expected = ft.reliance(features, run, labels, metric=metric).to_frame()
    usage = ft.feature_usage(features, run, labels, **options)
    usage.save(tmp_path / "usage.nc")
    tracker = ft.Tracker(features, labels, tmp_path / "run", metric=metric, **options)
    logged = [tracker.log(*step)[f"cost/{next(iter(features))}"] for step in run.items()]
    assert logged == pytest.approx(expected["cost"][:: len(features)].tolist(), abs=1e-6)
    stored = [ft.load(tmp_path / name).reliance(metric) for name in ("usage.nc", "run")]
    for result in [usage.reliance(metric), tracker.reliance(), *stored]:
        pd.testing.assert_frame_equal(result.to_frame(), expected, atol=1e-6)


def test_results_of_the_first_release_are_priced():
    folder = Path(__file__).parents[1] / "usage" / "stored"
    saved, tracked = (
        ft.load(folder / name).reliance("roc_auc").to_frame() for name in ("usage-1.nc", "tracker-1")
    )
    assert saved["score"].min() > 0.6 and saved["score"].tolist() == pytest.approx(tracked["score"].tolist())
    with pytest.raises(ValueError, match="saved without them"):
        ft.load(folder / "usage-1-without-inputs.nc").reliance()


def test_the_figure_draws_each_cost_and_keeps_names_as_text():
    result = ft.reliance(
        {r"$\a$": FEATURES["a"], "b": FEATURES["b"]}, {"early": -LOGITS, "late": LOGITS}, LABELS
    )
    figure = result.plot(step_name=r"$\a$")
    figure.canvas.draw()
    for ax, column in zip(figure.axes, ["harm", "cost"], strict=False):
        assert ax.collections[1].get_offsets()[:, 0].tolist() == result.summary()[column].tolist()
    assert {"early", "late"} <= {label.get_text() for label in figure.axes[2].get_xticklabels()}


def test_a_joint_harm_names_each_feature():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 1000))
    wrong = (a == 1) & (b == 0) & (LABELS == 1)
    table = ft.reliance({"a": a, "b": b}, LABELS ^ wrong, LABELS, together=["a", "b"]).to_frame()
    assert table.iloc[-1][["feature", "harm_group"]].tolist() == ["a + b", "label 1 with a = 1, b = 0"]
