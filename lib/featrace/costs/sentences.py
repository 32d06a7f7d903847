"""A row of :meth:`featrace.Reliance.to_frame` in words."""

from typing import Any

import numpy as np

from featrace.costs.answers import Answers
from featrace.costs.metrics import OF_REGRESSION, TITLES
from featrace.typing import Metric


def digits(score: float, metric: Metric) -> int:
    """How many decimals to show beside this score. An error has the label's units."""
    return int(np.clip(2 - np.log10(score) // 1, 0, 12)) if metric in OF_REGRESSION and score > 0 else 2


def in_words(row: Any, answers: Answers, subject: str) -> str:
    """The harm and then the cost."""
    if np.isnan(row.score) and np.isnan(row.harm):
        return f"The harm and cost of {subject} are unknown: {row.reason.removesuffix('.')}."
    if answers.withheld:
        harm = f"The harm from {subject} is unknown, as the predictions do not say which class they choose."
    else:
        harm = on_harm(row, row.metric, subject)
    return f"{harm} {on_cost(row, row.metric, subject)}"


def on_harm(row: Any, metric: Metric, subject: str = "") -> str:
    """``subject`` replaces the feature's name."""
    subject, places = subject or repr(row.feature), digits(row.score, metric)
    harm, low, high = (f"{value:z,.{places}f}" for value in (row.harm, row.harm_low, row.harm_high))
    if np.isnan(row.harm):
        return f"The harm from {subject} is unknown: too few comparable rows differ in it."
    if row.harm_low <= 0:
        limit = "any size" if np.isinf(row.harm_high) else f"up to {high}"
        unseen = f" (too few rows of {row.harm_group} were seen)" * bool(row.harm_is_assumed)
        return f"No harm from {subject} is shown, but one of {limit} cannot be ruled out{unseen}."
    rates = row.harm_group_rate, row.harm_others_rate
    if metric in OF_REGRESSION:
        inside, outside = (f"{rate:,.{places}f}" for rate in rates)
        verb, about = ("would have", "about ") if row.harm_is_assumed else ("have", "")
        claim = f"{verb} a mean {TITLES[metric]} of {about}{inside}, against {outside}"
    else:
        verb = "would be predicted rightly in about" if row.harm_is_assumed else "are predicted rightly in"
        claim = f"{verb} {rates[0]:.0%} of cases, against {rates[1]:.0%}"
    interval = f"at least {low}" if np.isinf(row.harm_high) else f"{low} to {high}"
    assumed = "; assumed from other labels, as too few such rows were seen" * bool(row.harm_is_assumed)
    return f"Rows of {row.harm_group} {claim} otherwise (a harm of {harm}, {interval}{assumed})."


def on_cost(row: Any, metric: Metric, subject: str = "") -> str:
    subject, places = subject or repr(row.feature), digits(row.score, metric)
    if np.isnan(row.cost_low):
        return f"The cost of {subject} is unknown: {row.reason.removesuffix('.')}."
    numbers = row.score, row.score_without, row.cost, row.cost_low, row.cost_high
    score, without, cost, low, high = (f"{number:z,.{places}f}" for number in numbers)
    if np.isnan(row.cost):
        bounds = f"at least {low}" if np.isinf(row.cost_high) else f"anything from {low} to {high}"
        average = f"Averaged over all rows, its cost in {TITLES[metric]} is {bounds}"
        return f"The data cannot price {subject}: {row.reason}. {average}."
    change = f"still be {score}" if score == without else f"be {without} instead of {score}"
    caveat = f"; {row.reason}" if row.reason else ""
    return (
        f"If {subject} were unrelated to the label in these rows, {TITLES[metric]} would {change} "
        f"(a cost of {cost}, {low} to {high}{caveat})."
    )
