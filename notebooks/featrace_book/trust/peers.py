"""Other packages' tests, each as a function from a problem to a p-value. They need the ``bench`` extra.

causal-learn gets classes and categories as indicator columns, tigramite gets their codes, and mlconfound is
told which variables are categories. None of them has an option for groups.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from featrace_book.trust.problems import Problem


def kci(problem: Problem, seed: int = 0) -> float:
    from causallearn.utils.KCI.KCI import KCI_CInd

    with _global_seed(seed):
        return float(KCI_CInd().compute_pvalue(*_indicator_columns(problem))[0])


def rcot(problem: Problem, seed: int = 0) -> float:
    """With the 25 and 5 Fourier features of Penzel et al."""
    from causallearn.utils.RCIT.RCIT import RCIT

    with _global_seed(seed):
        return float(RCIT(num_f=25, num_f2=5, rcit=False).compute_pvalue(*_indicator_columns(problem))[0])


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
    result = _mlconfound().partial_confound_test(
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
def _mlconfound() -> ModuleType:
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


def _indicator_columns(problem: Problem) -> list[np.ndarray]:
    def columns(values: np.ndarray) -> np.ndarray:
        if not _is_categorical(values):
            return values[:, None]
        levels = np.unique(values)
        return (values[:, None] == (levels[1:] if len(levels) == 2 else levels)).astype(float)

    return [columns(values) for values in (problem.feature, problem.score, problem.label)]


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """causal-learn draws from NumPy's global state."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
