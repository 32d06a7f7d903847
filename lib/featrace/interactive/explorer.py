"""The widget behind :func:`featrace.explore`: one set of controls over one run, or over two side by side."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from featrace.costs.result import ranking
from featrace.interactive.controls import PRICES, Controls, Panel, notes_html, with_failure_shown
from featrace.interactive.overview import Names, Run, map_colors, scale_colors
from featrace.interactive.pane import Pane
from featrace.usage.result import Usage
from featrace.viz.usage_figures import strengths

_COLUMN = {"flex": "1 1 380px", "min_width": "0", "overflow": "hidden"}
_COLUMNS = {"flex_flow": "row wrap", "align_items": "flex-start", "grid_gap": "0 12px"}


class Explorer(Panel):
    """``controls`` holds the widgets that choose, and ``panes`` what is shown of each run.

    ``metrics``, ``names`` and ``examples`` go by the runs' names.
    """

    def __init__(
        self,
        usages: Mapping[str, Usage],
        metrics: Mapping[str, Any],
        names: Mapping[str, Names],
        examples: Mapping[str, Any],
    ) -> None:
        runs, names = [Run.of(name, usage, metrics.get(name)) for name, usage in usages.items()], dict(names)
        for at, run in enumerate(runs):
            if run.metric is None and (own := run.prices.metric()):
                runs[at], names[run.name] = (
                    replace(run, metric=own[1]),
                    replace(names[run.name], metric=own[0]),
                )
        step_names = {each.step for each in names.values()}
        self.controls = Controls(list(usages.values()), step_names.pop() if len(step_names) == 1 else "step")
        shared = _range([run.metric for run in runs if run.metric is not None])
        self.panes = [
            Pane(run, names[run.name], self.controls, shared, examples.get(run.name)) for run in runs
        ]
        self.status, self._holding = widgets.HTML(), False
        self._arrange()
        self._connect()
        columns = [pane.left + pane.right for pane in self.panes]
        if len(self.panes) == 1:
            columns = [self.panes[0].left, self.panes[0].right]
        body = widgets.Box([widgets.VBox(column, layout=_COLUMN) for column in columns], layout=_COLUMNS)
        super().__init__([self.controls.box, self.status, body])

    def verdicts(self) -> pd.DataFrame:
        """A row per step and feature with its verdict under the controls, and its ``run`` if named."""
        tables = []
        for pane in self.panes:
            cells = pd.MultiIndex.from_product([pane.steps, pane.features], names=["step", "feature"])
            table = cells.to_frame(index=False).assign(verdict=pane.judgement.verdicts.ravel())
            tables.append(table if pane.name == "" else table.assign(run=pane.name))
        return pd.concat(tables, ignore_index=True)

    def _connect(self) -> None:
        controls, guarded = self.controls, partial(with_failure_shown, self.status)
        for control in (*controls.of_rule, controls.show):
            control.observe(guarded(self._draw_maps), "value")
        for control in (controls.search, controls.order):
            control.observe(guarded(self._arrange), "value")
        outputs = [pane.cell_view.output for pane in self.panes]
        for control in (controls.step, controls.feature, controls.scale, *outputs):
            control.observe(guarded(self._draw_cells), "value")
        for pane in self.panes:
            pane.run_view.on_click(guarded(partial(self._choose, pane)))

    @contextmanager
    def _held(self) -> Iterator[None]:
        """Several controls move, and the cell is drawn once, afterwards."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False

    def _choose(self, pane: Pane, step: int, feature: int) -> None:
        place = self.controls.features.index(pane.features[feature])
        with self._held():
            self.controls.step.value = self.controls.steps.index(pane.steps[step])
            if place in [value for _, value in self.controls.feature.options]:
                self.controls.feature.value = place
        self._draw_cells()

    def _arrange(self, _change: Any = None) -> None:
        features, words = self.controls.features, self.controls.search.value.casefold().split()
        places = [at for at, name in enumerate(features) if all(w in str(name).casefold() for w in words)]
        if not places:
            self.status.value = notes_html(["No feature's name holds these words."], warning=True)
            return
        as_given = self.controls.order.value == "as given"
        if not as_given:
            keys = pd.concat([self._keys(pane, {features[at] for at in places}) for pane in self.panes])
            largest = keys.groupby(level=0, sort=False).max().fillna(-np.inf).to_dict()
            places.sort(key=lambda at: -largest[features[at]])
        with self._held():
            self.controls.offer(places)
        for pane in self.panes:
            pane.arrange([features[at] for at in places], own_order=as_given)
        self._draw_maps()

    def _keys(self, pane: Pane, names: set[Any]) -> pd.Series:
        """What the features are sorted by. One that the data cannot price ranks by the most it could cost."""
        places = [at for at, name in enumerate(pane.features) if name in names]
        keys = strengths(pane.usage.data)[places]
        if (order := self.controls.order.value) in PRICES and places:
            self.status.value = notes_html([f"Pricing {len(places):,} features."])
            last = pd.concat([pane.run.prices.table(at)[-1:] for at in places], ignore_index=True)
            keys = (
                -ranking(last).argsort()
                if order == "harm"
                else last["cost"].fillna(last["cost_high"]).to_numpy()
            )
        return pd.Series(keys, pd.Index([pane.features[at] for at in places], dtype=object))

    def _draw_maps(self, _change: Any = None) -> None:
        show, usages = self.controls.show.value, [pane.usage for pane in self.panes]
        prices = [pane.prices(show) if show in PRICES else None for pane in self.panes]
        ends = _range([np.zeros(1), *(each for each in prices if each is not None)], 0) or [0, 1]
        for pane, own in zip(self.panes, prices, strict=True):
            pane.judge()
            tests = len(pane.judgement.rule.tests)
            colors = scale_colors(show, *ends) if show in PRICES else map_colors(show, tests, usages)
            pane.run_view.show(pane.run, show, colors, own)
        self._draw_cells()
        self.status.value = ""

    def _draw_cells(self, _change: Any = None) -> None:
        if self._holding:
            return
        drawn = [(pane, points) for pane in self.panes if (points := pane.draw_cell())]
        for letter in "xy" if len(drawn) > 1 else "":
            shared = _range([trace[letter] for _, points in drawn for trace in points.traces])
            for _, points in drawn if shared else ():
                points.layout[f"{letter}axis"]["range"] = shared
        for pane, points in drawn:
            pane.cell_view.scatter(points)


def _range(arrays: Sequence[np.ndarray], margin: float = 0.05) -> list[float] | None:
    """One scale for them all, or None if they span nothing."""
    values = np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
    values = values[np.isfinite(values)]
    if not len(values) or not (span := float(np.ptp(values))):
        return None
    return [float(values.min()) - margin * span, float(values.max()) + margin * span]
