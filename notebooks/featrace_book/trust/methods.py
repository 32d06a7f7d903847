"""Everything that is measured: featrace under each protocol, and other packages' tests.

Those peers need the ``bench`` extra. causal-learn gets classes and categories as indicator columns, tigramite
gets their codes, and mlconfound is told which variables are categories. None has an option for groups.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module, metadata
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from featrace.independence.grid import Grid
from featrace.independence.registry import DEFAULT_VOTE
from featrace.independence.settings import Settings
from featrace.independence.strata import Conditions
from featrace.inputs.columns import Column, as_categories
from featrace.inputs.labels import as_label
from featrace_book.trust.problems import Problem

PEER_SHUFFLES = 300
DRAWS_PER_SEED = 100


def kci(problem: Problem, seed: int = 0) -> float:
    return kci_of_columns(
        as_columns(problem.feature), as_columns(problem.score), as_columns(problem.label), seed
    )


def rcot(problem: Problem, seed: int = 0) -> float:
    return rcot_of_columns(
        as_columns(problem.feature), as_columns(problem.score), as_columns(problem.label), seed
    )


def kci_of_columns(x: np.ndarray, y: np.ndarray, given: np.ndarray, seed: int) -> float:
    from causallearn.utils.KCI.KCI import KCI_CInd

    with _global_seed(seed):
        return float(KCI_CInd().compute_pvalue(x, y, given)[0])


def rcot_of_columns(x: np.ndarray, y: np.ndarray, given: np.ndarray, seed: int) -> float:
    """With the 25 and 5 Fourier features of Penzel et al."""
    from causallearn.utils.RCIT.RCIT import RCIT

    with _global_seed(seed):
        return float(RCIT(num_f=25, num_f2=5, rcit=False).compute_pvalue(x, y, given)[0])


def cmiknn(problem: Problem, seed: int = 0, *, shuffles: int = 1000, workers: int = -1) -> float:
    """tigramite, with the settings of Penzel et al."""
    from tigramite.independence_tests.cmiknn import CMIknn

    test = CMIknn(knn=0.1, shuffle_neighbors=5, sig_samples=shuffles, workers=workers, seed=seed)
    columns = [values[:, None].astype(float) for values in (problem.feature, problem.score, problem.label)]
    return float(test.run_test_raw(*columns)[1])


def confound(problem: Problem, seed: int = 0, *, shuffles: int = 1000) -> float:
    """mlconfound's partial confounder test, with the feature as the confounder.

    Its spline model does not run on today's SciPy. The linear one is the same for classes, and would be
    unfair to it for a continuous label, which is therefore NaN.
    """
    if not _is_categorical(problem.label):
        return np.nan
    kinds = {"cat_y": _is_categorical(problem.label), "cat_c": _is_categorical(problem.feature)}
    result = _import_mlconfound().partial_confound_test(
        problem.label,
        problem.score,
        problem.feature,
        num_perms=shuffles,
        random_state=seed,
        cond_dist_method="linear",
        progress=False,
        n_jobs=1,
        **kinds,
    )
    return float(result.p)


@cache
def _import_mlconfound() -> ModuleType:
    """It asks pkg_resources, which setuptools has dropped, for nothing but its own version."""
    if find_spec("pkg_resources") is None:
        sys.modules["pkg_resources"] = stand_in = ModuleType("pkg_resources")
        vars(stand_in).update(get_distribution=metadata.distribution)
        try:
            import_module("mlconfound")
        finally:
            del sys.modules["pkg_resources"]
    return import_module("mlconfound.stats")


def _is_categorical(values: np.ndarray) -> bool:
    return values.dtype.kind != "f"


def as_columns(values: np.ndarray) -> np.ndarray:
    """Numbers as one column, and categories as indicators."""
    if not _is_categorical(values):
        return values[:, None]
    levels = np.unique(values)
    return (values[:, None] == (levels[1:] if len(levels) == 2 else levels)).astype(float)


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """causal-learn draws from NumPy's global state."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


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
    settings = Settings(DEFAULT_VOTE, protocol, draw // DRAWS_PER_SEED, extrapolate=protocol == "robust")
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
        pvalue = cmiknn(problem, draw, shuffles=shuffles, workers=1)
        if pvalue * (1 + shuffles) / (1 + PEER_SHUFFLES) >= alpha:
            break
    return np.array([pvalue])


def _mlconfound(problem: Problem, draw: int, alpha: float) -> np.ndarray:
    """Growing batches of shuffles, until the p-value can no longer end below alpha."""
    hits, done = 0.0, 0
    while done < PEER_SHUFFLES and (1 + hits) / (1 + PEER_SHUFFLES) < alpha:
        batch = min(max(done, 10), 100, PEER_SHUFFLES - done)
        hits += np.round(confound(problem, draw * PEER_SHUFFLES + done, shuffles=batch) * batch)
        done += batch
    return np.array([(1 + hits) / (1 + done)])


OWN = {
    "robust": Method(DEFAULT_VOTE, partial(_featrace, "robust")),
    "paper": Method(DEFAULT_VOTE, partial(_featrace, "paper"), 0.6),
}
PEERS = {
    "kci": Method(("kci",), partial(_direct, kci), 0.5),
    "rcot": Method(("rcot",), partial(_direct, rcot)),
    "tigramite": Method(("cmiknn",), _tigramite, 0.15),
    "mlconfound": Method(("confound",), _mlconfound, 0.08),
}
METHODS = OWN | PEERS
