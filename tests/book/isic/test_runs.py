import json
import runpy
from dataclasses import replace

import idx_files
import numpy as np
import pandas as pd
import pytest
import torch
from isic_folder import needs_isic, write_isic
from sklearn.metrics import balanced_accuracy_score

from featrace_book import isic
from featrace_book.isic import features, results, usage
from featrace_book.isic.backbones import classifier
from featrace_book.isic.plan import Plan, appendix_plans, plan_of, two_arms
from featrace_book.isic.survey import image_map, survey
from featrace_book.isic.training import training_run
from featrace_book.paths import PROJECT_ROOT, shipped_folder
from featrace_book.recording import read_entry
from featrace_book.reproduce import reproduce

pytestmark = pytest.mark.filterwarnings("ignore:.*not the official MNIST")
TINY = {"architecture": "test_resnet", "batches": 3, "batch_size": 8, "size": 32}


@pytest.fixture(scope="module")
def drawn_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_isic(folder / "isic", 240)
    (folder / "isic" / "images" / "ISIC_0000239.jpg").write_text("no picture")
    idx_files.write_sets(folder)
    return folder


@pytest.fixture
def table(drawn_data, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(drawn_data))
    monkeypatch.setenv("FEATRACE_CACHE", str(drawn_data / "cache"))
    with pytest.warns(UserWarning, match="unreadable images: 'ISIC_0000239"):
        isic.thumbnails(isic.load()["image"], 32)
        yield isic.load().drop("ISIC_0000239")


def test_schedules():
    steps = Plan().steps
    assert steps[:21] == list(range(21))
    assert (len(steps), steps[-1]) == (57, 800)
    assert np.ptp(np.diff(np.log(steps[20:]))) < 0.06
    assert Plan(batches=30, schedule="every").steps == list(range(31))
    assert Plan(batches=5).steps == list(range(6))
    assert Plan(schedule="final").steps == [800]
    assert Plan(batches=20, schedule="doubling").steps == [0, 1, 2, 4, 8, 16, 20]


def test_the_arms_differ_in_their_start_alone():
    plans = two_arms(Plan(), 2)
    assert plans[::2] == [Plan(seed=0), Plan(seed=1)]
    assert plans[1::2] == [replace(plan, weights="none") for plan in plans[::2]]
    assert {plan.architecture for plan in appendix_plans(Plan(), "log")} == {"efficientnet_b0", "resnet50"}
    with pytest.raises(ValueError, match="pretrained arm's start"):
        two_arms(Plan(weights="none"), 2)
    with pytest.raises(ValueError, match="seeds must be"):
        two_arms(Plan(), 0)


@pytest.mark.parametrize("wrong", [{"batches": -1}, {"size": 8}, {"learning_rate": 0}, {"schedule": "often"}])
def test_a_bad_plan_names_the_setting(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
        Plan(**wrong)


def test_a_weights_file_counts_by_its_content(tmp_path):
    plan = Plan(weights=str(tmp_path / "weights.pth"))
    with pytest.raises(FileNotFoundError, match="weights must be"):
        plan.parameters()
    (tmp_path / "weights.pth").write_text("one")
    before = plan.parameters()
    (tmp_path / "weights.pth").write_text("two")
    assert plan.parameters() != before
    assert Plan.from_parameters(before) == plan


def test_fingerprints_follow_the_data(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path))
    assert features.of_all_data() is None
    metadata = write_isic(tmp_path / "isic") / "metadata.csv"
    seen = [(features.of_training_data(), features.of_all_data())]
    for old, new in [("female", "male"), ("ISIC_0000000,melanoma", "ISIC_0000000,nevus")]:
        metadata.write_text(metadata.read_text().replace(old, new))
        seen.append((features.of_training_data(), features.of_all_data()))
    assert [len(set(digests)) for digests in zip(*seen, strict=True)] == [2, 3]


def test_a_run_holds_the_test_images(table):
    plan, tested = Plan(weights="none", **TINY), table[table["part"] == "test"]
    run = training_run(plan)
    assert run["isic_id"].values.tolist() == tested.index.tolist()
    assert run["balanced_accuracy"][-1] == balanced_accuracy_score(
        tested["melanoma"], run["log_odds"][-1] > 0
    )
    assert (plan_of(run), training_run(plan).attrs["origin"]) == (plan, "cached")


def with_log_odds(run, values):
    return run.assign(log_odds=run["log_odds"].copy(data=np.tile(values, (run.sizes["batch"], 1))))


def test_predictions_are_joined_with_features_by_id(table):
    run = training_run(Plan(weights="none", **TINY)).isel(isic_id=slice(None, None, -1))
    by_age = with_log_odds(run, table.loc[run["isic_id"].values, "age"] / 50)
    for protocol in ("paper", "robust"):
        result = usage.usage_during_training(by_age, protocol=protocol, reuse=False)
        last = result.to_frame().query("step == 3").set_index("feature")
        assert last.loc[["age", "sex", "structures"], "verdict"].tolist() == [
            "dependent",
            "not detected",
            "untestable",
        ]
        assert last.loc["age", "n"] == len(run["isic_id"])
        assert not result.has_inputs


