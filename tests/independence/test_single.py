import dataclasses

import numpy as np
import pandas as pd
import pytest
import scenarios

import featrace as ft

X, S, Y = (np.squeeze(part) for part in scenarios.plain(np.random.default_rng(0), 200, features=1, steps=1))


@pytest.mark.parametrize("protocol", ["robust", "paper"])
@pytest.mark.parametrize("method", ["chsic", "rcot", "cmiknn"])
def test_a_single_test_equals_its_cell_in_a_grid(method, protocol):
    result = ft.independence_test(X, S, Y, method=method, protocol=protocol, seed=4)
    grid = ft.feature_usage({"other": S, "x": X}, [S**2, S], Y, protocol=protocol, seed=4).data
    cell = grid.sel(step=1, feature="x", test=method)
    assert result.statistic == pytest.approx(cell["statistic"].item(), rel=1e-4)
    assert result.pvalue == cell["pvalue"].item()
    assert (result.n, result.method) == (200, method)


def test_the_result_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        ft.independence_test(X, S, Y).pvalue = 0


def test_no_condition_tests_plain_independence():
    assert ft.independence_test(Y + X / 9, Y + S / 9, None).pvalue < 1e-6


def test_an_untestable_pair_says_why():
    result = ft.independence_test(Y, S, Y)
    assert np.isnan(result.pvalue)
    assert result.reason == "the feature is fixed by the label"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "kci"}, "method must be one of"),
        ({"protocol": "fast"}, "protocol must be one of"),
        ({"seed": -1}, "seed must be"),
        ({"y": S[:-1]}, "x has 200 rows, but y has 199"),
        ({"x": np.ones((200, 2))}, r"x must hold one value per row, but has shape \(200, 2\)"),
        ({"y": np.r_[S[:-1], np.nan]}, "y: missing values .* 199"),
        ({"given": np.arange(200)}, "Nothing is left to test: a class of given"),
        ({"x": pd.Series(X), "y": pd.Series(S)[::-1]}, "x and y have different pandas indexes"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ft.independence_test(**{"x": X, "y": S, "given": Y, **change})
