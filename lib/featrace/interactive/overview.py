"""A run at a glance: relative usage, the model's metric and the map, on one axis of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from featrace.base.extras import needing
from featrace.base.messages import shortened
from featrace.independence.registry import title_of
from featrace.interactive.prices import Prices
from featrace.interactive.theme import TEMPLATE, Spec, axis_id, heading, literal, literals
from featrace.typing import Curve, Name
from featrace.usage.result import Usage
from featrace.usage.rules import Judgement, judge, own_rule
from featrace.usage.verdicts import DEPENDENT, NOT_DETECTED
from featrace.viz.style import PALETTE
from featrace.viz.usage_figures import MOST_LABELS, color_of, effect_limit, leading, read_curve

with needing("explore", "An interactive figure"):
    from plotly.colors import sample_colorscale

MOST_CELLS = 20_000  # each has its own hover text, so this bounds a map at about 3 MB
MOST_TICKS = 6


@dataclass(frozen=True, eq=False)
class Run:
    """A result under some rule, with its metric per step if there is one.

    ``rows`` are the places of the features that its map shows.
    """

    name: str
    usage: Usage
    judgement: Judgement
    metric: np.ndarray | None
    rows: np.ndarray
    prices: Prices

    @classmethod
    def of(cls, name: str, usage: Usage, metric: Curve | None) -> "Run":
        judgement, curve = judge(usage, own_rule(usage)), read_curve(metric, usage)
        return cls(name, usage, judgement, curve, leading(usage.data), Prices(usage))

    @property
    def features(self) -> list[Name]:
        return self.usage.data["feature"].values[self.rows].tolist()


@dataclass(frozen=True, eq=False)
class StepAxis:
    """``places`` and ``labels`` have an entry per step. ``drawn`` indexes those that a map has room for."""

    places: np.ndarray
    labels: list[str]
    drawn: np.ndarray
    layout: Spec


def step_axis(usage: Usage, step_name: str, maps: int = 1) -> StepAxis:
    """Every step gets a column of one width, so that the early ones of a log schedule can be pointed at."""
    steps = usage.data["step"].values
    names = list(map(step_label, steps.tolist()))
    labels = literals(names, 40)
    gaps = np.diff(steps.astype(float)) if steps.dtype.kind in "iuf" else None
    even = gaps is not None and bool(np.allclose(gaps, gaps[:1], atol=0))
    layout: Spec = {"title": {"text": literal(step_name) + ("" if even or gaps is None else " (uneven)")}}
    if even and len(steps) > MOST_TICKS:
        places, half = steps.astype(float), (float(steps[1]) - float(steps[0])) / 2
    else:
        places, half, ticks = np.arange(len(steps), dtype=float), 0.5, spread(len(steps), MOST_TICKS)
        layout |= {
            "tickvals": ticks.tolist(),
            "ticktext": literals([names[tick] for tick in ticks], 16),
        }
    drawn = spread(len(steps), max(2, MOST_CELLS // (maps * min(usage.data.sizes["feature"], MOST_LABELS))))
    return StepAxis(places, labels, drawn, layout | {"range": [places[0] - half, places[-1] + half]})


def step_label(step: object) -> str:
    return f"{step:.10g}" if isinstance(step, float) else str(step)


def spread(count: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spread indexes below ``count``, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


SHOWS = ("verdict", "tests", "effect")


def map_trace(run: Run, show: str, axis: StepAxis, step_name: str) -> Spec:
    return {
        "type": "heatmap",
        "x": axis.places[axis.drawn],
        "coloraxis": "coloraxis",
        "hovertemplate": "%{customdata}<br><b>%{text}</b><extra></extra>",
        **map_rows(run, axis, step_name),
        **map_values(run, show, axis),
    }


def map_rows(run: Run, axis: StepAxis, step_name: str) -> Spec:
    """The part of the trace that another choice of features changes, beside :func:`map_values`."""
    return {"y": np.arange(len(run.rows)), "customdata": _descriptions(run, axis, step_name)}


def map_values(run: Run, show: str, axis: StepAxis) -> Spec:
    """The part of the trace that a rule changes. Untestable cells are gaps."""
    judgement, cells = run.judgement, np.ix_(axis.drawn, run.rows)
    if show == "effect":
        values = run.usage.data["effect"].values.round(3)
    elif show == "tests":
        values = judgement.rejections
    else:
        values = np.where(np.isnan(judgement.rejections), np.nan, judgement.verdicts == DEPENDENT)
    return {"z": with_gaps(values[cells].T), "text": judgement.verdicts[cells].T}


def scale_colors(title: str, low: float, high: float) -> Spec:
    ticks = [low, (low + high) / 2, high]
    bar = _bar(title, ticks, [f"{tick:.2g}" for tick in ticks])
    return {"colorscale": "Viridis", "cmin": low, "cmax": high, "colorbar": bar}


def map_colors(show: str, tests: int, usages: Sequence[Usage]) -> Spec:
    """The colour axis: viridis, in steps unless it shows the effect, which ``usages`` then share."""
    if show == "effect":
        return scale_colors("effect", 0, effect_limit(*(usage.data for usage in usages)))
    names = [NOT_DETECTED, DEPENDENT] if show == "verdict" else [str(count) for count in range(tests + 1)]
    colors = sample_colorscale("Viridis", len(names))
    bands = [[(index + end) / len(names), color] for index, color in enumerate(colors) for end in (0, 1)]
    bar = _bar("verdict" if show == "verdict" else "tests that reject", list(range(len(names))), names)
    return {"colorscale": bands, "cmin": -0.5, "cmax": len(names) - 0.5, "colorbar": bar}


def with_gaps(values: np.ndarray) -> np.ndarray:
    """None for what is not finite, as JSON has no NaN."""
    return np.where(np.isfinite(values), values.astype(object), np.array(None))


def effect_text(effect: float, low: float, high: float) -> str:
    return f"effect {effect:.2f} ({low:.2f} to {high:.2f})"


def pvalue_texts(tests: Sequence[str], pvalues: Sequence[float], letter: str = "p") -> list[str]:
    """The digits of a very small p-value are an approximation, so they are not shown."""
    return [
        f"{title_of(test)} {letter} {'&lt; 0.0001' if p < 1e-4 else f'= {p:.3g}'}"
        for test, p in zip(tests, pvalues, strict=True)
    ]


def _bar(title: str, places: Sequence[float], names: Sequence[str]) -> Spec:
    return {
        "title": {"text": title, "side": "top", "font": {"size": 11}},
        "tickvals": places,
        "ticktext": names,
    }


def _descriptions(run: Run, axis: StepAxis, step_name: str) -> np.ndarray:
    data = run.usage.data[["effect", "effect_low", "effect_high", "pvalue", "reason"]]
    data = data.isel(step=axis.drawn, feature=run.rows)
    effects = np.stack([data[name].values for name in ("effect", "effect_low", "effect_high")], -1).tolist()
    pvalues, reasons = data["pvalue"].values.tolist(), data["reason"].values
    names, priced = literals(run.features), run.prices.hover_lines(run.rows.tolist())
    steps = [f"{literal(step_name)} {axis.labels[index]}" for index in axis.drawn]
    texts = np.empty((len(names), len(steps)), object)
    for row, column in np.ndindex(texts.shape):
        lines = [literal(shortened(reasons[column, row], 80), 80)] if reasons[column, row] else []
        if not np.isnan(pvalues[column][row][0]):
            lines += [effect_text(*effects[column][row]), *priced[row][axis.drawn[column]]]
            lines += pvalue_texts(run.usage.options.tests, pvalues[column][row])
        texts[row, column] = "<br>".join([f"{names[row]}, {steps[column]}", *lines])
    return texts


# The y axes are numbered: relative usage, the metric, and then a map per run.
USAGE_AXIS, METRIC_AXIS, FIRST_MAP_AXIS = 1, 2, 3
_DASHES = ("solid", "dash", "dot", "dashdot")
_TOP, _BOTTOM, _COLORBAR_ROOM = 50, 45, 60  # pixels


@dataclass(frozen=True)
class Names:
    """What the axes are called."""

    step: str = "step"
    metric: str = "accuracy"
    feature: str = "feature"


def overview(runs: Sequence[Run], axis: StepAxis, names: Names, *, show: str, curves: bool = True) -> Spec:
    """A figure whose traces are a map per run, the usage curves, and the metrics. The runs share steps."""
    maps = [
        map_trace(run, show, axis, names.step) | {"yaxis": axis_id("y", FIRST_MAP_AXIS + number)}
        for number, run in enumerate(runs)
    ]
    lines = _usage_lines(runs) if curves else []
    for number, run in enumerate(runs):
        if run.metric is not None:
            style = _run_style(number, runs) | {"name": literal(names.metric), "showlegend": False}
            lines.append({**style, "y": with_gaps(run.metric), "yaxis": axis_id("y", METRIC_AXIS)})
    common = {
        "type": "scatter",
        "x": axis.places,
        "text": [f"{literal(names.step)} {label}" for label in axis.labels],
        "mode": "lines+markers" if len(axis.places) <= 15 else "lines",
        "marker": {"size": 5},
        "hovertemplate": "%{text}<br>%{fullData.name}: %{y:.3g}<extra></extra>",
    }
    layout = _layout(runs, axis, names, show, curves)
    return {"data": maps + [common | line for line in lines], "layout": layout}


def usage_line_values(usage: Usage, judgement: Judgement) -> list[Spec]:
    """For a single run's curves, which are one per test of the result and then the vote."""
    voting = judgement.rule.tests if len(judgement.rule.tests) > 1 else ()
    by_test = [
        {"y": with_gaps(judgement.shares(test)), "visible": True} if test in voting else {"visible": False}
        for test in usage.options.tests
    ]
    return [*by_test, {"y": with_gaps(judgement.shares())}]


