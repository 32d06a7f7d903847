from dataclasses import replace

import numpy as np
import pytest
from studies import small_study

import featrace as ft
from featrace.usage.rules import caveats, judge, own_rule


@pytest.fixture(scope="module")
def paper():
    return ft.feature_usage(*small_study(), protocol="paper")


@pytest.mark.parametrize(("needed", "least"), [("any", 1), ("majority", 2), ("all", 3)])
def test_a_vote_needs_its_number_of_rejections(paper, needed, least):
    rejections = (paper.data["pvalue"].values < 0.5).sum(axis=2)
    assert set(rejections.ravel()) == {0, 1, 2, 3}
    verdicts = judge(paper, replace(own_rule(paper), alpha=0.5, needed=needed)).verdicts
    np.testing.assert_array_equal(verdicts == "dependent", rejections >= least)


@pytest.mark.parametrize("test", ["chsic", "rcot", "cmiknn"])
@pytest.mark.parametrize("alpha", [1e-4, 5e-4, 1e-3])
def test_a_test_is_called_blind_exactly_where_it_cannot_find_a_plain_dependence(paper, test, alpha):
    rule = replace(own_rule(paper), tests=(test,), alpha=alpha)
    found = judge(paper, rule).verdicts[-1, 0] == "dependent"
    assert ("can never reject" in " ".join(caveats(paper, rule))) != found


def test_the_other_limits_of_stored_pvalues_are_named(paper):
    def said(usage, **changes):
        return " ".join(caveats(usage, replace(own_rule(usage), **changes)))

    robust = ft.feature_usage(*small_study())
    assert said(paper) == said(robust) == ""
    assert "misses features under this correction" in said(paper, alpha=0.002, correction="fdr")
    assert "fitted tail" in said(robust, alpha=1e-5) and "never" not in said(robust, alpha=1e-5)
    assert "stop early" in said(robust, alpha=0.05)
