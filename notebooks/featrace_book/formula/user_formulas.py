"""Formulas that a person types, and how well they follow the accuracy in a meta-dataset.

The text is parsed and computed node by node, and never run as Python.
"""

import ast
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd

from featrace.accuracy.baselines import BASELINES
from featrace.accuracy.predictor import Line
from featrace.base.messages import nearest
from featrace.features.embeddings import STATISTICS
from featrace_book.formula.evaluation import leave_out
from featrace_book.formula.methods import fit_line

SMALL = 0.001  # where gplearn's log and division stop being the plain ones
LARGE = 50.0  # where the exp of the searches stops being the plain one

PROTECTED: dict[str, Callable[..., np.ndarray]] = {
    "plog": lambda x: np.where(np.abs(x) > SMALL, np.log(np.abs(x)), 0.0),
    "pdiv": lambda x, y: np.where(np.abs(y) > SMALL, np.divide(x, y), 1.0),
    "min": np.minimum,
}


MOST_CHARACTERS, MOST_DEPTH = 2000, 100
_NO_OPERATOR = re.compile(r"[\w)] (?=\w)|\)(?=\w)|\b\d+\.?\d*+(?![eE][-+]?\d)(?=[a-zA-Z])")
_OTHER_NAMES = {"ln": "log", "lg": "log", "root": "sqrt", "minimum": "min", "maximum": "max"}

_Function = Callable[..., np.ndarray]
_UNARY: dict[str, _Function] = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
FUNCTIONS: dict[str, tuple[_Function, int]] = {  # with the number of their arguments
    **{name: (function, 1) for name, function in _UNARY.items()},
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "plog": (PROTECTED["plog"], 1),
    "pdiv": (PROTECTED["pdiv"], 2),
}
_OPERATORS: dict[type, _Function] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}


class FormulaError(ValueError):
    """The text is no formula, or one that says nothing."""


@dataclass(frozen=True, eq=False)
class Computed:
    """``values`` is NaN where undefined. ``undefined`` counts those rows by the part that first failed."""

    values: pd.Series
    undefined: dict[str, int]


def compute(text: str, table: pd.DataFrame) -> Computed:
    """The formula's value on each row. Its names are the columns of ``table``, and ``^`` is a power."""
    undefined: dict[str, int] = {}
    valid = np.ones(len(table), bool)

    def value_of(node: ast.expr, depth: int) -> np.ndarray:
        if depth > MOST_DEPTH:
            raise FormulaError(f"The formula is nested more than {MOST_DEPTH} deep.")
        if isinstance(node, ast.Name | ast.Constant):
            values = _leaf(node, table)
        else:
            function, arguments = _operation(node)
            values = function(*(value_of(argument, depth + 1) for argument in arguments))
        # A row stays undefined even where a later step would hide it, as 1 / (1 / 0) does.
        if failed := int((valid & ~np.isfinite(values)).sum()):
            undefined[_quote(node)] = failed
            valid[~np.isfinite(values)] = False
        return values

    with np.errstate(all="ignore"):
        values = value_of(_parse(text), 0)
    return Computed(pd.Series(np.where(valid, values, np.nan), table.index), undefined)


