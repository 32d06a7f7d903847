import tracemalloc

import numpy as np
import pandas as pd
import pytest
from labelled_sets import blobs, unit
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform

from featrace.features import embedding_statistics
from featrace.features.embeddings import STATISTICS


def by_definition(values, labels):
    rows = unit(values)
    dim, prototypes = rows.shape[1], np.array([rows[labels == c].mean(0) for c in np.unique(labels)])
    total, between = np.cov(rows.T, ddof=0), np.cov(prototypes[labels].T, ddof=0)
    spectrum = np.linalg.eigvalsh(total)[::-1].clip(0)
    distances = squareform(pdist(prototypes)) + np.diag([np.inf] * len(prototypes))
    within = total - between
    inverse = np.linalg.inv(within + 3 * np.trace(within) / min(rows.shape) * np.eye(dim))
    white = squareform(pdist(prototypes, "mahalanobis", VI=inverse)) + np.diag([np.inf] * len(prototypes))
    chance = (len(prototypes) - 1) / (len(rows) - len(prototypes))
    explained = np.cumsum(spectrum) / spectrum.sum()
    return {
        "dim": dim,
        "n_classes": len(prototypes),
        "sb_trace": np.trace(between),
        "sw_trace": np.trace(np.cov((rows - prototypes[labels]).T, ddof=0)),
        "st_trace": np.trace(total),
        "feats_cos_sim": 1 - pdist(rows.T, "cosine").mean(),
        "feats_corr": np.abs(1 - pdist(rows.T, "correlation")).mean(),
        "prototypes_cos_sim": 1 - pdist(prototypes, "cosine").mean(),
        "samples_per_class": len(rows) / len(prototypes),
        "prototypes_corr": 1 - pdist(prototypes, "correlation").mean(),
        "prototypes_gap": distances.min(1).mean(),
        "prototypes_rank": np.exp(stats.entropy(np.linalg.eigvalsh(between).clip(0))),
        "effective_rank": np.exp(stats.entropy(spectrum)),
        **{f"pca_{p}": (np.argmax(explained >= p / 100) + 1) / dim for p in (50, 99)},
        "values_kurtosis": stats.kurtosis(rows.ravel(), fisher=False),
        "sb_whitened": np.trace(inverse @ (between - chance * within)),
        "sw_whitened": np.trace(inverse @ within),
        "gap_whitened": white.min(1).mean(),
    }


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rows": 30, "dim": 70},
        {"rows": 5000, "classes": 40},
        {"offset": 0.0},
        {"offset": 300.0},
        {"rows": 400, "shares": [0.9, 0.07, 0.03]},
    ],
    ids=["plain", "wide", "several blocks", "signed", "nearly collapsed", "unbalanced"],
)
def test_statistics_equal_their_definitions(options):
    values, labels = blobs(**options)
    found = embedding_statistics(values, labels)
    assert list(found) == list(STATISTICS) and len(found) == 19
    assert found == pytest.approx(by_definition(values, labels), rel=2e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y: (x * 1e-200, y),
        lambda x, y: (x * 1e200, y),
        lambda x, y: (x * np.arange(1, len(x) + 1)[:, None], y),
        lambda x, y: (x[::-1], y[::-1]),
        lambda x, y: (x.tolist(), [f"class {9 - c}" for c in y]),
        lambda x, y: (pd.DataFrame(x).astype("Float64"), pd.Series(y, dtype="category")),
        lambda x, y: (sparse.csr_array(x), y[:, None] * 0.5),
    ],
)
def test_scale_order_and_types_change_nothing(change):
    values, labels = blobs()
    expected = embedding_statistics(values, labels)
    assert embedding_statistics(*change(values, labels)) == pytest.approx(expected, rel=1e-4)


def test_tensors_with_gradients_are_accepted():
    torch = pytest.importorskip("torch")
    values, labels = blobs()
    tensor = torch.tensor(values, dtype=torch.bfloat16, requires_grad=True)
    expected = embedding_statistics(tensor.detach().float().numpy(), labels)
    assert embedding_statistics(tensor, torch.tensor(labels)) == expected
    assert embedding_statistics(list(tensor), list(torch.tensor(labels))) == expected


def test_random_labels_leave_no_whitened_variance_between_classes():
    draws = [embedding_statistics(*blobs(200, 30, 20, gap=0, seed=seed)) for seed in range(20)]
    assert abs(np.mean([draw["sb_whitened"] / draw["sw_whitened"] for draw in draws])) < 0.015
    assert np.mean([draw["sb_trace"] / draw["sw_trace"] for draw in draws]) > 0.09


def test_dead_dimensions_count_in_dim_only():
    values, labels = blobs()
    padded = embedding_statistics(np.insert(values, [0, 3, 3], 0, axis=1), labels)
    assert padded == pytest.approx({**embedding_statistics(values, labels), "dim": 15})


def test_rows_of_zeros_and_lone_classes_give_finite_values_and_the_input_is_kept():
    values, labels = blobs()
    values[:3], labels[5] = 0, 99
    values = values.astype(np.float32)
    before = values.copy()
    assert np.isfinite(list(embedding_statistics(values, labels).values())).all()
    assert np.array_equal(values, before)


def with_value(values, value):
    values[[7, 90], 2] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (with_value(x, np.nan), y), "rows 7, 90. The first is NaN in column 2"),
        (lambda x, y: (with_value(x, -np.inf), y), "The first is -inf in column 2"),
        (lambda x, y: (pd.DataFrame(with_value(x, np.nan)).astype("Float64"), y), "NaN in column 2"),
        (lambda x, y: (x, ["a", float("nan"), *map(str, y[2:])]), "missing values .* rows: 1"),
        (lambda x, y: (x, y[1:]), r"shape \(120, 12\), but there are 119 labels"),
        (lambda x, y: (x, y * 0), "at least two classes"),
        (lambda x, y: (x, x[:, 0]), "Every label is different"),
        (lambda x, y: (x, np.eye(4)[y]), "one value per row"),
        (lambda x, y: (x[:, 0], y), r"shape \(n, dim\)"),
        (lambda x, y: (x * 0 + 1, y), "same direction"),
        (lambda x, y: (pd.DataFrame(x).assign(name="cat"), y), "must be numbers"),
        (lambda x, y: (pd.DataFrame(x), pd.Series(y)[::-1]), "different indexes"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        embedding_statistics(*change(*blobs()))


def test_memory_stays_near_one_copy():
    values = np.random.default_rng(0).random((40_000, 128), np.float32)
    labels = np.arange(len(values)) % 10
    tracemalloc.start()
    embedding_statistics(values, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * values.nbytes
