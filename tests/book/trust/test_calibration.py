"""The simulations behind the chapter on trust, and what their recorded results must show."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import featrace as ft
from featrace_book.trust import methods, rates
from featrace_book.trust.problems import SCENARIOS, SHAPES, null_of, simulate
from featrace_book.trust.runs import calibration_run

BOOK = {"rows": 200, "null_draws": 1500, "power_draws": 400, "alpha": 0.01, "seed": 0}


@pytest.fixture(scope="module")
def shipped():
    runs = {method: calibration_run(method, **BOOK) for method in methods.METHODS}
    assert {run.attrs["origin"] for run in runs.values()} == {"shipped"}
    return rates.pvalue_table(runs)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_shipped_pvalues_are_those_of_todays_public_function(shipped, name):
    """If this fails, a test has changed: raise the recipe's version and reproduce `calibration`."""
    problem = simulate(name, 1.0, draw=7)
    feature = problem.feature if problem.feature.dtype.kind == "f" else problem.feature.astype(str)
    for protocol in methods.OWN:
        usage = ft.feature_usage(
            {"x": feature}, problem.score, problem.label, groups=problem.groups, protocol=protocol
        )
        recorded = shipped.loc[(name, 1.0, 7), protocol][list(usage.options.tests)]
        assert usage.data["pvalue"].values.ravel() == pytest.approx(recorded.to_numpy(), rel=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("peer", methods.PEERS)
def test_the_shipped_pvalues_of_a_peer_are_made_again(shipped, peer):
    if not all(map(find_spec, ["tigramite", "causallearn", "mlconfound"])):
        pytest.skip("The peers are not installed; `make bench` installs them")
    again = [methods.PEERS[peer].pvalues(simulate("rising line", 0.6, draw=d), d, 0.01)[0] for d in range(3)]
    recorded = [shipped.loc[("rising line", 0.6, draw), peer].item() for draw in range(3)]
    assert again == pytest.approx(recorded, rel=1e-3)


def test_no_test_of_ours_has_too_many_false_alarms(shipped):
    own = rates.false_alarms(shipped[list(methods.OWN)], 0.01)
    assert set(own.index.unique("scenario")) == {null_of(name) for name in SCENARIOS}
    assert not own["too_many"].any()


def test_the_vote_keeps_up_with_every_peer_that_looks_for_any_shape(shipped):
    leads = rates.beside_the_best_peer(shipped.drop(columns="mlconfound", level="method"), 0.01, SHAPES)
    assert len(leads) == len(SHAPES)
    assert (leads["lead"] > -0.05).all()


@pytest.mark.parametrize("name", sorted({null_of(name) for name in SCENARIOS}))
def test_a_null_scenario_would_fool_a_test_that_ignores_the_label(name):
    problem = simulate(name, rows=2000)
    assert ft.independence_test(problem.feature, problem.score, None).pvalue < 0.01


@pytest.mark.parametrize("peer", ["tigramite", "mlconfound"])
def test_stopping_early_decides_as_all_shuffles_would(peer, monkeypatch):
    hits = np.random.default_rng(0).random((300, methods.PEER_SHUFFLES)) < 0.012

    def cmiknn(problem, seed, shuffles, workers):
        return (1 + hits[seed, :shuffles].sum()) / (1 + shuffles)

    def confound(problem, seed, shuffles):
        return hits.ravel()[seed : seed + shuffles].mean()

    monkeypatch.setattr(methods, "cmiknn", cmiknn)
    monkeypatch.setattr(methods, "confound", confound)
    early = np.concatenate([methods.PEERS[peer].pvalues(None, draw, 0.01) for draw in range(len(hits))])
    full = (1 + hits.sum(axis=1)) / (1 + methods.PEER_SHUFFLES)
    assert 50 < (full < 0.01).sum() < 250
    assert ((early < 0.01) == (full < 0.01)).all()


def test_intervals_are_the_exact_binomial_ones():
    table = rates.with_intervals(pd.Series([0, 3, 40]), pd.Series([40] * 3))
    for row in table.itertuples():
        assert (row.low, row.high) == pytest.approx(stats.binomtest(row.hits, 40).proportion_ci())


def test_a_peer_with_too_many_false_alarms_is_no_rival():
    cases = pd.MultiIndex.from_product([["rising line"], [0.0, 1.0], range(100)], names=rates.CASE)

    def rejecting(nulls, reals):
        return np.where(np.r_[np.arange(100) < nulls, np.arange(100) < reals], 0.001, 0.5)

    columns = {("robust", "vote"): (1, 50), ("kci", "kci"): (1, 60), ("rcot", "rcot"): (20, 100)}
    table = pd.DataFrame({name: rejecting(*counts) for name, counts in columns.items()}, cases)
    best = rates.beside_the_best_peer(table.rename_axis(columns=["method", "test"]), 0.01, ["rising line"])
    assert best.loc["rising line", ["peer", "lead"]].tolist() == ["kci", pytest.approx(-0.1)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "pearson"}, "method must be one of"),
        ({"rows": 100}, "rows must be 160 or more"),
        ({"null_draws": 0}, "must be 1 or more"),
        ({"alpha": 0.001}, "alpha must lie between 1/301 and 1"),
    ],
)
def test_bad_parameters_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        calibration_run(**{"method": "robust", **BOOK, **change})
