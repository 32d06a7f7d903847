"""Real accuracy against a formula's value, with each point's data set and extractor on hover."""

from collections.abc import Mapping, Sequence

import pandas as pd
from plotly.graph_objects import Figure

from featrace.interactive.theme import NARROW_LEGEND, SYMBOLS, TEMPLATE, Spec, axis_id, heading, literal
from featrace.viz.style import GREY, PALETTE
from featrace_book.formula.figures import short_name

_PANEL, _ABOVE, _BELOW = 190, 40, 45  # pixels


def accuracy_figure(
    values: Mapping[str, pd.Series] | pd.DataFrame,
    table: pd.DataFrame,
    *,
    by: str = "kind",
    diagonal: bool = False,
) -> Figure:
    """A panel per entry of ``values``, coloured by the column ``by`` of the meta-dataset ``table``.

    ``diagonal`` is for values that predict the accuracy itself.
    """
    panels = dict(values.items())
    value_name = "predicted accuracy" if diagonal else "value"
    traces, titles, lines = [], [], []
    for number, (name, series) in enumerate(panels.items(), start=1):
        x, y = axis_id("x", number), axis_id("y", number)
        for trace in accuracy_traces(series, table, by, value_name):
            traces.append(trace | {"xaxis": x, "yaxis": y, "showlegend": number == 1})
        correlation = series.corr(table.loc[series.index, "accuracy"])
        titles.append(heading(f"{literal(name)}<br>r = {correlation:.3f}", x, y))
        lines += [diagonal_line(x, y)] if diagonal else []
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    layout = {
        "template": TEMPLATE,
        "annotations": titles,
        "shapes": lines,
        **_grid(len(panels), columns, value_name),
        "meta": {"narrow": _grid(len(panels), min(columns, 2), value_name) | {"legend": NARROW_LEGEND}},
    }
    return Figure({"data": traces, "layout": layout})


def accuracy_traces(values: pd.Series, table: pd.DataFrame, by: str, value_name: str) -> list[Spec]:
    """A trace for each group of the table, with those of its rows that ``values`` has."""
    traces = []
    for number, (group, members) in enumerate(table.groupby(by, sort=False)):
        rows = members[members.index.isin(values.index)]
        style = {"color": PALETTE[number % len(PALETTE)], "symbol": SYMBOLS[number % len(SYMBOLS)]}
        trace = {
            "type": "scatter",
            "mode": "markers",
            "name": literal(group),
            "legendgroup": str(number),
            "x": values[rows.index].to_numpy(float),
            "y": rows["accuracy"].to_numpy(float),
            "text": _descriptions(rows["dataset"], rows["extractor"]),
            "marker": {**style, "size": 5.5, "opacity": 0.7},
            "hovertemplate": f"%{{text}}<br>accuracy: %{{y:.3f}}<br>{value_name}: %{{x:.3g}}<extra></extra>",
        }
        traces.append(trace)
    return traces


def diagonal_line(x: str = "x", y: str = "y") -> Spec:
    ends = {"xref": x, "yref": y, "x0": 0, "y0": 0, "x1": 1, "y1": 1}
    return {**ends, "type": "line", "line": {"color": GREY, "width": 1}, "layer": "below"}


def _descriptions(datasets: Sequence[str], extractors: Sequence[str]) -> list[str]:
    return [
        f"data set: {literal(dataset.rpartition('/')[2])}<br>extractor: {literal(short_name(extractor))}"
        for dataset, extractor in zip(datasets, extractors, strict=True)
    ]


def _grid(panels: int, columns: int, value_name: str) -> Spec:
    rows, gap = -(-panels // columns), 0.04
    total, width = rows * (_ABOVE + _PANEL + _BELOW) - _BELOW, (1 - gap * (columns - 1)) / columns
    layout: Spec = {"height": total + 30 + _BELOW, "margin": {"t": 30}}
    for index in range(panels):
        (row, column), number = divmod(index, columns), index + 1
        left, top = column * (width + gap), row * (_ABOVE + _PANEL + _BELOW) + _ABOVE
        layout[axis_id("xaxis", number)] = {
            "domain": [left, min(left + width, 1)],
            "anchor": axis_id("y", number),
            "title": {"text": value_name},
            "tickangle": 0,
        }
        layout[axis_id("yaxis", number)] = {
            "domain": [max(1 - (top + _PANEL) / total, 0), 1 - top / total],
            "anchor": axis_id("x", number),
            "title": {"text": "" if column else "accuracy"},
            "showticklabels": not column,
            **({"matches": "y"} if index else {}),
        }
    return layout
