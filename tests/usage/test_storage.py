import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from studies import CHANGED_METHODS, small_study

import featrace as ft
from featrace.tracking.folder import _digest, _write_record
from featrace.usage.dataset import study_dataset
from featrace.usage.storage import write_dataset

STORED = Path(__file__).parent / "stored"
FEATURES, PREDICTIONS, LABELS = small_study()


@pytest.fixture
def saved(tmp_path):
    ft.feature_usage(FEATURES, PREDICTIONS, LABELS).save(tmp_path / "usage.nc")
    return tmp_path / "usage.nc"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"features": FEATURES.set_axis(["größe/cm", "=1+1", "日本"], axis=1), "steps": ["a", "ß", "c", "d"]},
        {"features": FEATURES.set_axis([3, 1, 2], axis=1), "given": [1], "groups": np.arange(200) // 2},
        {
            "features": FEATURES[["used"]],
            "predictions": PREDICTIONS[0],
            "tests": ["rcot"],
            "correction": "fdr",
        },
        {"features": FEATURES.assign(flat=1), "labels": FEATURES["noise"], "steps": [0.5, 1, 2, 3]},
        {"predictions": PREDICTIONS.T, "labels": np.arange(200) % 4, "output": "all", "protocol": "paper"},
    ],
)
def test_a_result_comes_back_whole(tmp_path, changes):
    usage = ft.feature_usage(
        **{"features": FEATURES, "predictions": PREDICTIONS, "labels": LABELS, **changes}
    )
    usage.save(tmp_path / "new folder" / "usage.nc")
    loaded = ft.load(tmp_path / "new folder" / "usage.nc")
    xr.testing.assert_identical(loaded.data, usage.data)
    for table in ("to_frame", "summary", "by_class"):
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(usage, table)())


def test_without_inputs_no_row_is_stored_and_the_summary_stays(tmp_path):
    usage = ft.feature_usage(FEATURES, PREDICTIONS, LABELS, given="noise", groups=np.arange(200))
    usage.save(tmp_path / "usage.nc", inputs=False)
    loaded = ft.load(tmp_path / "usage.nc")
    assert set(loaded.data.dims) == {"step", "feature", "test"}
    assert "levels" not in loaded.data.attrs
    pd.testing.assert_frame_equal(loaded.summary(full=True), usage.summary(full=True))
    with pytest.raises(ValueError, match="by_class needs the inputs"):
        loaded.by_class()


def test_the_file_is_plain_netcdf(saved):
    assert xr.load_dataset(saved)["pvalue"].dims == ("step", "feature", "test")


def test_damage_anywhere_is_refused_and_left_untouched(saved):
    whole = saved.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(0, len(whole) - 50, 499)]
    for damaged in [b"", b"step,feature\n", whole[: len(whole) // 2], whole[:-100], *flipped]:
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"usage\.nc is damaged"):
            ft.load(saved)
        assert saved.read_bytes() == damaged


def test_a_newer_or_foreign_file_is_refused(saved):
    xr.load_dataset(saved).assign_attrs(format_version=3).to_netcdf(saved, engine="h5netcdf")
    with pytest.raises(ValueError, match=r"format version 3.*newer featrace"):
        ft.load(saved)
    xr.Dataset({"rain": ("day", [1, 2])}).to_netcdf(saved, engine="h5netcdf")
    with pytest.raises(ValueError, match="not saved by featrace"):
        ft.load(saved)


def test_a_failed_save_keeps_the_old_file(saved):
    before, usage = saved.read_bytes(), ft.load(saved)
    usage.data.attrs["unwritable"] = {"a": 1}
    with pytest.raises(TypeError):
        usage.save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    "name", ["usage-1.nc", "usage-1-without-inputs.nc", "tracker-1", "usage-2.nc", "tracker-2"]
)
def test_every_released_format_opens(name):
    usage = ft.load(STORED / name)
    assert usage.summary()["onset"].fillna(-1).tolist() == [2, -1, -1]
    assert usage.to_frame().shape == (12, 11)
    if usage.has_inputs:
        np.testing.assert_allclose(usage.data["prediction"], small_study(n=100)[1])


def run_files(folder):
    paths = [folder / "study.nc", *folder.glob("steps/*")]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", ["tracker-1", "tracker-2"])
def test_an_older_folder_keeps_its_numbers_until_it_resumes(name, tmp_path):
    features, predictions, labels = small_study(n=100)
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    tracker = ft.Tracker(features, labels, folder)
    assert run_files(folder) == run_files(STORED / name)
    with np.load(folder / "steps" / "3.npz") as step:
        for opened in (ft.load(folder), tracker.usage()):
            np.testing.assert_array_equal(opened.data["pvalue"][3], step["cells"][:, -3:])
    with pytest.warns(UserWarning, match="tested again.*run-1"):
        tracker.log(4, predictions[3])
    expected = ft.feature_usage(features, predictions[[0, 1, 2, 3, 3]], labels).data
    xr.testing.assert_allclose(ft.load(folder).data, expected)
    xr.testing.assert_identical(tracker.usage().data, ft.load(folder).data)
    assert run_files(folder / "replaced" / "run-1") == run_files(STORED / name)


@pytest.mark.parametrize("name", CHANGED_METHODS)
def test_a_folder_of_the_first_release_resumes_with_one_method(name, tmp_path):
    """Step 0 of each folder was logged by featrace 0.1, which kept only the true class's score."""
    features, predictions, labels, options = CHANGED_METHODS[name]()
    folder = shutil.copytree(STORED / f"tracker-1-{name}", tmp_path / "run")
    stored = ft.load(folder).data
    with pytest.warns(UserWarning, match="tested again"):
        ft.Tracker(features, labels, folder, **options).log(1, predictions)
    resumed = ft.load(folder)
    today = ft.feature_usage(features, stored["prediction"].values[0], labels, **options)
    np.testing.assert_allclose(resumed.data["statistic"], today.data["statistic"][[0, 0]], rtol=1e-6)
    xr.testing.assert_identical(ft.load(folder / "replaced" / "run-1").data, stored)
    assert resumed.summary()["verdict"][0] == "dependent"


def test_a_folder_resumes_although_its_inputs_were_read_in_another_way(tmp_path):
    """The first release took dates for categories, and the label -100 for a class."""
    days = pd.Series(pd.date_range("2024-01-01", periods=5).astype(str)[np.arange(200) % 5])
    labels = np.where(np.arange(200) % 25 == 0, -100, LABELS == "dog")
    as_then = ft.Tracker({"day": pd.Categorical("on " + days)}, labels + 200, tmp_path)
    as_then.log(0, PREDICTIONS[3])
    study = as_then._study
    label = replace(study.label, levels=tuple(level - 200 for level in study.label.levels))
    study = replace(study, label=label, options=replace(study.options, revision=1))
    write_dataset(study_dataset(study), tmp_path / "study.nc", "study")
    _write_record(as_then._records[0], tmp_path / "steps" / "0.npz", _digest(study), study)
    with pytest.raises(ValueError, match="other features"):
        ft.Tracker({"day": days.sort_values(ignore_index=True)}, labels, tmp_path)
    with pytest.warns(UserWarning, match="tested again"):
        ft.Tracker({"day": days}, labels, tmp_path).rewind(0)
    expected = ft.feature_usage({"day": days}, PREDICTIONS[3], labels).data
    xr.testing.assert_allclose(ft.load(tmp_path).data, expected)
