"""Found formulas as SymPy expressions: simplified, typeset, checked against gplearn, and summed up."""

import ast
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import sympy
import xarray as xr

from featrace.features.embeddings import STATISTICS
from featrace_book.formula.evaluation import Split, agreement, predict_splits
from featrace_book.formula.methods import from_output
from featrace_book.formula.user_formulas import LARGE, PROTECTED, SMALL

_Least = sympy.Function("min", real=True)  # sympy.Min spends seconds on trying to order its arguments
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}

_Node = tuple[Any, np.ndarray]  # an expression, and its values on the table


def from_program(program: str, table: pd.DataFrame) -> Any:
    """A program such as ``log(div(a, b))`` as a simplified expression that equals it on the table's rows.

    gplearn's functions are protected. Where that never matters on these rows, the plain function is written.
    Elsewhere ``plog`` is 0 and ``pdiv`` is 1 near a zero, and the argument of ``exp`` is capped.
    """
    with np.errstate(all="ignore"):
        expression, values = _translate(ast.parse(program, mode="eval").body, table)
    # sympy.simplify takes seconds on the longer programs, and these rewrites find nearly all that it does.
    expanded = sympy.expand_log(expression)
    forms = [expression, expanded, sympy.logcombine(expanded), sympy.powsimp(expression)]
    shortest = sorted([*forms, *map(sympy.factor_terms, forms)], key=sympy.count_ops)
    # An equal form can still overflow, as log(a ** b) does where b * log(a) is fine.
    return next((form for form in shortest if matches(form, table, values)), expression)


def from_exponents(exponents: Mapping[str, float]) -> Any:
    """The log of a product of powers, as an expression."""
    powers = (sympy.Symbol(name, positive=True) ** sympy.Rational(e) for name, e in exponents.items())
    return sympy.log(sympy.Mul(*powers), evaluate=False)


def evaluate(expression: Any, table: pd.DataFrame) -> np.ndarray:
    """The expression's value for each row."""
    symbols = sorted(expression.free_symbols, key=str)
    function = sympy.lambdify(symbols, expression, [PROTECTED, "numpy"], docstring_limit=0)
    with np.errstate(all="ignore"):
        return np.broadcast_to(function(*(table[str(s)].to_numpy(float) for s in symbols)), len(table))


def matches(expression: Any, table: pd.DataFrame, output: np.ndarray) -> bool:
    """Whether the expression gives ``output`` on every row, to a millionth of its spread."""
    spread = np.median(np.abs(output - np.median(output)))
    return bool(np.allclose(evaluate(expression, table), output, rtol=1e-6, atol=1e-6 * spread + 1e-12))


def typeset(expression: Any) -> str:
    """The expression in TeX, with the statistics' names upright."""
    names = {s: r"\mathrm{" + str(s).replace("_", r"\_") + "}" for s in expression.free_symbols}
    return sympy.latex(expression, symbol_names=names, mul_symbol="dot")


def _translate(node: ast.expr, table: pd.DataFrame) -> _Node:
    if isinstance(node, ast.Name):
        values = table[node.id].to_numpy(float)
        return sympy.Symbol(node.id, **{"positive" if (values > 0).all() else "real": True}), values
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise ValueError(f"{ast.unparse(node)} is not part of a gplearn program without constants.")
    return _apply(node.func.id, *(_translate(argument, table) for argument in node.args))


def _apply(name: str, *nodes: _Node) -> _Node:
    (a, x), (b, y) = nodes[0], nodes[-1]
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](a, b), _ARITHMETIC[name](x, y)
    if name == "sqrt":
        return sympy.sqrt(_size(a, x)), np.sqrt(np.abs(x))
    if name == "exp":
        return sympy.exp(a if (x <= LARGE).all() else _Least(a, int(LARGE))), np.exp(np.minimum(x, LARGE))
    if name not in ("log", "div"):
        raise ValueError(f"{name} is none of the seven primitives.")
    values, plain = PROTECTED[f"p{name}"](*(values for _, values in nodes)), np.abs(y) > SMALL
    if plain.all():
        return sympy.log(_size(a, x)) if name == "log" else a / b, values
    if not plain.any():
        return sympy.Integer(values[0]), values
    return sympy.Function(f"p{name}")(*(expression for expression, _ in nodes)), values


def _size(expression: Any, values: np.ndarray) -> Any:
    if (values >= 0).all():
        return expression
    return -expression if (values <= 0).all() else sympy.Abs(expression, evaluate=False)


def summarize_runs(runs: xr.Dataset, table: pd.DataFrame, split: Split) -> pd.DataFrame:
    """A row per run, the fittest on the training rows first.

    ``expression`` is the simplified formula, and ``checked`` says that it gives gplearn's output on every
    row. ``times`` counts the runs whose formula is the same up to the calibration, and ``first`` marks one of
    them. ``r``, ``r2`` and ``error`` are those of the test rows.
    """
    outputs = runs["output"].values
    summary = runs[["program", "nodes", "fitness"]].to_dataframe()
    summary["expression"] = [from_program(program, table) for program in summary["program"]]
    summary["checked"] = [
        matches(e, table, output) for e, output in zip(summary["expression"], outputs, strict=True)
    ]
    summary["statistics"] = [sorted(map(str, e.free_symbols)) for e in summary["expression"]]
    methods = {str(run): from_output(output) for run, output in enumerate(outputs)}
    summary[["r", "r2", "error"]] = agreement(predict_splits(methods, [split], clip=False), table).to_numpy()
    summary["formula"] = _formula_numbers(outputs)
    summary["times"] = summary.groupby("formula")["formula"].transform("size")
    summary = summary.sort_values(["fitness", "nodes"], ascending=[False, True])
    return summary.assign(first=~summary["formula"].duplicated())


def statistic_shares(summary: pd.DataFrame) -> pd.Series:
    """The share of the runs whose simplified formula holds each statistic."""
    counts = summary["statistics"].explode().value_counts().reindex(list(STATISTICS), fill_value=0)
    return (counts / len(summary)).sort_values(ascending=False, kind="stable")


def _formula_numbers(outputs: np.ndarray) -> np.ndarray:
    """For each run, the first one whose output is a linear function of its own."""
    centred = outputs - outputs.mean(axis=1, keepdims=True)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-300)
    return ((np.abs(unit @ unit.T) > 1 - 1e-9) | np.eye(len(unit), dtype=bool)).argmax(axis=1)
