"""Judging a result's stored p-values again under other options, and how that can mislead. No test is run."""

from dataclasses import dataclass, replace

import numpy as np

from featrace.independence.chsic import PAPER_SHUFFLES
from featrace.independence.nulls import ENOUGH_HITS, STAGES
from featrace.independence.studies import settings_of
from featrace.usage.dataset import corrected
from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT, UNTESTABLE, share_found, vote


@dataclass(frozen=True)
class Rule:
    """A cell is dependent where the ``"majority"``, ``"any"`` or ``"all"`` of ``tests`` reject."""

    tests: tuple[str, ...]
    alpha: float
    correction: str | None
    needed: str = "majority"


@dataclass(frozen=True, eq=False)
class Judgement:
    """``pvalues`` is (steps, features, the rule's tests), after its correction. ``verdicts`` is 2D."""

    rule: Rule
    pvalues: np.ndarray
    verdicts: np.ndarray

    @property
    def rejections(self) -> np.ndarray:
        """How many tests reject in each cell. NaN where untestable."""
        return np.where(self.verdicts == UNTESTABLE, np.nan, (self.pvalues < self.rule.alpha).sum(axis=2))

    def shares(self, test: str | None = None) -> np.ndarray:
        """The relative usage by one test, or by the vote. NaN at a step where nothing could be tested."""
        if test is None:
            found = self.verdicts == DEPENDENT
        else:
            found = self.pvalues[..., self.rule.tests.index(test)] < self.rule.alpha
        return share_found(found, self.verdicts)


def own_rule(usage: Usage) -> Rule:
    """The rule behind the result's own verdicts."""
    return Rule(usage.options.tests, usage.options.alpha, usage.options.correction)


def judge(usage: Usage, rule: Rule) -> Judgement:
    """The verdicts under ``rule``, whose tests must be among the result's."""
    pvalues = corrected(usage.data, rule.correction)[..., [usage.options.tests.index(t) for t in rule.tests]]
    options = replace(usage.options, tests=rule.tests, alpha=rule.alpha, correction=None)
    return Judgement(rule, pvalues, vote(pvalues, options, rule.needed))


# Under the paper's protocol, unless the analysis itself had a correction. Its RCoT does not shuffle.
_FLOORS = {"chsic": 1 + PAPER_SHUFFLES, "cmiknn": 1 + STAGES[-1]}
_STOPS_EARLY_ABOVE = ENOUGH_HITS / STAGES[-1]


def caveats(usage: Usage, rule: Rule) -> list[str]:
    """Sentences on how the verdicts under ``rule`` could mislead."""
    found = []
    if rule != own_rule(usage):
        found.append(
            "These are not the result's own options. Options that are chosen after a look at the verdicts "
            "do not hold their false-alarm rate."
        )
    if rule.needed == "any" and len(rule.tests) > 1:
        found.append(
            f"With any of {len(rule.tests)} tests enough, the false-alarm rate is no longer alpha, but up to "
            f"{min(len(rule.tests) * rule.alpha, 1):.3g}."
        )
    return found + _on_resolution(usage, rule)


def _on_resolution(usage: Usage, rule: Rule) -> list[str]:
    if usage.options.protocol == "paper" and rule.tests == ("rcot",):
        return []
    found = []
    # Benjamini-Hochberg holds a lone dependent feature to alpha over the number of features.
    strictest = rule.alpha / (usage.data.sizes["feature"] if rule.correction else 1)
    if not settings_of(usage.options).extrapolate:
        for test in rule.tests:
            if test in _FLOORS and strictest <= 1 / _FLOORS[test]:
                never = rule.alpha <= 1 / _FLOORS[test]
                loss = "can never reject at this alpha" if never else "misses features under this correction"
                remedy = "protocol='robust'" if never else "correction='fdr'"
                found.append(
                    f"The stored p-values of {test} end at 1/{_FLOORS[test]:,}, so it {loss}. Run the "
                    f"analysis again with {remedy}."
                )
    elif strictest <= 1 / (1 + STAGES[-1]):
        found.append(
            f"These options turn on p-values down to {strictest:.1g}. Below the reach of its shuffles, a "
            "test's p-values come from a fitted tail that errs high."
        )
    if rule.alpha > _STOPS_EARLY_ABOVE:
        found.append(
            f"Shuffle tests stop early once a p-value is clearly above {_STOPS_EARLY_ABOVE}, so those near "
            "this alpha are rough: their standard error is up to about a third of their size."
        )
    return found
