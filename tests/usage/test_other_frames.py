"""Sparse columns and Polars give what dense pandas gives."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from studies import small_study

import featrace as ft
from featrace.costs import pricing
from featrace.independence import grid

FEATURES, PREDICTIONS, LABELS = small_study()
MATRIX = sparse.csr_array(np.random.default_rng(0).random((200, 7)) < 0.3)
same = pd.testing.assert_frame_equal


@pytest.fixture
def small_parts(monkeypatch):
    for module, name in [(grid, "BATCH_VALUES"), (pricing, "KEPT_VALUES")]:
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(pricing, "FEWEST_KEPT", 3)


@pytest.mark.parametrize(
    "features",
    [MATRIX, sparse.coo_matrix(1.0 * MATRIX), pd.DataFrame.sparse.from_spmatrix(MATRIX.astype(int))],
)
def test_sparse_features_in_parts_give_the_dense_result(features, tmp_path, request):
    predictions = PREDICTIONS + MATRIX[:, [5]].toarray().T
    dense = ft.feature_usage(MATRIX.toarray(), predictions, LABELS, tests="rcot")
    tables = {name: getattr(dense, name)() for name in ("to_frame", "summary", "by_class")}
    costs = dense.reliance().to_frame()
    request.getfixturevalue("small_parts")
    for step, outputs in enumerate(predictions):
        ft.Tracker(features, LABELS, tmp_path / "run", tests="rcot").log(step, outputs)
    ft.feature_usage(features, predictions, LABELS, tests="rcot").save(tmp_path / "usage.nc")
    for usage in (ft.load(tmp_path / "run"), ft.load(tmp_path / "usage.nc")):
        assert "feature_value" not in usage.data and usage.data.sizes["entry"] == MATRIX.nnz
        for name, table in tables.items():
            same(getattr(usage, name)(), table, rtol=1e-4)
        same(usage.reliance().to_frame(), costs)
    same(ft.reliance(features, predictions, LABELS).to_frame(), costs)


def test_sparse_columns_stand_beside_others_and_keep_their_gaps(tmp_path):
    dense = FEATURES.assign(
        flag=1.0 * (FEATURES["used"] > 1), gaps=FEATURES["used"].where(FEATURES["noise"] > 0)
    )
    mixed = dense.astype({"flag": pd.SparseDtype(float, 0), "gaps": pd.SparseDtype(float)})
    ft.feature_usage(mixed, PREDICTIONS, LABELS, given="site").save(tmp_path / "usage.nc")
    same(
        ft.load(tmp_path / "usage.nc").summary(),
        ft.feature_usage(dense, PREDICTIONS, LABELS, given="site").summary(),
    )


def test_sparse_features_are_never_all_dense_at_once(small_parts):
    n, rng = 4000, np.random.default_rng(0)
    rows = np.concatenate(
        [rng.choice(n // 2, 100, replace=False) * 2 + half for _ in range(400) for half in (0, 1)]
    )
    matrix = sparse.csc_array((np.ones(len(rows)), rows, np.arange(401) * 200), (n, 400))
    labels, logits = np.arange(n) % 2, rng.standard_normal(n)
    ft.feature_usage(matrix[:, :3], logits, labels, tests="rcot").reliance()
    tracemalloc.start()
    ft.feature_usage(matrix, logits, labels, tests="rcot").reliance()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 400


def test_polars_works_where_pandas_does():
    frame, labels = pl.from_pandas(FEATURES), pl.Series(LABELS.tolist())
    logits = pd.DataFrame({"dog": PREDICTIONS[3], "cat": 0.0})  # not in sorted order
    groups = np.arange(200) // 2
    for features in (frame, frame.lazy(), frame.with_columns(pl.col("site").cast(pl.Categorical))):
        usage = ft.feature_usage(features, pl.from_pandas(logits), labels, groups=pl.Series(groups))
        same(usage.summary(), ft.feature_usage(FEATURES, logits, LABELS, groups=groups).summary())
    indexed = pd.Series(LABELS, np.arange(200)[::-1])
    same(
        ft.reliance(frame, pl.from_pandas(logits), indexed).to_frame(),
        ft.reliance(FEATURES, logits, LABELS).to_frame(),
    )
    same(
        ft.discover(frame, pl.Series(PREDICTIONS[3]), labels).to_frame(),
        ft.discover(FEATURES, logits, LABELS).to_frame(),
    )
    np.testing.assert_array_equal(
        ft.balancing_weights(frame["site"], labels), ft.balancing_weights(FEATURES["site"], LABELS)
    )
    assert ft.Tracker(frame, labels).log(0, pl.from_pandas(logits))["effect/used"] > 0.5
    assert ft.independence_test(frame["used"], pl.Series(PREDICTIONS[3]), labels).pvalue < 0.01
    assert ft.DependencePenalty(frame, labels).away == list(FEATURES)
    same(ft.features.text_features(frame["site"]), ft.features.text_features(FEATURES["site"]))
    numbers = frame.drop("site")
    assert ft.features.embedding_statistics(numbers, labels) == pytest.approx(
        ft.features.embedding_statistics(numbers.to_numpy(), LABELS), nan_ok=True
    )
