"""The feature x step map as a trace: its colours, and what each cell says under the pointer."""

from collections.abc import Sequence

import numpy as np
from plotly.colors import sample_colorscale

from featrace.interactive.steps import StepAxis
from featrace.interactive.theme import Spec, literal
from featrace.usage.result import Usage
from featrace.usage.rules import Judgement
from featrace.usage.verdicts import DEPENDENT, NOT_DETECTED
from featrace.viz.usage_figures import TEST_NAMES

SHOWS = ("verdict", "tests", "effect")


def map_trace(usage: Usage, judgement: Judgement, show: str, axis: StepAxis, step_name: str) -> Spec:
    return {
        "type": "heatmap",
        "x": axis.places[axis.drawn],
        "y": np.arange(usage.data.sizes["feature"]),
        "coloraxis": "coloraxis",
        "customdata": _descriptions(usage, axis, step_name),
        "hovertemplate": "%{customdata}<br><b>%{text}</b><extra></extra>",
        **map_values(usage, judgement, show, axis),
    }


def map_values(usage: Usage, judgement: Judgement, show: str, axis: StepAxis) -> Spec:
    """The part of the trace that a rule changes. Untestable cells are gaps."""
    if show == "effect":
        values = usage.data["effect"].values.round(3)
    elif show == "tests":
        values = judgement.rejections
    else:
        values = np.where(np.isnan(judgement.rejections), np.nan, judgement.verdicts == DEPENDENT)
    return {"z": with_gaps(values[axis.drawn].T), "text": judgement.verdicts[axis.drawn].T}


def map_colors(show: str, tests: int, usages: Sequence[Usage]) -> Spec:
    """The colour axis: viridis, in steps unless it shows the effect, which ``usages`` then share."""
    if show == "effect":
        top = (
            max(np.ceil(10 * np.nan_to_num(usage.data["effect"].values).max()) / 10 for usage in usages) or 1
        )
        ticks = [0, top / 2, top]
        bar = _bar("effect", ticks, [f"{tick:g}" for tick in ticks])
        return {"colorscale": "Viridis", "cmin": 0, "cmax": top, "colorbar": bar}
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
        f"{TEST_NAMES[test]} {letter} {'&lt; 0.0001' if p < 1e-4 else f'= {p:.3g}'}"
        for test, p in zip(tests, pvalues, strict=True)
    ]


def _bar(title: str, places: Sequence[float], names: Sequence[str]) -> Spec:
    return {
        "title": {"text": title, "side": "top", "font": {"size": 11}},
        "tickvals": places,
        "ticktext": names,
    }


def _descriptions(usage: Usage, axis: StepAxis, step_name: str) -> np.ndarray:
    data = usage.data[["effect", "effect_low", "effect_high", "pvalue", "reason"]].isel(step=axis.drawn)
    effects = np.stack([data[name].values for name in ("effect", "effect_low", "effect_high")], -1).tolist()
    pvalues, reasons = data["pvalue"].values.tolist(), data["reason"].values
    names = [literal(name) for name in data["feature"].values.tolist()]
    steps = [f"{literal(step_name)} {axis.labels[index]}" for index in axis.drawn]
    texts = np.empty((len(names), len(steps)), object)
    for row, column in np.ndindex(texts.shape):
        if np.isnan(pvalues[column][row][0]):
            lines = [literal(reasons[column, row], 80)]
        else:
            lines = [effect_text(*effects[column][row])]
            lines += pvalue_texts(usage.options.tests, pvalues[column][row])
        texts[row, column] = "<br>".join([f"{names[row]}, {steps[column]}", *lines])
    return texts
