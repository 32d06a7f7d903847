import io

import numpy as np
import pytest
from matplotlib import pyplot as plt
from studies import small_study

import featrace as ft
from featrace.viz.usage_figures import plot_usage_map

FEATURES, PREDICTIONS, LABELS = small_study()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_figure_shows_the_result():
    usage = ft.feature_usage(FEATURES.assign(flat=0), [np.zeros(200), *PREDICTIONS[1:]], LABELS)
    curves, metric, cells = usage.plot([1, 2, 3, 4]).axes[:3]
    assert [line.get_label() for line in curves.lines] == ["cHSIC", "RCoT", "CMIknn", "vote"]
    np.testing.assert_array_equal(curves.lines[-1].get_ydata(), [np.nan, 0, 0.25, 0.25])
    assert list(metric.lines[0].get_ydata()) == [1, 2, 3, 4]
    assert cells.collections[0].get_array()[[0, 3]].tolist() == [[None, 0, 3, 3], [None] * 4]


@pytest.mark.parametrize("steps", [[0], [0.1, 0.2, 5], ["before", r"$\after$"]])
def test_any_steps_and_names_can_be_drawn(steps):
    features = FEATURES.set_axis([r"$\cost$", "_private", "long " * 50], axis=1)
    figure = ft.feature_usage(features, PREDICTIONS[: len(steps)], LABELS, steps=steps).plot(show="effect")
    figure.savefig(io.BytesIO())
    assert figure.axes[1].get_yticklabels()[1].get_text() == "_private"


def test_groups_order_the_map():
    usage = ft.feature_usage(FEATURES, PREDICTIONS, LABELS)
    ax = plot_usage_map(usage, groups={"bias": ["site"], "real": ["used"]})
    assert ax.collections[0].get_array()[:, -1].tolist() == [0, 3]
    with pytest.raises(ValueError, match="metric has shape"):
        usage.plot([1, 2])
