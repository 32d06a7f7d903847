"""What many gplearn runs found: their formulas, their test scores, and what recurs."""

import numpy as np
import pandas as pd
import xarray as xr

from featrace.features.embedding import STATISTICS
from featrace_book.formula.evaluation import agreement, predict_splits
from featrace_book.formula.expressions import from_program, matches
from featrace_book.formula.methods import from_output
from featrace_book.formula.splits import Split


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
