"""A notebook's parameters. papermill accepts any name and any value, so they are checked here first."""

import ast
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from featrace.base.messages import nearest

_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}


@dataclass(frozen=True)
class Parameter:
    annotation: ast.expr
    default: Any


def declared_parameters(notebook: Path) -> dict[str, Parameter]:
    """Read the cell tagged ``parameters``, which may hold nothing but ``name: type = literal``."""
    try:
        cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
        tagged = ["".join(c["source"]) for c in cells if "parameters" in c["metadata"].get("tags", [])]
        statements = ast.parse("\n".join(tagged)).body
    except (ValueError, KeyError, TypeError, SyntaxError) as error:
        raise ValueError(f"{notebook} is no notebook with a readable parameters cell ({error!r}).") from error
    parameters = {}
    for statement in statements:
        try:
            if not (isinstance(statement, ast.AnnAssign) and statement.value):
                raise ValueError("no annotated assignment")
            default = ast.literal_eval(statement.value)
        except ValueError as error:
            # A value derived in this cell would keep its old value when a parameter is set.
            raise ValueError(
                f"The parameters cell of {notebook} may hold only `name: type = literal`, not "
                f"`{ast.unparse(statement)}`."
            ) from error
        parameters[ast.unparse(statement.target)] = Parameter(statement.annotation, default)
    return parameters


def checked_values(notebook: Path, pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Convert each text to its parameter's declared type."""
    declared, values = declared_parameters(notebook), {}
    for name, text in pairs:
        if name not in declared:
            raise ValueError(f"{notebook.name} has no parameter {name!r}. {nearest(name, declared)}")
        parameter = declared[name]
        try:
            values[name] = _convert(text, parameter.annotation)
        except ValueError as error:
            raise ValueError(
                f"Parameter {name} must be {ast.unparse(parameter.annotation)}, such as "
                f"{parameter.default!r}, not {text!r}."
            ) from error
    return values


def _convert(text: str, annotation: ast.expr) -> Any:
    match annotation:
        case ast.BinOp(left, ast.BitOr(), right):
            # Text fits anything, so it is tried last.
            first, second = sorted((left, right), key=lambda part: ast.unparse(part) == "str")
            try:
                return _convert(text, first)
            except ValueError:
                return _convert(text, second)
        case ast.Constant(None) if text.strip().lower() in ("none", "null"):
            return None
        case ast.Name("str"):
            return text
        case ast.Name("bool") if text.strip().lower() in _TRUTHS:
            return _TRUTHS[text.strip().lower()]
        case ast.Name("int"):
            return int(text)
        case ast.Name("float") if math.isfinite(float(text)):
            return float(text)
        case ast.Subscript(ast.Name("Literal"), choices):
            for choice in ast.walk(choices):
                if isinstance(choice, ast.Constant) and str(choice.value) == text:
                    return choice.value
        case ast.Subscript(ast.Name("list"), item):
            return [_convert(part, item) for part in _items(text)]
    raise ValueError(f"{text!r} is no {ast.unparse(annotation)}")


def _items(text: str) -> list[str]:
    """The items of ``[a, b]``, with or without quotes, as text."""
    import yaml

    try:
        items = yaml.load(text, yaml.BaseLoader)  # this loader makes nothing but text, lists and dicts
    except yaml.YAMLError as error:
        raise ValueError("no list") from error
    if not isinstance(items, list):
        raise ValueError("no list")
    return [item if isinstance(item, str) else json.dumps(item) for item in items]
