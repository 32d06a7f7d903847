import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

import featrace as ft
from featrace.costs.intervention_interval import mean_change


def model(seed=0, n=600):
    rng = np.random.default_rng(seed)
    labels = 1 * (rng.random(n) < 0.3)
    return 2.0 * labels - 1 + rng.standard_normal(n), labels


def covers(change, truth):
    return change.low <= truth <= change.high


@pytest.mark.parametrize("n", [5, 20, 200])
@pytest.mark.parametrize(("lost", "gained"), [(0.02, 0), (0.1, 0), (0.3, 0.3), (0.5, 0.01), (0.97, 0)])
def test_the_interval_of_a_share_covers_at_small_and_extreme_counts(n, lost, gained):
    draws = np.random.default_rng(0).choice([-1.0, 1, 0], (400, n), p=[lost, gained, 1 - lost - gained])
    changes = [mean_change(draw, np.arange(n), 1) for draw in draws]
    assert np.mean([covers(change, gained - lost) for change in changes]) >= 0.91
    assert all(-1 <= change.low <= change.mean <= change.high <= 1 for change in changes)
    assert max(change.high - change.low for change in changes) < 4.6 / np.sqrt(n)


def test_the_interval_of_a_skewed_loss_covers():
    draws = np.random.default_rng(0).standard_normal((500, 40)) ** 2
    assert 0.91 <= np.mean([covers(mean_change(draw, np.arange(40)), 1) for draw in draws]) <= 0.99


@pytest.mark.parametrize(
    ("metric", "truth"),
    [("balanced_accuracy", ndtr(0.5**0.5) - ndtr(1)), ("roc_auc", ndtr(1) - ndtr(2**0.5))],
)
def test_metrics_that_weigh_the_classes_alike_are_covered(metric, truth):
    hits = []
    for seed in range(100):
        before, labels = model(seed, 200)
        after = before + np.random.default_rng([seed, 1]).standard_normal(200)
        row = ft.intervention(before, after, labels, metric=metric).to_frame().iloc[-1]
        hits.append(row["change_low"] <= truth <= row["change_high"])
    assert np.mean(hits) >= 0.9 and row["change_high"] - row["change_low"] < 0.17


def test_groups_keep_the_coverage_that_ignoring_them_loses():
    rng, patients, hits = np.random.default_rng(0), np.repeat(np.arange(30), 12), []
    right, labels = np.ones(360), np.ones(360, int)
    for _ in range(100):
        after = np.where(rng.random(360) < rng.beta(0.3, 0.7, 30)[patients], -1.5, 1.5)
        rows = [
            ft.intervention(1.5 * right, after, labels, groups=each).to_frame() for each in (patients, None)
        ]
        hits.append([row["change_low"][0] <= -0.3 <= row["change_high"][0] for row in rows])
    assert np.mean(hits, axis=0)[0] >= 0.9 > 0.7 > np.mean(hits, axis=0)[1]


def test_several_edits_are_measured_beyond_their_control():
    before, labels = model()
    edits, control = {"mark": before - 2, "blur": before - 0.3}, before - 0.3
    result = ft.intervention(before, edits, labels, control=control)
    table = result.to_frame().set_index(["edit", "label"])
    assert table.index.tolist() == [(edit, label) for edit in edits for label in (0, 1, "all")]
    found = [(each[labels == 1] > 0).mean() for each in (before, edits["mark"], control)]
    row = table.loc["mark", 1]
    assert row[["score_before", "score_after", "score_control"]].tolist() == pytest.approx(found)
    assert row["change"] == pytest.approx(found[1] - found[2]) and row["change_high"] < -0.4
    assert row["flipped"] == pytest.approx(found[0] - found[1])
    assert row["shift"] == pytest.approx((expit(before - 2) - expit(control))[labels == 1].mean())
    assert (table.loc["blur", "change"] == 0).all() and (table.loc["blur", "change_high"] > 0).all()
    assert f"in class 1 goes from {found[0]:.2f} to {found[1]:.2f}" in result.sentences()[0]
    assert "in class" not in result.sentences()[1]
    own = ft.intervention(before, edits, labels, control={"blur": before, "mark": control}).to_frame()
    assert own["change"][1] == row["change"] and own["change"][4] == pytest.approx(found[2] - found[0])


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("balanced_accuracy", lambda labels, logits: balanced_accuracy_score(labels, logits > 0)),
        ("roc_auc", roc_auc_score),
        ("log_loss", lambda labels, logits: log_loss(labels, expit(logits))),
    ],
)
def test_the_scores_are_those_of_scikit_learn(metric, reference):
    before, labels = model()
    after = before + np.sin(np.arange(600))
    row = ft.intervention(before, after, labels, metric=metric).to_frame().iloc[-1]
    scores = [reference(labels, each) for each in (before, after)]
    assert row[["score_before", "score_after", "change"]].tolist() == pytest.approx(
        [*scores, np.diff(scores)[0]], abs=1e-5
    )


