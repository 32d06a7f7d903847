"""The chapter's claim and computed sentences, on made-up results that take each of their branches."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import featrace as ft
from featrace_book.trust import findings, rates, trap_runs

TESTS = ["chsic", "rcot", "cmiknn"]
DRAWS = 2000


def pvalues(null, real=(), scenario="rising line"):
    """From the draws in which each (method, test) rejects, without dependence and with it."""
    cases = pd.MultiIndex.from_product([[scenario], [0.0, 1.0], range(DRAWS)], names=rates.CASE)
    table = pd.DataFrame(
        {
            column: np.where(
                np.r_[np.isin(range(DRAWS), hits), np.isin(range(DRAWS), dict(real).get(column, []))],
                0.001,
                0.5,
            )
            for column, hits in null.items()
        },
        cases,
    )
    for protocol in {"robust", "paper"} & set(table.columns.unique(0)):
        table[protocol, "vote"] = table[protocol].median(axis=1)
    return table.rename_axis(columns=["method", "test"])


def own(protocol, *hits):
    return {(protocol, test): draws for test, draws in zip(TESTS, hits, strict=True)}


def rules(*alarms, found=((), (), ())):
    table = pvalues(own("paper", *alarms), own("paper", *found))
    return rates.voting_rules(table, 0.01, "paper", ["rising line"])


APART = range(20), range(20, 40), range(40, 60)
# For each claim, the false alarms of the three tests that must give each answer.
CASES = {
    "A majority of three tests raises fewer false alarms": {
        "yes": [APART],
        "partly": [(range(20), range(20), range(200))],
        "no": [
            (range(20), range(20), range(20)),  # they err together
            (range(21), range(1, 22), range(2, 23)),  # nearly so
            ([0], [1], [2]),  # too few to tell
            (range(40), range(20, 60), [*range(20), *range(40, 60)]),  # the vote has more than any test
        ],
    }
}


def test_every_claim_has_a_criterion_and_cases_both_ways():
    claims = findings.claims(rules(*APART))
    assert [claim.claim for claim in claims] == list(CASES)
    assert all(claim.criterion and CASES[claim.claim]["yes"] and CASES[claim.claim]["no"] for claim in claims)


@pytest.mark.parametrize(
    ("name", "answer", "alarms"),
    [
        (name, answer, case)
        for name, each in CASES.items()
        for answer, cases in each.items()
        for case in cases
    ],
)
def test_a_claim_follows_the_data(name, answer, alarms):
    assert {claim.claim: claim.answer for claim in findings.claims(rules(*alarms))}[name] == answer


def test_the_vote_is_set_beside_single_and_independent_tests():
    table = rules(
        range(200), range(100, 300), range(1000, 1400), found=(range(500), range(1500), range(1000))
    )
    table["matched_power"] = table["power"] / 2
    assert findings.on_the_vote("paper", table).endswith(
        "the vote raises **5.00%** false alarms, and a single test 10.00% to 20.00%. Three independent tests "
        "would give 4.60%. The vote's power is 50%. RCoT alone, held to as few false alarms, has 38%."
    )
    row = findings.rules_table({"paper": table}).set_index("rule").loc["any of the three"]
    assert (row["false alarms"][:6], row["power"]) == ("35.00%", "75%")


def test_tests_that_hold_their_level_are_not_blamed():
    nulls = rates.false_alarms(pvalues(own("robust", range(20), range(30), range(10))), 0.01)
    assert "Of featrace's 3 rates" in (level := findings.on_the_level(nulls))
    assert "**none** exceed" in level
    assert level.endswith("The largest is 1.5%.")
    assert findings.on_false_alarms(nulls).endswith(
        "holds its level throughout. Its highest rate is RCoT's 1.5% (1.0 to 2.1) under *two even classes*."
    )


def test_tests_that_fail_are_named_with_their_scenarios():
    plain = pvalues(own("robust", range(100), [], []) | {("kci", "kci"): range(200)})
    ties = pvalues(own("robust", [], [], []) | {("kci", "kci"): range(400)}, scenario="heavy ties")
    nulls = rates.false_alarms(pd.concat([plain, ties]), 0.01)
    assert "**1** exceed" in (level := findings.on_the_level(nulls))
    assert level.endswith("Scenarios in which a peer fails: KCI in 2.")
    ours, peer = findings.on_false_alarms(nulls).splitlines()
    assert ours.endswith("**fails** under *two even classes*. Its highest rate is cHSIC's 5.0% (4.1 to 6.0).")
    assert peer.startswith("- KCI **fails** under *two even classes* and *heavy ties*.")
    assert peer.endswith("20.0% (18.3 to 21.8) under *heavy ties*.")


@pytest.mark.parametrize(
    ("alarms", "found", "ending"),
    [
        (20, 1080, "in **1 of 1** scenarios."),
        (20, 1200, "in **0 of 1** scenarios. It loses on *rising line* (by 10 points, to KCI)."),
        (200, 1200, "No peer was run, or none held its level."),
    ],
)
def test_a_loss_is_one_beyond_the_margin_to_a_peer_that_holds_its_level(alarms, found, ending):
    table = pvalues(
        own("robust", [], [], []) | {("kci", "kci"): range(alarms)},
        own("robust", *[range(1000)] * 3) | {("kci", "kci"): range(found)},
    )
    assert findings.on_leads(rates.beside_the_best_peer(table, 0.01, ["rising line"])).endswith(ending)


def trap_rates(still_misled):
    """Every trap misleads in 80 of 100 studies, and every remedy keeps the real finding in 95."""
    names = list(trap_runs.TRIALS)
    counts = {
        "misled": [80] * len(names),
        "misled_with_remedy": [still_misled.get(name, 2) for name in names],
        "real_found": [95] * len(names),
    }
    run = {field: (("trap", "study"), np.arange(100) < np.c_[hits]) for field, hits in counts.items()}
    return rates.trap_rates(xr.Dataset(run, {"trap": names}))


def test_a_trap_stays_open_where_its_remedy_misleads_more_than_chance():
    assert findings.on_traps(trap_rates({}), 0.01) == "The remedies bring 7 of the 7 traps down to chance."
    assert findings.on_traps(trap_rates({"proxies": 10}), 0.01).endswith(
        "6 of the 7 traps down to chance. Still open: proxies."
    )


def test_each_trap_gets_its_own_three_rates():
    lines = findings.on_each_trap(trap_rates({"several images a patient": 10})).splitlines()
    assert len(lines) == len(trap_runs.TRIALS)
    assert lines[1] == (
        "- *several images a patient*: In **80.0% (70.8 to 87.3)** of 100 studies, `unused` is flagged. "
        "With `groups` it is in **10.0% (4.9 to 17.6)**, and `used` in 95.0% (88.7 to 98.4)."
    )


def test_notes_are_quoted_or_said_to_be_absent():
    score, label = np.random.default_rng(0).standard_normal(40), [0, 1] * 20
    plain = ft.feature_usage({"age": range(40)}, score, label, tests=["rcot"])
    gaps = ft.feature_usage({"age": [None, *range(39)]}, score, label, tests=["rcot"])
    assert findings.quoted_notes(plain) == "This result carries no note."
    assert findings.quoted_notes(gaps) == f"> **Note:** {gaps.notes[0]}"
