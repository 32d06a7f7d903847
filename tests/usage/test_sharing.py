"""Without its inputs, nothing that featrace writes gives away a row. Every input has marked values."""

import re

import h5py
import numpy as np
import pandas as pd
import pytest
from studies import notes, small_study

import featrace as ft
from featrace.cli import main

N = 120
TEXT, NUMBER = "zqmark", 7654321.25  # as a spreadsheet would show it, the number keeps its first digits
DIGITS = r"(?<![\d.])7\.?65(43\d*|0000)(?!\d)|(?<![\d.])7,65\d,\d{3}"


def marked_table():
    features, predictions, labels = small_study(n=N, steps=3)
    rows = np.arange(N)
    table = features.assign(
        label=np.where(rows < 2, f"{TEXT}_class", labels),
        image=[f"{TEXT}_{row}.png" for row in rows],
        person=[f"{TEXT} {row}" for row in rows],
        patient=[f"{TEXT}_patient_{row // 6}" for row in rows],
        ward=[f"{TEXT}_ward_{row // 6}" for row in rows],  # it names the patients again
        illness=np.where(rows == 7, f"{TEXT}_illness", "none"),
        site=features["site"].mask(rows == 8, f"{TEXT}_site").mask(rows == 9, f"{TEXT.upper()}_SITE"),
        income=features["noise"].mask(rows == 10, NUMBER),
        children=np.where(rows == 11, NUMBER, rows % 3),
        score=np.where(rows == 12, np.nan, predictions[2]),
    )
    guess = np.where(table["score"] > 0.5, "dog", "cat")
    return table.assign(guess=pd.Series(guess).mask(rows == 0, f"{TEXT}_class").mask(rows == 12))


def everything_in(path):
    """The file's bytes, and for netCDF its unpacked variables and attributes too."""
    content = re.sub(rb"base64,[\w+/=]+", b"", path.read_bytes())
    pieces = [path.name.encode(), content]
    if path.suffix == ".nc":
        with h5py.File(path) as file:
            for variable in file.values():
                values = variable[()]
                pieces.append(TEXT.encode() * (len(values) > N / 2))  # a value for each row
                pieces.append(values.tobytes() if values.dtype.kind == "S" else str(values.tolist()).encode())
    return b" ".join(pieces).decode("latin-1")


def leaks(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    found = {path.name: re.search(f"{TEXT}|{DIGITS}", everything_in(path), re.I) for path in files}
    return {name: hit.string[max(hit.start() - 60, 0) : hit.end()] for name, hit in found.items() if hit}


@pytest.mark.parametrize("given", [None, ["illness"]])
def test_a_result_saved_without_inputs(tmp_path, given):
    table = marked_table().set_index("image")
    labels = table["label"].astype(pd.CategoricalDtype(["cat", "dog", f"{TEXT}_class", f"{TEXT}_unused"]))
    features = table.drop(columns=["label", "patient", "score", "guess"])
    usage = ft.feature_usage(
        features, table["score"], labels, groups=table["patient"], given=given, tests=["rcot"]
    )
    assert TEXT in notes(usage) and TEXT in str(usage.shifts()["level"].tolist())
    (tmp_path / ".usage.nc.0123abcd.partial").write_text(TEXT)  # of a save that was killed
    usage.save(tmp_path / "usage.nc", inputs=False)
    assert not leaks(tmp_path)
    shared = ft.load(tmp_path / "usage.nc")
    pd.testing.assert_frame_equal(shared.to_frame(), usage.to_frame())
    assert "1 of 120 rows lack a prediction" in notes(shared)
    assert shared.summary(full=True)["toward"][0] == usage.summary(full=True)["toward"][0]


def test_the_command_without_inputs(tmp_path):
    table, logs, out = marked_table().drop(columns="score"), tmp_path / f"{TEXT}_logs", tmp_path / "out"
    logs.mkdir()
    for step in ("before", "after"):
        table.assign(loss=len(step) * table["noise"]).to_csv(logs / f"{step}.csv", index=False)
    command = f"analyze {logs}/*.csv --id image --label label --predictions guess --groups patient"
    command = [*command.split(), "--categorical", "person", "--tests", "rcot", "--out", str(out)]
    assert main(command) == 0
    assert "usage.nc" in leaks(out)
    costs = pd.read_csv(out / "costs.csv")
    for leftover in (".a1b2c3d4.partial", ".featrace-analyze.partial/new"):  # of runs that were killed
        (out / leftover).mkdir(parents=True)
        (out / leftover / "usage.nc").write_bytes((out / "usage.nc").read_bytes())
    assert main([*command, "--without-inputs"]) == 0
    assert not leaks(out)
    numbers = costs.select_dtypes("number").dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(pd.read_csv(out / "costs.csv")[numbers.columns], numbers)
