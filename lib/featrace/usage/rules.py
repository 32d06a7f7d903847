"""Judging a result's stored p-values again under other options. No test is run."""

from dataclasses import dataclass, replace

import numpy as np

from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT, UNTESTABLE, adjusted, vote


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
        return np.where((self.verdicts == UNTESTABLE).all(axis=1), np.nan, found.mean(axis=1))


def own_rule(usage: Usage) -> Rule:
    """The rule behind the result's own verdicts."""
    return Rule(usage.options.tests, usage.options.alpha, usage.options.correction)


def judge(usage: Usage, rule: Rule) -> Judgement:
    """The verdicts under ``rule``, whose tests must be among the result's."""
    pvalues = usage.data["pvalue"].values[..., [usage.options.tests.index(test) for test in rule.tests]]
    options = replace(usage.options, tests=rule.tests, alpha=rule.alpha, correction=rule.correction)
    return Judgement(rule, adjusted(pvalues, rule.correction), vote(pvalues, options, rule.needed))
