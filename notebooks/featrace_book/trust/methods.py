"""Everything that is measured: featrace under each protocol, and its peers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from featrace.independence.columns import Column, as_categories
from featrace.independence.grid import Grid
from featrace.independence.settings import TESTS, Settings
from featrace.independence.strata import Conditions, as_label
from featrace_book.trust import peers
from featrace_book.trust.problems import Problem

PEER_SHUFFLES = 300
DRAWS_PER_SEED = 100


@dataclass(frozen=True)
class Method:
    """``pvalues(problem, draw, alpha)`` has an entry for each of ``tests``. It gets a ``share`` of the
    draws, as its cost allows."""

    tests: tuple[str, ...]
    pvalues: Callable[[Problem, int, float], np.ndarray]
    share: float = 1

    @property
    def slow(self) -> bool:
        return self.share < 0.25


def _featrace(protocol: str, problem: Problem, draw: int, alpha: float) -> np.ndarray:
    """The p-values of ``feature_usage``, without its effects and notes.

    The seed moves on now and then, so that the rates average over the error of the shared nulls.
    """
    settings = Settings(TESTS, protocol, draw // DRAWS_PER_SEED, extrapolate=protocol == "robust")
    numbers = problem.feature.dtype.kind == "f"
    feature = Column(problem.feature) if numbers else as_categories(problem.feature, "feature")
    groups = None if problem.groups is None else as_categories(problem.groups, "groups")
    grid = Grid([feature], Conditions(as_label(problem.label, "label"), (), groups), settings, effects=False)
    return grid.evaluate(Column(problem.score)).pvalue[0]


def _direct(test: Callable[[Problem, int], float], problem: Problem, draw: int, alpha: float) -> np.ndarray:
    return np.array([test(problem, draw)])


def _tigramite(problem: Problem, draw: int, alpha: float) -> np.ndarray:
    """Ever longer runs, until one can no longer end below alpha. With one seed, each begins as the last did.

    Batches with seeds of their own will not do: the seed also breaks ties, and so moves the statistic.
    """
    for shuffles in (10, 50, PEER_SHUFFLES):
        pvalue = peers.cmiknn(problem, draw, shuffles=shuffles, workers=1)
        if pvalue * (1 + shuffles) / (1 + PEER_SHUFFLES) >= alpha:
            break
    return np.array([pvalue])


def _mlconfound(problem: Problem, draw: int, alpha: float) -> np.ndarray:
    """Growing batches of shuffles, until the p-value can no longer end below alpha."""
    hits, done = 0.0, 0
    while done < PEER_SHUFFLES and (1 + hits) / (1 + PEER_SHUFFLES) < alpha:
        batch = min(max(done, 10), 100, PEER_SHUFFLES - done)
        hits += np.round(peers.confound(problem, draw * PEER_SHUFFLES + done, shuffles=batch) * batch)
        done += batch
    return np.array([(1 + hits) / (1 + done)])


OWN = {
    "robust": Method(TESTS, partial(_featrace, "robust")),
    "paper": Method(TESTS, partial(_featrace, "paper"), 0.6),
}
PEERS = {
    "kci": Method(("kci",), partial(_direct, peers.kci), 0.5),
    "rcot": Method(("rcot",), partial(_direct, peers.rcot)),
    "tigramite": Method(("cmiknn",), _tigramite, 0.15),
    "mlconfound": Method(("confound",), _mlconfound, 0.08),
}
METHODS = OWN | PEERS
