import numpy as np
import pandas as pd
import pytest
from labelled_sets import random_table
from scipy import stats
from sklearn.metrics import mean_absolute_error, r2_score

from featrace.accuracy.predictor import published_formula
from featrace_book.formula import methods
from featrace_book.formula.evaluation import (
    agreement,
    error_saved,
    errors_by,
    leave_out,
    paper_split,
    predict_splits,
    ranking,
    to_descriptors,
)
from featrace_book.formula.methods import fit_line


@pytest.fixture
def table():
    rows = random_table()
    noise = np.random.default_rng(1).normal(0, 0.02, len(rows))
    return rows.assign(accuracy=0.5 + 0.1 * published_formula(rows) + noise)


def test_the_calibration_is_least_squares(table):
    slope, intercept = np.polyfit(published_formula(table), table["accuracy"], 1)
    assert methods.PUBLISHED(table)(table).tolist() == pytest.approx(
        intercept + slope * published_formula(table)
    )
    planted = table.assign(accuracy=1 + 2 * table["dim"] - 3 * np.log(table["pca_50"]))
    line = fit_line(planted, [{"dim": 1}, {"log pca_50": 1}])
    assert (line.intercept, line.weights) == (pytest.approx(1), pytest.approx({"dim": 2, "log pca_50": -3}))


def test_the_splits(table):
    train, test = paper_split(table)
    assert (len(train), len(test)) == (90, 30) and train.index.intersection(test.index).empty
    table.loc[:29, "kind"] = "descriptor"
    assert sum(len(test) for _, test in to_descriptors(table)) == 30
    for train, test in to_descriptors(table):
        assert set(test["kind"]) == {"descriptor"} and "descriptor" not in set(train["kind"])
        assert not set(train["dataset"]) & set(test["dataset"])
    with pytest.raises(ValueError, match="needs two or more"):
        leave_out(table.assign(dataset="one"), "dataset")


def test_no_method_sees_the_accuracies_that_it_predicts(table):
    all_methods = {**methods.regressors(), "published": methods.PUBLISHED, "exact": methods.searched(3)}
    held_out = table["dataset"] == "set 2"
    spoiled = table.assign(accuracy=table["accuracy"].mask(held_out, table["pca_99"]))
    clean, other = (predict_splits(all_methods, leave_out(t, "dataset")) for t in (table, spoiled))
    pd.testing.assert_frame_equal(clean[held_out], other[held_out])
    assert (clean[~held_out] != other[~held_out]).any().all()


def test_a_search_is_remembered_only_for_the_same_rows_groups_and_size(table):
    first = methods.best_log_product(table, 2)
    assert methods.best_log_product(table.copy(), 2) is first
    others = [
        methods.best_log_product(table, 1),
        methods.best_log_product(table, 2, pooled=True),
        methods.best_log_product(table.assign(kind=table["dataset"]), 2),
        methods.best_log_product(table.assign(accuracy=table["dim"]), 2),
    ]
    assert first.fitness not in [other.fitness for other in others]


def test_each_fold_uses_the_run_that_left_it_out(table):
    outputs = np.array([table["accuracy"] + 0.01 * n * (table["dataset"] == f"set {n}") for n in range(6)])
    method = methods.from_fold_outputs(outputs, table["dataset"])
    predictions = predict_splits({"m": method}, leave_out(table, "dataset"))
    assert errors_by(predictions, table, "dataset")["m"].tolist() == pytest.approx(0.01 * np.arange(6))


def test_agreement_equals_the_libraries(table):
    split = paper_split(table)
    predictions, truth = predict_splits({"m": methods.PUBLISHED}, [split]), split[1]["accuracy"]
    expected = [
        f(truth, predictions["m"]) for f in (lambda *a: stats.pearsonr(*a)[0], r2_score, mean_absolute_error)
    ]
    assert agreement(predictions, table).loc["m"].tolist() == pytest.approx(expected)


def test_ranking_is_within_data_sets():
    table = pd.DataFrame({"dataset": list("aaabbb"), "accuracy": [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]})
    predictions = pd.DataFrame({"right": [4, 5, 6, 1, 2, 3], "reversed": [3, 2, 1, 6, 5, 4], "tied": 1.0})
    assert ranking(predictions, table).to_numpy() == pytest.approx(np.array([[1, 0], [-1, 0.2], [0, 0.1]]))


def test_error_saved_is_a_paired_t_interval():
    errors = pd.DataFrame(np.random.default_rng(0).random((9, 2)), columns=["new", "old"])
    interval = stats.ttest_rel(errors["old"], errors["new"]).confidence_interval()
    assert error_saved(errors, "new", "old")[1:] == pytest.approx(tuple(interval))
