import numpy as np
import pandas as pd
import pytest

import featrace as ft
from featrace.cli import main

RNG = np.random.default_rng(0)
LABELS, PATIENTS = np.array(["benign", "malignant"])[np.arange(200) % 2], np.arange(200) // 4
CLEAN = 4 * (LABELS == "malignant") - 2 + RNG.normal(size=200)
LOGITS = {
    "clean": CLEAN,
    "sticker": CLEAN - 3,
    "ruler": CLEAN + 1,
    "skin": CLEAN + 0.2 * RNG.normal(size=200),
}
ROWS = pd.DataFrame({"label": LABELS, "patient": PATIENTS})


def run(folder, columns, options):
    ROWS.assign(**columns).to_csv(folder / "t.csv", index=False)
    return main(["intervention", str(folder / "t.csv"), *options.split(), "--out", str(folder / "edits.csv")])


def assert_written(folder, expected):
    written, wanted = pd.read_csv(folder / "edits.csv"), expected.to_frame()
    assert written[["edit", "label"]].astype(str).equals(wanted[["edit", "label"]].astype(str))
    np.testing.assert_allclose(written.select_dtypes(float), wanted.select_dtypes(float), atol=1e-6)


@pytest.mark.parametrize("labels", [LABELS, None])
def test_the_command_gives_the_result_of_the_library(tmp_path, capsys, labels):
    options = "--before clean --after sticker ruler --control skin --groups patient"
    assert run(tmp_path, LOGITS, options + " --label label" * (labels is not None)) == 0
    edits = {name: LOGITS[name] for name in ("sticker", "ruler")}
    expected = ft.intervention(CLEAN, edits, labels, control=LOGITS["skin"], groups=PATIENTS)
    assert_written(tmp_path, expected)
    assert expected.sentences()[0] in capsys.readouterr().out


@pytest.mark.parametrize(
    ("labels", "naming"), [(LABELS, "--label label"), (None, "--classes benign malignant")]
)
def test_a_pattern_names_an_edits_column_per_class(tmp_path, labels, naming):
    pairs = {name: pd.DataFrame({"benign": 0.0, "malignant": values}) for name, values in LOGITS.items()}
    columns = {
        f"{name}_{each}": pair[each] for name, pair in pairs.items() for each in ("malignant", "benign")
    }
    assert run(tmp_path, columns, f"--before clean_* --after sticker_* --per-class {naming}") == 0
    assert_written(tmp_path, ft.intervention(pairs["clean"], {"sticker": pairs["sticker"]}, labels))


def test_predicted_classes_need_no_labels(tmp_path):
    guesses = {name: np.where(values > 0, "malignant", "benign") for name, values in LOGITS.items()}
    assert run(tmp_path, guesses, "--before clean --after sticker") == 0
    assert_written(tmp_path, ft.intervention(guesses["clean"], {"sticker": guesses["sticker"]}))


def test_one_pattern_is_never_taken_for_the_first_of_several_edits(tmp_path, capsys):
    assert run(tmp_path, LOGITS, "--before clean --after s* --label label") == 1
    assert "'s*' matches several predictions" in capsys.readouterr().err
