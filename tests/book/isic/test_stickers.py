"""Stickers are cut out, pasted, recorded and summed up."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from isic_folder import needs_isic, write_isic
from PIL import Image

from featrace_book import isic
from featrace_book.isic import sticker_findings, sticker_results
from featrace_book.isic.backbones import classifier
from featrace_book.isic.findings import with_range
from featrace_book.isic.plan import ARMS, Plan
from featrace_book.isic.results import over_seeds
from featrace_book.isic.sticker_runs import repaired_heads, sticker_records
from featrace_book.isic.stickers import cut_stickers, with_stickers
from featrace_book.isic.training import edited_rows, training_run
from featrace_book.shown_code import book_function

SKIN, BLUE = (210, 160, 140), (20, 110, 200)


def skin_with_disc(centre, colour=BLUE):
    image = np.full((64, 64, 3), SKIN, np.uint8)
    rows, columns = np.ogrid[:64, :64]
    image[np.hypot(rows - centre[0], columns - centre[1]) < 13] = colour
    return image


def test_a_sticker_moves_to_another_image_and_its_control_has_the_skins_colour():
    donors = np.stack([skin_with_disc((32, 32)), skin_with_disc((32, 0)), skin_with_disc((32, 0), SKIN)])
    assert cut_stickers(donors)[0].tolist() == [1]  # one in the middle would hide the lesion
    images = np.random.default_rng(0).integers(90, 111, (3, 64, 64, 3), np.uint8)
    edits = with_stickers(images, donors)
    assert (edits["sticker"][:, 28:36, :6] == BLUE).all()
    assert np.ptp(edits["control"][:, 28:36, :6], axis=(1, 2)).max() == 0
    assert edits["control"][:, 32, 2].astype(int) == pytest.approx(100, abs=2)
    assert all((each[:, :, 16:] == images[:, :, 16:]).all() for each in edits.values())
    assert with_stickers(images, donors[:0]) == with_stickers(images, donors[2:]) == {}


@needs_isic
def test_stickers_are_cut_from_images_that_have_one_and_hardly_from_others():
    table = isic.load().dropna(subset="patches").groupby("patches").head(60)
    found = cut_stickers(isic.thumbnails(table["image"], 96)[0])[0]
    marks = table["patches"].iloc[found]
    assert marks.sum() >= 15 and marks.mean() > 0.9


def test_what_is_hidden_is_counted_beyond_the_control():
    images = pd.DataFrame({"melanoma": np.arange(30) < 21, "lesion": np.arange(30), "patches": np.nan})
    images.loc[0, "patches"] = 1
    assert edited_rows(images).sum() == 20
    found = [np.where(np.arange(20) < count, 2.0, -2.0) for count in (6, 16)]
    result = book_function("isic", "pasted_on")(images, np.full(30, 2.0), *found)
    assert [result[name] for name in ("as_is", "with_control", "with_sticker", "hidden")] == pytest.approx(
        [1, 0.8, 0.3, 0.5]
    )
    assert 0.1 < result["hidden_low"] < 0.5


def watching_for_blue(plan, images, labels, rows, watched, checkpoint):
    """A loop that trains nothing, and gives each image the blue of its left edge as its score."""
    scores = watched[:, :, :2, 2].mean(axis=(1, 2)) - watched[:, :, :2, 0].mean(axis=(1, 2))
    logits = [np.c_[scores, 0 * scores]] * len(plan.steps)
    model = classifier(plan.architecture, size=plan.size)
    return SimpleNamespace(logits=logits, model=model, seconds=0, precision="float32")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("parts", [("train", "validation", "test"), ("validation", "test")])
def test_a_run_follows_the_training_images_stickers_and_no_others(tmp_path, monkeypatch, parts):
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path))
    metadata = write_isic(tmp_path / "isic", 150) / "metadata.csv"
    table = isic.load()
    marked = ~table["melanoma"] & table["part"].isin(parts) & (np.arange(150) % 2 == 0)
    for path in table.loc[marked, "image"]:
        Image.fromarray(skin_with_disc((32, 0))).save(path)
    pd.read_csv(metadata).assign(patches=marked.to_numpy(int)).to_csv(metadata, index=False)

    run = training_run(Plan("test_resnet", "none", batches=1, size=32), train=watching_for_blue)
    if "train" not in parts:
        assert "with_sticker" not in run
        return
    assert sticker_records([run])["hidden"].tolist() == [1, 1]
    heads = repaired_heads([run]).set_index("head")
    assert heads.loc[sticker_findings.OWN, ["hidden", "sticker_auc"]].tolist() == [1, 0]
    assert heads[["hidden", "sticker_auc", "balanced_accuracy"]].notna().sum().tolist() == [7] * 3


def made_up(hidden, arm, seed):
    hidden = np.array(hidden) + seed / 100
    columns = {"hidden": hidden, "hidden_low": hidden - 0.1, "harm": 2 * hidden, "with_sticker": 0.8 - hidden}
    return pd.DataFrame(columns).assign(
        batch=10 * np.arange(len(hidden)), as_is=0.8, with_control=0.8, arm=arm, seed=seed
    )


def test_an_onset_is_for_good_unless_three_records_in_a_row_fail_after_it():
    courses = [[1, 1, 1, 0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 1, 1, 1, 0], [1, 1, 1, 1, 1, 1, 0, 0, 0]]
    by_run = sticker_results.by_run(pd.concat(made_up(c, ARMS[0], seed) for seed, c in enumerate(courses)))
    np.testing.assert_array_equal(by_run[["onset", "for_good"]].T, [[0, 0, 0], [60, 0, np.nan]])


def test_an_interval_rests_on_the_seeds_that_have_a_value_and_stays_within_what_is_possible():
    mean = over_seeds(pd.Series([0.2, np.nan, 0.22]))
    assert with_range(mean) == "0.21 (0.08 to 0.34; known for 2 of 3 seeds)"  # t is 12.7
    assert with_range(over_seeds(pd.Series([0.2, 0.9])), limits=(0, 1)) == "0.55 (0.00 to 1.00)"


def test_the_onset_needs_three_records_in_a_row():
    courses = {ARMS[0]: [0, 0.3, 0.3, 0, 0.2, 0.4, 0.6], ARMS[1]: [0, 0, 0, 0, 0, 0.2, 0.2]}
    by_run = sticker_results.by_run(pd.concat(made_up(courses[arm], arm, s) for s in (0, 1) for arm in ARMS))
    np.testing.assert_array_equal(by_run["onset"], [40, np.nan] * 2)
    assert by_run["hidden"].tolist() == pytest.approx([0.5, 0.2, 0.51, 0.21])
    own = by_run.reset_index().assign(head=sticker_findings.OWN, balanced_accuracy=0.8)
    after = {"all": 0.01, "some": [0.3, 0, 0.3, 0], "none": -0.2}
    heads = pd.concat([own, *(own.assign(head=f"repaired on {on}", hidden=h) for on, h in after.items())])
    text = sticker_findings.answers(by_run, heads)
    assert "at batch 40, in 2 of 2 runs. From scratch, it first does in no run" in text
    assert "Yes, it hides more with pretraining" in text and "follow the edit?** Yes." in text
    assert all(part in text for part in ("on all: yes.", "on some: only from scratch.", "on none: no."))
