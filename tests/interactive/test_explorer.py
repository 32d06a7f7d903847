import json

import numpy as np
import pandas as pd
import pytest
from ipywidgets import Widget
from scipy.special import softmax
from studies import small_study

import featrace as ft
from featrace.independence.grid import Grid
from featrace.interactive.dependence import MOST_POINTS

FEATURES, PREDICTIONS, LABELS = small_study()
RNG = np.random.default_rng(0)
MARKUP = '<img src=x onerror="alert(1)"> $a$ %{z}'
THREE_CLASSES = RNG.normal(size=(2, 200, 3)), np.arange(200) % 3
MISSING = FEATURES.assign(used=FEATURES["used"].mask(FEATURES.index < 30), never=np.nan)


@pytest.fixture(autouse=True)
def close_widgets():
    yield
    Widget.close_all()


@pytest.fixture(scope="module")
def usage():
    return analyse()


def analyse(features=FEATURES, predictions=PREDICTIONS, labels=LABELS, **options):
    return ft.feature_usage(features, predictions, labels, **options)


def scatter(explorer, pane=0):
    return {trace.name: trace for trace in explorer.panes[pane].cell_view.figure.to_figure().data}


def drawn_map(explorer, pane=0):
    return np.array(explorer.panes[pane].run_view.figure.to_figure().data[0].z, float)


def click(explorer, x, y, pane=0):
    explorer.panes[pane].run_view.figure._handle_custom_msg({"trace": 0, "x": x, "y": y}, [])


