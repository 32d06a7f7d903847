"""One step's predictions as a plain record. Code above ``inputs`` sees no other form of them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from featrace.inputs.columns import Column

Kind: TypeAlias = Literal["logits", "probabilities", "classes", "scores", "amounts"]


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's outputs for the rows of a study, and what they mean.

    Logits and probabilities have a column for each of ``classes``, or a single one for the second of two.
    Predicted classes have a single column, in which the numbers ``codes`` stand for ``classes``. Scores are
    higher for their class, on an unknown scale. Amounts speak for no class, and have only :attr:`values`.

    ``named`` is true where the outputs themselves name their classes, and ``note`` tells what was assumed.
    ``table`` is the user's own array, and ``rows`` those of it that count, so that a long run is not copied.
    """

    kind: Kind
    table: np.ndarray
    classes: tuple[Any, ...] = ()
    codes: tuple[float, ...] = ()
    rows: np.ndarray | None = None
    named: bool = False
    note: str = ""

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @property
    def values(self) -> np.ndarray:
        """A new (n, columns) array of floats."""
        return self._numbers().astype(float)

    @property
    def missing(self) -> np.ndarray:
        """(n,): the rows that hold a NaN."""
        missing = missing_rows(self.table)
        return missing if self.rows is None else missing[self.rows]

    def take(self, rows: np.ndarray) -> "Prediction":
        """The predictions for the rows at these positions."""
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def places(self, label: Column) -> np.ndarray:
        """(n,): each row's true class, as a place in ``classes``."""
        return self.places_of(label.levels or ())[label.values.astype(int)]

    def places_of(self, names: Any) -> np.ndarray:
        place = {name: at for at, name in enumerate(self.classes)}
        return np.array([place[name] for name in names], int)

    def predicted(self) -> np.ndarray:
        """(n,): each row's predicted class, as a place in ``classes``, or -1 where there is none."""
        numbers = self._numbers()
        if self.kind == "classes":
            return pd.Index(self.codes, float).get_indexer(numbers[:, 0].astype(float))
        if self.kind in ("scores", "amounts"):
            return np.full(len(numbers), -1)
        threshold = 0.5 if self.kind == "probabilities" else 0
        places = numbers.argmax(axis=1) if self.width > 1 else numbers[:, 0] > threshold
        return np.where(self.missing, -1, places)

    def log_odds(self, places: np.ndarray | int) -> np.ndarray:
        """(n,): the log-odds of the class at each row's place. Of scores, only their order has a meaning."""
        if self.kind == "classes":
            predicted = self.predicted()
            return np.where(predicted < 0, np.nan, np.where(predicted == places, np.inf, -np.inf))
        if self.width > 1:
            return _against_the_others(self._logits(), places)
        second = logit(self.values[:, 0]) if self.kind == "probabilities" else self.values[:, 0]
        return np.where(places == 1, second, -second)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def each_log_odds(self) -> np.ndarray:
        """(n, classes): :meth:`log_odds` of every class, in one pass."""
        if self.kind == "classes":
            return self.log_odds(np.arange(len(self.classes))[:, None]).T
        if self.width == 1:
            return self.log_odds(1)[:, None] * [-1, 1]
        logits = self._logits()
        rows, top = np.arange(len(logits)), logits.argmax(axis=1)
        shifted = np.where(logits == logits[rows, top, None], 0, logits - logits[rows, top, None])
        powers = np.exp(shifted)
        odds = shifted - np.log(powers.sum(axis=1, keepdims=True) - powers)
        odds[rows, top] = _against_the_others(logits, top)  # only the largest is imprecise as a difference
        return odds

    def probabilities(self) -> np.ndarray:
        """(n, classes). A predicted class has the probability 1."""
        return expit(self.each_log_odds())

    def _numbers(self) -> np.ndarray:
        return self.table if self.rows is None else self.table[self.rows]

    @np.errstate(divide="ignore")
    def _logits(self) -> np.ndarray:
        return np.log(self.values) if self.kind == "probabilities" else self.values


def missing_rows(table: np.ndarray) -> np.ndarray:
    gaps = pd.isna(table)
    return gaps.any(axis=1) if gaps.any() else np.zeros(len(table), bool)  # the second is far quicker


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _against_the_others(logits: np.ndarray, places: np.ndarray | int) -> np.ndarray:
    """Summing the other classes keeps the precision where the own probability is 1. Overwrites ``logits``."""
    rows = np.arange(len(logits))
    own = logits[rows, places]
    logits[rows, places] = -np.inf
    top = logits.max(axis=1)
    shift = np.where(np.isfinite(top), top, 0)
    logits -= shift[:, None]
    return own - shift - np.log(np.exp(logits, out=logits).sum(axis=1))
