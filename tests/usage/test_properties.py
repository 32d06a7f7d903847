"""What must hold for any input, on small generated studies full of ties, gaps and extreme values."""

import numpy as np
import pandas as pd
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import rankdata

import featrace as ft

ROWS = 24
LABELS = np.arange(ROWS) % 3
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
protocols = st.sampled_from(["robust", "paper"])
numbers = arrays(
    float, ROWS, elements=st.floats(allow_nan=False) | st.sampled_from([0, 1]), fill=st.nothing()
)
features = (
    numbers
    | arrays(float, ROWS)
    | st.lists(st.sampled_from(["a", "b", "c", None]), min_size=ROWS, max_size=ROWS)
)


def analyse(columns, predictions, labels=LABELS, **options):
    return ft.feature_usage(columns, predictions, labels, n_jobs=1, **options)


@seeded
@given(features, numbers, protocols, st.none() | numbers)
def test_a_cell_has_a_pvalue_and_an_effect_or_else_a_reason(feature, predictions, protocol, condition):
    columns = {"x": feature} if condition is None else {"x": feature, "z": condition}
    cell = (
        analyse(columns, predictions, np.zeros(ROWS), protocol=protocol, given=list(columns)[1:])
        .to_frame()
        .iloc[0]
    )
    pvalues = cell.filter(like="p_").astype(float)
    if cell["verdict"] == "untestable":
        assert cell["reason"]
        assert pvalues.isna().all()
    else:
        assert ((pvalues > 0) & (pvalues <= 1)).all()
        assert 0 <= cell["effect_low"] <= cell["effect"] <= cell["effect_high"] <= 1


@seeded
@given(numbers, numbers)
def test_only_the_order_of_values_matters(feature, predictions):
    ranked = analyse({"x": rankdata(feature)}, rankdata(predictions), 10 - LABELS)
    pd.testing.assert_frame_equal(
        analyse({"x": feature}, predictions).to_frame(), ranked.to_frame(), check_exact=True
    )


@seeded
@given(features, features, numbers, protocols)
def test_another_column_changes_no_pvalue(feature, other, predictions, protocol):
    alone, beside = (
        analyse(c, predictions, protocol=protocol).data for c in ({"x": feature}, {"o": other, "x": feature})
    )
    np.testing.assert_array_equal(alone["pvalue"][:, 0], beside["pvalue"][:, 1])


@seeded
@given(
    st.dictionaries(st.text(max_size=5), features, min_size=1, max_size=2),
    numbers,
    st.text(max_size=3) | st.integers(0, 2**62),
)
def test_a_saved_result_loads_unchanged(tmp_path_factory, columns, predictions, step):
    usage, path = (
        analyse(columns, predictions, steps=[step], tests=["rcot"]),
        tmp_path_factory.mktemp("saved") / "a.nc",
    )
    usage.save(path)
    xr.testing.assert_identical(ft.load(path).data, usage.data)
