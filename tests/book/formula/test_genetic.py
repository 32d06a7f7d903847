import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from labelled_sets import random_table

pytest.importorskip("gplearn")
sympy = pytest.importorskip("sympy")

from featrace_book.formula import genetic  # noqa: E402
from featrace_book.formula.expressions import evaluate, from_exponents, from_program, matches, typeset  # noqa: E402

TABLE = random_table(60)
COLUMNS = TABLE.iloc[:, :4]
NOISE = np.random.default_rng(1).normal(0, 0.05, 60)
ACCURACY = np.log(TABLE["sb_trace"] / TABLE["n_classes"]) + NOISE


def test_a_planted_formula_is_found_and_all_generations_run():
    best = genetic.evolve(COLUMNS, ACCURACY, groups=TABLE["kind"], population=400, generations=6)
    assert best.generations == 6
    assert abs(np.corrcoef(best.predict(TABLE), ACCURACY - NOISE)[0, 1]) > 0.99
    by_kind = pd.Series(best.predict(TABLE)).groupby(TABLE["kind"]).corr(ACCURACY).abs()
    assert best.fitness == pytest.approx(by_kind.min())


def test_the_shortcuts_change_no_program_and_spare_the_global_random_state(monkeypatch):
    def programs():
        return [
            genetic.evolve(COLUMNS, NOISE, population=80, generations=4, seed=s).program for s in range(3)
        ]

    before = np.random.get_state()[1].copy()  # noqa: NPY002
    quick = programs()
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002
    monkeypatch.setattr(genetic, "_without_random_overhead", nullcontext)
    assert programs() == quick and len(set(quick)) == 3


def test_threads_change_no_program():
    def program(seed):
        return genetic.evolve(COLUMNS, NOISE, population=150, generations=3, seed=seed).program

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(program, range(4))) == list(map(program, range(4)))


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.1])
def test_values_without_a_correlation_have_no_fitness(value):
    with np.errstate(all="ignore"):
        assert genetic._fitness(NOISE, None)(NOISE, np.full(60, value), np.ones(60)) == 0


def test_simplified_formulas_equal_predict_where_protection_matters():
    awkward = COLUMNS.assign(dim=COLUMNS["dim"] * 60, sb_trace=COLUMNS["sb_trace"] / 900, sw_trace=NOISE)
    texts = ""
    for seed in range(40):
        target = np.random.default_rng(seed).normal(size=60)
        best = genetic.evolve(awkward, target, population=8, generations=1, seed=seed)
        expression = from_program(best.program, awkward)
        assert matches(expression, awkward, best.predict(awkward)), best.program
        texts += str(expression)
    assert all(name in texts for name in ("plog", "pdiv", "min", "Abs"))


def test_simplifying_never_makes_a_formula_overflow():
    table = TABLE.assign(dim=TABLE["dim"] * 1e4)
    expression = from_program("add(log(log(dim)), log(dim))", table)
    assert evaluate(expression, table) == pytest.approx(np.log(table["dim"] * np.log(table["dim"])))


def test_formulas_are_simplified_typeset_and_can_fail_the_check():
    expression = from_program("sub(log(mul(dim, exp(log(sb_trace)))), log(dim))", TABLE)
    assert typeset(expression) == r"\log{\left(\mathrm{sb\_trace} \right)}"
    assert matches(expression, TABLE, np.log(TABLE["sb_trace"].to_numpy()))
    assert not matches(expression, TABLE, np.log(TABLE["sb_trace"].to_numpy()) + 1e-3)
    product = from_exponents({"dim": -0.5, "sb_trace": 1.0})
    assert evaluate(product, TABLE) == pytest.approx(np.log(TABLE["sb_trace"] / TABLE["dim"] ** 0.5))


def test_the_best_of_the_run_is_kept_and_survives_pickle():
    table = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (100, 3)), columns=["a", "b", "c"])
    target, gains = table["a"] ** 2 - table["b"] + np.random.default_rng(1).normal(0, 0.1, 100), []
    for seed in range(6):
        best, last = (
            genetic.evolve(table, target, population=60, generations=20, seed=seed, best_of=which)
            for which in ("run", "last generation")
        )
        gains.append(best.fitness - last.fitness)
        values = pickle.loads(pickle.dumps(best)).predict(table)
        assert abs(np.corrcoef(values, target)[0, 1]) == pytest.approx(best.fitness)
    assert min(gains) >= 0 < max(gains)
