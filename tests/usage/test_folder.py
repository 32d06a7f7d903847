"""A tracker's folder holds one run, and has one writer."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from studies import notes, small_study

import featrace as ft

FEATURES, PREDICTIONS, LABELS = small_study()


def logged(path, predictions, features=FEATURES):
    tracker = ft.Tracker(features, LABELS, path, tests=["rcot"])
    for step, values in predictions.items():
        tracker.log(step, values)
    return tracker


def stored(path):
    data = ft.load(path).data
    return dict(zip(data["step"].values.tolist(), data["prediction"].values[:, 0].tolist(), strict=True))


FIRST = {2 * step: values for step, values in enumerate(PREDICTIONS)}
OTHER = PREDICTIONS[0] + 1


@pytest.mark.parametrize(
    ("second", "kept", "aside"),
    [
        ({0: OTHER, 2: OTHER}, [0, 2], [0, 2, 4, 6]),
        ({0: FIRST[0], 2: OTHER}, [0, 2], [2, 4, 6]),  # the same start
        ({0: FIRST[0], 1: OTHER}, [0, 1], [2, 4, 6]),  # and other steps
        ({4: OTHER}, [0, 2, 4], [4, 6]),  # from a checkpoint
    ],
)
def test_a_second_run_sets_the_stale_steps_aside(tmp_path, second, kept, aside):
    logged(tmp_path, FIRST)
    with pytest.warns(UserWarning, match="belong to another run.*run-1"):
        logged(tmp_path, second)
    assert stored(tmp_path) == {step: (FIRST | second)[step][0] for step in kept}
    assert stored(tmp_path / "replaced" / "run-1") == {step: FIRST[step][0] for step in aside}


def test_a_second_run_in_memory_loses_nothing():
    tracker = logged(None, FIRST)
    with pytest.warns(UserWarning, match="another run"):
        tracker.log(0, OTHER)
    assert tracker.steps == [0]
    np.testing.assert_array_equal(tracker.replaced()[0].data["prediction"], PREDICTIONS)


@pytest.mark.filterwarnings("error")
def test_an_exact_resume_changes_nothing(tmp_path):
    logged(tmp_path, FIRST)
    assert logged(tmp_path, {4: FIRST[4], 6: FIRST[6], 8: OTHER}).steps == [0, 2, 4, 6, 8]
    assert not (tmp_path / "replaced").exists()


def test_a_step_filled_in_later_stays_with_a_note(tmp_path):
    logged(tmp_path, FIRST)
    with pytest.warns(UserWarning, match="already had later steps"):
        assert logged(tmp_path, {3: OTHER}).steps == [0, 2, 3, 4, 6]
    assert "already had later steps when 3 came" in notes(ft.load(tmp_path))


def test_a_step_of_another_study_is_refused(tmp_path):
    logged(tmp_path / "a", {0: OTHER})
    logged(tmp_path / "b", {1: OTHER}, FEATURES.assign(noise=-FEATURES["noise"]))
    shutil.copy(tmp_path / "b" / "steps" / "1.npz", tmp_path / "a" / "steps")
    with pytest.raises(ValueError, match=r"1\.npz belongs to another run"):
        ft.load(tmp_path / "a")


def test_a_folder_that_was_made_anew_is_not_written_to(tmp_path):
    old = logged(tmp_path / "run", FIRST)
    shutil.rmtree(tmp_path / "run")
    logged(tmp_path / "run", {0: OTHER}, FEATURES.rename(columns={"noise": "other"}))
    with pytest.raises(ValueError, match="holds a run with other features"):
        old.log(8, OTHER)
    assert list(stored(tmp_path / "run")) == [0]


def test_a_new_tracker_takes_over_and_the_old_one_is_refused(tmp_path):
    first = logged(tmp_path, {0: OTHER})
    second = logged(tmp_path, {1: OTHER})
    with pytest.raises(ValueError, match="Another tracker has written"):
        first.log(2, OTHER)
    assert (first.steps, list(stored(tmp_path))) == ([0], [0, 1])
    assert len(pickle.loads(pickle.dumps(second._folder)).claim()[1]) == 2


def test_of_two_trackers_that_begin_together_only_one_writes(tmp_path):
    first, second = logged(tmp_path, {}), logged(tmp_path, {})
    for step, predictions in FIRST.items():
        first.log(step, predictions)
        with pytest.raises(ValueError, match="Another tracker has written"):
            second.log(step + 1, OTHER)
    assert stored(tmp_path) == {step: values[0] for step, values in FIRST.items()}


def test_a_run_does_not_begin_beside_another_result(tmp_path):
    logged(None, FIRST).usage().save(tmp_path / "usage.nc")
    with pytest.raises(FileExistsError, match=r"usage\.nc is another result"):
        logged(tmp_path, {})
    assert [path.name for path in tmp_path.iterdir()] == ["usage.nc"]


WRITER = """
import sys
import featrace as ft
from studies import small_study
features, predictions, labels = small_study()
tracker = ft.Tracker(features, labels, sys.argv[1], tests=["rcot"])
tracker.log(0, predictions[0])
print(flush=True)
input()
tracker.close()
print(flush=True)
input()
tracker.log(2, predictions[2])
print(flush=True)
input()
"""


def test_a_second_live_writer_is_refused_and_a_killed_one_holds_no_lock(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, tmp_path], cwd=Path(__file__).parents[1], **pipes
    ) as other:

        def go_on():
            other.stdin.write(b"\n")
            assert other.stdout.readline()

        assert other.stdout.readline()
        tracker = logged(tmp_path, {})  # it may look
        with pytest.raises(ValueError, match="Another process is writing"):
            tracker.log(1, OTHER)
        go_on()
        tracker.log(1, OTHER)
        tracker.close()
        go_on()
        with pytest.raises(ValueError, match="Another process is writing"):
            tracker.rewind()
        other.kill()
    tracker.log(3, OTHER)
    assert tracker.steps == [0, 1, 2, 3]
