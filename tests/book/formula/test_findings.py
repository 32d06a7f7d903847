"""Every claim can agree and can disagree, and every computed sentence follows its numbers."""

import pandas as pd
import pytest

from featrace.accuracy.predictor import PUBLISHED_EXPONENTS
from featrace.features.embeddings import STATISTICS

sympy = pytest.importorskip("sympy")

from featrace_book.formula import findings  # noqa: E402

FIVE = list(PUBLISHED_EXPONENTS)
OTHERS = [name for name in STATISTICS if name not in FIVE]


def claims(
    r=0.968,
    linear=0.80,
    tree=0.89,
    sep=0.65,
    cor=-0.87,
    best_r=0.968,
    best=FIVE,
    rest=FIVE,
    new_r=0.96,
    error=0.04,
):
    """All claims, on the paper's own numbers but for what is changed."""
    names = [
        "linear regression",
        "decision tree",
        "random forest",
        "published formula",
        "gplearn, fittest run",
    ]
    table_one = pd.DataFrame({"r": [0.9, 0.95, 0.96, r, 0.9], "r2": [linear, tree, 0.925, 0.932, 0.8]}, names)
    runs = pd.DataFrame({"r": [0.8] * 9 + [best_r], "statistics": [rest] * 9 + [best]}).eval("r2 = r ** 2")
    held_out = pd.DataFrame({"r": [0.9, new_r], "error": [0.05, error]}, names[2:4])
    parts = {"SEP": sep, "COR": cor, "GPF": 0.968}
    return findings.search_claims(table_one, parts, runs) + findings.held_out_claims(held_out)


SIMILAR = "The best searches find the published formula's statistics"
CASES = [
    ("The published formula follows accuracy", {"r": 0.94}, "no"),
    ("The published formula follows accuracy", {"r": 0.999}, "yes"),
    ("It beats linear regression, a tree and a forest", {"tree": 0.94}, "no"),
    ("Symbolic regression finds a formula that good", {"best_r": 0.94}, "no"),
    ("Linear regression falls well behind the forest", {"linear": 0.89}, "no"),
    ("SEP and COR are complementary", {"sep": 0.96}, "no"),
    ("SEP and COR are complementary", {"cor": -0.96}, "no"),
    ("SEP and COR are complementary", {"cor": 0.3}, "no"),
    ("SEP and COR are complementary", {"sep": -0.3}, "no"),
    (SIMILAR, {"best": OTHERS[:5]}, "no"),
    (SIMILAR, {"best": FIVE + OTHERS}, "no"),  # a formula of everything holds the five as well
    (SIMILAR, {"best": FIVE[:3] + OTHERS[:2]}, "partly"),
    (SIMILAR, {"rest": OTHERS}, "yes"),
    ("The formula is a general law", {"new_r": 0.9}, "partly"),
    ("The formula is a general law", {"new_r": 0.7}, "no"),
    ("It beats the forest there too", {"error": 0.06}, "no"),
]


def test_every_claim_has_a_criterion_agrees_with_the_paper_and_has_a_case_against_it():
    assert all(claim.criterion and claim.answer == "yes" for claim in claims())
    assert {claim.claim for claim in claims()} == {name for name, _, answer in CASES if answer == "no"}


@pytest.mark.parametrize(("name", "change", "answer"), CASES)
def test_a_change_decides_its_own_claim_alone(name, change, answer):
    answers = {claim.claim: claim.answer for claim in claims(**change)}
    assert answers.pop(name) == answer
    assert set(answers.values()) == {"yes"}


@pytest.mark.parametrize(
    ("own", "verdict", "wins"),
    [
        ([0.05, 0.06, 0.05], "beats", 3),
        ([0.15, 0.16, 0.15], "loses to", 0),
        ([0.02, 0.12, 0.09], "cannot be told from", 2),
    ],
)
def test_beating_needs_the_whole_interval(own, verdict, wins):
    text = findings.on_beating(pd.DataFrame({"own": own, "published formula": 0.1}), "own", "families")
    assert f"On held-out families, **own {verdict} the published formula**" in text
    assert "by -" not in text
    assert f"ahead in {wins} of 3 folds" in text


def test_only_found_formulas_count_towards_the_aim():
    table_one = pd.DataFrame({"r": {"published formula": 0.99, "good": 0.96, "poor": 0.94}})
    text = findings.on_the_aim(table_one, ["good", "poor"])
    assert "r = 0.990" in text and "poor has 0.940" in text and "reached by 1 of the 2" in text


def test_a_formula_too_long_for_the_page_is_set_as_code():
    expressions = [sympy.Symbol("dim"), sympy.Add(*sympy.symbols("statistic:40"))]
    summary = pd.DataFrame({"expression": expressions, "nodes": 1, "fitness": 0.9, "r": 0.8, "times": 2})
    short, long = findings.formula_list(summary).split("Run 1:")
    assert r"$$\footnotesize \mathrm{dim}$$" in short and "found by 2 of the runs" in short
    assert "`statistic0 + " in long and "$$" not in long
