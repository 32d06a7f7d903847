"""How long the explorer's controls take to answer on the 500-epoch MNIST run.

The time is the kernel's: from the control's new value until each update is packed as a Jupyter message.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

from ipywidgets import Widget
from jupyter_client.session import Session

import featrace as ft
from featrace.interactive.explorer import Explorer
from featrace_book.explore.catalogue import recorded_runs

RUN = "MNIST: 3 v 8, seed 0, 500 epochs, paper's protocol"  # its verdicts change with every rule


def control_seconds(explorer: Explorer | None = None, moves: int = 20) -> dict[str, tuple[float, float]]:
    """The median and the worst seconds of each control, over ``moves`` moves to a new value."""
    explorer = explorer or ft.explore(*recorded_runs().offers[RUN].loaded)
    session, sent = Session(key=b"signed, as a kernel's are"), []

    def send(_widget: Widget, content: dict[str, Any], buffers: Any = None) -> None:
        sent.append(session.serialize(session.msg("comm_msg", {"data": content})))

    timings = {}
    with mock.patch.object(Widget, "_send", send):
        for name, move in _moves(explorer).items():
            seconds = []
            for number in range(moves):
                sent.clear()
                started = time.perf_counter()
                move(number)
                seconds.append(time.perf_counter() - started)
                if len(sent) < 2:  # the first is the control's own new value
                    raise RuntimeError(f"Moving {name} redrew nothing, so its time would mean nothing.")
            timings[name] = statistics.median(seconds), max(seconds)
    return timings


def _moves(explorer: Explorer) -> dict[str, Callable[[int], None]]:
    controls, figure = explorer.controls, explorer.panes[0].run_view.figure
    box = next(iter(controls.tests.values()))

    def next_option(dropdown: Any) -> Callable[[int], None]:
        return lambda _: setattr(dropdown, "index", (dropdown.index + 1) % len(dropdown.options))

    def click(number: int) -> None:
        cell = {"x": 7 * number % len(controls.steps), "y": number % len(controls.features)}
        figure._handle_custom_msg({"trace": 0, **cell}, [])

    return {
        "step": lambda _: setattr(controls.step, "value", (controls.step.value + 23) % len(controls.steps)),
        "feature": next_option(controls.feature),
        "click on the map": click,
        "alpha": next_option(controls.alpha),
        "tests": lambda _: setattr(box, "value", not box.value),
        "vote": next_option(controls.vote),
        "correction": next_option(controls.correction),
        "the map's colour": next_option(controls.show),
        "values or ranks": next_option(controls.scale),
    }


if __name__ == "__main__":
    for control, (median, worst) in control_seconds().items():
        print(f"{control:20}{1000 * median:5.0f} ms, at worst {1000 * worst:.0f} ms")
