"""The paper's symbolic regression with gplearn."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal
from unittest.mock import patch

import gplearn.genetic
import numpy as np
import pandas as pd
from gplearn.fitness import make_fitness
from gplearn.functions import make_function
from gplearn.genetic import SymbolicRegressor

from featrace.base.arguments import check_choice
from featrace_book.formula.exact import group_rows
from featrace_book.formula.user_formulas import LARGE

_ONE_RUN = threading.Lock()  # a run patches gplearn for the whole process, and reads the process's clock


@dataclass(frozen=True)
class Evolved:
    """One run's best ``program`` in gplearn's notation, and gplearn's own ``predict`` for it."""

    program: str
    nodes: int
    fitness: float
    generations: int
    seconds: float
    predict: Callable[[pd.DataFrame], np.ndarray]


def evolve(
    statistics: pd.DataFrame,
    accuracy: Any,
    *,
    groups: Any = None,
    population: int = 5000,
    generations: int = 20,
    seed: int = 0,
    best_of: Literal["run", "last generation"] = "run",
) -> Evolved:
    """Evolve a formula of the columns from log, exp, sqrt, +, -, * and /, without constants.

    Fitness is the absolute correlation with accuracy, and with ``groups`` its smallest value in any group.
    The settings that the paper does not give are gplearn's defaults. ``seconds`` is processor time.

    Parameters
    ----------
    statistics : DataFrame
        A row per pair of data set and extractor, and a column per statistic.
    accuracy : (rows,)
        What the formula should follow.
    groups : (rows,), optional
        Such as pretrained and untrained.
    population : int
        How many formulas are bred at a time.
    generations : int
        How often they are bred.
    seed : int
        Fixes every random choice.
    best_of : "run" or "last generation"
        Where the fittest program is taken from. gplearn takes the last generation's, which can be worse,
        since no program is sure to survive.
    """
    check_choice("best_of", best_of, ("run", "last generation"))
    target, names = np.asarray(accuracy, float), list(statistics.columns)
    model = SymbolicRegressor(
        population_size=population,
        generations=generations,
        function_set=("log", _EXP, "sqrt", "add", "sub", "mul", "div"),
        const_range=None,
        metric=make_fitness(function=_fitness(target, groups), greater_is_better=True, wrap=False),
        stopping_criteria=1.0,  # the default of 0 would end the run after one generation
        feature_names=names,
        low_memory=True,
        random_state=np.random.RandomState(seed),
    )
    with _ONE_RUN, np.errstate(all="ignore"), _without_random_overhead(), _champions() as champions:
        started = time.process_time()
        model.fit(np.asfortranarray(statistics, float), target)
        seconds = time.process_time() - started

    # The last comes first, so that it wins a tie.
    best = max([model._program, *champions * (best_of == "run")], key=lambda program: program.raw_fitness_)
    best.metric = best.parents = None  # the fitness is a closure, which pickle refuses
    done = len(model.run_details_["generation"])
    return Evolved(str(best), best.length_, best.raw_fitness_, done, seconds, partial(_predict, best, names))


def _predict(program: Any, names: list[str], table: pd.DataFrame) -> np.ndarray:
    with np.errstate(all="ignore"):
        return program.execute(table[names].to_numpy(float))


@contextmanager
def _champions() -> Iterator[list[Any]]:
    """Collects the fittest program of each generation, which gplearn lets go."""
    champions, breed = [], gplearn.genetic._parallel_evolve

    def watched(*arguments: Any) -> list[Any]:
        programs = breed(*arguments)
        champions.append(max(programs, key=lambda program: program.raw_fitness_))
        return programs

    with patch("gplearn.genetic._parallel_evolve", watched):
        yield champions


def protected_exp(values: np.ndarray) -> np.ndarray:
    """The exponential, capped so that it cannot overflow."""
    return np.exp(np.minimum(values, LARGE))


_EXP = make_function(function=protected_exp, name="exp", arity=1, wrap=False)


def _fitness(accuracy: np.ndarray, groups: Any) -> Callable[[np.ndarray, np.ndarray, np.ndarray], float]:
    members = group_rows(accuracy, groups)
    centred = [accuracy[rows] - accuracy[rows].mean() for rows in members]
    targets = [values / np.linalg.norm(values) for values in centred]

    def fitness(_accuracy: np.ndarray, values: np.ndarray, _weights: np.ndarray) -> float:
        if len(values) != len(accuracy):  # gplearn first tries the function on two numbers
            return 0.0
        weakest = 1.0
        for rows, target in zip(members, targets, strict=True):
            mean = values[rows].sum() / len(rows)
            deviations = values[rows] - mean
            length = math.sqrt(deviations @ deviations)
            if not 1e-9 * abs(mean) < length < math.inf:  # constant but for rounding, or NaN, which would win
                return 0.0
            weakest = min(weakest, abs(deviations @ target) / length)
        return weakest

    return fitness


@contextmanager
def _without_random_overhead() -> Iterator[None]:
    """Save most of gplearn's time, and keep it off NumPy's global random state.

    For each program it builds a new generator where reseeding one will do, and draws an empty sample of
    rows to leave out, through the global state. The programs stay the same, which a test holds.
    """
    generator = np.random.RandomState(0)

    def reseeded(seed: Any) -> np.random.RandomState:
        if isinstance(seed, np.random.RandomState):
            return seed
        generator.seed(seed)
        return generator

    with (
        patch("gplearn.genetic.check_random_state", reseeded),
        patch("gplearn._program._Program.get_all_indices", lambda *_: (slice(None), slice(0))),
    ):
        yield
