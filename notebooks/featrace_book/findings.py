"""Computed prose and tables for notebooks, so that no result is ever typed into a page."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
import xarray as xr
from IPython.display import HTML, Markdown, display

from featrace import Usage


class Claim(NamedTuple):
    """One claim of a paper beside what was measured. ``agrees`` is True, False, or words: "partly".

    ``criterion`` tells a reader the rule behind ``agrees``, with its thresholds.
    """

    claim: str
    paper: str
    here: str
    agrees: bool | str
    criterion: str = ""

    @property
    def answer(self) -> str:
        return self.agrees if isinstance(self.agrees, str) else "yes" if self.agrees else "no"


def say(markdown: str) -> None:
    """Show computed text as prose. An option in a note, as protocol='robust', is set as code."""
    display(Markdown(re.sub(r"(?<=\s)\w+='[\w ]+'(?=[.,\s]|$)", r"`\g<0>`", markdown)))


def in_words(items: Iterable[object]) -> str:
    """As in a sentence: "a, b and c", or "none"."""
    *first, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def origins(entries: Iterable[xr.Dataset | Usage], what: str) -> str:
    """One sentence on how many of several recorded results were loaded, and how many computed."""
    counts = Counter((entry.data if isinstance(entry, Usage) else entry).attrs["origin"] for entry in entries)
    words = {"shipped": "loaded from the book's recorded runs", "cached": "loaded from your cache"}
    parts = [f"{count} {words.get(origin, 'computed now')}" for origin, count in counts.items()]
    return f"{what}: {', '.join(parts) or 'none'}."


def show_table(table: pd.DataFrame, *, digits: int = 2, index: bool = False) -> None:
    """Show a table with rounded numbers, and a dash for what is missing."""
    display(_as_html(table, digits, index))


def compare_with_paper(key: str, claims: Iterable[Claim], **settings: tuple[object, object]) -> None:
    """Show the claims as a table, and keep it under ``key`` for the book's comparison page.

    ``settings`` are pairs of a parameter's value and the paper's. Where they differ, no claim is judged.
    """
    from myst_nb import glue

    rows = [(c.claim, c.paper, c.here, c.criterion, c.answer) for c in claims]
    table = pd.DataFrame(rows, columns=["Claim", "Paper", "Here", "Agrees if", "Agrees"])
    if unlike := [f"`{name}`" for name, (own, papers) in settings.items() if own != papers]:
        say(
            f"This run differs from the paper's in {in_words(unlike)}, so it does not judge the paper's "
            "claims."
        )
        table = table.drop(columns=["Agrees if", "Agrees"])
    glue(key, _as_html(table, 2, index=False, kind="claims"))


def _as_html(table: pd.DataFrame, digits: int, index: bool, kind: str = "numbers") -> HTML:
    def cell(value: object) -> str:
        if pd.isna(value):
            return "\N{EN DASH}"
        if not isinstance(value, float):
            return str(value)
        return f"{value:.0e}" if 0 < value < 1e-4 else f"{value:z.{digits}f}"

    with pd.option_context("display.max_colwidth", None):
        text = table.astype(object).map(cell)
        # A named index would get a header row of its own. A single name fits into the corner instead.
        corner = [table.index.name] if table.columns.nlevels == 1 else [None] * table.columns.nlevels
        text = text.rename_axis(index=[None] * table.index.nlevels, columns=corner)
        return HTML(text.to_html(index=index, border=0, classes=kind, justify="left"))
