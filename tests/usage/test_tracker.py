import json
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from studies import notes, small_study

import featrace as ft

FEATURES, PREDICTIONS, LABELS = small_study()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    tracker = ft.Tracker(FEATURES, LABELS, path=tmp_path / "run")
    for step in (0, 1):
        tracker.log(step, PREDICTIONS[step])
    return tmp_path / "run"


@pytest.mark.parametrize(
    "options", [{}, {"protocol": "paper", "given": "noise", "groups": np.arange(200) // 2}]
)
def test_a_resumed_run_equals_one_analysis(tmp_path, options):
    for steps in ([1, 0], [2, 3]):
        tracker = ft.Tracker(FEATURES, LABELS, path=tmp_path, **options)
        for step in steps:
            tracker.log(step, PREDICTIONS[step])
    expected = ft.feature_usage(FEATURES, PREDICTIONS, LABELS, **options).data
    xr.testing.assert_identical(tracker.usage().data, expected)
    xr.testing.assert_identical(ft.load(tmp_path).data, expected)


def test_log_takes_tensors_and_returns_floats():
    tracker = ft.Tracker(FEATURES, LABELS)
    logits = torch.tensor(PREDICTIONS[3], requires_grad=True)[:, None] * torch.tensor([-1, 1])
    scalars = tracker.log(torch.tensor(7), logits.bfloat16())
    assert list(scalars) == ["relative_usage", "effect/used", "effect/noise", "effect/site"]
    assert {type(value) for value in scalars.values()} == {float}
    assert scalars["relative_usage"] == 1 / 3
    assert scalars["effect/used"] == tracker.usage().data["effect"][0, 0] > 0.7
    assert tracker.steps == [7]
    assert "half precision" in notes(tracker.usage())


def test_a_diverged_step_is_untestable_and_training_goes_on(tmp_path):
    tracker = ft.Tracker(FEATURES, LABELS, path=tmp_path)
    assert np.isnan(tracker.log(0, np.r_[np.nan, PREDICTIONS[0, 1:]])["effect/used"])
    tracker.log(1, np.full((200, 2), np.inf))
    tracker.log(2, PREDICTIONS[2])
    usage = ft.load(tmp_path)
    assert usage.data["verdict"][:, 0].values.tolist() == ["untestable", "untestable", "dependent"]
    assert usage.summary()["onset"][0] == 2
    assert "NaN at steps 0, 1" in notes(usage)
    assert usage.by_class(0)["effect"].isna().all()


def test_logging_a_step_again_keeps_the_earlier_one(folder):
    earlier, tracker = (folder / "steps" / "1.npz").read_bytes(), ft.Tracker(FEATURES, LABELS, folder)
    tracker.log(0, PREDICTIONS[0])
    with pytest.warns(UserWarning, match="logged again"):
        tracker.log(1.0, PREDICTIONS[3])
    assert ft.load(folder).relative_usage.to_dict() == {0: 0, 1: 1 / 3}
    assert list(contents(folder / "replaced" / "run-1" / "steps").values()) == [earlier]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": FEATURES.assign(noise=FEATURES["noise"] + 1e-9)}, r"features \('noise'\)"),
        ({"features": FEATURES.assign(more=1)}, r"features \('more'\)"),
        ({"labels": LABELS[::-1]}, "labels"),
        ({"groups": np.arange(200)}, "groups"),
        ({"given": ["site"]}, "given features"),
        ({"protocol": "paper"}, r"protocol \(it has 'robust'\)"),
    ],
)
def test_resuming_another_study_is_refused(folder, change, message):
    before = contents(folder)
    with pytest.raises(ValueError, match=f"holds a run with other {message}"):
        ft.Tracker(**{"features": FEATURES, "labels": LABELS, "path": folder, **change})
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["study.nc", "steps/1.npz"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:300], lambda b: b[:900] + b"garbage" + b[907:], lambda b: b""]
)
def test_a_damaged_file_is_named_and_left_untouched(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    before = contents(folder)
    for opening in (ft.load, lambda path: ft.Tracker(FEATURES, LABELS, path)):
        with pytest.raises(ValueError, match=f"{Path(name).name} is damaged"):
            opening(folder)
    assert contents(folder) == before


def test_a_newer_step_or_a_lost_study_is_refused(folder):
    np.savez(folder / "steps" / "5.npz", header=json.dumps({"format_version": 3}).encode())
    with pytest.raises(ValueError, match="format version 3"):
        ft.load(folder)
    (folder / "study.nc").unlink()
    with pytest.raises(ValueError, match=r"has no study\.nc"):
        ft.Tracker(FEATURES, LABELS, folder)


def test_bad_calls_store_nothing(folder):
    before, tracker = contents(folder), ft.Tracker(FEATURES, LABELS, folder)
    with pytest.raises(ValueError, match=r"predictions at step 2 has shape \(64,\)"):
        tracker.log(2, PREDICTIONS[2, :64])
    with pytest.raises(ValueError, match="step must be a finite number"):
        tracker.log(PREDICTIONS[2], 2)
    with pytest.raises(NotADirectoryError, match="is a file"):
        ft.Tracker(FEATURES, LABELS, folder / "study.nc")
    for store in (lambda path: ft.Tracker(FEATURES, LABELS, path), tracker.usage().save):
        with pytest.raises(ValueError, match="no local path"):
            store("s3://bucket/run")
    with pytest.raises(ValueError, match="no steps yet"):
        ft.Tracker(FEATURES, LABELS).usage()
    assert contents(folder) == before


def test_the_order_of_the_classes_is_judged_by_the_best_step(tmp_path):
    """An early step may happen to sort the rows backwards. A run that ends so has its classes swapped."""
    logits = 4 * (PREDICTIONS[0] - 0.5)
    backwards = -logits + 3 * FEATURES["noise"].to_numpy()
    tracker = ft.Tracker(FEATURES, LABELS, tmp_path, tests=["rcot"], metric="accuracy")
    tracker.log(0, logits)
    with warnings.catch_warnings(action="error"):
        scalars = tracker.log(1, backwards)
    last = tracker.reliance().to_frame().query("step == 1 and feature == 'noise'").iloc[0]
    assert [scalars["harm/noise"], scalars["cost/noise"]] == pytest.approx([last["harm"], last["cost"]])
    assert "other class" not in notes(ft.load(tmp_path))
    tracker.rewind()
    with pytest.warns(ft.ClassOrderWarning):
        assert np.isnan(tracker.log(1, -logits)["cost/used"])
    assert "other class" in notes(ft.load(tmp_path))


LOOP = """
import itertools, sys
import featrace as ft
from studies import small_study
features, predictions, labels = small_study()
tracker = ft.Tracker(features, labels, sys.argv[1], tests=["rcot"])
for step in itertools.count(len(tracker.steps)):
    tracker.log(step, predictions[step % 4])
    print(step, flush=True)
"""


def test_every_finished_step_survives_a_kill(tmp_path):
    for delay in (0.0, 0.013, 0.11):
        command = [sys.executable, "-c", LOOP, tmp_path]
        with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE) as process:
            first = process.stdout.readline()
            time.sleep(delay)
            process.kill()
            finished = int((first + process.stdout.read()).split()[-1])
        stored = ft.load(tmp_path).data["prediction"].values
        assert len(stored) - finished in (1, 2)
        np.testing.assert_array_equal(stored, PREDICTIONS[np.arange(len(stored)) % 4])
