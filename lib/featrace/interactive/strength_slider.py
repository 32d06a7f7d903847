"""What steering does as it gets stronger, under a slider that needs no kernel."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from featrace.base.messages import nearest
from featrace.costs.metrics import TITLES
from featrace.costs.result import Reliance
from featrace.interactive.overview import with_gaps
from featrace.interactive.theme import CURSOR, TEMPLATE, Figure, Spec, literal, literals, slider_style
from featrace.typing import Name
from featrace.viz.cost_figures import MOST_RANKED
from featrace.viz.style import PALETTE


def strength_figure(runs: Mapping[float, Reliance], feature: Name | None = None) -> Figure:
    """The metric against the steering strength, below each feature's cost at the slider's strength.

    Parameters
    ----------
    runs : dict of strength to Reliance
        Each on the same features and metric, with 0 for plain training. Their last steps are shown.
    feature : name, optional
        The one that was steered away from. The default is the most harmful at the least strength.
    """
    tables = {s: runs[s].summary(full=True).set_index("feature") for s in sorted(runs)}
    if len({(runs[s].metric, frozenset(table.index)) for s, table in tables.items()}) != 1:
        raise ValueError("runs must hold one or more results, all with the same features and metric.")
    names = next(iter(tables.values())).index
    if (feature := names[0] if feature is None else feature) not in names:
        raise ValueError(f"{feature!r} is no feature of the runs. {nearest(feature, names)}")
    shown = [table.loc[names[:MOST_RANKED]] for table in tables.values()]
    title, labels = TITLES[next(iter(runs.values())).metric], [f"{strength:g}" for strength in tables]
    dots = {
        "type": "scatter",
        "mode": "markers",
        "showlegend": False,
        "marker": {"size": 8, "color": "black"},
    }
    first = _costs(shown[0])
    bars = {"array": first["error_x.array"], "arrayminus": first["error_x.arrayminus"], "width": 0}
    data = [dots | {"x": first["x"], "error_x": bars, "hovertemplate": "cost %{x:.3f}<extra></extra>"}]
    data[0]["y"] = list(range(len(shown[0])))
    curves = {"score": "as it is", "score_without": f"if {literal(feature, 20)} were unrelated to the label"}
    for (column, name), color in zip(curves.items(), PALETTE, strict=False):
        values = with_gaps(np.array([table.loc[feature, column] for table in tables.values()], float))
        line = {"type": "scatter", "name": name, "line": {"color": color}, "xaxis": "x2", "yaxis": "y2"}
        data.append(line | {"y": values, "hovertemplate": "%{y:.3f}<extra></extra>"})
    stops = [
        {
            "label": label,
            "method": "update",
            "args": [
                {k: [v] for k, v in _costs(table).items()},
                {"shapes[0].x0": at, "shapes[0].x1": at},
                [0],
            ],
        }
        for at, (label, table) in enumerate(zip(labels, shown, strict=True))
    ]
    figure = Figure({"data": data, "layout": _layout(shown, title, labels)})
    figure.layout.sliders = [{"steps": stops, **slider_style("Costs at strength ")}]
    return figure


def _costs(table: pd.DataFrame) -> Spec:
    cost, low, high = (table[name].to_numpy(float) for name in ("cost", "cost_low", "cost_high"))
    columns = {"x": cost, "error_x.array": high - cost, "error_x.arrayminus": cost - low}
    return {key: with_gaps(values.round(4)).tolist() for key, values in columns.items()}


def _layout(shown: list[pd.DataFrame], title: str, labels: list[str]) -> Spec:
    ends = pd.concat(shown).dropna(subset="cost")[["cost_low", "cost_high"]].to_numpy(float)
    ends, rows = np.r_[0, ends[np.isfinite(ends)]], len(shown[0])
    room, upper, lower = 0.05 * np.ptp(ends) + 1e-3, 20 + 22 * rows, 150
    whole = upper + 90 + lower
    cursor = {"type": "line", "xref": "x2", "yref": "y2 domain", "x0": 0, "x1": 0, "y0": 0, "y1": 1}
    return {
        "template": TEMPLATE,
        "height": whole + 140,
        "margin": {"t": 25},
        "legend": {"y": lower / whole},
        "shapes": [cursor | {"line": {"color": CURSOR, "width": 2}}],
        "xaxis": {
            "title": {"text": f"cost in {title}"},
            "range": [ends.min() - room, ends.max() + room],
            "zeroline": True,
            "zerolinecolor": "#BBBBBB",
        },
        "yaxis": {
            "domain": [1 - upper / whole, 1],
            "range": [rows - 0.5, -0.5],
            "tickvals": list(range(rows)),
            "ticktext": literals(shown[0].index, 24),
        },
        "xaxis2": {
            "title": {"text": "strength"},
            "anchor": "y2",
            "tickvals": list(range(len(labels))),
            "ticktext": labels,
        },
        "yaxis2": {"title": {"text": title}, "domain": [0, lower / whole], "anchor": "x2"},
    }
