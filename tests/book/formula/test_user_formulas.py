import numpy as np
import pandas as pd
import pytest

from featrace_book.formula import methods
from featrace_book.formula.evaluation import agreement, leave_out, predict_splits
from featrace_book.formula.table import load_table, networks_only
from featrace_book.formula.user_formulas import FormulaError, compute, fit_formula

TABLE = pd.DataFrame({"dim": [-1.0, 0.0, 2.0, 4.0], "n_classes": [1, 2, 3, 4]})
ROWS = networks_only(load_table())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 1 + 2 * dim ^ 2\n", [3, 1, 9, 33]),
        ("-dim ** 2 / 2", [-0.5, 0, -2, -8]),
        ("max(Abs(dim), 2) - min(n_classes, 2)", [1, 0, 0, 2]),
        ("sqrt(exp(2 * log(n_classes)))", [1, 2, 3, 4]),
        ("pdiv(4, dim) + plog(dim - dim)", [-4, 1, 2, 1]),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(compute(text, TABLE).values, expected)


@pytest.mark.parametrize(
    ("text", "undefined", "left"),
    [
        ("log(dim) + log(dim)", {"log(dim)": 2}, 2),
        ("1 / (1 / dim) + sqrt(dim)", {"1 / dim": 1, "sqrt(dim)": 1}, 2),
        ("9 ^ 9 ^ 9 ^ 9", {"9 ** 9 ** 9": 4}, 0),
    ],
)
def test_undefined_rows_are_counted_where_they_first_fail(text, undefined, left):
    computed = compute(text, TABLE)
    assert (computed.undefined, computed.values.count()) == (undefined, left)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("n_clases", "Did you mean 'n_classes'"),
        ("sqr(dim)", "Did you mean 'sqrt'"),
        ("ln(dim)", "Did you mean 'log'"),
        ("sin(dim)", "The functions are log, exp"),
        ("2 n_classes", "operator such as . is missing at the mark in 2 ▸n_classes"),
        ("1e3 + 2dim", "missing at the mark in 1e3 . 2▸dim"),
        ("log(dim)dim", "missing at the mark in log.dim.▸dim"),
        ("dim(2)", "missing at the mark in dim▸"),
        ("dim +", "ends too soon at the mark in dim .▸"),
        ("dim * / 2", "at the mark in dim . ▸/ 2"),
        ("log", "needs brackets"),
        ("log(dim, 2)", "takes 1 argument, not 2"),
        ("log(dim", "no formula"),
        ("dim\0", "no formula"),
        ("dim = 1", "no formula"),
        ("dim # + 1", "'#'"),
        ("print(1)", "no function 'print'"),
        *[(text, "not allowed") for text in ("dim.real", "dim[0]", "dim.sum()", "log(x=dim)", "log(*dim)")],
        *[(text, "not allowed") for text in ("lambda: 1", "[dim]", "dim > 1", "dim % 2", "(a := 1)", "~dim")],
        *[(text, "not a real number") for text in ("'dim'", "True", "1j", "None")],
        ("9" * 400, "too large"),
        ("dim+" * 600 + "1", "2,000 characters"),
        ("-" * 1900 + "1", "nested"),
        ("[" + "-" * 1500 + "1]", "not allowed|nested"),
        ("(" * 500 + "1" + ")" * 500, "nested"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_anything_else_is_refused_with_a_reason(text, message):
    with pytest.raises(FormulaError, match=message):
        compute(text, TABLE)


@pytest.mark.parametrize("factor", ["1", "1e200"])
def test_the_fit_is_that_of_the_held_out_chapter(factor):
    fit = fit_formula(f"{factor} * centroid", ROWS)
    held_out = predict_splits({"": methods.BASELINE_METHODS["nearest centroid"]}, leave_out(ROWS, "dataset"))
    assert fit.held_out_error == pytest.approx(agreement(held_out, ROWS)["error"].item())
    assert fit.r == pytest.approx(ROWS["centroid"].corr(ROWS["accuracy"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [("dim / dim", "same value"), ("log(-dim)", "defined on 0 of"), ("accuracy", "no statistic 'accuracy'")],
)
def test_a_formula_that_predicts_nothing_is_refused(text, message):
    with pytest.raises(FormulaError, match=message):
        fit_formula(text, ROWS)
