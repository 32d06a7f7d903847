"""The recorded rates of harms and costs, and that they are those of today's library."""

import pytest

from featrace.base.arguments import stream
from featrace_book.recording import tables_of
from featrace_book.trust.harm_cases import KNOWN, first_among_many, harm_run, idle_rates, known_rates


@pytest.fixture(scope="module")
def shipped():
    run = harm_run(draws=100, seed=0)
    assert run.attrs["origin"] == "shipped"
    return run


@pytest.mark.parametrize("case", KNOWN)
def test_the_shipped_draws_are_those_of_todays_library(shipped, case):
    """If this fails, a method has changed: raise the recipe's version and reproduce `calibration-harm`."""
    of, world, _ = KNOWN[case]
    row = world(stream(0, case, 0)).summary().set_index("feature").loc["x", [of, f"{of}_low", f"{of}_high"]]
    recorded = tables_of(shipped)["known"].set_index("case").loc[case, ["estimate", "low", "high"]].iloc[0]
    assert row.tolist() == pytest.approx(recorded.tolist(), abs=0.005)


def test_intervals_cover_and_idle_features_stay_quiet(shipped):
    known = known_rates(shipped)
    costs = known[known["of"] == "cost"]
    assert known["covers"].min() >= 0.9
    assert costs["estimate"].tolist() == pytest.approx(costs["truth"].tolist(), rel=0.05)
    assert first_among_many(shipped) >= 0.95
    assert idle_rates(shipped)["share of studies"].max() <= 0.05
