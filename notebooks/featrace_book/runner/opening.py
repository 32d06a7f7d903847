"""A chapter opens with its answer and its main figure, though it computes them last.

They are the outputs of the cells tagged ``answer`` and ``main-figure``, copied below the first paragraph.
"""

import json
from pathlib import Path
from typing import Any

from featrace.base.files import replacing

Cell = dict[str, Any]


def add_opening(executed: Path, links: str = "") -> None:
    """``links`` is Markdown to follow them. A notebook without an answer stays as it is."""
    notebook = json.loads(executed.read_text(encoding="utf-8"))
    cells = notebook["cells"]
    answers, figures = ([c for c in cells if tag in _tags(c)] for tag in ("answer", "main-figure"))
    if not answers:
        return
    title, question, *rest = "".join(cells[0]["source"]).split("\n\n")
    opening = [
        cells[0] | {"source": f"{title}\n\n{question}"},
        *map(_outputs_alone, answers + figures),
        cells[0] | {"source": "\n\n".join(filter(None, [links, *rest])), "id": "after-opening"},
    ]
    with replacing(executed) as scratch:
        scratch.write_text(json.dumps(notebook | {"cells": opening + cells[1:]}, indent=1), encoding="utf-8")


def _tags(cell: Cell) -> list[str]:
    return cell["metadata"].get("tags", [])


def _outputs_alone(cell: Cell) -> Cell:
    metadata = {"tags": ["remove-input", *["answer"] * ("answer" in _tags(cell))]}
    metadata |= {key: cell["metadata"][key] for key in ("mystnb",) if key in cell["metadata"]}
    copy = {"metadata": metadata, "execution_count": None, "id": f"opening-{cell['id']}"}
    return cell | copy | {"source": "# Computed further down."}  # Jupyter Book drops a cell with no source
