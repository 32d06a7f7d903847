"""The dependence itself: one feature against the tested score at one step, by class."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from featrace.base.arguments import stream
from featrace.base.messages import listed
from featrace.independence.strata import used_rows
from featrace.independence.studies import (
    conditions_of,
)
from featrace.inputs.scores import output_names
from featrace.interactive.overview import spread
from featrace.interactive.theme import SYMBOLS, TEMPLATE, Spec, literal, literals
from featrace.usage import dataset
from featrace.usage.result import Usage
from featrace.viz.style import GREY, PALETTE

MOST_POINTS = 1000  # a browser's time to redraw grows with them
MOST_CLASSES = 6  # with a colour of their own
MOST_CATEGORY_LABELS = 15
FEW_VALUES = 8  # a number with no more is drawn like a category
BY_COLOUR = "Look for a pattern within one colour: a difference between colours comes from the label."
RELATIVE = "What the label explains is taken out, so any pattern in the whole cloud is dependence."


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
        self._rows = rng.permutation(np.flatnonzero(used_rows(conditions_of(self.study), usage.options.seed)))
        self._jitter = rng.uniform(-0.35, 0.35, self.study.n)

    @property
    def output_names(self) -> list[str]:
        """A name for each score that was tested."""
        return output_names(self.study, self.scores.shape[2])

    def figure(self) -> Spec:
        """Without points: a trace per colour."""
        traces: list[Spec] = []
        for number, name in enumerate(self._colours(0)[0]):
            marker: Spec = {"color": PALETTE[number], "symbol": SYMBOLS[number], "size": 6, "opacity": 0.6}
            if number == MOST_CLASSES:
                marker |= {"color": GREY, "symbol": "circle-open"}
            if not self.study.label.categorical:
                bar = {"title": {"text": "label"}, "thickness": 10, "outlinewidth": 0}
                marker |= {"colorscale": "Viridis", "colorbar": bar}
            traces.append({"type": "scatter", "mode": "markers", "name": name, "marker": marker})
        legend = {
            "showlegend": self.study.label.categorical,
            "legend": {
                "title": {"text": "label" if self.study.multilabel else "class"},
                "uirevision": "kept",
            },
        }
        return {
            "data": traces,
            "layout": {"template": TEMPLATE, "height": 340, "margin": {"t": 40}, **legend},
        }

    def points(self, step: int, feature: int, output: int = 0, *, ranks: bool = False) -> Points:
        """For the cell at these positions. ``ranks`` undoes any squeeze, such as that of probabilities."""
        name, column = list(self.study.features.items())[feature]
        rows = self._rows[~column.missing[self._rows]]
        x, y, levels = column.values[rows], self.scores[step, rows, output], column.levels
        names, colours = self._colours(output)
        if levels is None and len(few := np.unique(x)) <= FEW_VALUES:
            x, levels = np.searchsorted(few, x), tuple(f"{value:.6g}" for value in few)
        # Many colours, or a label that runs through them all, would hide what happens at one label.
        relative = not self.study.label.categorical or len(names) > MOST_CLASSES
        if levels is not None:  # each colour gets its own strip
            strips = 1 if relative else len(names)
            x = x + 0.8 * ((colours[rows] % strips + 0.5 + self._jitter[rows]) / strips - 0.5)
        elif relative or ranks:
            x = self._ranks(x, rows) if ranks else self.beyond_label(x, rows)
        y = self._ranks(y, rows) if ranks else self.beyond_label(y, rows) if relative else y

        finite = np.isfinite(x) & np.isfinite(y)
        members = [np.flatnonzero(finite & (colours[rows] == number)) for number in range(len(names))]
        # Where rows must be left out, each colour gets the same room, so that a rare class still shows.
        most = MOST_POINTS if finite.sum() <= MOST_POINTS else MOST_POINTS // len(names)
        traces: list[Spec] = [{"x": x[part[:most]], "y": y[part[:most]]} for part in members]
        if not self.study.label.categorical:
            traces[0]["marker"] = {"color": self.study.label.values[rows[members[0][:most]]]}

        drawn = sum(len(trace["x"]) for trace in traces)
        notes = [RELATIVE if relative else BY_COLOUR]
        notes += self._notes(known=len(rows), finite=int(finite.sum()), drawn=drawn)
        how = " (rank at its label)" if ranks else " (less its label's mean)" if relative else ""
        return Points(traces, _axes(name, levels, how), notes)

    def beyond_label(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Less the mean of their class, or in a regression less a smooth curve in the label."""
        finite, label = np.isfinite(values), self.study.label.values[rows]
        if self.study.label.categorical:
            return (
                values - pd.Series(np.where(finite, values, np.nan)).groupby(label).transform("mean").values
            )
        if len(np.unique(label[finite])) <= FEW_VALUES:
            return values - (values[finite].mean() if finite.any() else 0)
        knots = np.unique(np.quantile(label[finite], np.linspace(0, 1, FEW_VALUES)))
        lines = np.column_stack([np.interp(label, knots, hat) for hat in np.eye(len(knots))])
        return values - lines @ np.linalg.lstsq(lines[finite], values[finite])[0]

    def _colours(self, output: int) -> tuple[list[str], np.ndarray]:
        """The names of the colours, and each row's. Of several labels, that of the ``output`` gives them."""
        if not self.study.multilabel:
            return self._classes
        label, classes = self.study.label, list(map(str, self.study.options.classes or ()))
        name = self.output_names[output]  # Where the columns' order is in doubt, it names no label.
        has = np.array(label.levels)[:, classes.index(name) if name in classes else output]
        return ["absent", "present"], has[label.values.astype(int)]

    @cached_property
    def _classes(self) -> tuple[list[str], np.ndarray]:
        """The largest classes get a colour of their own."""
        label = self.study.label
        if label.levels is None:
            return ["rows"], np.zeros(self.study.n, int)
        levels, codes = label.levels, label.values.astype(int)
        largest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_CLASSES].tolist()
        largest.sort(key=lambda code: (0, name) if isinstance(name := levels[code], Real) else (1, str(name)))
        colour_of = np.full(len(levels), MOST_CLASSES)
        colour_of[largest] = range(len(largest))
        rest = [f"{len(levels) - MOST_CLASSES:,} more"] if len(levels) > MOST_CLASSES else []
        return literals([levels[code] for code in largest], 20) + rest, colour_of[codes]

    def _ranks(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        classes = self.study.label.values[rows]
        if not self.study.label.categorical:
            values, classes = self.beyond_label(values, rows), np.zeros(len(rows))
        groups = pd.Series(values).groupby(classes, sort=False)
        return ((groups.rank() - 0.5) / groups.transform("count")).to_numpy()

    def _notes(self, *, known: int, finite: int, drawn: int) -> list[str]:
        study, usable = self.study, len(self._rows)
        notes = []
        if study.given:
            notes.append(f"The tests also condition on {listed(study.given)}, and this scatter does not.")
        if usable < study.n:
            why = (
                "a given value is missing"
                if study.groups is None or conditions_of(study).units is not None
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


def _axes(feature: object, levels: tuple | None, how: str) -> Spec:
    x: Spec = {"title": {"text": literal(feature, 40) + ("" if levels else how)}}
    if levels:
        ticks = spread(len(levels), MOST_CATEGORY_LABELS).tolist()
        x |= {"tickvals": ticks, "ticktext": literals([levels[i] for i in ticks], 16)}
    return {"xaxis": x, "yaxis": {"title": {"text": f"prediction{how or ', as tested'}"}}}
