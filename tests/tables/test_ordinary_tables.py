"""Codes, margins, renamed columns and Parquet's types, and what a failed run leaves in --out."""

import resource
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import featrace as ft
from featrace.cli import main
from featrace.tables.logs import Logs
from featrace.tables.selection import Request

CODES = np.arange(120) % 3
SIZE, NOISE = np.random.default_rng(0).normal(size=(2, 120)).round(2)
TABLE = pd.DataFrame({"label": np.array(["a", "b", "c"])[CODES], "size": SIZE, "score": SIZE + NOISE + CODES})


@pytest.fixture
def read(tmp_path):
    def write_and_read(table, predictions="score", **request):
        path = tmp_path / "table"
        path.write_bytes(table if isinstance(table, bytes) else table.to_csv(index=False).encode())
        inputs, notes, _ = Logs([str(path)]).read(Request("label", predictions.split(), **request))
        return inputs, " ".join(notes)

    return write_and_read


def labelled(*names):
    return TABLE.assign(label=np.array(names)[CODES])


@pytest.mark.parametrize("names", [("1.1", "1.10", "1.2"), ("7", "007", "8"), ("1E2", "100", "5")])
def test_classes_that_are_equal_as_numbers_stay_apart(read, names):
    table = labelled(*names)
    inputs, notes = read(table.assign(guess=table["label"][::-1].to_numpy()), "guess")
    assert inputs["labels"].tolist() == table["label"].tolist()
    assert next(iter(inputs["predictions"].values())).tolist() == table["label"][::-1].tolist()
    assert "count as two classes" in notes
    assert read(table, task="regression")[0]["labels"].nunique() == 2
    assert "count as one number" in read(TABLE.assign(code=table["label"]))[1]


def test_a_whole_number_with_a_point_is_the_same_class(read):
    assert read(labelled("1", "1.0", "2"))[0]["labels"].nunique() == 2


@pytest.mark.parametrize("name", ["NA", "None", "null", "-"])
def test_a_class_that_is_named_like_a_gap(read, name):
    table = labelled("EU", name, "AS")
    with pytest.raises(ValueError, match=f"'{name}' counts as missing. If it is a class, add --categorical"):
        read(table)
    assert read(table, categorical=["label"])[0]["labels"].tolist() == table["label"].tolist()


def test_a_category_named_na(read):
    table = TABLE.assign(region=labelled("EU", "NA", "AS")["label"])
    assert "add --categorical 'region'" in read(table)[1]
    assert read(table, categorical=["region"])[0]["features"]["region"].nunique() == 3


@pytest.mark.parametrize(
    ("present", "absent"),
    [(("0", "1", "3"), 2), (("fox", "cat", "dog"), "red_fox"), (("1.10", "1.20", "01"), "02")],
)
def test_a_column_for_a_class_that_no_row_has(read, present, absent):
    columns = {
        f"epoch_{step}_{name}": NOISE + at for step in (1, 2) for at, name in enumerate([*present, absent])
    }
    inputs, notes = read(labelled(*present).assign(**columns), "epoch_*", per_class=True)
    assert list(inputs["predictions"]) == [1, 2]
    assert inputs["predictions"][2].columns[inputs["classes"].index(absent)] == f"epoch_2_{absent}"
    assert f"No row has the class {absent!r}" in notes


def test_a_renamed_duplicate_is_no_step(read):
    table = TABLE.assign(**{"epoch_1": NOISE, "epoch_2": SIZE, "epoch_2.1": SIZE, "label.1": TABLE["label"]})
    inputs, notes = read(table, "epoch_*")
    assert list(inputs["predictions"]) == [1, 2] and list(inputs["features"]) == ["size", "score"]
    assert "duplicate of 'epoch_2'" in notes
    table["epoch_2.1"] += 1
    with pytest.raises(ValueError, match="duplicate of 'epoch_2' that pandas has renamed"):
        read(table, "epoch_*")
    assert list(read(table, "epoch_2 epoch_2.1")[0]["predictions"]) == [2, 2.1]
    assert list(read(table.assign(**{"epoch_1.5": NOISE}), "epoch_*")[0]["predictions"]) == [1, 1.5, 2, 2.1]


SUMS = f"{SIZE.sum():.2f},{TABLE['score'].sum():.2f}"


@pytest.mark.parametrize(
    ("above", "below"),
    [
        (",mm,logit", ""),
        ("[class],[mm],[-]", ""),
        ("-,%,", ""),
        ("", f"Total,{SUMS}"),
        ("", f"\nSUM:,{SUMS}\nMean,0.1,0.2"),
        ("", f",{SUMS}"),
        (f"Grand Total,{SUMS}", ""),
    ],
)
def test_units_and_totals_are_skipped(read, above, below):
    header, _, body = TABLE.to_csv(index=False).partition("\n")
    inputs, notes = read(f"{header}\n{above}\n{body}{below}".encode())
    assert inputs["features"]["size"].tolist() == SIZE.tolist()
    assert "Skipped as" in notes


def test_a_class_named_average_is_no_totals_row(read):
    for table in (labelled("poor", "good", "average"), labelled("average", "poor", "good")):
        assert len(read(table)[0]["labels"]) == 120
    assert (
        len(read(labelled("poor", "good", "average").sort_values("label", ascending=False))[0]["labels"])
        == 120
    )


def test_parquet_types(read):
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.arange(120), "D")
    table = TABLE.assign(
        size=[Decimal(f"{value:.2f}") for value in SIZE],
        day=days.date,
        hour=(days + pd.to_timedelta(np.arange(120), "min")).time,
        score=list(np.eye(3)[CODES]),
    )
    inputs, notes = read(table.to_parquet())
    assert not notes
    assert inputs["features"]["size"].tolist() == pytest.approx(SIZE)
    assert all(inputs["features"][name].is_monotonic_increasing for name in ("day", "hour"))
    assert ft.feature_usage(**inputs).reliance().to_frame()["score"][0] == 1


def command(folder, table, *more):
    table.to_csv(folder / "t.csv", index=False)
    columns = ["--label", "label", "--predictions", "score", "--tests", "rcot"]
    return ["analyze", str(folder / "t.csv"), *columns, "--out", str(folder / "out"), *more]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_folder_of_analyze_loads_with_a_missing_prediction(tmp_path, capsys):
    assert main(command(tmp_path, TABLE.assign(score=TABLE["score"].where(TABLE.index != 5)))) == 0
    assert (
        "lack a prediction, first at step score, and are left out of every step: 7."
        in capsys.readouterr().out
    )
    assert ft.load(tmp_path / "out").data["n"] == 119
    assert ft.compare(tmp_path / "out", tmp_path / "out")["difference"][0] == 0


def test_a_full_disk_is_one_error_and_leaves_the_old_files(tmp_path):
    assert main(command(tmp_path, TABLE)) == 0
    before = contents(tmp_path / "out")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "featrace", *command(tmp_path, TABLE.assign(size=NOISE))],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000)),
    )
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and f"{tmp_path / 'out'} is as it was" in done.stderr
    assert contents(tmp_path / "out") == before
