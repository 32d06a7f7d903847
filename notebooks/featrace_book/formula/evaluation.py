"""How well methods predict the accuracy of rows that they were not fitted on, and the splits for that."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from featrace_book.formula.methods import Method

Split = tuple[pd.DataFrame, pd.DataFrame]


def paper_split(table: pd.DataFrame, seed: int = 0) -> Split:
    """A random 75% of the rows and the other 25%. Most data sets and extractors lie on both sides."""
    in_test = np.random.default_rng(seed).permutation(len(table)) < round(len(table) / 4)
    return table[~in_test], table[in_test]


def leave_out(table: pd.DataFrame, column: str) -> list[Split]:
    """A split for each value of the column, whose rows are the test rows."""
    if table[column].nunique() < 2:
        raise ValueError(f"Leaving out a whole {column} needs two or more, but the table has only one.")
    return [
        (table[table[column] != value], table[table[column] == value]) for value in table[column].unique()
    ]


def to_descriptors(table: pd.DataFrame) -> list[Split]:
    """Train on networks and test on hand-crafted descriptors, of a data set that is left out as well."""
    splits = [
        (train[train["kind"] != "descriptor"], test[test["kind"] == "descriptor"])
        for train, test in leave_out(table, "dataset")
    ]
    return [(train, test) for train, test in splits if len(test)]


def predict_splits(
    methods: Mapping[str, Method], splits: Sequence[Split], *, clip: bool = True
) -> pd.DataFrame:
    """A column per method, with each split's predictions for its test rows, clipped to 0 to 1 if asked."""
    parts = [
        pd.DataFrame({name: np.asarray(fit(train)(test)) for name, fit in methods.items()}, index=test.index)
        for train, test in splits
    ]
    predictions = pd.concat(parts).sort_index()
    return predictions.clip(0, 1) if clip else predictions


def agreement(predictions: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Pearson's ``r``, the share of variance explained ``r2``, and the mean absolute ``error``."""
    accuracy = table.loc[predictions.index, "accuracy"]
    errors = predictions.sub(accuracy, axis=0)
    varying = predictions.loc[:, predictions.nunique() > 1]
    columns = {"r": varying.corrwith(accuracy), "r2": 1 - (errors**2).mean() / accuracy.var(ddof=0)}
    return pd.DataFrame({**columns, "error": errors.abs().mean()}, index=predictions.columns)


def ranking(predictions: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """How well each method orders the extractors of one data set, on average over the data sets.

    ``tau`` is Kendall's, and 0 for a method that ties them all. ``regret`` is the accuracy lost by taking the
    method's favourite, or one of its tied favourites at random, instead of the best extractor.
    """
    records = []
    for _, rows in table.loc[predictions.index].groupby("dataset"):
        accuracy = rows["accuracy"]
        for method, values in predictions.loc[rows.index].round(6).items():
            tau = stats.kendalltau(values, accuracy).statistic if len(rows) > 1 else np.nan
            regret = accuracy.max() - accuracy[values == values.max()].mean()
            records.append((method, np.nan_to_num(tau), regret))
    frame = pd.DataFrame(records, columns=["method", "tau", "regret"])
    return frame.groupby("method", sort=False).mean().rename_axis(None)


def errors_by(predictions: pd.DataFrame, table: pd.DataFrame, column: str) -> pd.DataFrame:
    """The mean absolute error of each method for each value of the column."""
    rows = table.loc[predictions.index]
    return predictions.sub(rows["accuracy"], axis=0).abs().groupby(rows[column], sort=False).mean()


def error_saved(errors: pd.DataFrame, method: str, baseline: str) -> tuple[float, float, float]:
    """How much lower the method's error is than the baseline's, with a 95% t interval over the folds.

    The folds share training rows, so the interval is a guide and not exact.
    """
    saved = errors[baseline] - errors[method]
    margin = stats.t.ppf(0.975, len(saved) - 1) * saved.sem()
    return float(saved.mean()), float(saved.mean() - margin), float(saved.mean() + margin)
