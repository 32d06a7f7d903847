import json
import shutil
from dataclasses import replace

import pytest
import xarray as xr

from featrace.accuracy import mnist as mnist_data
from featrace.base.files import cache_folder
from featrace.cli import main
from featrace_book import recording
from featrace_book.mnist import runs as mnist
from featrace_book.paths import shipped_folder
from featrace_book.recording import Recipe, describe, obtain, read_entry
from featrace_book.reproduce import recipes


def square(workspace, side):
    return xr.Dataset({"area": ("one", [side**2])})


SQUARE = Recipe("square", 1, square, lambda: "data")


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """The book ships the entry for a side of 2."""
    obtain(SQUARE, {"side": 2})
    shutil.move(cache_folder() / "recorded", tmp_path / "shipped")
    monkeypatch.setattr(recording, "shipped_folder", lambda: tmp_path / "shipped")
    return next((tmp_path / "shipped").iterdir())


def origin(recipe=SQUARE, side=2, **options):
    return obtain(recipe, {"side": side}, **options).attrs["origin"]


def test_other_parameters_are_computed_once_and_never_replace_the_shipped_run(shipped):
    before = shipped.read_bytes()
    assert [origin(), origin(side=3), origin(side=3), origin(reuse=False)] == [
        "shipped",
        "computed",
        "cached",
        "computed",
    ]
    assert describe(obtain(SQUARE, {"side": 3})).startswith("Loaded your cached run: square (side=3)")
    assert [path.read_bytes() for path in shipped.parent.iterdir()] == [before]


def test_an_entry_serves_absent_data_but_not_other_data_or_another_recipe(shipped):
    assert origin(replace(SQUARE, fingerprint=lambda: None)) == "shipped"
    assert origin(replace(SQUARE, fingerprint=lambda: "other data")) == "computed"
    assert origin(replace(SQUARE, version=2)) == "computed"


def test_a_damaged_or_newer_entry_is_refused(shipped):
    read_entry(shipped).assign_attrs(format_version=2).to_netcdf(shipped, engine="h5netcdf")
    with pytest.raises(ValueError, match="needs a newer featrace"):
        origin()
    shipped.write_bytes(b"nonsense")
    with pytest.raises(ValueError, match="is damaged"):
        origin()


def test_every_shipped_entry_has_its_provenance_and_all_stay_small():
    entries = [read_entry(path).attrs for path in shipped_folder().glob("*.nc")]
    assert {attrs["recipe"] for attrs in entries} == set(recipes())
    for attrs in entries:
        assert all(attrs[name] for name in ("parameters", "hardware", "seconds"))
        # A simulation reads no data folder, and has its seed among its parameters.
        assert attrs["fingerprint"] or (
            attrs["data"].startswith("simulated") and "seed" in attrs["parameters"]
        )
        assert "numpy" in json.loads(attrs["versions"])
    assert sum(path.stat().st_size for path in shipped_folder().parent.rglob("*")) < 40e6


def test_the_mnist_runs_load_without_the_data(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path))
    monkeypatch.setattr(mnist_data, "load", lambda source: pytest.fail("the run was not shipped"))
    for digits, epochs, seed in [([3, 8], 500, 0), ([8, 3], 120, 1), ([3, 8], 120, 2), ([4, 9], 120, 0)]:
        run, features = mnist.training_run(digits, epochs=epochs, seed=seed), mnist.distance_features(digits)
        assert run["log_odds"].shape == (epochs + 1, len(features["distance"]))
        assert run["label"].equals(features["label"])
        assert "the official MNIST" in run.attrs["data"]


def test_the_shipped_distances_come_from_the_real_images():
    if not (mnist_data.is_present(mnist_data.MNIST) and mnist_data.is_present(mnist_data.FASHION_MNIST)):
        pytest.skip("FEATRACE_DATA has no MNIST and FashionMNIST")
    stored = mnist.distance_features([3, 8])
    assert stored.attrs["origin"] == "shipped"
    xr.testing.assert_allclose(stored, mnist.distance_features([3, 8], reuse=False), atol=1e-5)


def test_the_command_reproduces_what_it_is_asked_for(shipped, monkeypatch):
    monkeypatch.setattr("featrace_book.reproduce.shipped_folder", lambda: shipped.parent)
    monkeypatch.setattr("featrace_book.reproduce.recipes", lambda: {"square": SQUARE})
    read_entry(shipped).assign(area=("one", [-1])).to_netcdf(shipped, engine="h5netcdf")
    assert main(["reproduce", "circle"]) == 1
    assert main(["reproduce", "squ"]) == 0
    assert read_entry(shipped)["area"].item() == 4
