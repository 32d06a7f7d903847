from itertools import combinations, product

import numpy as np
import pytest
from labelled_sets import random_table

from featrace.accuracy.predictor import PUBLISHED_EXPONENTS, correlation, published_formula, separability
from featrace.features.embeddings import STATISTICS
from featrace_book.formula.exact import EXPONENTS, exact_search, family_size
from featrace_book.formula.methods import best_log_product


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_equals_brute_force(grouped, seed):
    table, rng = random_table(40, seed), np.random.default_rng(seed)
    logs = np.log(table.iloc[:, :5].to_numpy())
    accuracy = logs @ rng.normal(size=5) + rng.normal(size=40)
    parts = [(table["kind"] == kind).to_numpy() for kind in set(table["kind"])] if grouped else [slice(None)]

    def fitness(values):
        return min(abs(np.corrcoef(values[part], accuracy[part])[0, 1]) for part in parts)

    found = exact_search(table.iloc[:, :5], accuracy, groups=table["kind"] if grouped else None, max_terms=3)
    tried = 0
    for terms, formula in enumerate(found, start=1):
        candidates = list(product(combinations(range(5), terms), product(EXPONENTS, repeat=terms)))
        best = max(fitness(logs[:, columns] @ weights) for columns, weights in candidates)
        assert formula.fitness == pytest.approx(best) == fitness(formula(table).to_numpy())
        assert np.corrcoef(formula(table), accuracy)[0, 1] > 0
        tried += len(candidates)
    assert tried == family_size(5, 3)


@pytest.mark.parametrize("planted", [PUBLISHED_EXPONENTS, {"dim": -1.0, "pca_50": 0.5}])
def test_a_planted_formula_is_found_among_all_19_statistics(planted):
    for seed in range(3):
        table = random_table(200, seed)
        values = sum(exponent * np.log(table[name]) for name, exponent in planted.items())
        table["accuracy"] = 0.5 + 0.1 * values + np.random.default_rng(seed).normal(0, 0.01, 200)
        assert best_log_product(table).exponents == planted


def test_constant_and_cancelling_statistics_never_win():
    table = random_table().iloc[:, :3].assign(constant=7.0, twin=lambda t: 3 * t["dim"], zero=0.0)
    accuracy = np.log(table["n_classes"]) + np.random.default_rng(1).normal(size=len(table))
    for formula in exact_search(table, accuracy):
        assert formula.fitness == pytest.approx(np.corrcoef(formula(table), accuracy)[0, 1])


def test_unusable_tables_are_refused():
    table = random_table()
    statistics = table[list(STATISTICS)]
    with pytest.raises(ValueError, match="no NaN"):
        exact_search(statistics, table["dim"].shift())
    with pytest.raises(ValueError, match="The group 'lone' has 1"):
        exact_search(statistics, table["dim"], groups=["lone", *["rest"] * 119])


def test_the_published_formula_and_its_parts():
    values = {
        "sb_trace": 0.2,
        "st_trace": 0.8,
        "n_classes": 100,
        "feats_corr": 0.08,
        "prototypes_cos_sim": 0.5,
    }
    assert separability(values) == pytest.approx(np.log(0.25))
    assert correlation(values) == pytest.approx(np.log(2))
    assert published_formula(values) == pytest.approx(np.log(0.125))
    assert np.prod([values[name] ** power for name, power in PUBLISHED_EXPONENTS.items()]) == pytest.approx(
        0.125
    )
    assert np.isfinite([published_formula({**values, "prototypes_cos_sim": c}) for c in (0, -0.1)]).all()
