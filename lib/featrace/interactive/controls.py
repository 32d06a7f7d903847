"""The explorer's controls, and the boxes, menus and notes that all widgets are made of."""

import html
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import ipywidgets as widgets
from traitlets import TraitError

from featrace.base.messages import distinct_labels, shortened
from featrace.independence.registry import title_of
from featrace.interactive.overview import step_label
from featrace.usage.result import Usage
from featrace.usage.rules import Rule
from featrace.viz.style import PALETTE
from featrace.viz.usage_figures import MOST_LABELS

FULL_LABEL = {"description_width": "initial"}
FAILED = "The figures are not up to date, because drawing them failed."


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


def with_failure_shown(status: widgets.HTML, callback: Callable[..., None]) -> Callable[..., None]:
    """A callback's error would reach only the notebook's log, and leave the figures as they were."""

    def guarded(*arguments: Any) -> None:
        if FAILED in status.value:
            status.value = ""
        try:
            callback(*arguments)
        except Exception as error:
            status.value = notes_html([f"{FAILED} {type(error).__name__}: {error}"], warning=True)
            raise

    return guarded


def close_all(widget: widgets.Widget) -> None:
    """Free a widget and all inside it. ipywidgets keeps each alive until it is closed."""
    for child in getattr(widget, "children", ()):
        close_all(child)
    widget.close()


ALPHAS = (1e-6, 1e-5, 1e-4, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
VOTES = {"majority of the tests": "majority", "any test": "any", "all tests": "all"}
SHOWS = {"verdict": "verdict", "tests that reject": "tests", "effect": "effect"}
ORDERS, PRICES = ("as given", "effect"), ("harm", "cost")
_SETTINGS = ("alpha", "correction", "vote", "show", "order", "search", "scale")


class Controls:
    """They start at the last step, and at the first result's own options and strongest feature."""

    def __init__(self, usages: Sequence[Usage], step_name: str) -> None:
        first = usages[0]
        self.steps, self.features = _union(usages, "step"), _union(usages, "feature")
        if not any(isinstance(step, str) for step in self.steps):
            self.steps.sort()
        strongest = first.data["feature"].values[first.data["effect"][-1].fillna(-1).values.argmax()]

        # The slider counts positions, so that a move sends a number and any kind of step will do.
        self.step = widgets.IntSlider(
            len(self.steps) - 1,
            max=len(self.steps) - 1,
            description=shortened(step_name, 20),
            readout=False,
            disabled=len(self.steps) == 1,
            style=FULL_LABEL,
            layout={"flex": "1 1 220px"},
        )
        self.step_readout = widgets.HTML(layout={"min_width": "50px"})
        self._names = [(name, place) for place, name in enumerate(distinct_labels(self.features, 80))]
        self._steps = distinct_labels(map(step_label, self.steps), 40)
        self.feature = dropdown("feature", self._names, 300, value=self.features.index(strongest))
        self.search = widgets.Text(description="search", style=FULL_LABEL, layout={"width": "200px"})
        prices = PRICES * any(usage.has_inputs for usage in usages)  # they are computed from the inputs
        many = len(self.features) > MOST_LABELS
        self.order = dropdown("sort by", ORDERS + prices, 160, value="effect" if many else ORDERS[0])
        self.show = dropdown("map", [*SHOWS.items(), *zip(prices, prices, strict=True)], 180)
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
                row(self.show, self.order, self.search, self.scale),
                row(self.feature, self.step, self.step_readout),
            ]
        )
        self._start, self._kept = {name: getattr(self, name).value for name in _SETTINGS}, set[str]()
        self.step.observe(self._read_out, "value")
        self._read_out()

    @property
    def of_rule(self) -> list[widgets.Widget]:
        return [self.alpha, self.correction, self.vote, *self.tests.values()]

    @property
    def cell(self) -> tuple[Any, Any]:
        """The chosen step and feature, by name."""
        return self.steps[self.step.value], self.features[self.feature.value]

    def offer(self, places: Sequence[int]) -> None:
        """List just these features. The chosen one stays, if it is among them."""
        chosen = self.feature.value
        self.feature.options = [self._names[place] for place in places]
        self.feature.value = chosen if chosen in places else places[0]

    def take_over(self, old: "Controls") -> None:
        """Keep what a user has set in ``old``, as far as it applies here."""
        for name, start in old._start.items():
            control, value = getattr(self, name), getattr(old, name).value
            if value != start or name in old._kept:
                self._kept.add(name)
                with suppress(TraitError):  # a choice that this result lacks
                    control.value = value
        for test in self.tests.keys() & old.tests.keys():
            self.tests[test].value = old.tests[test].value
        step, feature = old.cell
        if step in self.steps and old.step.value < old.step.max:
            self.step.value = self.steps.index(step)
        if feature in self.features:
            with suppress(TraitError):
                self.feature.value = self.features.index(feature)

    def rule_for(self, usage: Usage) -> Rule:
        """With those of the ticked tests that ``usage`` has."""
        tests = tuple(test for test in usage.options.tests if self.tests[test].value)
        return Rule(tests, self.alpha.value, self.correction.value or None, self.vote.value)

    def _read_out(self, _change: Any = None) -> None:
        self.step_readout.value = escaped(self._steps[self.step.value])


def _union(usages: Sequence[Usage], dimension: str) -> list[Any]:
    return list(dict.fromkeys(name for usage in usages for name in usage.data[dimension].values.tolist()))