def test_a_run_that_was_trained_again_is_tested_again(table):
    plan = Plan(weights="none", seed=1, schedule="final", **TINY)
    runs = (training_run(plan, reuse=reuse) for reuse in (True, True, False))
    origins = [usage.usage_at_the_end([run]).data.attrs["origin"] for run in runs]
    assert origins == ["computed", "cached", "computed"]


def test_conditioning_on_the_collection_removes_a_proxy(table):
    run = training_run(Plan(weights="none", **TINY))
    late = table.loc[run["isic_id"].values, "collection"].to_numpy() == "late"
    runs = [with_log_odds(run, late + np.random.default_rng(0).normal(0, 0.1, len(late)))]
    verdicts = [
        usage.usage_at_the_end(runs, given=given, reuse=False).data["verdict"].sel(feature="isic_id").item()
        for given in (None, "collection", "source")
    ]
    assert verdicts == ["dependent", "not detected", "not detected"]


def test_arms_are_compared_and_reproduced(table, drawn_data):
    torch.save(classifier("test_resnet", size=32, seed=5).state_dict(), drawn_data / "start.pth")
    runs = [
        training_run(Plan(weights=weights, **TINY)) for weights in ("none", str(drawn_data / "start.pth"))
    ]
    compared = usage.compare_arms(runs)
    (path,) = (drawn_data / "cache" / "recorded").glob("isic-usage-arms-*")
    reproduce(path)
    assert read_entry(path).equals(compared)

    by_age = with_log_odds(runs[1], table.loc[runs[1]["isic_id"].values, "age"])
    assert usage.compare_arms([runs[0], by_age], reuse=False)["low"].sel(feature="age") > 0
    with pytest.raises(ValueError, match="a pretrained run and one from scratch"):
        usage.compare_arms(runs[:1])


def test_the_survey_and_the_map_count_every_readable_image(table):
    counts = survey()
    assert counts["images"].sum("part").to_series().to_dict() == {"nevus": 159, "melanoma": 80}
    assert counts["overlap_median"] > 0.6
    assert counts["patch_annotated"] == 0
    bins = image_map()["count"]
    assert bins.sum(["y", "x"]).equals(counts["collected"].drop_attrs())
    assert (bins.sum("collection") > 0).all("diagnosis").sum() < 5  # dark and light drawings lie apart


def edited_notebook(folder, old, new):
    """The functions of a reader who has replaced ``old`` in the chapter's recipe cells."""
    cells = json.loads((PROJECT_ROOT / "notebooks" / "isic.ipynb").read_text(encoding="utf-8"))["cells"]
    source = "\n".join("".join(c["source"]) for c in cells if "recipe" in c["metadata"].get("tags", []))
    assert old in source
    (folder / "reader.py").write_text(source.replace(old, new))
    return runpy.run_path(folder / "reader.py")


def test_an_edited_loop_trains_anew(table, tmp_path):
    plan, own = Plan(weights="none", **TINY), edited_notebook(tmp_path, "loss.back", "(-loss).back")
    book, run = training_run(plan), training_run(plan, train=own["train_classifier"])
    assert run.attrs["origin"] == "computed"
    assert (run["log_odds"] == book["log_odds"]).all("isic_id").values.tolist() == [True, False, False, False]


def test_edited_features_reach_the_tests(table, tmp_path):
    run = training_run(Plan(weights="none", seed=1, schedule="final", **TINY))
    own = edited_notebook(tmp_path, "features.join", "features.assign(age=np.nan).join")
    result = usage.usage_at_the_end([run], analyse=own["usage_of"])
    assert result.data["verdict"].sel(feature="age").item() == "untestable"


def test_pair_distances():
    index = pd.MultiIndex.from_product([["pretrained", "from scratch"], [0, 1]], names=["arm", "seed"])
    verdicts = pd.DataFrame([[1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]], index).astype(bool)
    assert results.pair_distances(verdicts).to_numpy().tolist() == [[2, 0.5, 0, 1], [4, 2.5, 2, 3]]
    assert results.pair_distances(verdicts[::2])["pairs"].tolist() == [0, 1]


def test_shipped_runs_hold_nothing_per_image_but_predictions():
    paths = list(shipped_folder().glob("isic-*.nc"))
    assert paths
    for entry in map(read_entry, paths):
        # The smallest part of the split has 900 images.
        long = {name for name, values in entry.variables.items() if max(values.shape, default=0) > 200}
        assert long <= {"isic_id", "log_odds", "with_sticker", "with_control"}  # the last two have no ids


@needs_isic
def test_shipped_metrics_follow_from_the_predictions_and_the_labels():
    runs = [read_entry(path) for path in shipped_folder().glob("isic-training-*.nc")]
    if runs[0].attrs["fingerprint"] != features.of_training_data():
        pytest.skip("the isic folder holds other images than the recorded runs saw")
    labels = isic.load().query("part == 'test'")["melanoma"]
    for run in runs:
        predicted = run["log_odds"].isel(batch=-1).sel(isic_id=labels.index.to_numpy(str)) > 0
        assert run["balanced_accuracy"][-1] == balanced_accuracy_score(labels, predicted)
