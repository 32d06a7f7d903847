"""All that the explorer shows of one run: its map, and the chosen cell's numbers, scatter and examples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ipywidgets as widgets
import numpy as np

from featrace.base.messages import distinct_labels
from featrace.interactive.controls import Controls, dropdown, escaped, notes_html
from featrace.interactive.dependence import Dependence, Points
from featrace.interactive.examples import Examples
from featrace.interactive.live_figure import LiveFigure
from featrace.interactive.overview import (
    FIRST_MAP_AXIS,
    METRIC_AXIS,
    Names,
    Run,
    effect_text,
    feature_axis,
    map_rows,
    map_values,
    overview,
    pvalue_texts,
    step_axis,
    step_label,
    usage_line_values,
    with_gaps,
)
from featrace.interactive.theme import CURSOR, Spec, axis_id
from featrace.usage.result import Usage
from featrace.usage.rules import Judgement, caveats, judge, own_rule
from featrace.usage.verdicts import UNTESTABLE
from featrace.viz.usage_figures import MOST_LABELS

NO_INPUTS = (
    "This result holds no inputs, so there is no harm or cost, and no scatter of a feature against the "
    "prediction. A result keeps them unless it is saved with inputs=False."
)


class RunView:
    """Cells go by their positions in the result, and not in the map."""

    def __init__(self, run: Run, names: Names, metric_range: list[float] | None) -> None:
        self._names, self.axis = names, step_axis(run.usage, names.step)
        spec = overview([run], self.axis, names, show="verdict")
        spec["layout"]["uirevision"] = "kept"  # a zoom outlasts a redraw
        if run.metric is not None and metric_range:
            spec["layout"][axis_id("yaxis", METRIC_AXIS)]["range"] = metric_range
        self.figure, self._first_rows, self._rows = LiveFigure(spec), run.rows, run.rows

    def on_click(self, choose: Callable[[int, int], None]) -> None:
        """Call ``choose(step, feature)`` at a click on the map."""
        self.figure.on_click(
            0, lambda x, y: choose(int(np.abs(self.axis.places - x).argmin()), int(self._rows[round(y)]))
        )

    def show(self, run: Run, show: str, colors: Spec, prices: np.ndarray | None) -> None:
        cells, self._rows = map_values(run, show, self.axis), run.rows
        if prices is not None:
            cells["z"] = with_gaps(prices[self.axis.drawn].T.round(4))
        if prices is not None or not np.array_equal(run.rows, self._first_rows):
            cells |= map_rows(run, self.axis, self._names.step)
        rows = feature_axis(run, self._names.feature) | {"uirevision": str(run.rows)}
        layout = {"coloraxis": colors, axis_id("yaxis", FIRST_MAP_AXIS): rows}
        self.figure.redraw([cells, *usage_line_values(run.usage, run.judgement)], layout)

    def mark(self, step: int | None, feature: int | None) -> None:
        """None hides that mark."""
        x, rows = None if step is None else float(self.axis.places[step]), self._rows.tolist()
        y = rows.index(feature) if feature in rows else None
        self.figure.mark = {"x": x, "y": y, "yref": axis_id("y", FIRST_MAP_AXIS), "color": CURSOR}


class CellView(widgets.VBox):
    """``figure`` is None for a result without inputs. Cells go by their positions."""

    def __init__(self, usage: Usage, step_name: str, examples: Any) -> None:
        self.usage, self._step_name = usage, step_name
        self._dependence = Dependence(usage) if usage.has_inputs else None
        self._examples = (
            None if examples is None or not self._dependence else Examples(examples, self._dependence)
        )
        self.numbers, self.notes = widgets.HTML(), widgets.HTML(notes_html([NO_INPUTS]))
        self.figure = LiveFigure(self._dependence.figure()) if self._dependence else None
        self.examples = widgets.HTML()
        outputs = distinct_labels(self._dependence.output_names if self._dependence else [""], 30)
        self.output = dropdown("output", [(name, place) for place, name in enumerate(outputs)])
        self.output.layout.display = None if len(outputs) > 1 else "none"
        children = [self.numbers, self.output, self.figure, self.examples, self.notes]
        super().__init__([child for child in children if child is not None])

    def describe(self, step: int, feature: int, judgement: Judgement, cost: str) -> None:
        cell, rule = self.usage.data.isel(step=step, feature=feature), judgement.rule
        verdict = judgement.verdicts[step, feature]
        where = f"{cell['feature'].item()} at {self._step_name} {step_label(cell['step'].item())}"
        if verdict == UNTESTABLE:
            lines = [escaped(cell["reason"].item()), escaped(cost)]
        else:
            effect = effect_text(*(cell[name].item() for name in ("effect", "effect_low", "effect_high")))
            lines = [f"{effect}, on {cell['n'].item():,} rows", escaped(cell["reason"].item()), escaped(cost)]
            lines.append(", ".join(pvalue_texts(self.usage.options.tests, cell["pvalue"].values.tolist())))
            if rule.correction:
                lines.append(
                    ", ".join(pvalue_texts(rule.tests, judgement.pvalues[step, feature].tolist(), "q"))
                )
        text = "<br>".join([f"{escaped(where)}: <b>{verdict}</b>", *filter(None, lines)])
        self.numbers.value = f'<p style="line-height: 1.4; margin: 4px 0">{text}</p>'

    def points(self, step: int, feature: int, *, ranks: bool) -> Points | None:
        """Those of the scatter, for :meth:`scatter`. The examples are shown at once."""
        if self._examples:
            self.examples.value = self._examples.html(step, feature, self.output.value)
        if self._dependence is None:
            return None
        return self._dependence.points(step, feature, self.output.value, ranks=ranks)

    def scatter(self, points: Points) -> None:
        if self.figure is not None:
            self.figure.redraw(points.traces, points.layout)
            self.notes.value = notes_html(points.notes)

    def clear(self, why: str) -> None:
        self.numbers.value, self.examples.value = notes_html([why]), ""
        if self.figure is not None:
            self.figure.redraw()
            self.notes.value = ""


class Pane:
    """It reads the controls, and is told when to."""

    def __init__(
        self, run: Run, names: Names, controls: Controls, metric_range: list[float] | None, examples: Any
    ) -> None:
        self.run, self.name, self.usage = run, run.name, run.usage
        self._controls, self._step_name = controls, names.step
        self.steps, self.features = (run.usage.data[name].values.tolist() for name in ("step", "feature"))
        self.run_view, self.cell_view = (
            RunView(run, names, metric_range),
            CellView(run.usage, names.step, examples),
        )
        self.caveats = widgets.HTML()
        title = widgets.HTML(f"<b>{escaped(run.name)}</b>" if run.name != "" else "")
        self.left = [title, self.caveats, self.run_view.figure]
        self.right = [self.cell_view, widgets.HTML(self._notes())]

    @property
    def judgement(self) -> Judgement:
        return self.run.judgement

    def prices(self, column: str) -> np.ndarray:
        """(steps, the map's rows) of the harm or the cost."""
        return np.column_stack([self.run.prices.table(at)[column] for at in self.run.rows.tolist()])

    def judge(self) -> None:
        rule = self._controls.rule_for(self.usage)
        notes = ["None of this result's tests is ticked, so these are its own verdicts."]
        self.caveats.value = notes_html(caveats(self.usage, rule) if rule.tests else notes, warning=True)
        self.run = replace(
            self.run, judgement=judge(self.usage, rule if rule.tests else own_rule(self.usage))
        )

    def arrange(self, features: Sequence[Any], *, own_order: bool) -> None:
        """Put the first of these features into the map. If the run has none of them, its map stays."""
        places = {name: place for place, name in enumerate(self.features)}
        if rows := [places[name] for name in features if name in places]:
            self.run = replace(self.run, rows=np.array((sorted(rows) if own_order else rows)[:MOST_LABELS]))

    def draw_cell(self) -> Points | None:
        """All but the scatter, whose points it returns, since the panes share their scales."""
        step_name, name = self._controls.cell
        step = self._place_of(step_name)
        feature = self.features.index(name) if name in self.features else None
        self.run_view.mark(step, feature)
        if step is None or feature is None:
            lacking = f"feature {name}" if feature is None else f"{self._step_name} {step_label(step_name)}"
            self.cell_view.clear(f"This run has no {lacking}.")
            return None
        self.cell_view.describe(step, feature, self.judgement, self.run.prices.sentences(step, feature))
        return self.cell_view.points(step, feature, ranks=self._controls.scale.value)

    def _place_of(self, step: Any) -> int | None:
        """Where only the other run has that step, this one stands at its latest before it, or at its end."""
        if step in self.steps:
            return self.steps.index(step)
        if any(isinstance(each, str) for each in self._controls.steps):
            return len(self.steps) - 1 if step == self._controls.steps[-1] else None
        earlier = [at for at, each in enumerate(self.steps) if each < step]
        return max(earlier, key=self.steps.__getitem__, default=None)

    def _notes(self) -> str:
        notes = ["Each cell is judged alone, so some light up by chance. summary() allows for their number."]
        notes += self.run.prices.notes
        if (drawn := len(self.run_view.axis.drawn)) < len(self.steps):
            notes.append(f"The map has room for {drawn:,} of {len(self.steps):,} steps. The slider has all.")
        if len(self.features) > MOST_LABELS:
            notes.append(f"The map has room for {MOST_LABELS} features. Search or sort to see others.")
        if not self.usage.notes:
            return notes_html(notes)
        title = f"<summary>Notes on this result ({len(self.usage.notes)})</summary>"
        return f"{notes_html(notes)}<details>{title}{notes_html(self.usage.notes)}</details>"
