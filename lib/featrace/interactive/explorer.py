"""The widget behind :func:`featrace.explore`: one set of controls over one run, or over two side by side."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from featrace.interactive.controls import Controls, Panel, dropdown, escaped, notes_html
from featrace.interactive.dependence import Dependence
from featrace.interactive.live_figure import LiveFigure
from featrace.interactive.overview import (
    FIRST_MAP_AXIS,
    Names,
    Run,
    effect_text,
    map_colors,
    map_values,
    overview,
    pvalue_texts,
    step_axis,
    step_label,
    usage_line_values,
)
from featrace.interactive.theme import CURSOR, axis_id
from featrace.usage.result import Usage
from featrace.usage.rules import Judgement, caveats, judge, own_rule
from featrace.usage.verdicts import UNTESTABLE
from featrace.viz.usage_figures import read_curve


class RunView:
    """``beside`` holds all runs on show, whose effects share one scale. Cells go by their positions."""

    def __init__(self, run: Run, names: Names, beside: Sequence[Usage]) -> None:
        self.usage, self._beside = run.usage, beside
        self.axis = step_axis(run.usage, names.step)
        spec = overview([run], self.axis, names, show="verdict")
        spec["layout"]["uirevision"] = "kept"  # a zoom outlasts a redraw
        self.figure = LiveFigure(spec)

    def on_click(self, choose: Callable[[int, int], None]) -> None:
        """Call ``choose(step, feature)`` at a click on the map."""

        self.figure.on_click(0, lambda x, y: choose(int(np.abs(self.axis.places - x).argmin()), round(y)))

    def show(self, judgement: Judgement, show: str) -> None:
        traces = [map_values(self.usage, judgement, show, self.axis)]
        traces += usage_line_values(self.usage, judgement)
        colors = map_colors(show, len(judgement.rule.tests), self._beside)
        self.figure.redraw(traces, {"coloraxis": colors})

    def mark(self, step: int | None, feature: int | None) -> None:
        """None hides that mark."""
        x = None if step is None else float(self.axis.places[step])
        self.figure.mark = {"x": x, "y": feature, "yaxis": axis_id("yaxis", FIRST_MAP_AXIS), "color": CURSOR}


NO_INPUTS = (
    "This result holds no inputs, so there is no scatter of the feature against the prediction. A result "
    "keeps them unless it is saved with inputs=False."
)


class CellView(widgets.VBox):
    """``figure`` is None for a result without inputs. Cells go by their positions."""

    def __init__(self, usage: Usage, step_name: str) -> None:
        self.usage, self._step_name = usage, step_name
        self._dependence = Dependence(usage) if usage.has_inputs else None
        self.numbers, self.notes = widgets.HTML(), widgets.HTML(notes_html([NO_INPUTS]))
        self.figure = LiveFigure(self._dependence.figure()) if self._dependence else None
        outputs = self._dependence.output_names if self._dependence else [""]
        self.output = dropdown("output", [(name, place) for place, name in enumerate(outputs)])
        self.output.layout.display = None if len(outputs) > 1 else "none"
        parts = [self.numbers, self.output, self.figure, self.notes]
        super().__init__([part for part in parts if part is not None])

    def describe(self, step: int, feature: int, judgement: Judgement) -> None:
        cell, rule = self.usage.data.isel(step=step, feature=feature), judgement.rule
        verdict = judgement.verdicts[step, feature]
        where = f"{cell['feature'].item()} at {self._step_name} {step_label(cell['step'].item())}"
        if verdict == UNTESTABLE:
            lines = [escaped(cell["reason"].item())]
        else:
            effect = effect_text(*(cell[name].item() for name in ("effect", "effect_low", "effect_high")))
            lines = [f"{effect}, on {cell['n'].item():,} rows"]
            lines.append(", ".join(pvalue_texts(self.usage.options.tests, cell["pvalue"].values.tolist())))
            if rule.correction:
                lines.append(
                    ", ".join(pvalue_texts(rule.tests, judgement.pvalues[step, feature].tolist(), "q"))
                )
        text = "<br>".join([f"{escaped(where)}: <b>{verdict}</b>", *lines])
        self.numbers.value = f'<p style="line-height: 1.4; margin: 4px 0">{text}</p>'

    def scatter(self, step: int, feature: int, *, ranks: bool) -> None:
        if self._dependence and self.figure:
            points = self._dependence.points(step, feature, self.output.value, ranks=ranks)
            self.figure.redraw(points.traces, points.layout)
            self.notes.value = notes_html(points.notes)

    def clear(self, why: str) -> None:
        self.numbers.value = notes_html([why])
        if self.figure is not None:
            self.figure.redraw()
            self.notes.value = ""


_COLUMN = {"flex": "1 1 380px", "min_width": "0", "overflow": "hidden"}
_COLUMNS = {"flex_flow": "row wrap", "align_items": "flex-start", "grid_gap": "0 12px"}


class Pane:
    """All that is shown of one run, kept in step with the controls."""

    def __init__(self, run: Run, names: Names, controls: Controls, beside: list[Usage]) -> None:
        self.name, self.usage, self.judgement = run.name, run.usage, run.judgement
        self._controls, self._step_name = controls, names.step
        self.steps, self.features = (run.usage.data[name].values.tolist() for name in ("step", "feature"))
        self.run_view, self.cell_view = RunView(run, names, beside), CellView(run.usage, names.step)
        self.caveats = widgets.HTML()
        title = widgets.HTML(f"<b>{escaped(run.name)}</b>" if run.name != "" else "")
        self.left = [title, self.caveats, self.run_view.figure]
        self.right = [self.cell_view, widgets.HTML(self._notes())]

    def judge(self) -> None:
        rule = self._controls.rule_for(self.usage)
        if rule.tests:
            self.judgement, notes = judge(self.usage, rule), caveats(self.usage, rule)
        else:
            self.judgement = judge(self.usage, own_rule(self.usage))
            notes = ["None of this result's tests is ticked, so these are its own verdicts."]
        self.caveats.value = notes_html(notes, warning=True)
        self.draw_map()
        if None not in (cell := self._cell()):
            self.cell_view.describe(*cell, self.judgement)

    def draw_map(self) -> None:
        self.run_view.show(self.judgement, self._controls.show.value)

    def draw_cell(self) -> None:
        (step, feature), (step_name, feature_name) = self._cell(), self._controls.cell
        self.run_view.mark(step, feature)
        if feature is None:
            self.cell_view.clear(f"This run has no feature {feature_name}.")
        elif step is None:
            self.cell_view.clear(f"This run has no {self._step_name} {step_label(step_name)}.")
        else:
            self.cell_view.describe(step, feature, self.judgement)
            self.cell_view.scatter(step, feature, ranks=self._controls.scale.value)

    def _cell(self) -> tuple[Any, Any]:
        """The chosen step and feature as positions in this run, or None for one that it lacks."""
        step, feature = self._controls.cell
        return (
            self.steps.index(step) if step in self.steps else None,
            self.features.index(feature) if feature in self.features else None,
        )

    def _notes(self) -> str:
        notes = ["Each cell is judged alone, so some light up by chance. summary() allows for their number."]
        if (drawn := len(self.run_view.axis.drawn)) < len(self.steps):
            notes.append(f"The map has room for {drawn:,} of {len(self.steps):,} steps. The slider has all.")
        if not self.usage.notes:
            return notes_html(notes)
        title = f"<summary>Notes on this result ({len(self.usage.notes)})</summary>"
        return f"{notes_html(notes)}<details>{title}{notes_html(self.usage.notes)}</details>"


class Explorer(Panel):
    """``controls`` holds the widgets that choose, and ``panes`` what is shown of each run."""

    def __init__(
        self, usages: Mapping[str, Usage], metrics: Mapping[str, Any], metric_name: str, step_name: str
    ) -> None:
        runs = [
            Run(name, usage, judge(usage, own_rule(usage)), read_curve(metrics.get(name), usage))
            for name, usage in usages.items()
        ]
        self.controls = Controls(list(usages.values()), step_name)
        names = Names(step_name, metric_name)
        self.panes = [Pane(run, names, self.controls, list(usages.values())) for run in runs]
        self._choosing = False
        self._judge()
        self._draw_cell()
        self._connect()
        columns = [pane.left + pane.right for pane in self.panes]
        if len(self.panes) == 1:
            columns = [self.panes[0].left, self.panes[0].right]
        body = widgets.Box([widgets.VBox(column, layout=_COLUMN) for column in columns], layout=_COLUMNS)
        super().__init__([self.controls.box, body])

    def verdicts(self) -> pd.DataFrame:
        """A row per step and feature with its verdict under the controls, and its ``run`` if named."""
        tables = []
        for pane in self.panes:
            cells = pd.MultiIndex.from_product([pane.steps, pane.features], names=["step", "feature"])
            table = cells.to_frame(index=False).assign(verdict=pane.judgement.verdicts.ravel())
            tables.append(table if pane.name == "" else table.assign(run=pane.name))
        return pd.concat(tables, ignore_index=True)

    def _connect(self) -> None:
        for control in self.controls.of_rule:
            control.observe(self._judge, "value")
        self.controls.show.observe(self._draw_map, "value")
        outputs = [pane.cell_view.output for pane in self.panes]
        for control in (self.controls.step, self.controls.feature, self.controls.scale, *outputs):
            control.observe(self._draw_cell, "value")
        for pane in self.panes:
            pane.run_view.on_click(partial(self._choose, pane))

    def _choose(self, pane: Pane, step: int, feature: int) -> None:
        self._choosing = True  # two controls move, and the cell is drawn once
        try:
            self.controls.step.value = self.controls.steps.index(pane.steps[step])
            self.controls.feature.value = self.controls.features.index(pane.features[feature])
        finally:
            self._choosing = False
        self._draw_cell()

    def _judge(self, _change: Any = None) -> None:
        for pane in self.panes:
            pane.judge()

    def _draw_map(self, _change: Any = None) -> None:
        for pane in self.panes:
            pane.draw_map()

    def _draw_cell(self, _change: Any = None) -> None:
        if not self._choosing:
            for pane in self.panes:
                pane.draw_cell()
