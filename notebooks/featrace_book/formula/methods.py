"""The methods that predict accuracy. Each takes training rows and returns a predictor for other rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from featrace.accuracy.predictor import PUBLISHED_EXPONENTS, Line, Weights, log_terms
from featrace.features.embeddings import STATISTICS
from featrace_book.formula.exact import LogProduct, exact_search
from featrace_book.recording import fingerprint_arrays

Predictor = Callable[[pd.DataFrame], Any]
Method = Callable[[pd.DataFrame], Predictor]
LineMethod = Callable[[pd.DataFrame], Line]

_winners: dict[tuple, LogProduct] = {}  # the chapters search the same folds several times


def fit_line(train: pd.DataFrame, inputs: Sequence[Weights]) -> Line:
    """Least squares for ``accuracy``, with one slope for each input, which is itself a sum of terms."""
    values = np.column_stack([Line(0, weights)(train) for weights in inputs])
    means, accuracy = values.mean(axis=0), train["accuracy"].to_numpy()
    slopes = np.linalg.lstsq(values - means, accuracy - accuracy.mean())[0]
    combined: dict[str, float] = {}
    for slope, weights in zip(slopes, inputs, strict=True):
        for term, weight in weights.items():
            combined[term] = combined.get(term, 0) + float(slope * weight)
    return Line(float(accuracy.mean() - means @ slopes), combined)


def calibrated(*inputs: Weights) -> LineMethod:
    """A line through fixed inputs."""
    return lambda train: fit_line(train, inputs)


PUBLISHED = calibrated(log_terms(PUBLISHED_EXPONENTS))

# LogME and H-score grow with the number of classes, so they get it as a second input.
BASELINE_METHODS = {
    "LogME": calibrated({"logme": 1}, {"log n_classes": 1}),
    "H-score": calibrated({"log h_score": 1}, {"log n_classes": 1}),
    "nearest centroid": calibrated({"centroid": 1}),
    "whitened centroid": calibrated({"whitened_centroid": 1}),
    "both centroids": calibrated({"centroid": 1}, {"whitened_centroid": 1}),
}


def seconds_per_row(method: str, table: pd.DataFrame) -> float:
    """The mean processor time of what a method reads: its baselines, or else the statistics."""
    inputs = BASELINE_METHODS[method](table).measures if method in BASELINE_METHODS else ["statistics"]
    return float(table.filter([f"seconds_{name}" for name in inputs]).mean().sum())


def regressors(seed: int = 0) -> dict[str, Method]:
    """The regressors of the paper's Table 1, on all 19 statistics."""

    def method(make: Callable[[], Any]) -> Method:
        def fit(train: pd.DataFrame) -> Predictor:
            model = make().fit(train[list(STATISTICS)], train["accuracy"])
            return lambda rows: model.predict(rows[list(STATISTICS)])

        return fit

    return {
        "linear regression": method(lambda: make_pipeline(StandardScaler(), LinearRegression())),
        "decision tree": method(lambda: DecisionTreeRegressor(random_state=seed)),
        "random forest": method(lambda: RandomForestRegressor(10, random_state=seed)),
    }


def best_log_product(train: pd.DataFrame, max_terms: int = 5, *, pooled: bool = False) -> LogProduct:
    """The exact search's winner, by the paper's two-group fitness or else by the ``pooled`` correlation."""
    groups = None if pooled else train["kind"]
    numbers = fingerprint_arrays(train[[*STATISTICS, "accuracy"]].to_numpy(float))
    if (key := (numbers, max_terms, *([] if groups is None else groups))) not in _winners:
        found = exact_search(train[list(STATISTICS)], train["accuracy"], groups=groups, max_terms=max_terms)
        _winners[key] = max(found, key=lambda formula: formula.fitness)
    return _winners[key]


def searched(max_terms: int = 5, *, pooled: bool = False) -> LineMethod:
    """An exact search and a calibration, both on the training rows alone."""
    return lambda train: fit_line(
        train, [log_terms(best_log_product(train, max_terms, pooled=pooled).exponents)]
    )


def from_output(output: np.ndarray) -> Method:
    """A line through a formula's recorded values, which the rows' index points into."""

    def fit(train: pd.DataFrame) -> Predictor:
        line = fit_line(train.assign(output=output[train.index]), [{"output": 1}])
        return lambda rows: line({"output": output[rows.index]})

    return fit


def from_fold_outputs(outputs: np.ndarray, folds: pd.Series) -> Method:
    """Like :func:`from_output`, with the run of whichever value of ``folds`` the training rows lack."""

    def fit(train: pd.DataFrame) -> Predictor:
        (absent,) = np.flatnonzero(~pd.Index(folds.unique()).isin(train[folds.name]))
        return from_output(outputs[absent])(train)

    return fit