ODD_RESULTS = {
    "plain": analyse,
    "one cell": lambda: analyse(FEATURES[["used"]], PREDICTIONS[-1]),
    "text steps": lambda: analyse(steps=["start", MARKUP, "2", "end"]),
    "uneven steps": lambda: analyse(steps=[-1, 0.25, 10, 1e6]),
    "numbered features": lambda: analyse(FEATURES.set_axis([7, 0, 3], axis=1)),
    "odd names": lambda: analyse(FEATURES.set_axis([MARKUP, "", "long " * 99], axis=1)),
    "missing values": lambda: analyse(MISSING),
    "regression": lambda: analyse(labels=RNG.normal(size=200)),
    "given and groups": lambda: analyse(given=["noise"], groups=np.arange(200) // 2),
    "several outputs": lambda: analyse(FEATURES, *THREE_CLASSES, output="all"),
    "many labels": lambda: analyse(FEATURES, THREE_CLASSES[0], RNG.random((200, 3)) < 0.5, task="multilabel"),
    "two tests, corrected": lambda: analyse(tests=["cmiknn", "rcot"], correction="fdr", alpha=0.03),
    "paper's protocol": lambda: analyse(protocol="paper"),
    "nothing testable": lambda: analyse(predictions=np.zeros((2, 200))),
    "certain predictions": lambda: analyse(predictions=softmax(1e3 * RNG.normal(size=(200, 2)), axis=1)),
    "no inputs": lambda: analyse().without_inputs(),
}


@pytest.mark.parametrize("make", ODD_RESULTS.values(), ids=ODD_RESULTS)
def test_any_result_opens_with_its_own_verdicts_and_every_control_moves(make, monkeypatch):
    result = make()
    monkeypatch.delattr(Grid, "evaluate")  # from here on, no test can run
    # A browser drops a message with a NaN in it.
    monkeypatch.setattr(
        Widget, "_send", lambda _, message, buffers=None: json.dumps(message, allow_nan=False)
    )
    explorer = ft.explore(result, np.r_[np.nan, np.ones(result.data.sizes["step"] - 1)])
    controls, own = explorer.controls, result.to_frame()[["step", "feature", "verdict"]]
    assert explorer.verdicts().values.tolist() == own.values.tolist()
    codes = own["verdict"].map({"dependent": 1, "not detected": 0}).to_numpy(float)
    np.testing.assert_array_equal(drawn_map(explorer).T.ravel(), codes)

    for control in (controls.show, controls.vote, controls.correction, controls.scale, controls.order):
        control.index = len(control.options) - 1 - control.index
    for feature in range(len(controls.features)):
        controls.feature.value, controls.step.value = feature, feature
        (pane,) = explorer.panes
        assert (
            f"<b>{pane.judgement.verdicts[controls.step.value, feature]}</b>" in pane.cell_view.numbers.value
        )
        assert "<img" not in pane.cell_view.numbers.value + controls.step_readout.value
    assert "<img" not in str(pane.run_view.figure.to_figure().to_dict())


def test_the_controls_give_the_verdicts_of_a_new_analysis():
    features = {f"f{i}": RNG.normal(size=200) + 0.03 * i * PREDICTIONS[-1] for i in range(15)}
    explorer = ft.explore(analyse(features))
    before = explorer.verdicts()["verdict"].tolist()
    explorer.controls.alpha.value, explorer.controls.correction.value = 0.1, "fdr"
    explorer.controls.tests["chsic"].value = False
    again = analyse(features, alpha=0.1, correction="fdr", tests=["rcot", "cmiknn"])
    assert explorer.verdicts()["verdict"].tolist() == again.to_frame()["verdict"].tolist() != before
    lines = {trace.name: trace for trace in explorer.panes[0].run_view.figure.to_figure().data}
    np.testing.assert_array_equal(lines["vote"].y, again.relative_usage)
    np.testing.assert_array_equal(lines["RCoT"].y, again.usage_by_test["rcot"])
    assert not lines["cHSIC"].visible


def test_a_risky_rule_is_called_so(usage):
    explorer = ft.explore(usage)
    assert not explorer.panes[0].caveats.value
    explorer.controls.vote.value = "any"
    assert "up to 0.03" in explorer.panes[0].caveats.value
    for box in explorer.controls.tests.values():
        box.value = False
    assert "its own verdicts" in explorer.panes[0].caveats.value


def test_the_map_shows_the_effect_and_the_metric_is_drawn(usage):
    explorer = ft.explore(usage, {0: 0.5, 3: 0.9}, metric_name="AUC")
    explorer.controls.show.value = "effect"
    np.testing.assert_allclose(drawn_map(explorer).T, usage.data["effect"], atol=5e-4)
    metric = explorer.panes[0].run_view.figure.to_figure().data[-1]
    assert (metric.name, list(metric.y)) == ("AUC", [0.5, None, None, 0.9])


def test_a_click_chooses_the_cell_whose_rows_are_drawn():
    explorer = ft.explore(analyse(steps=[0, 1, 10, 100]))
    click(explorer, 2, 1)
    assert explorer.controls.cell == (10, "noise")
    assert explorer.panes[0].run_view.figure.mark.items() >= {"x": 2, "y": 1}.items()
    dogs, rows = scatter(explorer)["dog"], LABELS == "dog"
    assert set(zip(dogs.x, dogs.y, strict=True)) == set(
        zip(FEATURES["noise"][rows], PREDICTIONS[2, rows], strict=True)
    )
    explorer.controls.scale.value = True
    np.testing.assert_allclose(np.sort(scatter(explorer)["dog"].y), (np.arange(100) + 0.5) / 100)


def test_categories_are_named_on_the_axis(usage):
    explorer = ft.explore(usage)
    explorer.controls.feature.label = "site"
    axis, cats = explorer.panes[0].cell_view.figure.to_figure().layout.xaxis, scatter(explorer)["cat"]
    drawn = pd.Series(np.array(axis.ticktext)[np.round(cats.x).astype(int)])
    assert drawn.value_counts().to_dict() == FEATURES["site"][LABELS == "cat"].value_counts().to_dict()


def test_each_output_has_its_scatter():
    result = analyse(FEATURES, *THREE_CLASSES, output=[2, 0])
    explorer = ft.explore(result)
    explorer.panes[0].cell_view.output.label = "0"
    assert set(scatter(explorer)["1"].y) == set(result.data["prediction"].values[-1, 1::3, 1])


def test_rows_that_are_left_out_are_counted():
    explorer = ft.explore(analyse(MISSING, given=["noise"]))
    assert "missing in 30 rows" in (notes := explorer.panes[0].cell_view.notes.value) and "noise" in notes
    explorer = ft.explore(analyse(groups=np.arange(200) // 2, protocol="paper"))
    assert "100 of 200 rows" in explorer.panes[0].cell_view.notes.value
    assert sum(len(trace.x) for trace in scatter(explorer).values()) == 100


def test_many_rows_and_classes_are_sampled_and_it_says_so():
    x = RNG.normal(size=20_000)
    explorer = ft.explore(
        analyse({"x": x}, x + RNG.normal(size=len(x)), np.arange(len(x)) % 1000, tests="rcot")
    )
    drawn = sum(len(trace.x) for trace in scatter(explorer).values())
    assert 0 < drawn <= MOST_POINTS and "994 more" in scatter(explorer)
    assert f"sample of {drawn:,} of 20,000 rows" in explorer.panes[0].cell_view.notes.value


def test_a_saved_result_without_inputs_has_a_note_for_a_scatter(usage, tmp_path):
    usage.save(tmp_path / "usage.nc", inputs=False)
    view = ft.explore(str(tmp_path / "usage.nc")).panes[0].cell_view
    assert view.figure is None and "holds no inputs" in view.notes.value


def test_two_runs_may_differ_in_steps_features_and_tests(usage):
    other = analyse(FEATURES[["site", "used"]], PREDICTIONS[2:], steps=[3, 9], tests="rcot")
    explorer = ft.explore({"a": usage, "b": other}, {"b": [0.1, 0.2]})
    assert explorer.verdicts().query("run == 'b'")["verdict"].tolist() == other.to_frame()["verdict"].tolist()
    click(explorer, 1, 1, pane=1)
    assert explorer.controls.cell == (9, "used")
    assert "step 3" in explorer.panes[0].cell_view.numbers.value  # the shorter run stays at its end
    assert set(scatter(explorer, 0)["cat"].y) == set(scatter(explorer, 1)["cat"].y)
    click(explorer, 0, 0)
    assert "no step 0" in explorer.panes[1].cell_view.numbers.value and scatter(explorer, 1)["cat"].x is None


def test_a_cell_shows_its_harm_and_cost_with_their_caveat_and_the_metric_is_drawn_unasked(usage):
    (pane,), costs = ft.explore(usage).panes, usage.reliance().to_frame().query("feature == 'used'")
    heatmap, *_, metric = pane.run_view.figure.to_figure().data
    last = costs.iloc[-1]
    assert f"harm {last['harm']:.2f} (" in str(heatmap) and f"cost {last['cost']:.2f} (" in str(heatmap)
    assert "no forecast" in "".join(getattr(widget, "value", "") for widget in pane.left + pane.right)
    assert metric.name == "accuracy" and list(metric.y) == pytest.approx(list(costs["score"]), abs=1e-3)


def test_a_failure_shows_in_the_widget_until_the_next_success(usage, monkeypatch):
    explorer = ft.explore(usage)
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(explorer.panes[0], "draw_cell", lambda: 1 / 0)
        explorer.controls.feature.label = "noise"
    assert "ZeroDivisionError" in explorer.status.value
    explorer.controls.feature.label = "site"
    assert not explorer.status.value


def test_long_names_that_part_in_several_places_do_not_become_numbers():
    names = [
        f"wavelet-{band}_gray_level_cooccurrence_matrix_{what}_of_the_region_of_interest_{side}_after_resampling"
        for band in ("HHH", "LLL")
        for what in ("contrast", "entropy")
        for side in ("left", "right")
    ]
    rows = rows_of(ft.explore(analyse(pd.DataFrame(RNG.normal(size=(200, 8)), columns=names), tests="rcot")))
    assert len(set(rows)) == 8 and not any(row.endswith(")") for row in rows)


def test_no_row_lands_in_the_notebook_file(usage):
    assert len(ft.explore(usage)._repr_mimebundle_()["text/plain"]) < 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda usage: ft.explore(usage, [1, 2]), "there are 4 steps"),
        (lambda usage: ft.explore(usage, "accuracy"), "a number per step"),
        (lambda usage: ft.explore(usage, {"x": 1}), "none of its keys is a step"),
        (lambda usage: ft.explore(usage.to_frame()), "not DataFrame"),
        (lambda usage: ft.explore(dict.fromkeys("abc", usage)), "one or two runs"),
        (lambda usage: ft.explore({"a": usage}, [1, 2, 3, 4]), "by their names"),
        (lambda usage: ft.explore("nowhere.nc"), "no result or tracker folder"),
    ],
)
def test_bad_input_is_named(usage, call, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        call(usage)


def rows_of(explorer, pane=0):
    return list(explorer.panes[pane].run_view.figure.to_figure().layout.yaxis3.ticktext)


def test_many_features_are_searched_and_sorted_and_a_click_hits_its_row():
    features = pd.DataFrame(RNG.normal(size=(200, 60))).add_prefix("original_firstorder_texture_")
    features["flag"] = (LABELS == "dog") ^ (np.arange(200) % 7 == 0)
    logits = 3 * features.iloc[:, 55] + 4 * features["flag"] - 2
    explorer = ft.explore(result := analyse(features, logits, tests="rcot"))
    assert len(set(rows_of(explorer))) == 40 and rows_of(explorer)[0].endswith("_55")
    explorer.controls.order.value = explorer.controls.show.value = "harm"
    priced = result.reliance().summary()
    assert rows_of(explorer)[1] == "flag" == priced["feature"][1]
    np.testing.assert_allclose(drawn_map(explorer)[:, 0], priced["harm"][:40], atol=1e-4)
    click(explorer, 0, 0)
    assert (
        f"a harm of {priced['harm'][0]:.2f}, {priced['harm_low'][0]:.2f}"
        in explorer.panes[0].cell_view.numbers.value
    )
    explorer.controls.order.value = "cost"
    assert rows_of(explorer)[0] == "flag"
    explorer.controls.order.value, explorer.controls.search.value = "as given", "TEXTURE_5"
    assert len(rows_of(explorer)) == len(explorer.controls.feature.options) == 11
    click(explorer, 0, 3)
    assert explorer.controls.cell[1].endswith("_52") and explorer.panes[0].run_view.figure.mark["y"] == 3
    explorer.controls.search.value = "absent"
    assert "No feature" in explorer.status.value and len(rows_of(explorer)) == 11


def test_two_runs_share_their_scales_and_keep_their_metrics_names(usage):
    runs, metrics = {"a": usage, "b": analyse(predictions=5 * PREDICTIONS)}, {"a": [0.6] * 4, "b": [0.95] * 4}
    explorer = ft.explore(runs, metrics, metric_name={"a": "AUC", "b": "F1"})
    a, b = (pane.run_view.figure.to_figure().layout.yaxis2 for pane in explorer.panes)
    assert (a.title.text, b.title.text) == ("AUC", "F1") and a.range == b.range
    assert a.range[0] < 0.6 and a.range[1] > 0.95
    a, b = (pane.cell_view.figure.to_figure().layout.yaxis.range for pane in explorer.panes)
    assert a == b and a[1] > 5 * PREDICTIONS[-1].max()


def test_a_flag_is_spread_into_a_strip_for_each_class():
    drawn = scatter(ft.explore(analyse({"flag": FEATURES["used"] > 0})))
    cats, dogs = (np.array(drawn[name].x) - np.round(drawn[name].x) for name in ("cat", "dog"))
    assert cats.max() < 0 < dogs.min() and len(set(cats)) == 100


def test_a_regression_shows_what_the_label_leaves():
    label, own = RNG.normal(size=(2, 200))
    for weight, low, high in [(0, 0, 0.3), (1, 0.8, 1)]:
        predictions = 20 * label + weight * own + 0.3 * RNG.normal(size=200)
        dots = scatter(ft.explore(analyse({"x": 10 * label + own}, predictions, label)))["rows"]
        assert low <= abs(np.corrcoef(dots.x, dots.y)[0, 1]) <= high


def test_of_many_labels_the_chosen_one_colours_the_rows():
    labels = pd.DataFrame(RNG.random((200, 3)) < [0.2, 0.5, 0.7], columns=["mass", "fluid", "nodule"])
    explorer = ft.explore(analyse(FEATURES, THREE_CLASSES[0], labels, task="multilabel"))
    explorer.panes[0].cell_view.output.label = "nodule"
    assert set(scatter(explorer)["present"].y) == set(THREE_CLASSES[0][-1, labels["nodule"], 2])


def test_the_examples_are_the_rows_at_the_features_ends(usage):
    texts = [f"{MARKUP} row {row}." for row in range(200)]
    high, low = ft.explore(usage, examples=texts).panes[0].cell_view.examples.value.split("Lowest")
    assert f"row {FEATURES['used'].argmax()}." in high and f"row {FEATURES['used'].argmin()}." in low
    assert "<img" not in high
    explorer = ft.explore(usage, examples=RNG.random((200, 8, 8)))
    explorer.controls.feature.label = "site"
    assert explorer.panes[0].cell_view.examples.value.count("<img") == 12
    with pytest.raises(ValueError, match="examples has 3 rows, but the result has 200"):
        ft.explore(usage, examples=texts[:3])


def test_a_figure_that_loads_late_is_sent_its_state_again(usage, monkeypatch):
    figure, sent = ft.explore(usage).panes[0].cell_view.figure, []
    monkeypatch.setattr(figure, "_send", lambda message, buffers=None: sent.append(message))
    figure._handle_custom_msg({"ready": True}, [])
    assert len(json.loads(sent[0]["state"]["values"])["traces"]) == 2
