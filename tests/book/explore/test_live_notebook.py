"""The widgets of the live notebook: the recorded runs, the formula explorer and the toy boundary."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr
from library_alone import code_of, run_script

from featrace.accuracy.predictor import published_formula
from featrace.base.files import cache_folder
from featrace_book.explore.catalogue import recorded_runs
from featrace_book.explore.own_runs import EXAMPLES
from featrace_book.explore.picker import RunPicker
from featrace_book.formula.table import load_table, networks_only
from featrace_book.formula.widget import FormulaExplorer
from featrace_book.paths import shipped_folder
from featrace_book.recording import Recipe, obtain, read_entry
from featrace_book.runner.notebooks import NOTEBOOKS
from featrace_book.toy.figures import plane_around
from featrace_book.toy.widget import BoundaryExplorer

ISIC = "Melanoma: {}, seed 0, default protocol, efficientnet_b0, 96 px, 15 epochs"


@pytest.fixture(autouse=True)
def no_data_and_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path / "absent"))
    monkeypatch.chdir(tmp_path)


def cache_a_short_run(digits):
    run = read_entry(next(shipped_folder().glob("formula-hidden-layer-*"))).isel(epoch=[0, 1])
    parameters = json.dumps({"digits": digits, "epochs": 1, "seed": 5})
    (cache_folder() / "recorded").mkdir(exist_ok=True)
    run.assign_attrs(recipe="mnist-training", parameters=parameters).to_netcdf(
        cache_folder() / "recorded" / f"mnist-training-{digits[0]}.nc", engine="h5netcdf"
    )
    return run


def test_every_shipped_run_is_offered():
    def count(*patterns):
        return sum(len(list(shipped_folder().glob(pattern))) for pattern in patterns)

    stored = count("isic-usage-??????????.nc", "isic-usage-final-*", "*-hidden-usage-*", "*-steering-usage-*")
    tested = count("mnist-training-*", "formula-hidden-layer-*")
    offers = recorded_runs().offers
    assert len(offers) == len(EXAMPLES) + stored + 2 * tested
    assert "MNIST: 3 v 8, seed 0, 500 epochs, paper's protocol" in offers
    assert offers["Melanoma: 10 final networks, given the source"].loaded[0].data.sizes["step"] == 10


def test_a_users_runs_are_offered_whatever_else_is_in_the_cache():
    run = cache_a_short_run([3, 8])
    cache_a_short_run([0, 1])
    obtain(Recipe("calibration-x", 1, lambda _: xr.Dataset({"pvalue": ("a", [0.1])}), lambda: None), {})
    obtain(Recipe("isic-usage", 1, lambda _: xr.Dataset(), lambda: None), {})
    (cache_folder() / "recorded" / "broken.nc").write_bytes(b"no netCDF")
    catalogue = recorded_runs()
    assert sum(name.startswith("Yours") for name in catalogue.offers) == 2
    usage, accuracy = catalogue.offers["Yours: MNIST: 3 v 8, seed 5, 1 epochs, default protocol"].loaded
    np.testing.assert_array_equal(usage.data["prediction"], run["log_odds"])
    np.testing.assert_array_equal(accuracy, run["accuracy"])
    notes = " ".join(catalogue.notes)
    assert all(part in notes for part in ("broken.nc is damaged", "0 v 1, seed 5", "does not know"))
    assert "calibration" not in notes


def cache_a_copy(pattern, edited, change=lambda entry: entry):
    """A shipped entry, as if a reader's own code had made it."""
    path = min(shipped_folder().glob(pattern))
    (cache_folder() / "recorded").mkdir(exist_ok=True)
    copy = change(read_entry(path)).assign_attrs(edited=edited)
    copy.to_netcdf(cache_folder() / "recorded" / f"{path.stem}-{edited}.nc", engine="h5netcdf")


def test_a_result_of_edited_code_is_named_so_and_gets_only_its_own_runs_accuracy():
    cache_a_copy("formula-hidden-layer-*", "aaaa", lambda run: run.assign(accuracy=0 * run["accuracy"]))
    for edited in ("", "aaaa", "ffffaaaa", "bbbb"):
        cache_a_copy("formula-hidden-usage-*", edited)
    offers = {name: offer for name, offer in recorded_runs().offers.items() if name.startswith("Yours")}
    accuracies = {n.partition("stored result")[2]: o.loaded[1] for n, o in offers.items() if "stored" in n}
    assert accuracies[""].min() > 0
    assert accuracies[", edited code aaaa"].max() == accuracies[", edited code ffffaaaa"].max() == 0
    assert accuracies[", edited code bbbb"] is None
    assert sum(name.endswith("protocol, edited code aaaa") for name in offers) == 2


