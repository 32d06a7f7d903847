"""The widget behind :func:`featrace.explore`: one set of controls over one run, or over two side by side."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import ipywidgets as widgets
import pandas as pd

from featrace.interactive.cell_view import CellView
from featrace.interactive.controls import Controls
from featrace.interactive.overview import Names, Run, read_metric
from featrace.interactive.parts import Panel, escaped, notes_html
from featrace.interactive.run_view import RunView
from featrace.interactive.steps import step_label
from featrace.usage.caveats import caveats
from featrace.usage.result import Usage
from featrace.usage.rules import judge, own_rule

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
            Run(name, usage, judge(usage, own_rule(usage)), read_metric(metrics.get(name), usage))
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
