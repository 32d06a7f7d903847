"""The explorer's controls, and the boxes, menus and notes that all widgets are made of."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import ipywidgets as widgets

from featrace.independence.registry import title_of
from featrace.interactive.overview import step_label
from featrace.messages import shortened
from featrace.usage.result import Usage
from featrace.usage.rules import Rule
from featrace.viz.style import PALETTE

FULL_LABEL = {"description_width": "initial"}


class Panel(widgets.VBox):
    """The outermost box of a widget."""

    def __repr__(self) -> str:
        # ipywidgets would print each figure's data, with values of single rows, into the notebook's file.
        return f"{type(self).__name__}: a live widget, which needs a running notebook."


def row(*children: widgets.Widget) -> widgets.Box:
    """Side by side, and wrapping where there is no room."""
    return widgets.Box(
        children, layout={"flex_flow": "row wrap", "align_items": "center", "grid_gap": "0 14px"}
    )


def dropdown(description: str, options: Any, width: int = 200, **more: Any) -> widgets.Dropdown:
    layout = {"width": f"{width}px", "max_width": "95%"}
    return widgets.Dropdown(options=options, description=description, style=FULL_LABEL, layout=layout, **more)


def notes_html(notes: Iterable[str], *, warning: bool = False) -> str:
    """Plain sentences as paragraphs."""
    edge = f"border-left: 3px solid {PALETTE[3]}; padding-left: 8px;" if warning else ""
    return "".join(
        f'<p style="line-height: 1.4; margin: 4px 0; {edge}">{escaped(note)}</p>' for note in notes
    )


def escaped(text: object) -> str:
    """For an HTML widget, which also typesets mathematics in some notebooks."""
    return html.escape(str(text)).replace("$", "<span>$</span>")


def close_all(widget: widgets.Widget) -> None:
    """Free a widget and all inside it. ipywidgets keeps each alive until it is closed."""
    for child in getattr(widget, "children", ()):
        close_all(child)
    widget.close()


ALPHAS = (1e-6, 1e-5, 1e-4, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
VOTES = {"majority of the tests": "majority", "any test": "any", "all tests": "all"}
SHOWS = {"verdict": "verdict", "tests that reject": "tests", "effect": "effect"}


class Controls:
    """They start at the first result's own options, its last step, and the strongest feature there."""

    def __init__(self, usages: Sequence[Usage], step_name: str) -> None:
        first = usages[0]
        self.steps, self.features = _union(usages, "step"), _union(usages, "feature")
        if not any(isinstance(step, str) for step in self.steps):
            self.steps.sort()
        strongest = first.data["feature"].values[first.data["effect"][-1].fillna(-1).values.argmax()]

        # The slider counts positions, so that a move sends a number and any kind of step will do.
        self.step = widgets.IntSlider(
            self.steps.index(first.data["step"].values.tolist()[-1]),
            max=len(self.steps) - 1,
            description=shortened(step_name, 20),
            readout=False,
            disabled=len(self.steps) == 1,
            style=FULL_LABEL,
            layout={"flex": "1 1 220px"},
        )
        self.step_readout = widgets.HTML(layout={"min_width": "50px"})
        names = [(shortened(name, 60), place) for place, name in enumerate(self.features)]
        self.feature = dropdown("feature", names, 240, value=self.features.index(strongest))
        self.show = dropdown("map", list(SHOWS.items()), 180)
        alphas = sorted({*ALPHAS, *(usage.options.alpha for usage in usages)})
        self.alpha = dropdown("alpha", [(f"{a:g}", a) for a in alphas], 130, value=first.options.alpha)
        self.correction = dropdown(
            "correction", [("none", ""), ("FDR per step", "fdr")], value=first.options.correction or ""
        )
        self.vote = dropdown("vote", list(VOTES.items()), 210)
        self.tests = {
            test: widgets.Checkbox(
                test in first.options.tests,
                description=title_of(test),
                indent=False,
                layout={"width": "auto"},
            )
            for test in _union(usages, "test")
        }
        self.scale = dropdown("scatter", [("values", False), ("ranks", True)], 150)
        self.scale.disabled = not any(usage.has_inputs for usage in usages)

        self.box = widgets.VBox(
            [
                row(self.alpha, self.correction, self.vote, *self.tests.values()),
                row(self.show, self.feature, self.scale, self.step, self.step_readout),
            ]
        )
        self.step.observe(self._read_out, "value")
        self._read_out()

    @property
    def of_rule(self) -> list[widgets.Widget]:
        return [self.alpha, self.correction, self.vote, *self.tests.values()]

    @property
    def cell(self) -> tuple[Any, Any]:
        """The chosen step and feature, by name."""
        return self.steps[self.step.value], self.features[self.feature.value]

    def rule_for(self, usage: Usage) -> Rule:
        """With those of the ticked tests that ``usage`` has."""
        tests = tuple(test for test in usage.options.tests if self.tests[test].value)
        return Rule(tests, self.alpha.value, self.correction.value or None, self.vote.value)

    def _read_out(self, _change: Any = None) -> None:
        self.step_readout.value = escaped(shortened(step_label(self.cell[0]), 40))


def _union(usages: Sequence[Usage], dimension: str) -> list[Any]:
    return list(dict.fromkeys(name for usage in usages for name in usage.data[dimension].values.tolist()))
