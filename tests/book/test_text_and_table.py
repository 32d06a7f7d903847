"""The chapters on SNLI and Adult: their downloads, and that their code makes their recorded runs."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from featrace_book.adult import data as adult
from featrace_book.adult.runs import adult_run
from featrace_book.recording import unpacked
from featrace_book.snli import data as snli
from featrace_book.snli.runs import snli_run


def published(folder, module, monkeypatch, members):
    with zipfile.ZipFile(folder / "set.zip", "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    monkeypatch.setattr(module, "URL", (folder / "set.zip").as_uri())
    monkeypatch.setenv("FEATRACE_DATA", str(folder / "data"))


def test_snli_is_downloaded_with_its_quotes_and_without_unlabelled_pairs(tmp_path, monkeypatch):
    text = 'gold_label\tparse\tsentence1\tsentence2\nneutral\t()\t"A" dog\tN/A\n-\t()\ta\tb\n'
    published(tmp_path, snli, monkeypatch, {f"snli_1.0/snli_1.0_{part}.txt": text for part in snli.PARTS})
    assert snli.fingerprint() is None
    assert snli.load()["dev"].to_dict("records") == [
        {"label": "neutral", "premise": '"A" dog', "hypothesis": "N/A"}
    ]
    assert snli.is_present()


def test_adult_is_downloaded_or_the_error_says_what_to_put_where(tmp_path, monkeypatch):
    row = "30, ?, 1, School, 9, Single, Sales, Alone, Other, Female, 0, 0, 40, Peru, >50K"
    published(tmp_path, adult, monkeypatch, {"adult.data": row})
    with pytest.raises(FileNotFoundError, match=r"Put adult\.data\.gz, adult\.test\.gz into"):
        adult.load()
    published(
        tmp_path, adult, monkeypatch, {"adult.data": f"{row}\n\n", "adult.test": f"|A remark\n{row}.\n"}
    )
    parts = adult.load()
    pd.testing.assert_frame_equal(parts["train"], parts["test"])
    assert parts["test"].loc[0, ["workclass", "income"]].tolist() == ["unknown", ">50K"]


@pytest.mark.skipif(not adult.is_present(), reason="FEATRACE_DATA lacks Adult")
def test_the_trees_of_the_notebook_are_those_of_the_recorded_run():
    shipped, fresh = (adult_run(rounds=rounds, seed=0) for rounds in (128, 4))
    assert (shipped.attrs["origin"], fresh.attrs["origin"]) == ("shipped", "computed")
    np.testing.assert_allclose(fresh["during"], shipped["during"][:3], atol=1e-3)


@pytest.mark.skipif(not snli.is_present(), reason="FEATRACE_DATA lacks SNLI")
@pytest.mark.filterwarnings("ignore::featrace.OverlapWarning")
def test_a_short_run_on_snli_learns():
    run = snli_run(pairs=4000, batches=150, seeds=1, least_lift=0.02, cue="outdoors", control="nearby")
    correct = (
        np.array(snli.CLASSES)[run["during"].argmax("class")] == unpacked(run, "test")["label"].to_numpy()
    )
    assert correct[0].mean() < 0.38 < 0.45 < correct[-1].mean()
