"""The dependence itself: one feature against the tested score at one step, by class."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from featrace.independence.settings import stream
from featrace.independence.strata import used_rows
from featrace.inputs.predictions import output_names
from featrace.interactive.overview import spread
from featrace.interactive.theme import SYMBOLS, TEMPLATE, Spec, literal
from featrace.messages import listed
from featrace.usage import dataset
from featrace.usage.result import Usage
from featrace.viz.style import GREY, PALETTE

MOST_POINTS = 1000  # a browser's time to redraw grows with them
MOST_CLASSES = 6  # with a colour of their own
MOST_CATEGORY_LABELS = 15


@dataclass(frozen=True)
class Points:
    """The values for each trace of :meth:`Dependence.figure`, its axes, and what to know in reading them."""

    traces: list[Spec]
    layout: Spec
    notes: list[str]


class Dependence:
    """The rows of a result with inputs, in a fixed random order so that a sample stays the same."""

    def __init__(self, usage: Usage) -> None:
        self.study, self.scores = dataset.study_of(usage.data), dataset.scores_of(usage.data)
        rng = stream(usage.options.seed, "scatter")
        self._rows = rng.permutation(np.flatnonzero(used_rows(self.study.conditions, usage.options.seed)))
        self._jitter = rng.uniform(-0.3, 0.3, self.study.n)

    @property
    def output_names(self) -> list[str]:
        """A name for each score that was tested."""
        return output_names(self.study, self.scores.shape[2])

    def figure(self) -> Spec:
        """Without points: a trace per colour."""
        traces: list[Spec] = []
        for number, name in enumerate(self._colours[0]):
            marker: Spec = {"color": PALETTE[number], "symbol": SYMBOLS[number], "size": 6, "opacity": 0.6}
            if number == MOST_CLASSES:
                marker |= {"color": GREY, "symbol": "circle-open"}
            if not self.study.label.categorical:
                bar = {"title": {"text": "label"}, "thickness": 10, "outlinewidth": 0}
                marker |= {"colorscale": "Viridis", "colorbar": bar}
            traces.append({"type": "scatter", "mode": "markers", "name": name, "marker": marker})
        legend = {
            "showlegend": self.study.label.categorical,
            "legend": {"title": {"text": "class"}, "uirevision": "kept"},
        }
        return {
            "data": traces,
            "layout": {"template": TEMPLATE, "height": 340, "margin": {"t": 40}, **legend},
        }

    def points(self, step: int, feature: int, output: int = 0, *, ranks: bool = False) -> Points:
        """For the cell at these positions. ``ranks`` undoes any squeeze, such as that of probabilities."""
        name, column = list(self.study.features.items())[feature]
        rows = self._rows[~column.missing[self._rows]]
        x, y = column.values[rows], self.scores[step, rows, output]
        if column.categorical:
            x = x + self._jitter[rows]
        elif ranks:
            x = self._ranks(x, rows)
        y = self._ranks(y, rows) if ranks else y

        finite, (names, colours) = np.isfinite(x) & np.isfinite(y), self._colours
        members = [np.flatnonzero(finite & (colours[rows] == number)) for number in range(len(names))]
        # Where rows must be left out, each colour gets the same room, so that a rare class still shows.
        most = MOST_POINTS if finite.sum() <= MOST_POINTS else MOST_POINTS // len(names)
        traces: list[Spec] = [{"x": x[part[:most]], "y": y[part[:most]]} for part in members]
        if not self.study.label.categorical:
            traces[0]["marker"] = {"color": self.study.label.values[rows[members[0][:most]]]}

        drawn = sum(len(trace["x"]) for trace in traces)
        notes = self._notes(known=len(rows), finite=int(finite.sum()), drawn=drawn)
        return Points(traces, self._axes(name, column.levels, ranks), notes)

    @cached_property
    def _colours(self) -> tuple[list[str], np.ndarray]:
        """The names of the colours, and each row's. The largest classes get their own."""
        label = self.study.label
        if label.levels is None:
            return ["rows"], np.zeros(self.study.n, int)
        levels, codes = label.levels, label.values.astype(int)
        largest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_CLASSES].tolist()
        largest.sort(key=lambda code: (0, name) if isinstance(name := levels[code], Real) else (1, str(name)))
        colour_of = np.full(len(levels), MOST_CLASSES)
        colour_of[largest] = range(len(largest))
        rest = [f"{len(levels) - MOST_CLASSES:,} more"] if len(levels) > MOST_CLASSES else []
        return [literal(levels[code], 20) for code in largest] + rest, colour_of[codes]

    def _ranks(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        classes = self.study.label.values[rows] if self.study.label.categorical else np.zeros(len(rows))
        groups = pd.Series(values).groupby(classes, sort=False)
        return ((groups.rank() - 0.5) / groups.transform("count")).to_numpy()

    def _axes(self, feature: object, levels: tuple | None, ranks: bool) -> Spec:
        within = " within its class" if self.study.label.categorical else ""
        ranked = f" (rank{within})" if ranks else ""
        x: Spec = {"title": {"text": literal(feature) + ("" if levels else ranked)}}
        if levels:
            ticks = spread(len(levels), MOST_CATEGORY_LABELS).tolist()
            x |= {"tickvals": ticks, "ticktext": [literal(levels[i], 16) for i in ticks]}
        y = {"title": {"text": f"prediction{ranked or ', as tested'}"}}
        return {"xaxis": x, "yaxis": y}

    def _notes(self, *, known: int, finite: int, drawn: int) -> list[str]:
        study, usable = self.study, len(self._rows)
        notes = ["Look for a pattern within one colour: a difference between colours comes from the label."]
        if study.given:
            notes.append(f"The tests also condition on {listed(study.given)}, and this scatter does not.")
        if usable < study.n:
            why = (
                "a given value is missing"
                if study.groups is None or study.conditions.units is not None
                else "one row stands for each group"
            )
            notes.append(f"As in the tests, {usable:,} of {study.n:,} rows are used, because {why}.")
        if known < usable:
            notes.append(f"The feature is missing in {usable - known:,} rows.")
        if finite < known:
            notes.append(f"{known - finite:,} rows with an infinite or undefined value are not drawn.")
        if drawn < finite:
            notes.append(
                f"This is a random sample of {drawn:,} of {finite:,} rows, drawn within each colour."
            )
        return notes
