import io
from functools import cache, partial

import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib import pyplot as plt
from studies import small_study

import featrace as ft
from featrace.base.messages import distinct_labels
from featrace.viz import names
from featrace.viz.cost_figures import plot_cost_curves
from featrace.viz.usage_figures import plot_effects, plot_usage_map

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


LOOKALIKES = [
    *(f"original_firstorder_{name}" for name in ("Mean", "Median", "MeanAbsoluteDeviation")),
    *(f"University Hospital {city}, Department of Dermatology" for city in ("Basel", "Bern", "Bonn")),
    *(f"runs/resnet/checkpoint-{step}/weights/model.safetensors" for step in (100, 1000, 1100)),
    *("a b", "a  b", 1, "1", "short"),
]


@pytest.mark.parametrize("longest", [16, 24, 40])
def test_names_that_differ_get_labels_that_differ(longest):
    labels = distinct_labels(LOOKALIKES, longest)
    assert len(set(labels)) == len(LOOKALIKES) and max(map(len, labels)) <= longest + 4
    assert labels[0].endswith("Mean") and labels[1].endswith("Median") and labels[-1] == "short"
    assert "Bern" in labels[4] and "1100" in labels[8]


@pytest.fixture
def fonts(monkeypatch):
    """Only matplotlib's STIX is installed. It has a Japanese letter that the default font lacks."""
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [font_manager.findfont("STIXGeneral")])
    for cached in (names._font_with, names._installed_fonts):
        monkeypatch.setattr(names, cached.__name__, cache(cached.__wrapped__))


@pytest.mark.filterwarnings("error:Glyph")
def test_no_letter_is_drawn_as_a_box(fonts):
    with pytest.warns(UserWarning, match="install Noto Sans CJK") as said:
        usage = ft.feature_usage(
            FEATURES.set_axis(["の", "年", "性"], axis=1), PREDICTIONS, LABELS, steps=list("aのbc")
        )
        for figure in (usage.reliance().plot(), plot_effects(usage).figure, drawn := usage.plot()):
            figure.savefig(io.BytesIO())
    assert [label.get_text() for label in drawn.axes[1].get_yticklabels()] == ["の", "[5E74]", "[6027]"]
    assert not [warning for warning in said if "Glyph" in str(warning.message)]


def test_a_map_of_many_features_leads_with_the_strongest():
    x = np.random.default_rng(0).normal(size=(200, 300))
    usage = ft.feature_usage(x, x[:, 250] + 0.7 * x[:, 7], LABELS, tests="rcot")
    ax = plot_usage_map(usage, show="effect")
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert (labels[:2], len(labels), ax.get_ylabel()) == (
        ["250", "7"],
        40,
        "the 40 strongest of 300 features",
    )
    assert ax.collections[0].norm.vmax - 0.1 < usage.data["effect"].max() <= ax.collections[0].norm.vmax < 1


@pytest.mark.parametrize("own_axes", [False, True])
def test_a_saved_figure_keeps_its_legend(own_axes):
    usage = ft.feature_usage(FEATURES.add_prefix("a rather long name for "), PREDICTIONS, LABELS)
    for draw in (partial(plot_effects, usage), partial(plot_cost_curves, usage.reliance().to_frame())):
        ax = draw(ax=plt.subplots(layout="none")[1] if own_axes else None)
        ax.figure.savefig(io.BytesIO())
        assert all(
            ax.figure.bbox.contains(*corner) for corner in ax.get_legend().get_window_extent().corners()
        )
