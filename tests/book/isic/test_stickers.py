"""Stickers are cut out, pasted, recorded and summed up."""

import numpy as np
import pandas as pd
import pytest
from isic_folder import needs_isic

from featrace_book import isic
from featrace_book.isic import sticker_findings, sticker_results
from featrace_book.isic.plan import ARMS
from featrace_book.isic.stickers import cut_stickers, with_stickers
from featrace_book.isic.training import edited_rows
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


def made_up(hidden, arm, seed):
    hidden = np.array(hidden) + seed / 100
    columns = {"hidden": hidden, "hidden_low": hidden - 0.1, "harm": 2 * hidden, "with_sticker": 0.8 - hidden}
    return pd.DataFrame(columns).assign(
        batch=range(0, 70, 10), as_is=0.8, with_control=0.8, arm=arm, seed=seed
    )


def test_the_onset_needs_three_records_in_a_row():
    courses = {ARMS[0]: [0, 0.3, 0.3, 0, 0.2, 0.4, 0.6], ARMS[1]: [0, 0, 0, 0, 0, 0.2, 0.2]}
    by_run = sticker_results.by_run(pd.concat(made_up(courses[arm], arm, s) for s in (0, 1) for arm in ARMS))
    np.testing.assert_array_equal(by_run["onset"], [40, np.nan] * 2)
    assert by_run["hidden"].tolist() == pytest.approx([0.5, 0.2, 0.51, 0.21])
    heads = by_run.reset_index().assign(head=sticker_findings.OWN, balanced_accuracy=0.8)
    text = sticker_findings.answers(by_run, heads)
    assert "at batch 40, in 2 of 2 runs. From scratch, it begins in no run." in text
    assert "Yes, it hides more with pretraining" in text
