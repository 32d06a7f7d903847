"""Where a run's steps lie on an axis."""

from dataclasses import dataclass

import numpy as np

from featrace.interactive.theme import Spec, literal
from featrace.usage.result import Usage

MOST_CELLS = 20_000  # each has its own hover text, so this bounds a map at about 3 MB
MOST_TICKS = 6


@dataclass(frozen=True, eq=False)
class StepAxis:
    """``places`` and ``labels`` have an entry per step. ``drawn`` indexes those that a map has room for."""

    places: np.ndarray
    labels: list[str]
    drawn: np.ndarray
    layout: Spec


def step_axis(usage: Usage, step_name: str, maps: int = 1) -> StepAxis:
    """Every step gets a column of one width, so that the early ones of a log schedule can be pointed at."""
    steps = usage.data["step"].values
    labels = [literal(step_label(step), 40) for step in steps.tolist()]
    gaps = np.diff(steps.astype(float)) if steps.dtype.kind in "iuf" else None
    even = gaps is not None and bool(np.allclose(gaps, gaps[:1], atol=0))
    layout: Spec = {"title": {"text": literal(step_name) + ("" if even or gaps is None else " (uneven)")}}
    if even and len(steps) > MOST_TICKS:
        places, half = steps.astype(float), (float(steps[1]) - float(steps[0])) / 2
    else:
        places, half, ticks = np.arange(len(steps), dtype=float), 0.5, spread(len(steps), MOST_TICKS)
        layout |= {
            "tickvals": ticks.tolist(),
            "ticktext": [literal(step_label(s), 16) for s in steps[ticks].tolist()],
        }
    drawn = spread(len(steps), max(2, MOST_CELLS // (maps * usage.data.sizes["feature"])))
    return StepAxis(places, labels, drawn, layout | {"range": [places[0] - half, places[-1] + half]})


def step_label(step: object) -> str:
    return f"{step:.10g}" if isinstance(step, float) else str(step)


def spread(count: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spread indexes below ``count``, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
