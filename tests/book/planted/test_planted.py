"""The chapter on planted shortcuts: its code on real images, its recorded runs, and its findings."""

import inspect

import idx_files
import numpy as np
import pandas as pd
import pytest

from featrace.accuracy import mnist
from featrace_book.planted import findings
from featrace_book.planted.runs import planted_runs, split
from featrace_book.recording import tables_of
from featrace_book.shown_code import book_function

real = pytest.mark.skipif(
    not mnist.is_present(mnist.FASHION_MNIST), reason="FEATRACE_DATA lacks Fashion-MNIST"
)


@real
def test_a_stamp_in_real_images_is_priced_and_every_method_steers_away_from_it():
    tables = tables_of(*planted_runs(["stamp"], seeds=1, epochs=5, batch_size=256, draws=30))
    checked = findings.against_intervention(tables).groupby("method")
    plain = checked.get_group("plain")
    assert (
        plain["true_cost"].min() > 0.2 and abs(plain["error"].mean()) < 0.03 and plain["covers"].mean() > 0.8
    )
    assert checked["cost"].mean()[["untrained", findings.YARDSTICK]].abs().max() < 0.02
    assert findings.recovery(tables["accuracies"])["recovers"].min() > 0.7


@pytest.mark.filterwarnings("ignore")
def test_ten_classes_run_on_other_files_and_say_so(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(idx_files.write_sets(tmp_path)))
    (run,) = planted_runs(["ten classes"], seeds=1, epochs=1, batch_size=128, draws=1)
    assert "NOT the official" in run.attrs["data"] and len(tables_of(run)["accuracies"]) == 8


def test_no_image_is_in_two_parts():
    numbered = np.arange(1000)
    data = mnist.ImageSet(numbered, numbered % 10, -numbered, numbered % 10, False, "")
    (training, y), (validation, _), (test, _) = split(data, (0, 6), 60, np.random.default_rng(0))
    assert [len(training), len(validation), len(test)] == [120, 30, 200] and not set(training) & set(
        validation
    )
    assert (training % 10 == 6 * y).all()


def test_the_recorded_runs_meet_the_targets(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path))
    names = list(inspect.getclosurevars(book_function("planted", "experiment")).globals["SHORTCUTS"])
    tables = tables_of(*planted_runs(names, seeds=5, epochs=10, batch_size=256, draws=40))
    plain = findings.against_intervention(tables).query("method == 'plain'").groupby("shortcut")
    assert plain["covers"].mean().min() >= 0.9
    assert plain["error"].mean().abs().max() <= 0.03
    recovered = findings.mean_table(findings.recovery(tables["accuracies"]), "recovers")
    assert recovered.loc["penalty"].min() >= 0.85


def test_the_findings_report_a_failure():
    methods = [findings.YARDSTICK, "plain", *findings.OURS, "group DRO"]
    accuracies = pd.DataFrame(
        {
            "method": methods,
            "independent": [0.9, 0.7, 0.8, 0.89, 0.88, 0.87, 0.895],
            "reversed": [0.9, 0.5, 0.6, 0.88, 0.88, 0.87, 0.8],
        }
    ).assign(shortcut="stamp", seed=0, same=0.95)
    text = findings.on_steering(accuracies)
    assert "**penalty**, 0 of 1 shortcuts are recovered to 85% or more." in text
    assert "at most 0.200 more; it is over 0.03 for stamp" in text
    assert "**weights**, 1 of 1" in text and "independent images comes from *group DRO* for stamp" in text
    wrong = {"score_without": 0.8, "cost": 0.15, "cost_low": 0.1, "cost_high": 0.2, "effective_rows": 9}
    estimates = pd.DataFrame(
        {"method": ["plain", findings.YARDSTICK, "untrained"], **wrong, "shortcut": "stamp", "seed": 0}
    )
    text = findings.on_costs(
        findings.against_intervention({"accuracies": accuracies, "estimates": estimates})
    )
    assert "**0 of 1 shortcuts**" in text and "**at least 0%**" in text and "at most 0.150" in text
