"""Choosing the flags that are worth a test, and merging those that say the same thing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from featrace.discovery.candidates import Measures
from featrace.discovery.evidence import Evidence
from featrace.discovery.interactions import interactions
from featrace.discovery.look_alikes import grow
from featrace.discovery.rules import LookAlikes, Rule, flags_of, round_between

LEAST_STRENGTH = 2.5
MOST_CONSIDERED, MOST_GROWN, MOST_PROPOSED = 600, 60, 150
FEWEST_ROWS, SMALLEST_SHARE = 4, 0.005  # on either side of a flag, and of a cut
# A flag joins a stronger one with which it correlates so closely, or which explains so much of its push.
ALIKE, EXPLAINED = 0.5, 0.6
# A mark that follows the label varies little within it. So a vague measure of images or embeddings also
# joins a flag that stands apart if the two correlate so closely over all rows.
ALIKE_OVERALL = 0.45
# Look-alikes that are so far apart from the other rows are a whole, of which other flags catch only pieces.
# They lead their family, but yield to a plain flag that says the same, or to a similar one that is larger
# or stronger.
WHOLE, WHOLE_BONUS, SAME, SIMILAR = 6, 1.25, 0.93, 0.8
ROWS_PER_SLOPE = 4
# The plainest flag stands for its family unless another is clearly stronger: a word before a pair, a whole
# image before a region, and a cut through a gap, as a tag leaves one, before a cut through a crowd.
HANDICAP, GAP_BONUS, WORD_BONUS = 0.8, 0.6, 0.1
NAMELESS_HANDICAP = 0.6  # of other look-alikes, and of slices of the embeddings
NO_GAP = 0.75  # the share of an even spread's variance that a cut explains


@dataclass
class Proposal:
    """``push`` is a place among the :class:`Pushes`."""

    rule: Rule
    push: int
    strength: float
    bonus: float = 1
    similar: list[str] = field(default_factory=list)


def propose(measures: Measures, evidence: Evidence, seed: int) -> list[Proposal]:
    """One proposal for each family of flags, the strongest first."""
    cuts = (_best_cut(name, values[evidence.rows], evidence) for name, values in measures.numbers.items())
    found = [
        replace(cut, rule=replace(cut.rule, dated=cut.rule.source in measures.dated)) for cut in cuts if cut
    ]
    found += _best_flags(measures.names, measures.flags, evidence)
    found = [each for each in found if each.strength > LEAST_STRENGTH]

    made = interactions(measures, evidence)
    if measures.points.size:
        fragments = sorted(found, key=lambda each: -each.strength * each.bonus)[:MOST_GROWN]
        rules = [each.rule for each in fragments] + [
            Rule(name) for name in sorted(measures.slices - {*measures.numbers})
        ]
        made += grow(flags_of(rules, measures), measures.points, seed)
    found += _best_flags(made, sparse.csc_array(flags_of(made, measures)), evidence)

    found.sort(key=lambda each: -each.strength * each.bonus * _plainness(each.rule, measures))
    heads = _merged(found[:MOST_CONSIDERED], measures, evidence)[:MOST_PROPOSED]
    for number, each in enumerate((each for each in heads if isinstance(each.rule, LookAlikes)), 1):
        each.rule = replace(each.rule, source=f"{each.rule.source} {number}")
    return heads


def _plainness(rule: Rule, measures: Measures) -> float:
    if _is_nameless(rule, measures):
        return WHOLE_BONUS if _is_whole(rule) else NAMELESS_HANDICAP
    return HANDICAP if rule.is_detail else 1


def _is_nameless(rule: Rule, measures: Measures) -> bool:
    return isinstance(rule, LookAlikes) or rule.source in measures.slices


def _is_whole(rule: Rule) -> bool:
    return isinstance(rule, LookAlikes) and rule.apart > WHOLE


def _best_flags(rules: Sequence[Rule | str], flags: sparse.csc_array, evidence: Evidence) -> list[Proposal]:
    """``flags`` has a column for each of ``rules``, which may be given by name."""
    flags = flags.tocsr()[evidence.rows].astype(float).tocsc()
    counts, strengths = flags.sum(axis=0), evidence.strengths(flags)
    best = strengths.max(axis=1) * (np.minimum(counts, len(evidence.rows) - counts) >= FEWEST_ROWS)
    found = []
    for at in np.argsort(-best, kind="stable")[
        : min(MOST_CONSIDERED, np.count_nonzero(best > LEAST_STRENGTH))
    ]:
        rule = Rule(name) if isinstance(name := rules[at], str) else name
        found.append(
            Proposal(rule, int(strengths[at].argmax()), best[at], 1 + GAP_BONUS + WORD_BONUS * rule.is_word)
        )
    return found


def _best_cut(name: str, values: np.ndarray, evidence: Evidence) -> Proposal | None:
    """Of all cuts through a number, the one whose smaller side has the strongest push."""
    best, n, known = None, len(values), values[~np.isnan(values)].clip(-1e100, 1e100)
    if len(known) < 2 * FEWEST_ROWS or np.ptp(known) == 0:
        return None
    usual = -1 if name.startswith("sharpness") else 1  # near one half, a flag is named by what was added
    for sign, share in ((usual, 0.6), (-usual, 0.5)):
        order = np.argsort(-sign * values, kind="stable")[: min(int(share * n) + 1, len(known))]
        ordered, classes = values[order].clip(-1e100, 1e100), evidence.classes[order]
        # A flag on m of a class's s rows has the spread m - m^2 / s.
        by_class, earlier = np.argsort(classes, kind="stable"), np.empty(len(order))
        earlier[by_class] = np.arange(len(order)) - np.searchsorted(classes[by_class], classes[by_class])
        spreads = np.cumsum(1 - (2 * earlier + 1) / evidence.sizes[classes])
        strengths = (evidence.quantiles[order].cumsum(axis=0) / np.sqrt(np.maximum(spreads, 0.5))[:, None])[
            :-1
        ]
        strengths[ordered[1:] == ordered[:-1]] = 0
        strengths[: max(FEWEST_ROWS, int(SMALLEST_SHARE * n)) - 1] = 0
        bonus = 1 + GAP_BONUS * _parting(ordered, known)
        worth = strengths * bonus[:, None]
        if worth.max(initial=0) > (1.001 * best.strength * best.bonus if best else 0):
            last, push = np.unravel_index(worth.argmax(), worth.shape)
            rule = Rule(name, round_between(*sorted(ordered[last : last + 2])), sign > 0)
            best = Proposal(rule, int(push), strengths[last, push], bonus[last])
    return best


def _parting(ordered: np.ndarray, known: np.ndarray) -> np.ndarray:
    """From 0 to 1: how clearly a cut after each of the first ``ordered`` values parts all ``known`` ones in
    two.
    """
    taken = np.arange(1, len(ordered))
    explained = np.cumsum(ordered - known.mean())[:-1] ** 2 / (taken * (len(known) - taken) * known.var())
    gaps = np.abs(np.diff(ordered)) / known.std()
    # Chance leaves gaps of about one deviation over the number of rows beyond them.
    return np.maximum((explained - NO_GAP) / (1 - NO_GAP), (gaps > 0.1) & (gaps * taken > 15))


def _merged(found: list[Proposal], measures: Measures, evidence: Evidence) -> list[Proposal]:
    rules, heads = [each.rule for each in found], list[int]()
    raw = 1.0 * flags_of(rules, measures)[evidence.rows]
    flags, deviations = _unit_columns(evidence.centred(raw)), _unit_columns(raw - raw.mean(axis=0))
    correlations, strengths = flags.T @ flags, flags.T @ evidence.quantiles
    overall, sizes = np.abs(deviations.T @ deviations), np.minimum(raw.sum(axis=0), (1 - raw).sum(axis=0))
    manners, wholes = (
        np.array([not rule.words for rule in rules], bool),
        np.array([*map(_is_whole, rules)], bool),
    )
    plain = np.array([not _is_nameless(rule, measures) for rule in rules], bool)
    apart = wholes | (plain & (np.array([each.bonus for each in found]) > 1 + GAP_BONUS / 2))

    for at, each in enumerate(found):
        explained = correlations[at, heads] * strengths[heads, each.push] / strengths[at, each.push]
        closeness = np.maximum(np.abs(correlations[at, heads]) / ALIKE, explained / EXPLAINED)
        if each.rule.is_word:  # "nobody" says more than "negation" does
            closeness[manners[heads]] = 0
        elif wholes[at]:  # and a whole says more than a broad flag that holds it
            closeness = overall[at, heads] / np.where(wholes[heads], ALIKE, SAME)
        elif measures.points.size and not apart[at] and each.rule.source not in measures.tabular:
            closeness = np.maximum(
                closeness, overall[at, heads] * apart[heads] * (explained > 0) / ALIKE_OVERALL
            )
        if closeness.max(initial=0) <= 1:
            heads.append(at)
            continue
        head = heads[place := closeness.argmax()]
        is_better = apart[at] and (sizes[at] > sizes[head] or each.strength > found[head].strength)
        needed = SIMILAR if is_better else SAME
        if plain[at] and not plain[head] and overall[at, head] > needed:
            heads[place], each.similar = at, found[head].similar
        elif not isinstance(each.rule, LookAlikes):
            found[head].similar.append(each.rule.name)
    heads = heads[: len(flags) // ROWS_PER_SLOPE]
    return _without_proxies([found[at] for at in heads], correlations[np.ix_(heads, heads)], strengths[heads])


def _unit_columns(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=0), 1e-12)


def _without_proxies(
    heads: list[Proposal], correlations: np.ndarray, strengths: np.ndarray
) -> list[Proposal]:
    """A word or category that several others explain in one regression joins the one that explains most.

    A cut stays. All measures of an image are noisy, so many weak ones would explain even the true one away.
    """
    kept, pushes = np.arange(len(heads)), np.array([each.push for each in heads], int)
    inverse = np.linalg.inv(correlations + 0.01 * np.eye(len(heads)))
    while len(kept) > 1:
        slopes = inverse @ strengths[kept]
        own = slopes[np.arange(len(kept)), pushes[kept]] / strengths[kept, pushes[kept]]
        own[[heads[at].rule.cut is not None for at in kept]] = 1
        if own.min() > 1 - EXPLAINED:
            break
        at = own.argmin()
        proxy, others = heads[kept[at]], np.arange(len(kept)) != at
        head = heads[kept[others][(correlations[kept[at], kept] * slopes[:, proxy.push])[others].argmax()]]
        head.similar += [proxy.rule.name, *proxy.similar]
        inverse = (inverse - np.outer(inverse[at], inverse[at]) / inverse[at, at])[np.ix_(others, others)]
        kept = kept[others]
    return [heads[at] for at in kept]
