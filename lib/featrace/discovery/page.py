"""Findings with their examples, as HTML for a notebook or as a page that needs nothing else."""

import base64
import re
from importlib import resources
from typing import Any

import jinja2
import pandas as pd

from featrace.base.messages import shortened
from featrace.discovery.candidates import Inputs
from featrace.discovery.rules import Rule
from featrace.inputs.pictures import thumbnail

MARK = b'class="tex2jax_ignore mathjax_ignore" style="overflow-wrap'  # every page of findings has it
THUMBNAIL_SIDE, LONGEST_TEXT, MOST_TEXTS, MOST_COLUMNS, MOST_SIMILAR = 96, 200, 3, 6, 6


def findings_page(
    opening: str,
    findings: list[tuple[Any, str, Rule, list[int]]],
    closing: list[str],
    inputs: Inputs,
    title: str | None,
    next_steps: str,
) -> str:
    """A finding is its row of the table, its sentence, its rule and its examples. A ``title`` makes a whole
    page, which ends with the ``next_steps``.
    """
    shown = []
    for row, sentence, rule, examples in findings:
        similar = row.similar.split("; ") if row.similar else []
        more = [f"{len(similar) - MOST_SIMILAR} more"] * (len(similar) > MOST_SIMILAR)
        pictures = [] if inputs.pictures is None else examples
        shown.append(
            {
                "row": row,
                "sentence": sentence,
                "similar": "; ".join(similar[:MOST_SIMILAR] + more),
                "pictures": {at: _picture(inputs, at) for at in pictures},
                "texts": []
                if inputs.pictures is not None
                else [_text(inputs, rule, at) for at in examples[:MOST_TEXTS]],
            }
        )
    source = resources.files(__package__).joinpath("findings.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    return template.render(
        title=title, opening=opening, findings=shown, closing=closing, next_steps=next_steps
    )


def _picture(inputs: Inputs, row: int) -> str:
    assert inputs.pictures is not None
    return (
        f"data:image/png;base64,{base64.b64encode(thumbnail(inputs.pictures[row], THUMBNAIL_SIDE)).decode()}"
    )


def _text(inputs: Inputs, rule: Rule, row: int) -> tuple[str, str, str]:
    """What stands before the finding's words, those words, and what follows."""

    def value(name: str) -> object:
        column = inputs.table[name]
        return column.iloc[row] if isinstance(column, pd.Series) else getattr(column, "values", column)[row]

    own = max((name for name in inputs.table if rule.source.startswith(name)), key=len, default=None)
    if own not in inputs.texts:
        names = sorted(
            inputs.table, key=lambda name: not any(each.startswith(name) for each in rule.sources)
        )[:MOST_COLUMNS]
        return "; ".join([f"Row {row}", *(f"{name}: {shortened(value(name), 60)}" for name in names)]), "", ""
    text = " ".join(str(value(own)).split())
    pattern = r"\W*".join(map(re.escape, rule.words.split()))
    match = pattern and (re.search(rf"\b{pattern}\b", text, re.I) or re.search(pattern, text, re.I))
    if not match:
        return shortened(text, LONGEST_TEXT), "", ""
    before, after = text[: match.start()], text[match.end() :]
    half = LONGEST_TEXT // 2
    return "…" * (len(before) > half) + before[-half:], match[0], after[:half] + "…" * (len(after) > half)
