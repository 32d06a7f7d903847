"""Costs in ``compare``, and on the command line."""

import numpy as np
import pandas as pd
import pytest
import shortcuts

import featrace as ft
from featrace.cli import main


def models(seed, *weights, n=600):
    """Each has its own errors, and leans on one stamp by its weight."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    stamp = shortcuts.agreeing(rng, y, 0.8)
    return {"stamp": stamp}, [shortcuts.content(rng, y) + weight * (2 * stamp - 1) for weight in weights], y


def test_equal_costs_are_covered_and_a_real_difference_is_found(monkeypatch):
    monkeypatch.setattr("featrace.comparison.comparison.SPLITS", 2)  # the effects are not at issue
    differs = []
    for seed in range(100):
        features, logits, y = models(seed, 1, 1, 0)
        a, *others = (ft.reliance(features, each, y) for each in logits)
        differs.append([ft.compare(a, b)["cost_differs"][0] for b in others])
    false_alarms, power = np.mean(differs, axis=0)
    assert false_alarms <= 0.1 and power >= 0.9


def test_seeds_are_averaged_and_their_spread_widens_the_interval():
    features, logits, y = models(0, 0.2, 1, 2, 0)
    *a, b = (ft.reliance(features, each, y, metric="log_loss") for each in logits)
    several, one = (ft.compare(side, b).iloc[0] for side in (a, a[1]))
    assert several["cost_a"] == pytest.approx(np.mean([each.to_frame()["cost"][0] for each in a]))
    assert several["cost_high"] - several["cost_low"] > 3 * (one["cost_high"] - one["cost_low"])


def test_effects_are_compared_where_costs_cannot_be():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    x = rng.standard_normal(300)
    row = ft.compare(*(ft.feature_usage({"x": x}, s, y) for s in (x, x[::-1]))).iloc[0]
    assert row["differs"] and np.isnan(row["cost_a"]) and "a column per class" in row["cost_reason"]


def analyze(folder, table, *options):
    table.to_csv(folder.with_suffix(".csv"), index=False)
    columns = ["--label", "label", "--predictions", "logit", "--out", str(folder)]
    return main(["analyze", str(folder.with_suffix(".csv")), *columns, *options])


def test_analyze_leads_with_costs_and_compare_reads_its_folders(tmp_path, capsys):
    features, logits, y = models(0, 2, 0)
    table = pd.DataFrame({"row": np.arange(600) // 2 % 2, "=stamp": features["stamp"], "label": y})
    for name, each in zip("ab", logits, strict=True):
        assert analyze(tmp_path / name, table.assign(logit=each), "--metric", "ROC AUC") == 0
    expected = ft.reliance(table.drop(columns="label"), logits[0], y, metric="roc_auc")
    assert capsys.readouterr().out.splitlines()[1] == f"- {expected.summary()['sentence'][0]}"
    written = pd.read_csv(tmp_path / "a" / "costs.csv")
    assert written["feature"].tolist() == ["row", "'=stamp"]
    assert written["cost"].tolist() == pytest.approx(expected.to_frame()["cost"].tolist())
    report = (tmp_path / "a" / "report.html").read_text(encoding="utf-8")
    assert 0 < report.find("If &#39;=stamp&#39; were unrelated") < report.find("the predictions depend on")

    a, b, out = (str(tmp_path / name) for name in ("a", "b", "difference.csv"))
    assert main(["compare", a, b, "--out", out]) == main(["compare", a, "--against", b, b]) == 0
    assert pd.read_csv(out).set_index("feature")["cost_differs"].to_dict() == {"row": False, "'=stamp": True}
    assert "The accuracy is 0." in capsys.readouterr().out
    for mistake, message in [
        ([a], "two runs"),
        ([a, b, "--step", "9"], "not among"),
        ([a, f"{b}.csv"], "b.csv"),
    ]:
        assert main(["compare", *mistake]) == 1
        assert message in capsys.readouterr().err


def test_analyze_says_why_there_are_no_costs(tmp_path, capsys):
    table = pd.DataFrame(np.random.default_rng(0).random((90, 2)), columns=["x", "logit"]).assign(
        label=list("abc") * 30
    )
    assert analyze(tmp_path / "out", table) == 0
    assert "--per-class" in capsys.readouterr().out and not (tmp_path / "out" / "costs.csv").exists()
