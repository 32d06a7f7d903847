"""The code that a notebook shows is the code that makes its recorded runs.

A costly step stands once, as functions in the notebook's cells tagged ``recipe``. A notebook hands its own
function to the recipe, and any other caller gets the book's from here.
"""

import ast
import dis
import hashlib
import inspect
import json
import linecache
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any

from featrace_book.paths import PROJECT_ROOT

Function = Callable[..., Any]


def book_function(notebook: str, name: str) -> Function:
    """A function from the cells tagged ``recipe`` in one of the book's notebooks."""
    return _recipe_cells(notebook)[name]


def edits(function: Function, book: Function) -> str:
    """A digest of ``function`` where a reader has made it differ from the ``book``'s, and otherwise "".

    The notebook's functions and constants that it names count too. Comments and formatting do not.
    """
    own = _meaning(function)
    return "" if own == _meaning(book) else hashlib.sha256(json.dumps(own).encode()).hexdigest()[:10]


@cache
def _recipe_cells(notebook: str) -> dict[str, Any]:
    cells = json.loads((PROJECT_ROOT / "notebooks" / f"{notebook}.ipynb").read_text(encoding="utf-8"))[
        "cells"
    ]
    source = "\n".join("".join(c["source"]) for c in cells if "recipe" in c["metadata"].get("tags", []))
    label = f"{notebook}.ipynb, recipe cells"
    linecache.cache[label] = len(source), None, f"{source}\n".splitlines(True), label  # for inspect
    names: dict[str, Any] = {"__name__": f"{notebook} notebook"}
    exec(compile(source, label, "exec"), names)
    return names


def _meaning(function: Function) -> list[tuple[str, str]]:
    names, found, waiting = function.__globals__, {}, [function]
    while waiting:
        current = waiting.pop()
        tree = ast.parse(textwrap.dedent(inspect.getsource(current)))
        found[current.__name__] = ast.dump(tree)
        for name in _global_names(current.__code__) & names.keys() - found.keys():
            value = names[name]
            if inspect.isfunction(value) and value.__globals__ is names:
                waiting.append(value)
                found[name] = ""
            elif isinstance(value, int | float | str | tuple | list | dict):
                found[name] = repr(value)
    return sorted(found.items())


def _global_names(code: Any) -> set[str]:
    """Those that the code reads, and not its attributes: a notebook has many variables of its own."""
    inner = (_global_names(constant) for constant in code.co_consts if inspect.iscode(constant))
    return {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}.union(*inner)
