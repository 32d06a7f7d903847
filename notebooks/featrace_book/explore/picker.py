"""Choose a recorded run, or two, and explore them."""

from typing import Any

import ipywidgets as widgets

from featrace.base.messages import nearest
from featrace.interactive.controls import (
    Controls,
    Panel,
    close_all,
    dropdown,
    notes_html,
    row,
    with_failure_shown,
)
from featrace.interactive.explorer import Explorer
from featrace.interactive.overview import Names
from featrace_book.explore.catalogue import Catalogue

OPENING = "Opening. The first time, a run of predictions takes some seconds to test."


class RunPicker(Panel):
    """It opens the ``first`` run, and beside it the ``second`` if there is one. Both go by name."""

    def __init__(self, catalogue: Catalogue, first: str | None = None, second: str | None = None) -> None:
        self._offers = catalogue.offers
        if not self._offers:
            raise ValueError("There is no recorded run to explore. " + " ".join(catalogue.notes))
        for name in (first, second):
            if name is not None and name not in self._offers:
                raise ValueError(f"There is no run {name!r}. {nearest(name, self._offers)}")
        names = list(self._offers)
        self.first = dropdown("run", names, 640, value=first or names[0])
        self.second = dropdown("beside", [("nothing", ""), *((n, n) for n in names)], 640, value=second or "")
        self.status, self.progress, self._stage = widgets.HTML(), widgets.Output(), widgets.VBox()
        self._controls: Controls | None = None
        self.explorer: Explorer | None = None
        for choice in (self.first, self.second):
            choice.observe(with_failure_shown(self.status, self._open), "value")
        self._open()
        notes = widgets.HTML(notes_html(catalogue.notes))
        super().__init__([row(self.first, self.second), self.status, self.progress, self._stage, notes])

    def _open(self, _change: Any = None) -> None:
        chosen = {name: self._offers[name] for name in (self.first.value, self.second.value) if name}
        self.status.value = notes_html([OPENING])
        self._stage.children = []
        if self.explorer is not None:
            close_all(self.explorer)
            self.explorer = None
        with self.progress:  # what a callback prints would reach only the browser's log
            try:
                usages = {name: offer.loaded[0] for name, offer in chosen.items()}
            except (OSError, ValueError) as error:
                self.status.value = notes_html([str(error)], warning=True)
                return
            self.explorer = Explorer(
                usages,
                {name: offer.loaded[1] for name, offer in chosen.items()},
                {name: Names(offer.step_name, offer.metric_name) for name, offer in chosen.items()},
                {name: offer.examples() for name, offer in chosen.items()},
            )
            if self._controls is not None:
                self.explorer.controls.take_over(self._controls)
            self._controls = self.explorer.controls
            self._stage.children, self.status.value, self.progress.outputs = [self.explorer], "", ()
