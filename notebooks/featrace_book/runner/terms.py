"""A Sphinx extension that links a page's first use of each term to the glossary."""

import re
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.addnodes import pending_xref

GLOSSARY = "book/glossary"
# These are everyday words too, so they link only in italics, where a page explains them.
EVERYDAY = {
    "arm",
    "baseline",
    "cell",
    "dependent",
    "feature",
    "finding",
    "given",
    "groups",
    "overlap",
    "step",
}


def setup(app: Any) -> dict[str, bool]:
    app.connect("doctree-read", _link_terms)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def _link_terms(app: Any, doctree: Any) -> None:
    if app.env.docname == GLOSSARY:
        return
    entries = Path(app.srcdir, f"{GLOSSARY}.md").read_text(encoding="utf-8")
    waiting = {term.lower() for term in re.findall(r"^(\w.*)\n  \S", entries, re.M)}
    waiting -= {node["reftarget"].lower() for node in doctree.findall(pending_xref)}
    for paragraph in doctree.findall(nodes.paragraph):
        if not isinstance(paragraph.parent, nodes.section | nodes.list_item):
            continue
        texts = list(paragraph.findall(nodes.Text))
        while texts:
            text = texts.pop(0)
            stressed = isinstance(text.parent, nodes.emphasis) and text.parent.parent is paragraph
            terms = waiting if stressed else waiting - EVERYDAY if text.parent is paragraph else set()
            pattern = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
            if terms and (match := re.search(rf"(?<![\w-])({pattern})s?(?![\w-])", text, re.I)):
                waiting.remove(term := match[1].lower())
                link = pending_xref(refdomain="std", reftype="term", reftarget=term, refdoc=app.env.docname)
                link += nodes.inline("", match[0], classes=["xref", "std", "std-term"])
                link["refexplicit"] = True
                texts.insert(0, after := nodes.Text(text[match.end() :]))
                text.parent.replace(text, [nodes.Text(text[: match.start()]), link, after])
