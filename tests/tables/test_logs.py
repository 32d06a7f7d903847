"""Predictions as people log them give the inputs of the wide table, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from studies import small_study

import featrace as ft
from featrace.cli import main
from featrace.tables.logs import Logs
from featrace.tables.selection import Request

FEATURES, PREDICTIONS, LABELS = small_study(n=120, steps=3)
STEPS = [1, 2, 10]
ROWS = FEATURES.assign(label=LABELS, image=np.arange(1000, 1120))
LONG = pd.concat(
    [ROWS.assign(epoch=step, logit=p, loss=p**2) for step, p in zip(STEPS, PREDICTIONS, strict=True)],
    ignore_index=True,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, table):
    table.sample(frac=1, random_state=len(name)).to_csv(name, index=False)
    return name


def read(*tables, predictions=("logit",), per_class=False, **logs):
    return Logs(tables, **logs).read(Request("label", predictions, per_class=per_class))


def assert_wide(result, steps=STEPS):
    inputs = result[0]
    pd.testing.assert_frame_equal(inputs["features"].reset_index(drop=True), FEATURES, check_dtype=False)
    assert inputs["labels"].tolist() == LABELS.tolist()
    assert sorted(inputs["predictions"]) == steps
    np.testing.assert_allclose([inputs["predictions"][step] for step in steps], PREDICTIONS)


def test_a_long_table_in_any_order():
    result = read(saved("long.csv", LONG), id="Image", step="epoch")
    assert_wide(result)
    assert any("'loss' is skipped" in note for note in result[1]) and result[2] == "epoch"


def test_a_file_per_epoch_with_features_in_a_file_of_their_own():
    for step, rows in LONG.groupby("epoch"):
        saved(f"epoch_{step}.csv", rows[["image", "logit", "label"]])
    more = pd.concat([ROWS, ROWS[:5].assign(image=range(5))]).astype({"image": float})
    more.sample(frac=1, random_state=0).to_parquet("features.parquet")
    result = read("epoch_*.csv", id="image", features_file=["features.parquet"])
    assert_wide(result)
    assert any("5 ids of --features-file" in note for note in result[1]) and result[2] == "epoch"


def test_a_long_table_with_a_column_per_class():
    table = LONG.drop(columns=["logit", "loss"]).assign(p_dog=LONG["logit"], p_cat=0.0)
    inputs = read(saved("long.csv", table), predictions=["p_*"], per_class=True, id="image", step="epoch")[0]
    assert inputs["classes"] == ["cat", "dog"]
    np.testing.assert_allclose(inputs["predictions"][10].iloc[:, 1], PREDICTIONS[2])


def test_numpy_files():
    ROWS.drop(columns="image").to_csv("plain.csv", index=False)
    ROWS[::-1].to_csv("reversed.csv", index=False)
    np.save("all.npy", PREDICTIONS)
    assert_wide(read("plain.csv", predictions=["all.npy"]), [0, 1, 2])
    for step, logits in zip(STEPS, PREDICTIONS, strict=True):
        np.save(f"epoch_{step}.npy", logits[::-1])
    assert_wide(read("reversed.csv", predictions=["epoch_*.npy"], id="image"))
    order = np.random.default_rng(0).permutation(120)
    np.savez(
        "run.npz", ids=ROWS["image"][order], steps=STEPS, logits=PREDICTIONS[:, order], labels=LABELS[order]
    )
    assert_wide(read("reversed.csv", predictions=["run.npz"], id="image"))
    np.savez("keys.npz", **{f"epoch_{step}": logits for step, logits in zip(STEPS, PREDICTIONS, strict=True)})
    assert_wide(read("plain.csv", predictions=["keys.npz"]))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"logits": PREDICTIONS[0, :50]}, r"shape \(50,\), but there are 120 rows"),
        ({"logits": PREDICTIONS[0], "probabilities": PREDICTIONS[0]}, "no numbered steps"),
        ({"logits": PREDICTIONS[0, 1:], "ids": ROWS["image"][1:]}, "no predictions for the id '1000'"),
        ({"logits": PREDICTIONS[0], "ids": ROWS["image"].replace(1001, 1000)}, "repeats the id '1000'"),
        ({"logits": np.array([None] * 120)}, "holds Python objects"),
    ],
)
def test_arrays_that_do_not_fit_are_named(arrays, message):
    np.savez("run.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read(saved("rows.csv", ROWS), predictions=["run.npz"], id="image")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LONG, {}, "a row per example and epoch.*--step 'epoch'"),
        (LONG.rename(columns={"epoch": "t"}).drop(columns="loss"), {}, "in the table 3 times"),
        (LONG, {"id": "image"}, "has the id .* in line .*--step"),
        (LONG, {"step": "epoch"}, "Name that column with --id"),
        (LONG.drop(125), {"id": "image", "step": "epoch"}, "at epoch 2 has no row for the id '1005'"),
        (
            pd.concat([LONG, LONG[5:6]]),
            {"id": "image", "step": "epoch"},
            "at epoch 1 has the id '1005' in line",
        ),
        (LONG.assign(image=LONG["image"].drop(3)), {"id": "image", "step": "epoch"}, "has no id in line"),
        (
            LONG.assign(label=LONG["label"].mask(LONG.index == 124, "dog")),
            {"id": "image", "step": "epoch"},
            "'label' must be the same.*'1004'",
        ),
    ],
)
def test_rows_that_do_not_fit_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        read(saved("long.csv", table), **options)


def test_a_row_without_a_prediction_at_one_step_is_left_out_and_named():
    table = saved("long.csv", LONG.assign(logit=LONG["logit"].drop(125)))
    usage = ft.feature_usage(**read(table, id="image", step="epoch")[0])
    assert usage.data["n"].max() == len(ROWS) - 1
    assert any("lack a prediction, first at step 2" in note and "1005" in note for note in usage.notes)


def test_a_feature_file_must_have_every_id_once():
    log = saved("long.csv", LONG[["image", "epoch", "logit", "label"]])
    for features, message in [
        (ROWS[1:], "no row for the id '1000'"),
        (pd.concat([ROWS, ROWS[:1]]), "has the id '1000'"),
    ]:
        with pytest.raises(ValueError, match=f"features.csv (has )?{message}"):
            read(log, id="image", step="epoch", features_file=[saved("features.csv", features)])


def test_the_command_takes_a_long_table_and_a_choice_of_tests():
    options = "--label label --predictions logit --id image --step epoch --tests rcot,chsic --out out"
    assert main(["analyze", saved("long.csv", LONG), *options.split()]) == 0
    expected = ft.feature_usage(FEATURES, PREDICTIONS, LABELS, steps=STEPS, tests=["rcot", "chsic"])
    pd.testing.assert_frame_equal(ft.load("out/usage.nc").to_frame(), expected.to_frame())
