import re

import numpy as np
import pandas as pd
import pytest
from studies import small_study

import featrace as ft
from featrace.cli import main

FEATURES, PREDICTIONS, LABELS = small_study()
TABLE = FEATURES.assign(label=LABELS, **{f"epoch_{5 * step}": p for step, p in enumerate(PREDICTIONS)})


def analyze(folder, *options, table=TABLE):
    table.to_csv(folder / "table.csv", sep=";", decimal=",")
    arguments = ["--label", "label", "--predictions", "epoch_*", "--out", str(folder / "out"), *options]
    return main(["analyze", str(folder / "table.csv"), *arguments])


def test_the_files_hold_the_result_of_the_library(tmp_path, capsys):
    groups = np.arange(200) // 2
    options = ["--given", "noise", "--groups", "patient", "--features", "used", "site"]
    assert analyze(tmp_path, *options, table=TABLE.assign(patient=groups)) == 0
    expected = ft.feature_usage(
        FEATURES, PREDICTIONS, LABELS, steps=[0, 5, 10, 15], given=["noise"], groups=groups
    )
    pd.testing.assert_frame_equal(ft.load(tmp_path / "out" / "usage.nc").to_frame(), expected.to_frame())
    written = pd.read_csv(tmp_path / "out" / "usage.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(written, expected.to_frame(), check_dtype=False)
    assert re.search(r"used +dependent +10 ", capsys.readouterr().out)


def test_the_report_is_one_file_in_which_names_stay_text(tmp_path):
    names = {"used": "<script>alert(1)</script>", "noise": "=1+1", "site": r"@日本 $\x$"}
    assert analyze(tmp_path, "--without-inputs", table=TABLE.rename(columns=names)) == 0
    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in report
    assert "<script" not in report
    assert re.findall(r'(?:src|href)="(.{5})', report) == ["data:"] * 3
    assert "looks like a saved index" in report
    written = pd.read_csv(tmp_path / "out" / "usage.csv")["feature"][:3]
    assert written.tolist() == [names["used"], "'=1+1", f"'{names['site']}"]
    assert not ft.load(tmp_path / "out" / "usage.nc").has_inputs


@pytest.mark.parametrize("names", [("healthy", "cancer"), ("7", "3"), ("yes", "no")])
def test_classes_names_the_class_that_a_score_is_for(tmp_path, capsys, names):
    table = FEATURES.assign(label=np.array(names)[1 * (LABELS == "dog")], epoch_1=4 * PREDICTIONS[0] - 2)
    assert analyze(tmp_path, "--tests", "rcot", table=table) == 0
    said = "".join(capsys.readouterr())
    assert "With --classes " in said and "classes=" not in said
    assert pd.read_csv(tmp_path / "out" / "costs.csv")["cost"].isna().all()
    assert analyze(tmp_path, "--tests", "rcot", "--classes", names[0].upper(), names[1], table=table) == 0
    right = ((table["epoch_1"] > 0) == (LABELS == "dog")).mean()
    assert pd.read_csv(tmp_path / "out" / "costs.csv")["score"][0] == pytest.approx(right)


def test_discover_needs_no_labels_and_replaces_its_own_files(tmp_path):
    FEATURES.assign(logit=PREDICTIONS[3]).to_csv(tmp_path / "t.csv", index=False)
    for _ in range(2):
        assert (
            main(["discover", str(tmp_path / "t.csv"), "--predictions", "logit", "--out", str(tmp_path)]) == 0
        )
    assert "used" in pd.read_csv(tmp_path / "findings.csv")["feature"][0]


def test_a_table_with_nothing_testable_still_gets_its_report(tmp_path, capsys):
    assert analyze(tmp_path, table=TABLE[["label", "epoch_0"]].assign(flat=1)) == 0
    assert "the feature is constant" in capsys.readouterr().out
    assert "0 of 1 features" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        (["--label", "lable"], TABLE, "--label: the table has no column 'lable'. Did you mean 'label'?"),
        (["--predictions", "epcoh*"], TABLE, "no column matches 'epcoh*'. Did you mean 'epoch_"),
        (["--given", "nose"], TABLE, "Did you mean 'noise'?"),
        (["--given", "label"], TABLE, "in use as something else"),
        (["--predictions", "site"], TABLE, "Column 'site' must hold a number or a class"),
        (["--alpha", "2"], TABLE, "alpha must be"),
        (["--encoding", "elvish"], TABLE, "--encoding 'elvish' is unknown"),
        ([], TABLE.assign(label=TABLE["label"].drop(7)), "Column 'label' has no value in line 9"),
        ([], TABLE.drop(columns=list(FEATURES)), "no feature column"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, capsys, options, table, message):
    assert analyze(tmp_path, *options, table=table) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()