def _parse(text: str) -> ast.expr:
    if len(text) > MOST_CHARACTERS:
        raise FormulaError(f"A formula may have {MOST_CHARACTERS:,} characters, and this has {len(text):,}.")
    source = " ".join(text.replace("^", "**").split())
    if not source:
        raise FormulaError("The formula is empty.")
    if "#" in source:  # Python would drop the rest in silence
        raise FormulaError("A formula cannot hold '#'.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise FormulaError(f"This is no formula: {_where_it_fails(source, error)}.") from None
    except (RecursionError, MemoryError):
        raise FormulaError(f"The formula is nested more than {MOST_DEPTH} deep.") from None
    except ValueError as error:
        raise FormulaError(f"This is no formula: {error}.") from None


def _where_it_fails(source: str, error: SyntaxError) -> str:
    """With a mark in the text."""
    at, why = min((error.offset or len(source) + 1) - 1, len(source)), error.msg.partition(". ")[0]
    if touching := _NO_OPERATOR.search(source):
        at, why = touching.end(), "an operator such as * is missing"
    elif source[-1] in "+-*/,":
        at, why = len(source), "it ends too soon"
    before, after = source[max(at - 30, 0) : at], source[at : at + 30]
    return f"{why} at the mark in {'…' * (at > 30)}{before}▸{after}{'…' * (at + 30 < len(source))}"


def _leaf(node: ast.Name | ast.Constant, table: pd.DataFrame) -> np.ndarray:
    if isinstance(node, ast.Name):
        if node.id in FUNCTIONS:
            raise FormulaError(f"{node.id} is a function, so it needs brackets: {node.id}(...).")
        if node.id not in table.columns:
            raise FormulaError(f"There is no statistic {node.id!r}. {nearest(node.id, table.columns)}")
        return table[node.id].to_numpy(float)
    if isinstance(node.value, bool) or not isinstance(node.value, int | float):
        raise FormulaError(f"{_quote(node)} is not a real number.")
    if abs(node.value) > 1e300:
        raise FormulaError("A number in the formula is too large.")
    return np.full(len(table), float(node.value))


def _operation(node: ast.expr) -> tuple[_Function, list[ast.expr]]:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)], [node.left, node.right]
    if isinstance(node, ast.UnaryOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)], [node.operand]
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords):
        raise FormulaError(
            f"{_quote(node)} is not allowed. A formula has statistics, numbers, + - * / ^, brackets and "
            f"the functions {', '.join(FUNCTIONS)}."
        )
    name = node.func.id.lower()  # SymPy prints Abs
    if name not in FUNCTIONS:
        if node.func.id in MEASURES:
            raise FormulaError(f"An operator such as * is missing at the mark in {node.func.id}▸(…).")
        close = get_close_matches(_OTHER_NAMES.get(name, name), FUNCTIONS, 1, 0.7)
        hint = f"Did you mean {close[0]!r}?" if close else f"The functions are {', '.join(FUNCTIONS)}."
        raise FormulaError(f"There is no function {node.func.id!r}. {hint}")
    function, count = FUNCTIONS[name]
    if len(node.args) != count:
        raise FormulaError(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(node.args)}.")
    return function, node.args


def _quote(node: ast.expr) -> str:
    try:
        text = ast.unparse(node)
    except RecursionError:
        return "A part of the formula"
    return text if len(text) <= 60 else text[:59] + "…"


MEASURES = (*STATISTICS, *BASELINES)
FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class FormulaFit:
    """On the rows where the formula is defined, which are those of ``values``.

    ``fitted`` is the least-squares line's accuracy, and ``r`` Pearson's correlation. ``held_out_error`` is
    the mean absolute error where each data set gets a line fitted without it, and None with only one.
    """

    values: pd.Series
    fitted: pd.Series
    r: float
    held_out_error: float | None
    undefined: dict[str, int]


def fit_formula(text: str, table: pd.DataFrame) -> FormulaFit:
    computed = compute(text, table[list(MEASURES)])
    values = computed.values.dropna()
    if len(values) < FEWEST_ROWS:
        parts = f": {', '.join(computed.undefined)} fails" if computed.undefined else ""
        raise FormulaError(f"The formula is defined on {len(values)} of {len(table)} rows{parts}.")
    scaled = values / (values.abs().max() or 1)  # the squares of huge values would overflow
    if np.ptp(scaled) < 1e-12:
        raise FormulaError("The formula has the same value on every row, so it predicts nothing.")
    rows = table.loc[values.index, ["dataset", "accuracy"]].assign(value=scaled)
    r = scaled.corr(rows["accuracy"]) if rows["accuracy"].nunique() > 1 else np.nan
    return FormulaFit(values, _line(rows)(rows), float(r), _held_out_error(rows), computed.undefined)


def _line(rows: pd.DataFrame) -> Line:
    return fit_line(rows, [{"value": 1}])


def _held_out_error(rows: pd.DataFrame) -> float | None:
    if rows["dataset"].nunique() < 2:
        return None
    errors = [
        _line(train)({"value": test["value"].to_numpy()}).clip(0, 1) - test["accuracy"].to_numpy()
        for train, test in leave_out(rows, "dataset")
    ]
    return float(np.abs(np.concatenate(errors)).mean())
