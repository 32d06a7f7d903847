"""Figures of simulated problems, false alarms and power."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from featrace.independence.registry import DEFAULT_VOTE, title_of
from featrace.viz.style import GREY, PALETTE
from featrace.viz.usage_figures import PROTOCOL_NAMES, color_of
from featrace_book.trust.methods import OWN
from featrace_book.trust.problems import Problem, null_of
from featrace_book.trust.rates import VOTE

TEST_NAMES: dict[str, str] = {test: title_of(test) for test in DEFAULT_VOTE}
PEER_NAMES = {
    "kci": "KCI",
    "rcot": "causal-learn's RCoT",
    "tigramite": "tigramite's CMIknn",
    "mlconfound": "mlconfound",
}
# The plainest null goes by the name of a shape.
NULL_NAMES = {"rising line": "two even classes"}

_COLORS = {**{test: color_of(test) for test in TEST_NAMES}, VOTE: "black"}
_PEER_COLORS = dict(zip(PEER_NAMES, (PALETTE[5], PALETTE[3], GREY, PALETTE[4]), strict=True))
_MARKERS = dict(zip([*_COLORS, "kci", "confound"], "s^vosD", strict=True))


def plot_shapes(problems: Mapping[str, Problem]) -> Figure:
    """A scatter per problem, four to a row."""
    rows = -(-len(problems) // 4)
    figure, axes = plt.subplots(rows, 4, figsize=(7.5, 0.7 + 1.6 * rows))
    for ax, (name, problem) in zip(axes.flat, problems.items(), strict=False):
        x = problem.feature + (problem.feature.dtype.kind != "f") * np.linspace(-0.3, 0.3, len(problem.label))
        for label, marker in enumerate("o^"):
            at = problem.label == label
            ax.scatter(x[at], problem.score[at], 4, marker=marker, linewidths=0, label=f"class {label}")
        ax.set(xticks=[], yticks=[], ylim=np.quantile(problem.score, [0.004, 0.996]))
        ax.set_title(name, fontsize=9.5)
    figure.supxlabel("feature", fontsize=10)
    figure.supylabel("score", fontsize=10)
    figure.legend(
        *axes.flat[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, markerscale=3
    )
    return figure


def plot_false_alarms(rates: pd.DataFrame, alpha: float) -> Figure:
    """A row per null and a panel per protocol or for the peers, from ``rates.false_alarms``."""
    scenarios = rates.index.unique("scenario")
    columns = rates.index.droplevel("scenario").unique()
    panels = {name: [c for c in columns if c[0] == protocol] for protocol, name in PROTOCOL_NAMES.items()}
    panels = {title: part for title, part in (panels | {"peers": _peers(columns)}).items() if part}
    figure, axes = plt.subplots(1, len(panels), figsize=(7.5, 7.4), sharey=True, squeeze=False)
    for ax, (title, part) in zip(axes[0], panels.items(), strict=True):
        for shift, column in zip(np.linspace(-0.3, 0.3, len(part)), part, strict=True):
            own = rates.xs(column, level=["method", "test"])
            _dots(ax, own, scenarios.get_indexer(own.index) + shift, **_look(*column))
        for row in range(0, len(scenarios), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        ax.axvline(100 * alpha, color=GREY, linestyle="--", linewidth=1)
        ax.set_xscale("function", functions=(np.cbrt, lambda root: root**3))
        wide = title == "peers"
        ax.set_xticks([0, 1, 5, 20, 100] if wide else [0, 0.1, 1, 2, 5, 20], minor=False)
        ax.xaxis.set_major_formatter("{x:g}")
        top = 100 if wide else max(5, 100 * rates.query("method in @OWN")["high"].max())
        ax.set(title=title, xlim=(-0.001, top), xlabel="false alarms (%)")
        ax.legend(loc="upper left", bbox_to_anchor=(-0.05, -0.075), handletextpad=0.3, ncols=2 - wide)
    axes[0, 0].set_yticks(range(len(scenarios)), [NULL_NAMES.get(name, name) for name in scenarios])
    axes[0, 0].set_ylim(len(scenarios) - 0.5, -0.5)
    return figure


def plot_power(rates: pd.DataFrame, nulls: pd.DataFrame, scenarios: Iterable[str], *, peers: bool) -> Figure:
    """A panel per scenario: the votes beside the ``peers``, or else beside their own tests.

    The paper's protocol is dashed. A test with too many false alarms in a scenario is pale there.
    """
    names, columns = list(scenarios), rates.index.droplevel(["scenario", "strength"]).unique()
    own = [column for column in columns if column[0] in OWN and (column[1] == VOTE or not peers)]
    shown = sorted(own + (_peers(columns) if peers else []), key=lambda column: column[1] == VOTE)
    rows = -(-len(names) // 4)
    figure, axes = plt.subplots(rows, 4, figsize=(7.5, 1.1 + 1.7 * rows), sharex=True, sharey=True)
    handles: dict[str, Line2D] = {}
    for ax, name in zip(axes.flat, names, strict=False):
        for method, test in shown:
            if (null_of(name), method, test) not in nulls.index:
                continue
            curve = rates.xs((name, method, test), level=["scenario", "method", "test"]).drop(
                0, errors="ignore"
            )
            null = nulls.loc[null_of(name), method, test]
            style = _look(method, test)
            style.update(linestyle="--" if method == "paper" else "-", markersize=3)
            label = style.pop("label") + (f", {PROTOCOL_NAMES[method].split()[0]}" if method in OWN else "")
            handles[label] = Line2D([], [], **style)
            style |= {"alpha": 0.25 if null["too_many"] else 1, "linewidth": 1.7 if test == VOTE else 1}
            ax.plot([0, *curve.index], 100 * np.r_[null["rate"], curve["rate"]], **style)
        ax.set_title(name, fontsize=9.5)
    axes.flat[0].set_ylim(-4, 104)
    figure.supxlabel("strength of the dependence", fontsize=10)
    figure.supylabel("found (%)", fontsize=10)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=-(-len(handles) // 2))
    return figure


def _peers(columns: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [column for column in columns if column[0] not in OWN]


def _look(method: str, test: str) -> dict[str, Any]:
    if method in OWN:
        return {"color": _COLORS[test], "marker": _MARKERS[test], "label": TEST_NAMES.get(test, test)}
    return {"color": _PEER_COLORS[method], "marker": _MARKERS[test], "label": PEER_NAMES[method]}


def _dots(ax: Axes, rates: Mapping[str, pd.Series], places: np.ndarray, **style: Any) -> None:
    rate, low, high = (100 * rates[name].to_numpy() for name in ("rate", "low", "high"))
    ax.errorbar(
        rate, places, xerr=[rate - low, high - rate], linestyle="", markersize=4, linewidth=1, **style
    )
