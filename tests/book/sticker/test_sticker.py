"""The chapter on stickers: its edits, its recorded runs, and that it builds from those alone."""

import numpy as np
import pytest

from featrace_book.shown_code import book_function
from featrace_book.sticker.remedies import accuracies, agreeing, remedy_run
from featrace_book.sticker.runs import sticker_run

BOOKS = {"backbone": "resnet18.a1_in1k", "size": 160}


@pytest.fixture(autouse=True)
def no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_the_control_covers_what_the_sticker_does_in_the_colour_of_the_skin():
    image, donor = np.random.default_rng(0).integers(
        [[[[100]]], [[[0]]]], [[[[121]]], [[[9]]]], (2, 20, 20, 3)
    )
    sticker = np.zeros((20, 20))
    sticker[:5, :5] = 1
    edits = book_function("sticker", "edits_of")(image.astype(np.uint8), donor, sticker)
    for name in ("sticker", "control"):
        np.testing.assert_array_equal(edits[name][sticker == 0], image[sticker == 0])
    np.testing.assert_array_equal(edits["sticker"][:5, :5], donor[:5, :5])
    assert edits["control"][:5, :5].astype(int) == pytest.approx(110, abs=5)
    assert np.ptp(edits["centre covered"][7:13, 7:13], axis=(0, 1)).max() == 0


def test_the_chosen_rows_agree_with_the_label_in_nine_of_ten():
    rng = np.random.default_rng(0)
    y, flag = rng.integers(2, size=(2, 2000))
    rows = agreeing(np.arange(1000), y, flag, rng)
    assert rows.max() < 1000
    assert [flag[rows][y[rows] == label].mean() for label in (0, 1)] == pytest.approx([0.1, 0.9], abs=0.01)


def test_the_recorded_run_holds_few_pictures_and_no_annotation():
    run = sticker_run(**BOOKS, phrase="a coloured sticker", seed=0)
    assert {name for name, values in run.items() if "image" in values.dims} == {
        *("embeddings", "melanoma", "training", "phrase_score")
    }
    assert run.sizes["edit"] * run.sizes["lesion"] + run.sizes["extreme"] <= 24


def test_the_repair_lifts_the_worst_group_of_the_recorded_cases():
    means = accuracies(remedy_run(**BOOKS, splits=8)).groupby(["remedy", "case"]).mean()
    assert means["worst group"]["plain"].mean() < 0.25 < 0.5 < means["worst group"]["repair"].mean()
    assert means["balanced"]["plain", "sticker"] - means["balanced"]["repair", "sticker"] < 0.04


def test_the_chapter_finds_proves_and_stops_the_shortcut_without_the_images(run_notebook):
    cells = run_notebook("sticker")["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    text = " ".join("".join(output.get("data", {}).get("text/markdown", "")) for output in outputs)
    assert "**Yes to both.**" in text and "Computed now" not in text
    assert not [output for output in outputs if output.get("name") == "stderr"]
