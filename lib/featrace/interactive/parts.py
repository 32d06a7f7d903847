"""What the widgets are made of: boxes, menus and notes."""

import html
from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets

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
