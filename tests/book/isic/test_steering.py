"""The chapter on steering melanoma classifiers, on a generated folder, and its intervals and findings."""

import numpy as np
import pandas as pd
import pytest
from isic_folder import write_isic

from featrace_book.isic import steering_findings as findings
from featrace_book.isic.gains import gain
from featrace_book.isic.plan import Plan
from featrace_book.isic.steering import judged, split_images, steered_runs, usage_by_seed
from featrace_book.recording import tables_of

ARMS, BIAS, ABCD = ["plain", "away", "toward", "both"], ["age", "sex"], ["border"]


@pytest.mark.filterwarnings("ignore::featrace.OverlapWarning")
def test_each_arm_trains_differently_and_never_on_the_held_out_collection(tmp_path, monkeypatch):
    write_isic(tmp_path / "isic", 120)
    metadata = pd.read_csv(path := next((tmp_path / "isic").glob("*.csv")))
    metadata.assign(collection=np.where(np.arange(120) < 30, "far", "near")).to_csv(path, index=False)
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path))
    table = split_images(["far"])
    assert set(table["part"][table["collection"] == "far"]) == {"held out"}
    assert table.groupby("lesion")["part"].nunique().max() == 1
    with pytest.raises(ValueError, match=r"the collections are \['far', 'near'\]"):
        split_images(["UDA-1"])

    runs = steered_runs(Plan("test_resnet", "none", 3, 16, 32), ARMS, seeds=1, strength=1, held_out=["far"])
    assert len({run["log_odds"].values.tobytes() for run in runs}) == 4
    monkeypatch.setattr("featrace_book.isic.gains.RESAMPLES", 3)
    monkeypatch.setattr("featrace.comparison.comparison.SPLITS", 2)
    entry = judged(runs)
    assert "ISIC_" not in str(entry.to_dict())
    assert findings.answers(tables_of(entry), BIAS, ABCD).count("\n- **") == 5
    assert usage_by_seed(runs[:1])["n"].max() == (table["part"] == "test").sum()


def test_a_gain_is_found_and_equal_arms_are_covered(monkeypatch):
    monkeypatch.setattr("featrace_book.isic.gains.RESAMPLES", 10)
    images, found = pd.DataFrame({"melanoma": np.arange(400) % 4 == 0, "lesion": np.arange(400)}), []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        plain, alike, better = (
            pd.DataFrame(k * images[["melanoma"]].to_numpy() - 0.5 + rng.normal(size=(400, 3)))
            for k in (1, 1, 3)
        )
        found.append([gain(arm, plain, images)[["low", "high"]].prod(axis=1) > 0 for arm in (alike, better)])
    false_alarms, power = np.mean(found, axis=(0, 2))
    assert false_alarms <= 0.125 and power >= 0.9


def test_the_answers_follow_the_tables():
    changes = pd.DataFrame(
        [
            (arm, name, 0.3, 0.3 + by, by, by != 0)
            for arm in ARMS[1:]
            for name, by in [("age", -0.2), ("sex", 0.1), ("border", 0)]
        ],
        columns=["arm", "feature", "effect_b", "effect_a", "difference", "differs"],
    )
    gains = pd.DataFrame(
        {
            "arm": "away",
            "metric": "AUC",
            "part": ["test", "held out"],
            "difference": [-0.05, 0],
            "low": -0.08,
            "high": [-0.02, 0.08],
        }
    )
    costs = pd.DataFrame({"arm": ARMS, "seed": 0, "feature": "age", "harm": 0.3, "harm_low": 0.1})
    text = findings.answers({"changes": changes, "gains": gains, "costs": costs}, BIAS, ABCD)
    assert "the effect falls for `age` (0.30 to 0.10); it *rises* for `sex` (0.30 to 0.40)." in text
    assert "the effect shows no clear change for `border`" in text
    assert "*away* changes the AUC by -0.050." in text and "collections,** no arm differs clearly" in text
