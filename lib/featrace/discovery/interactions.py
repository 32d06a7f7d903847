"""Pairs of a table's columns that move the predictions together, though neither does so alone."""

import numpy as np

from featrace.discovery.candidates import Measures
from featrace.discovery.evidence import Evidence
from featrace.discovery.rules import Interaction, Rule, flags_of, round_between

MOST_PAIRED, MOST_PAIRS = 200, 20
SMALLEST_SIDE = 0.1  # with a rarer flag, the pair would show in one of its two columns alone
TIMES_STRONGER = 2  # than either column alone


def interactions(measures: Measures, evidence: Evidence) -> list[Rule]:
    """The strongest flags that say whether two flags agree. A number takes part by its upper half."""
    rules = _even_rules(measures)
    signs = 2 * flags_of(rules, measures)[evidence.rows].astype(np.float32) - 1
    alone = np.abs(evidence.strengths((signs + 1) / 2))
    spreads = np.sqrt(np.maximum(len(signs) - (signs.T @ signs) ** 2 / len(signs), 1))
    best = np.zeros((len(rules), len(rules)))
    for push, quantiles in enumerate(evidence.quantiles.T.astype(np.float32)):
        strengths = np.triu(signs.T @ (signs * quantiles[:, None]) / spreads, 1)
        strengths[np.abs(strengths) < TIMES_STRONGER * np.maximum.outer(alone[:, push], alone[:, push])] = 0
        best = np.where(np.abs(strengths) > np.abs(best), strengths, best)
    by_chance = 2 * np.sqrt(np.log(max(len(rules), 3)))  # about the largest of so many pairs
    places = zip(
        *np.unravel_index(np.argsort(-np.abs(best), axis=None)[:MOST_PAIRS], best.shape), strict=True
    )
    return [
        Interaction(rules[a].source, first=rules[a], second=rules[b], agree=bool(best[a, b] > 0))
        for a, b in places
        if abs(best[a, b]) > by_chance
    ]


def _even_rules(measures: Measures) -> list[Rule]:
    """Of the table's own columns, the flags that part the rows most evenly."""
    rules, n = [], measures.flags.shape[0]
    for name in measures.tabular:
        if name not in measures.numbers:
            if SMALLEST_SIDE * n < measures.counts[measures.places[name]] < (1 - SMALLEST_SIDE) * n:
                rules.append(Rule(name))
            continue
        values, counts = np.unique(measures.numbers[name].clip(-1e100, 1e100), return_counts=True)
        values, below = values[~np.isnan(values)], np.cumsum(counts[~np.isnan(values)])
        if len(values) > 1:
            middle, slack = np.abs(below[:-1] - below[-1] / 2).argmin(), len(values) // 100
            cut = round_between(
                values[max(middle - slack, 0)], values[min(middle + slack + 1, len(values) - 1)]
            )
            rules.append(Rule(name, cut, dated=name in measures.dated))
    unevenness = [abs(rule.flag(measures).mean() - 0.5) for rule in rules]
    return [rules[at] for at in sorted(np.argsort(unevenness, kind="stable")[:MOST_PAIRED])]
