"""The overview with a slider that needs no kernel: it picks the step whose effects stand beside the map."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from featrace.base.arguments import check_choice
from featrace.interactive.overview import (
    FIRST_MAP_AXIS,
    SHOWS,
    Names,
    Run,
    StepAxis,
    overview,
    step_axis,
)
from featrace.interactive.theme import (
    CURSOR,
    NARROW_LEGEND,
    Figure,
    Spec,
    axis_id,
    literal,
    literals,
    slider_style,
)
from featrace.typing import Curve
from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT, NOT_DETECTED
from featrace.viz.style import GREY, PALETTE

_DOTS = {DEPENDENT: (PALETTE[0], "circle"), NOT_DETECTED: (GREY, "circle-open")}
_SLIDER_ROOM = 65  # pixels


def usage_figure(
    usage: Usage | Mapping[str, Usage],
    metric: Curve | Mapping[str, Curve] | None = None,
    *,
    show: Literal["tests", "verdict", "effect"] = "tests",
    curves: bool = True,
    metric_name: str = "accuracy",
    step_name: str = "step",
    feature_name: str = "feature",
) -> Figure:
    """The feature x step map with a slider for the step. A cell's effect, harm and cost show on hover.

    It shows the 40 strongest features at most. The figure holds no value of any row.

    Parameters
    ----------
    usage : Usage, or a dict of them by name
        Several results get a map each, and must have the same steps.
    metric : (steps,), or a dict of step to value, optional
        Such as the accuracy. For several results, a dict of such metrics by their names.
    show : "tests", "verdict" or "effect"
        The map's colour.
    curves : bool
        Adds the relative usage above the map.
    metric_name : str
        What the metric is called.
    step_name : str
        What a step is called, such as "epoch".
    feature_name : str
        What a feature is called, such as "input".
    """
    check_choice("show", show, SHOWS)
    metrics: Any
    usages, metrics = (usage, metric or {}) if isinstance(usage, Mapping) else ({"": usage}, {"": metric})
    if len({tuple(each.data["step"].values.tolist()) for each in usages.values()}) != 1:
        raise ValueError("usage must hold one or more results, all on the same steps.")
    runs = [Run.of(name, each, metrics.get(name)) for name, each in usages.items()]
    axis = step_axis(runs[0].usage, step_name, len(runs))
    spec = overview(runs, axis, Names(step_name, metric_name, feature_name), show=show, curves=curves)
    data, layout = spec["data"], spec["layout"]

    dots = _dot_traces(runs, axis.drawn[-1])
    moved = list(range(len(data), len(data) + len(dots)))
    reach = max(np.nan_to_num(run.usage.data["effect_high"].values).max() for run in runs) or 1.0
    layout["xaxis"]["domain"] = [0, 0.73]
    if len(axis.drawn) < len(axis.places):
        layout["xaxis"]["title"]["text"] += f" ({len(axis.drawn):,} of {len(axis.places):,} in the map)"
    layout["xaxis2"] = {
        "title": {"text": "effect"},
        "domain": [0.78, 1],
        "anchor": layout["xaxis"]["anchor"],
        "range": [-0.07 * reach, 1.05 * reach],
        "showgrid": True,
        "gridcolor": "#E5E5E5",
        "nticks": 4,
        "tickangle": 0,
    }
    layout["shapes"].insert(0, _cursor(axis.places[axis.drawn[-1]]))
    layout["height"] += _SLIDER_ROOM
    layout["meta"] = {"narrow": _narrow(layout, len(runs))}
    figure = Figure({"data": data + dots, "layout": layout})
    figure.layout.sliders = [_slider(runs, axis, step_name, moved)]
    return figure


def _cursor(place: float) -> Spec:
    """A line through all panels."""
    line = {"color": CURSOR, "width": 2}
    return {"type": "line", "x0": place, "x1": place, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def _narrow(layout: Spec, maps: int) -> Spec:
    """On a phone the map needs the room of the features' axis title, and the steps fewer labels."""
    keys = [axis_id("yaxis", FIRST_MAP_AXIS + number) for number in range(maps)]
    steps = {key: layout["xaxis"][key][::2] for key in ("tickvals", "ticktext") if key in layout["xaxis"]}
    return {
        **{key: layout[key] | {"title": {"text": ""}, "tickfont": {"size": 9}} for key in keys},
        "xaxis": layout["xaxis"] | steps | {"nticks": 4},
        "xaxis2": layout["xaxis2"] | {"nticks": 2},
        "legend": NARROW_LEGEND,
    }


def _dot_traces(runs: Sequence[Run], step: int) -> list[Spec]:
    traces = []
    for number, run in enumerate(runs):
        many = len(run.rows) > 30
        for verdict, (color, symbol) in _DOTS.items():
            values = _dots(run, step, verdict)
            bars = {"array": values["error_x.array"], "arrayminus": values["error_x.arrayminus"]}
            trace = {
                "type": "scatter",
                "mode": "markers",
                "name": verdict,
                "x": values["x"],
                "y": np.arange(len(values["x"])),
                "text": literals(run.features),
                "xaxis": "x2",
                "yaxis": axis_id("y", FIRST_MAP_AXIS + number),
                "marker": {"color": color, "symbol": symbol, "size": 4 if many else 7},
                "error_x": {**bars, "color": color, "thickness": 1, "width": 0},
                "hovertemplate": f"%{{text}}<br>effect %{{x}}<br><b>{verdict}</b><extra></extra>",
                "legendgroup": verdict,
                "showlegend": number == 0,
            }
            traces.append(trace)
    return traces


def _dots(run: Run, step: int, verdict: str) -> Spec:
    """The effects with their intervals, and None for the features with another verdict."""
    effect, low, high = (
        run.usage.data[name].values[step, run.rows] for name in ("effect", "effect_low", "effect_high")
    )
    chosen = run.judgement.verdicts[step, run.rows] == verdict
    columns = {"x": effect, "error_x.array": high - effect, "error_x.arrayminus": effect - low}
    return {
        key: np.where(chosen, values.round(3), np.array(None)).tolist() for key, values in columns.items()
    }


def _slider(runs: Sequence[Run], axis: StepAxis, step_name: str, moved: list[int]) -> Spec:
    stops = []
    for step in axis.drawn:
        dots = [_dots(run, step, verdict) for run in runs for verdict in _DOTS]
        restyle = {key: [values[key] for values in dots] for key in dots[0]}
        cursor = {"shapes[0].x0": axis.places[step], "shapes[0].x1": axis.places[step]}
        stops.append({"label": axis.labels[step], "method": "update", "args": [restyle, cursor, moved]})
    return {
        "steps": stops,
        "active": len(stops) - 1,
        **slider_style(f"Effects at {literal(step_name)} "),
    }
