"""Ways to split a meta-dataset into training and test rows."""

import numpy as np
import pandas as pd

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