def test_every_form_of_predictions_gives_the_same_changes():
    before, labels = model()
    names = np.array(["benign", "malignant"])
    forms = [lambda s: s, expit, lambda s: np.c_[0 * s, s], lambda s: names[1 * (s > 0)]]
    tables = [ft.intervention(form(before), form(before - 1), names[labels]).to_frame() for form in forms]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table.loc[:, :"flipped"], tables[0].loc[:, :"flipped"])


def test_an_edit_that_reverses_the_model_is_not_taken_for_another_coding():
    before, labels = model()
    row = ft.intervention(before, -before, labels).to_frame().iloc[-1]
    assert row["flipped"] == 1 and row["score_after"] == pytest.approx(1 - row["score_before"])


@pytest.mark.parametrize(
    ("label", "classes", "right"), [(1, None, 0.4), (0, None, 0.6), ("a", ["b", "a"], 0.4)]
)
def test_rows_of_one_class_are_enough(label, classes, right):
    before = np.repeat([1.5, -1.5], [40, 60])
    table = ft.intervention(before, -before, [label] * 100, classes=classes).to_frame()
    assert table["score_before"].tolist() == [right, right]


def test_a_regression_has_its_error_and_the_shift_of_its_predictions():
    rng = np.random.default_rng(0)
    prices = rng.lognormal(6, 1, 500)
    before = prices + rng.normal(0, 10, 500)
    result = ft.intervention(before, before + 100 + rng.normal(0, 5, 500), prices)
    (row,) = result.to_frame().itertuples()
    assert row.score_before == pytest.approx(np.abs(before - prices).mean()) and np.isnan(row.flipped)
    assert row.shift == pytest.approx(100, abs=1) and row.change == pytest.approx(92, abs=2)
    assert "absolute error" in repr(result) and "move by +" in repr(result)


def test_without_labels_it_counts_the_predicted_classes():
    before = np.random.default_rng(0).standard_normal((900, 3))
    after = before + np.array([0, 2, 0])
    result = ft.intervention(before, after, classes=["a", "b", "c"])
    table = result.to_frame().set_index("label")
    assert table["score_after"][:3].tolist() == pytest.approx(np.bincount(after.argmax(axis=1)) / 900)
    assert table["flipped"]["b"] == 0 and table["flipped"]["all"] == pytest.approx(table["change"]["b"])
    assert "predicted as 'b'" in repr(result)


def test_without_labels_one_column_moves_and_crosses_its_threshold():
    before, _ = model()
    for form in (np.asarray, expit):
        (row,) = ft.intervention(form(before), form(before - 1)).to_frame().itertuples()
        assert row.change == pytest.approx((form(before - 1) - form(before)).mean())
        assert row.flipped == pytest.approx(((before > 0) & (before < 1)).mean())
    assert np.isnan(ft.intervention(before + 50, before + 49).to_frame()["flipped"][0])


def test_scores_without_a_threshold_give_their_mean_by_class_or_their_auc():
    logits, labels = model()
    before, after = 100 * expit(logits), 100 * expit(logits - 1)
    result = ft.intervention(before, after, labels)
    assert result.to_frame()["change"][1] == pytest.approx((after - before)[labels == 1].mean())
    assert "mean prediction in class" in repr(result)
    ranked = ft.intervention(before, after, labels, metric="roc_auc").to_frame()
    assert ranked["score_after"].tolist() == pytest.approx([roc_auc_score(labels, after)])


def test_of_many_classes_none_is_named_for_noise():
    rng, labels, named = np.random.default_rng(0), np.arange(2000) % 50, []
    for _ in range(30):
        before, after = np.where(rng.random((2, 2000)) < 0.6, labels, (labels + 1) % 50)
        named.append("in class" in repr(ft.intervention(before, after, labels)))
    assert np.mean(named) <= 0.1


def test_the_plot_shows_the_class_that_is_hit_with_names_as_text():
    labels = np.array([f"$c{at % 20}_$" for at in range(1000)])
    after = np.where(labels == "$c7_$", "$c8_$", labels)
    ax = ft.intervention(labels, {r"$\bad$": after, "none": labels}, labels, control=labels).plot()
    ax.figure.savefig(io.BytesIO(), dpi=30)
    shown = [label.get_text() for label in ax.get_yticklabels()]
    assert len(shown) == 14 and r"\$\bad\$: \$c7_\$" in shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"after": {}}, "no edit"),
        ({"after": {"cut": np.zeros(5)}}, r"after\['cut'\].*\b5\b"),
        ({"control": {"other": np.zeros(600)}}, "same names"),
        ({"after": np.full(600, np.nan)}, "after.*NaN"),
        ({"labels": None, "metric": "accuracy"}, "needs labels"),
    ],
)
def test_bad_input_is_named(change, message):
    before, labels = model()
    with pytest.raises(ValueError, match=message):
        ft.intervention(**{"before": before, "after": before - 1, "labels": labels} | change)
