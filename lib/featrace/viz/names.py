"""Users' names in matplotlib: short yet distinct, never read as mathematics, and in a font that has them."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cache

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from featrace.base.messages import distinct_labels


def plain_labels(names: Iterable[object], longest: int = 40) -> list[str]:
    """A letter that no installed font has is spelled by its code, since boxes would all look alike."""
    labels = distinct_labels(names, longest)
    if absent := {letter for letter in set("".join(labels)) if _font_with(letter) is None}:
        warnings.warn(
            "No installed font has some letters of the names, so the figure shows their Unicode numbers. For "
            "Chinese, Japanese and Korean, install Noto Sans CJK.",
            stacklevel=2,
        )
    spelled = {ord(letter): f"[{ord(letter):X}]" for letter in absent}
    return [label.translate(spelled).replace("$", r"\$") for label in labels]


def plain(text: object, longest: int = 40) -> str:
    return plain_labels([text], longest)[0]


def with_fonts(ax: Axes, more: Sequence[object] = ()) -> Axes:
    """Give the texts of ``ax`` the fonts that they need. ``more`` are names that its ticks may show later."""
    legend = ax.get_legend()
    texts = [*ax.findobj(Text), *(legend.get_texts() if legend else ())]
    letters = set("".join([*(text.get_text() for text in texts), *map(str, more)]))
    if needed := sorted(set(filter(None, map(_font_with, letters)))):
        families = [*mpl.rcParams["font.family"], *needed]
        ax.tick_params(labelfontfamily=families)
        for text in texts:
            text.set_fontfamily(families)
    return ax


def label_rows(ax: Axes, labels: Sequence[str], **style: object) -> None:
    """Name the rows 0, 1, 2 and so on, from the top down."""
    ax.set_yticks(range(len(labels)), labels, **style)  # type: ignore[arg-type]
    ax.set_ylim(len(labels) - 0.5, -0.5)
    with_fonts(ax, labels)


@cache
def _font_with(letter: str) -> str | None:
    """A family's name, or "" where the default font has the letter."""
    if ord(letter) < 128 or FT2Font(font_manager.findfont("DejaVu Sans")).get_char_index(ord(letter)):
        return ""
    for path, font in _installed_fonts().items():
        if font.get_char_index(ord(letter)):
            font_manager.fontManager.addfont(path)  # matplotlib's own list can be older than the font
            return font.family_name
    return None


@cache
def _installed_fonts() -> dict[str, FT2Font]:
    fonts = {}
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path)):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and "lastresort" not in font.family_name.lower().replace(
            " ", ""
        ):  # that is all boxes
            fonts[path] = font
    return fonts
