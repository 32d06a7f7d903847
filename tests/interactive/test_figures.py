import base64
import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
from studies import small_study

import featrace as ft
from featrace.interactive import overview
from featrace.interactive.strength_slider import strength_figure
from featrace.interactive.theme import PLOTLY_TYPE, bundle
from featrace.interactive.usage_slider import usage_figure
from featrace_book.formula.scatter import accuracy_figure
from featrace_book.runner.offline import inline_plotly

FEATURES, PREDICTIONS, LABELS = small_study()


@pytest.fixture(scope="module")
def usage():
    return ft.feature_usage(FEATURES.assign(flat=0), PREDICTIONS, LABELS, steps=[0, 1, 10, 100])


def test_a_cell_says_its_own_numbers(usage):
    heatmap = usage_figure(usage, step_name="epoch").data[0]
    cell = usage.to_frame().query("step == 10 and feature == 'noise'").iloc[0]
    price = usage.reliance().to_frame().query("step == 10 and feature == 'noise'").iloc[0]
    assert heatmap.customdata[1, 2].split("<br>") == [
        "noise, epoch 10",
        f"effect {cell.effect:.2f} ({cell.effect_low:.2f} to {cell.effect_high:.2f})",
        f"harm {price.harm:z.2f} ({price.harm_low:z.2f} to {price.harm_high:z.2f})",
        f"cost {price.cost:z.2f} ({price.cost_low:z.2f} to {price.cost_high:z.2f})",
        f"cHSIC p = {cell.p_chsic:.3g}",
        f"RCoT p = {cell.p_rcot:.3g}",
        f"CMIknn p = {cell.p_cmiknn:.3g}",
    ]
    assert "RCoT p &lt; 0.0001" in heatmap.customdata[0, 3]
    assert heatmap.z[:, 3].tolist() == [3, 0, 0, None]
    assert (heatmap.text[3, 0], heatmap.customdata[3, 0]) == (
        "untestable",
        "flat, epoch 0<br>the feature is constant",
    )


def test_each_stop_of_the_slider_holds_its_steps_effects(usage):
    figure = usage_figure({"a": usage, "b": usage})
    assert [stop.label for stop in figure.layout.sliders[0].steps] == ["0", "1", "10", "100"]
    for place, stop in enumerate(figure.layout.sliders[0].steps):
        restyle, cursor, traces = stop.args
        cells = usage.data.isel(step=place)
        assert cursor["shapes[0].x0"] == figure.data[0].x[place] and len(traces) == 4
        for trace, x in zip(traces, restyle["x"], strict=True):
            expected = cells["effect"].where(cells["verdict"] == figure.data[trace].name)
            np.testing.assert_allclose(np.array(x, float), expected, atol=5e-4)


def test_a_large_map_is_thinned_and_says_so(usage, monkeypatch):
    monkeypatch.setattr(overview, "MOST_CELLS", 8)
    figure = usage_figure(usage)
    assert [stop.label for stop in figure.layout.sliders[0].steps] == ["0", "100"]
    assert figure.data[0].z.shape == (4, 2) and "2 of 4" in figure.layout.xaxis.title.text


def test_a_figure_holds_nothing_of_any_row(usage):
    but_for_prices = re.sub(r'\\u003cbr\\u003e(harm|cost) [^\\"]*', "", usage_figure(usage).to_json())
    assert but_for_prices == usage_figure(usage.without_inputs()).to_json()


def test_runs_on_other_steps_are_refused(usage):
    with pytest.raises(ValueError, match="same steps"):
        usage_figure({"a": usage, "b": ft.Usage(usage.data.isel(step=[0]))})


def test_a_dot_names_its_data_set_and_extractor():
    table = pd.DataFrame(
        {
            "dataset": ["x/a", "b", "<c>"],
            "extractor": "timm:net",
            "kind": list("pup"),
            "accuracy": [0.1, 0.2, 0.3],
        }
    )
    dots = accuracy_figure({"formula": pd.Series([5.0, 7.0], [2, 1])}, table).data[0]
    assert (list(dots.x), list(dots.y), dots.text) == ([5], [0.3], ("data set: &lt;c&gt;<br>extractor: net",))


def test_both_forms_hold_the_figure_and_no_name_can_end_the_script(usage):
    figure = usage_figure(usage).update_layout(title="</script><!--")
    shown = bundle(figure, alt='A "map".', caption="a < b")
    page = shown["text/html"]
    packed = base64.b64decode(re.search(r'text/plain">(.*?)</script>', page)[1])
    assert json.loads(gzip.decompress(packed)) == shown[PLOTLY_TYPE]
    assert shown[PLOTLY_TYPE]["config"]["showSendToCloud"] is False
    assert 'aria-label="A &quot;map&quot;."' in page and "a &lt; b" in page
    assert len(inline_plotly(page)) > 1e6 > len(page) and inline_plotly("<p>No figure.</p>") == ""
    with pytest.raises(ValueError, match="alt text"):
        bundle(figure, alt=" ", caption="a")


def test_each_strength_has_its_own_costs():
    runs = {s: ft.reliance(FEATURES, PREDICTIONS[step], LABELS) for s, step in {1: 0, 0: 3, 0.1: 2}.items()}
    figure, order = strength_figure(runs), runs[0].summary()["feature"]
    assert [stop.label for stop in figure.layout.sliders[0].steps] == ["0", "0.1", "1"]
    for stop, strength in zip(figure.layout.sliders[0].steps, sorted(runs), strict=True):
        costs = runs[strength].summary().set_index("feature")["cost"][order]
        np.testing.assert_allclose(stop.args[0]["x"][0], costs, atol=1e-4)
    assert list(figure.data[1].y) == [runs[s].to_frame()["score"][0] for s in sorted(runs)]
    with pytest.raises(ValueError, match="same features"):
        strength_figure({**runs, 2: ft.reliance(FEATURES[["used"]], PREDICTIONS[0], LABELS)})