def test_a_run_is_not_tested_against_edited_distances():
    cache_a_short_run([3, 8])
    for path in shipped_folder().glob("mnist-features-*"):
        cache_a_copy(path.name, "aaaa", lambda features: features.isel(prototype=[0]))
    usage, _ = recorded_runs().offers["Yours: MNIST: 3 v 8, seed 5, 1 epochs, default protocol"].loaded
    assert usage.data.sizes["feature"] == 20


def test_the_steered_melanoma_runs_open_without_the_images():
    offers = {name: offer for name, offer in recorded_runs().offers.items() if "steering" in name}
    assert len(offers) == 4
    for offer in offers.values():
        usage, accuracy = offer.loaded
        assert not usage.has_inputs and len(accuracy) == usage.data.sizes["step"] == 3


def test_the_menu_tells_the_runs_apart_before_it_cuts_their_names():
    names = list(recorded_runs().offers)
    assert len({name[:80] for name in names}) == len(names)


def test_the_picker_opens_one_run_or_two_and_survives_a_lost_file():
    (cache_folder() / "recorded").mkdir()
    copy = shutil.copy(
        next(shipped_folder().glob("isic-usage-final-*")), cache_folder() / "recorded" / "x.nc"
    )
    picker = RunPicker(recorded_runs(), ISIC.format("pretrained"))
    first = picker.explorer
    first.controls.alpha.value, first.controls.show.value, first.controls.feature.label = (
        0.05,
        "effect",
        "age",
    )
    picker.second.value = ISIC.format("from scratch")
    assert first.comm is None  # closed
    kept = picker.explorer.controls
    assert (kept.alpha.value, kept.show.value, kept.cell[1]) == (0.05, "effect", "age")
    assert [pane.run_view.figure.to_figure().data[-1].name for pane in picker.explorer.panes] == [
        "balanced accuracy"
    ] * 2
    copy.unlink()
    picker.first.index = len(picker.first.options) - 1
    assert picker.explorer is None and "x.nc" in picker.status.value


def test_the_formula_explorer_draws_what_is_picked_or_typed():
    rows = networks_only(load_table())
    explorer = FormulaExplorer(rows)
    published, pretrained = published_formula(rows), rows["kind"] == "pretrained"
    np.testing.assert_allclose(explorer.figure.to_figure().data[0].x, published[pretrained])
    assert f"r = {published.corr(rows['accuracy']):.3f} on {len(rows)} rows" in explorer.report.value

    explorer.text.value = "log(n_classes - 10)"
    assert f"infinite on {(rows['n_classes'] <= 10).sum()} rows" in explorer.report.value
    explorer.text.value = "'<img>'"
    assert "&lt;img&gt;" in explorer.report.value and not len(explorer.figure.to_figure().data[0].x)
    for name in explorer.pick.options:
        explorer.pick.value = name
        assert f"on {len(rows)} rows" in explorer.report.value


def test_the_boundary_follows_the_slider():
    points = np.random.default_rng(0).normal(size=(20, 2))
    plane = plane_around(points, 5)
    explorer = BoundaryExplorer(plane, plane.T, points, np.arange(20) % 2, np.array([0.5, 0.75]))
    line = explorer.figure.to_figure().data[1]
    np.testing.assert_allclose(np.array(line.z)[:, 0], line.y)
    explorer.epoch.value = 0
    line = explorer.figure.to_figure().data[1]
    np.testing.assert_allclose(np.array(line.z)[0], line.x)
    assert explorer.readout.value == "test accuracy 0.500"


def test_the_live_notebook_runs():
    cells = json.loads((NOTEBOOKS / "live" / "explore.ipynb").read_text(encoding="utf-8"))["cells"]
    names, shown = {}, []
    for source in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
        *steps, last = source.splitlines()
        exec("\n".join([*steps, last if "seed: int" in last else f"widget = {last}"]), names)
        names["toy_epochs"] = 1
        shown.append(names.get("widget"))
    _, picker, formulas, boundary = shown
    assert names["ft"].explore
    assert all(pane.run.metric is not None for pane in picker.explorer.panes)
    plain, steered = (pane.prices("cost")[-1, 0] for pane in picker.explorer.panes)
    assert picker.explorer.controls.cell[1] == "stamp" and plain > abs(steered) + 0.05
    formulas.pick.value = "gplearn, place 1"
    fittest = names["evolved"].sortby("fitness")["output"].values[-1]
    assert f"r = {np.corrcoef(fittest, names['rows']['accuracy'])[0, 1]:.3f}" in formulas.report.value
    assert boundary.epoch.max == 1


def test_the_how_to_page_runs():
    names = run_script(code_of("book/how-to-explore.md"), absent=("featrace_book",))
    assert names["explorer"].verdicts().query("feature == 'corner'")["verdict"].iloc[-1] == "dependent"
    assert len(names["pair"].verdicts()) == 3 * 30 + 3
