"""The code at the end of a report runs on the user's own tables, whatever their columns are called."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import featrace as ft
from featrace.cli import main

MARK, LABEL = 'it\'s <b>"stamped"</b>', "the truth"


def tables(regression):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    stamp = np.where(rng.random(2000) < 0.85, y, 1 - y)
    label = y + 0.3 * rng.normal(size=2000) if regression else np.array(["cat", "dog"])[y]
    table = pd.DataFrame({MARK: stamp, "noise": rng.normal(size=2000), LABEL: label})
    x = np.column_stack([y + rng.normal(size=2000), stamp])
    model = (LinearRegression() if regression else LogisticRegression()).fit(x[:1000], label[:1000])
    table["patient"] = np.arange(2000) // 2
    return {
        "train": table[:1000],
        "test": table[1000:],
        "x_train": x[:1000],
        "x_test": x[1000:],
        "x_edited": x[1000:] * [1, 0],
        "x_control": x[1000:],
        "predict": model.predict if regression else model.decision_function,
    }


def run_ending(report, names):
    page = report.read_text(encoding="utf-8")
    assert "<b>" not in page
    blocks = re.findall(r"<pre[^>]*>(.*?)</pre>", page.partition("What to do next")[2], re.DOTALL)
    assert len(blocks) == 3
    exec(html.unescape("\n".join(blocks)), names)
    plain, mended = (names[each].to_frame()["cost"][0] for each in ("plain", "mended"))
    assert abs(mended) < plain / 2


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("command", ["analyze", "discover"])
def test_the_code_proves_stops_and_checks_the_first_finding(command, regression, tmp_path):
    names = tables(regression)
    test, before = names["test"], names["predict"](names["x_test"])
    test.assign(score=before).to_csv(tmp_path / "test.csv", index=False)
    options = [
        "--label",
        LABEL,
        "--predictions",
        "score",
        "--groups",
        "patient",
        "--out",
        str(tmp_path),
    ]
    assert main([command, str(tmp_path / "test.csv"), *options]) == 0
    if command == "discover":
        names |= {f"{rows}_inputs": names[rows][[MARK, "noise"]] for rows in ("train", "test")}
        names["found"] = ft.discover(names["test_inputs"], before, test[LABEL], groups=test["patient"])
    run_ending(tmp_path / "report.html", names)
