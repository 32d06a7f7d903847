"""How well a typed formula follows the accuracy in a meta-dataset."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featrace.accuracy.lines import Line, fit_line
from featrace.accuracy.scores import SCORES
from featrace.features.embedding import STATISTICS
from featrace_book.formula.splits import leave_out
from featrace_book.formula.typed import FormulaError, compute

MEASURES = (*STATISTICS, *SCORES)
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