def _usage_lines(runs: Sequence[Run]) -> list[Spec]:
    if len(runs) > 1:
        return [
            _run_style(number, runs) | {"y": with_gaps(run.judgement.shares())}
            for number, run in enumerate(runs)
        ]
    (run,) = runs
    styles: list[Spec] = [
        {"name": title_of(test), "line": {"color": color_of(test), "width": 1}}
        for test in run.usage.options.tests
    ]
    styles.append(_run_style(0, runs) | {"name": "vote"})
    values = usage_line_values(run.usage, run.judgement)
    return [style | value for style, value in zip(styles, values, strict=True)]


def _run_style(number: int, runs: Sequence[Run]) -> Spec:
    color = PALETTE[number % len(PALETTE)] if len(runs) > 1 else "black"
    line = {"color": color, "width": 1.8, "dash": _DASHES[number % len(_DASHES)]}
    return {"name": literal(runs[number].name), "line": line}


def _layout(runs: Sequence[Run], axis: StepAxis, names: Names, show: str, curves: bool) -> Spec:
    panels: list[tuple[int, int, int, Spec]] = []  # the axis's number, the gap above it, its height, itself
    if curves:
        panels.append((USAGE_AXIS, 0, 110, {"title": {"text": "relative usage"}, "range": [-0.04, 1.04]}))
    if any(run.metric is not None for run in runs):
        panels.append((METRIC_AXIS, 18, 100, {"title": {"text": literal(names.metric, 18)}, "nticks": 4}))
    titled, first_map = len(runs) > 1, len(panels)
    for number, run in enumerate(runs):
        gap = (0 if number else _COLORBAR_ROOM) + 24 * titled
        panels.append(
            (FIRST_MAP_AXIS + number, gap, max(17 * len(run.rows), 100), feature_axis(run, names.feature))
        )

    ends = list(accumulate(gap + height for _, gap, height, _ in panels))
    layout: Spec = {"template": TEMPLATE, "height": _TOP + ends[-1] + _BOTTOM, "showlegend": True}
    for (number, _, height, spec), end in zip(panels, ends, strict=True):
        domain = [1 - end / ends[-1], 1 - (end - height) / ends[-1]]
        layout[axis_id("yaxis", number)] = {**spec, "domain": domain, "anchor": "x"}
    map_axes = [axis_id("y", number) for number, *_ in panels[first_map:]]
    layout["xaxis"] = {**axis.layout, "anchor": map_axes[-1]}
    layout["shapes"] = [_untestable_background(y) for y in map_axes]
    layout["annotations"] = [
        heading(literal(run.name), "x", y) for run, y in zip(runs, map_axes, strict=True) if titled
    ]
    tests = max(len(run.judgement.rule.tests) for run in runs)
    layout["coloraxis"] = map_colors(show, tests, [run.usage for run in runs])
    above_maps = ends[first_map - 1] if first_map else 0
    layout["coloraxis"]["colorbar"] |= _colorbar_at(1 - (above_maps + 10) / ends[-1])
    return layout


def feature_axis(run: Run, name: str) -> Spec:
    shown, count = len(run.rows), run.usage.data.sizes["feature"]
    return {
        "title": {"text": literal(name) + f" ({shown} of {count:,})" * (shown < count)},
        "range": [shown - 0.5, -0.5],
        "tickvals": np.arange(shown),
        "ticktext": literals(run.features, 24),
        "showline": False,
    }


def _untestable_background(y: str) -> Spec:
    place = {"xref": "x domain", "yref": f"{y} domain", "x0": 0, "x1": 1, "y0": 0, "y1": 1}
    return {**place, "type": "rect", "fillcolor": "#CCCCCC", "line": {"width": 0}, "layer": "below"}


def _colorbar_at(y: float) -> Spec:
    """Flat, above the maps, where it takes none of a phone's width."""
    size = {"lenmode": "pixels", "len": 170, "thickness": 8, "outlinewidth": 0, "xpad": 0, "ypad": 0}
    return {**size, "orientation": "h", "x": 0, "xanchor": "left", "y": y, "yanchor": "top", "tickangle": 0}
