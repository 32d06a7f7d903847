"""Every call that takes labels reads them alike."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import featrace as ft
from featrace.accuracy.probe import probe
from featrace.inputs.labels import read_labels

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
X = pd.DataFrame({"size": Y + RNG.normal(size=300)})
LOGITS = 2 * np.eye(3)[Y] + RNG.normal(size=(300, 3)) + np.outer(X["size"], [0, 0, 1])
NONE = np.arange(300) % 5 == 0


def usage(predictions, labels, features=X, **options):
    return ft.feature_usage(features, predictions, labels, tests="rcot", **options)


def tracked(features, logits, labels):
    return ft.Tracker(features, labels, tests="rcot").log(0, logits)["effect/size"]


def penalised(features, logits, labels):
    return ft.DependencePenalty(features, labels)(torch.tensor(logits), range(len(logits))).item()


CALLS = {
    "feature_usage": lambda x, logits, y: usage(logits, y, x).to_frame()["effect"][0],
    "Tracker": tracked,
    "reliance": lambda x, logits, y: ft.reliance(x, logits, y).to_frame()["cost"][0],
    "balancing_weights": lambda x, _, y: np.square(ft.balancing_weights(x, y)).sum(),
    "DependencePenalty": penalised,
    "predict_accuracy": lambda _, logits, y: ft.predict_accuracy(logits, y).accuracy,
    "embedding_statistics": lambda _, logits, y: ft.features.embedding_statistics(logits, y)["sb_trace"],
    "probe": lambda _, logits, y: probe(logits, y)["accuracy"],
    "class_prototypes": lambda _, logits, y: sum(ft.features.class_prototypes(logits, y).values()).sum(),
}


@pytest.mark.filterwarnings("ignore::featrace.OutOfRangeWarning", "ignore::featrace.OverlapWarning")
@pytest.mark.parametrize("name", CALLS)
def test_rows_without_a_label_are_left_out_and_a_stray_spelling_joins_its_class(name):
    call, names = CALLS[name], np.array(["benign", "malignant", "unclear"], object)[Y]
    for mark in (-1, -100):
        plain = call(X[~NONE], LOGITS[~NONE], Y[~NONE])
        assert call(X, LOGITS, np.where(NONE, mark, Y)) == pytest.approx(plain)
    names[np.argmax(Y == 1)] = "Malignant "
    assert call(X, LOGITS, names) == pytest.approx(call(X, LOGITS, Y))


@pytest.mark.parametrize(
    ("labels", "classes", "count"),
    [
        ([-1, 1], None, 2),
        ([-2, -1, 0, 1], None, 4),
        ([-1, 0, 1, 2], [-1, 0, 1, 2], 4),
        ([-1, 0, 1], [0, 1], 2),
        (["-1", "cat", "dog"], None, 2),
        (["a", "A", "b"], None, 3),
        (["B", "M"] * 60 + ["m"], None, 2),
        (["polish", "Polish"], ["polish", "Polish"], 2),
    ],
)
def test_what_counts_as_a_class(labels, classes, count):
    assert len(read_labels(labels * 5, classes=classes).column.levels) == count


def test_the_predictions_tell_whether_minus_one_is_a_third_class():
    marked, binary = np.where(NONE, -1, Y % 2), 3 * (Y % 2) + X["size"]
    for predictions in (binary, np.c_[0 * binary, binary], Y % 2):
        assert usage(predictions, marked).data.sizes["row"] == 240
    for predictions in (LOGITS, LOGITS.argmax(axis=1) - 1, 2 * Y + X["size"]):
        assert usage(predictions, Y - 1).data.sizes["row"] == 300
    for call in (ft.Tracker, ft.balancing_weights):
        with pytest.raises(ValueError, match="could be three classes, or two with -1"):
            call(X, Y - 1)
    with pytest.raises(ValueError, match="-1 was taken to mean none"):
        tracked(X, np.c_[LOGITS, LOGITS[:, 0]], np.where(NONE, -1, Y))


@pytest.mark.parametrize("mark", [-1, -100])
def test_a_mark_among_amounts(mark):
    amounts = np.exp(X["size"].to_numpy())
    assert read_labels(np.where(NONE, mark, amounts)).column.values.tolist() == amounts[~NONE].tolist()
    assert read_labels(np.where(NONE, mark, 60 * np.log(amounts))).kept is None


def test_whole_numbers_are_amounts_or_classes():
    rng = np.random.default_rng(1)
    prices, counts = rng.lognormal(8, 1, 300).astype(int), rng.integers(100, size=300)
    for labels in (prices, counts):
        predictions = labels * rng.lognormal(0, 0.2, 300)
        assert (
            usage(predictions, labels)
            .to_frame()
            .equals(usage(predictions, labels, task="regression").to_frame())
        )
        assert ft.reliance(X, predictions, labels).metric == "absolute_error"
    assert not read_labels(prices).column.categorical
    with pytest.raises(ValueError, match="look like amounts"):
        ft.predict_accuracy(LOGITS, np.r_[prices[1:], prices[1]])
    rare_classes = rng.integers(400, size=300)
    for outputs in (rng.normal(size=(300, 400)), rare_classes[:, None]):
        assert read_labels(rare_classes, outputs=outputs).column.categorical


def test_the_penalty_takes_the_row_numbers_of_polars():
    rows = pl.DataFrame({"y": Y}).with_row_index()["index"]
    assert ft.DependencePenalty(X, Y)(torch.tensor(LOGITS), rows).item() == penalised(X, LOGITS, Y)
