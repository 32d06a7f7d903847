"""Classes too large for 16-bit ranks, and results that are the same on any number of threads."""

import numpy as np
import pytest
import scenarios
import xarray as xr
from threadpoolctl import threadpool_limits

import featrace as ft
from featrace.independence import cmiknn, grid, kernels, variables


@pytest.mark.parametrize("protocol", ["robust", "paper"])
def test_classes_beyond_16_bits(protocol):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([0, 1], [33_000, 66_000]))
    used, noise, *unused = rng.standard_normal((10, len(labels)))
    features = {"same": used + noise, "used": used, "flag": used > 1, **dict(enumerate(unused))}
    large = ft.feature_usage(features, used + noise, labels, protocol=protocol).to_frame()
    small = ft.feature_usage({"used": used[:9000]}, (used + noise)[:9000], labels[:9000], tests=["rcot"])
    assert (large["n"] == len(labels)).all()
    assert (large.filter(like="p_")[:3] < 0.002).all(axis=None)
    assert (large.filter(like="p_")[3:] > 0.002).mean(axis=None) > 0.9
    assert large["effect"][0] == pytest.approx(1, abs=1e-4)
    assert large["effect"][1] == pytest.approx(small.data["effect"].item(), abs=0.025)
    assert large["effect"][3:].max() < 0.02


def test_the_summary_beyond_16_bits():
    x, noise = np.random.default_rng(0).standard_normal((2, 66_000))
    usage = ft.feature_usage({"x": x}, [noise, noise + 0.05 * x], np.zeros(len(x), int), tests=["rcot"])
    assert usage.summary()["onset"].tolist() == [1]


@pytest.mark.parametrize("protocol", ["robust", "paper"])
@pytest.mark.parametrize("null", ["two classes", "20 rows"])  # by the chi-square limit, and by shuffling
def test_threads_change_nothing(null, protocol):
    x, predictions, labels = scenarios.NULLS[null](np.random.default_rng(0))
    results = []
    for threads in (1, 4):
        cmiknn.shared_null.cache_clear()
        with threadpool_limits(threads):
            usage = ft.feature_usage(
                x[:, :8], predictions + x[:, 0], labels, protocol=protocol, n_jobs=threads
            )
            results.append(usage.without_inputs().data)
    xr.testing.assert_identical(*results)


def test_the_ways_of_a_long_table_change_nothing(monkeypatch):
    x, predictions, labels = scenarios.plain(np.random.default_rng(0))
    x = np.column_stack([x[:, :4], x[:, 4] > 0])
    outputs = [predictions[0], predictions[1] + x[:, 0], predictions[2].round()]
    plain = ft.feature_usage(x, outputs, labels).data
    for module in (kernels, variables):
        monkeypatch.setattr(module, "UNCACHED_ROWS", 0)
    monkeypatch.setattr(grid, "BATCH_VALUES", 2 * len(x))
    xr.testing.assert_allclose(ft.feature_usage(x, outputs, labels).data, plain)
