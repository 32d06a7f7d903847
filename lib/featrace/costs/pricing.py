"""The harms and costs of all of a study's features, step by step. Their weights are found once."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from featrace.base.machine import single_threaded_blas
from featrace.base.messages import with_progress
from featrace.costs.answers import Answers
from featrace.costs.error_model import error_model
from featrace.costs.estimate import Estimate, estimate
from featrace.costs.gaps import TAIL, Gaps
from featrace.costs.harm import Subgroups
from featrace.costs.metrics import LOSSES, RowErrors, Terms, terms_of, why_unknown
from featrace.costs.reweighting import Reweighting, Target, reweighting, why_not
from featrace.inputs.columns import Column
from featrace.inputs.study import Study, column_choice
from featrace.typing import Metric, Name, Names

Together: TypeAlias = Names | Mapping[str, Names] | Literal[True] | None

BLOCK_VALUES = 2**20  # rows x steps that are worked on at once
KEPT_VALUES, FEWEST_KEPT = 2**22, 30
UNKNOWN = {  # the columns of a result, with what they hold where nothing is known
    **dict.fromkeys(["harm", "harm_low", "harm_high"], np.nan),
    "harm_group": "",
    "harm_is_assumed": False,
    **dict.fromkeys(["harm_group_rate", "harm_others_rate"], np.nan),
    "metric": "",
    **dict.fromkeys(["score", "score_without", "cost", "cost_low", "cost_high", "effective_rows"], np.nan),
    "reason": "",
}


@dataclass(frozen=True, eq=False)
class Priced:
    """One feature, or several jointly. ``reason`` says what the data lacks. It may leave no ``weights``."""

    weights: Reweighting | None
    subgroups: Subgroups
    reason: str


class Found(NamedTuple):
    """One feature at some steps. ``score`` is the metric as it is. Without weights there is no estimate."""

    feature: Priced
    errors: RowErrors
    gaps: Gaps
    score: np.ndarray
    estimate: Estimate | None


class Pricing:
    """A study's features with their weights, which all steps and metrics share.

    If they were selected from more features, the harms allow for the ``searched`` number.
    """

    def __init__(self, study: Study, together: Together = None, searched: int = 0) -> None:
        self.study, self.target, self._searched = study, Target(study), searched
        self._kept: dict[Name, Priced] = {}
        self.sets: dict[Name, dict[Name, Column]] = {name: {name: c} for name, c in study.features.items()}
        for title, chosen in _joint_sets(together, study):
            if not chosen or (title in self.sets and chosen != [title]):
                raise ValueError(f"together must name features, under a title of their own, not {title!r}.")
            self.sets[title] = {name: study.features[name] for name in chosen}

    def priced(self, name: Name) -> Priced:
        """The first ones are kept. Each is several times the size of a dense column."""
        if name in self._kept:
            return self._kept[name]
        columns = {each: self.target.typed(column) for each, column in self.sets[name].items()}
        with single_threaded_blas():
            reason = why_not(columns, self.target)
            weights = None if reason else reweighting(columns, self.target)
            subgroups = Subgroups(self.sets[name], columns, self.target)
        found = Priced(weights, subgroups, weights.lacking if weights else reason)
        if len(self._kept) < max(KEPT_VALUES // self.study.n, FEWEST_KEPT):
            self._kept[name] = found
        return found

    def estimates(
        self, metric: Metric, answers: Answers, steps: np.ndarray, names: Iterable[Name]
    ) -> Iterator[Found]:
        """For the steps at these places."""
        errors, terms = (
            RowErrors(metric, answers, steps),
            terms_of(metric, answers, steps, self.target.classes),
        )
        return (self._found(self.priced(name), errors, terms) for name in names)

    def _found(self, each: Priced, errors: RowErrors, terms: Terms) -> Found:
        gaps, model = each.subgroups.gaps(errors, TAIL / max(len(self.sets), self._searched)), None
        if each.weights and not errors.binary:
            model = error_model(each.subgroups.columns, self.target, errors.scores, errors.power)
        result = estimate(terms, each.weights, self.target, model) if each.weights else None
        return Found(each, errors, gaps, terms.metric, result)

    def table(
        self, metric: Metric, answers: Answers, steps: np.ndarray, names: Iterable[Name] | None = None
    ) -> pd.DataFrame:
        """:meth:`featrace.Reliance.to_frame`, for the first steps of ``answers``, which have these names.

        It holds the features in ``names``, and by default all.
        """
        names = list(self.sets if names is None else names)
        table = {
            column: np.full((len(steps), len(names)), blank, object if blank == "" else None)
            for column, blank in UNKNOWN.items()
        }
        unknown = np.array([why_unknown(metric, answers, step) for step in range(len(steps))], object)
        table["reason"][:], table["metric"][:] = unknown[:, None], metric
        known, size = np.flatnonzero(unknown == ""), max(BLOCK_VALUES // self.study.n, 1)
        blocks = [known[at : at + size] for at in range(0, len(known), size)]
        with single_threaded_blas():
            for block in with_progress(blocks, "Pricing"):
                each = self.estimates(metric, answers, block, with_progress(names, "Pricing"))
                for place, found in enumerate(each):
                    for column, values in self._columns(metric, found).items():
                        table[column][block, place] = values
        index = pd.MultiIndex.from_product([steps, names], names=["step", "feature"]).to_frame(index=False)
        return index.assign(**{column: values.ravel() for column, values in table.items()})

    def _columns(self, metric: Metric, found: Found) -> dict[str, object]:
        each, _, gaps, score, result = found
        columns = {**each.subgroups.worst(gaps), "score": score, "reason": each.reason}
        if result is None or (weights := each.weights) is None:
            return columns
        sign = -1 if metric in LOSSES else 1
        without = result.reweighted if weights.answerable else np.nan
        ends = sign * (result.plain - np.array([result.least, result.most]))
        reach = stdtrit(max(self.target.units.max(), 1), 1 - TAIL) * np.sqrt(result.variance)
        return columns | {
            "score_without": without,
            "cost": sign * (result.plain - without),
            "cost_low": ends.min(axis=0) - reach,
            "cost_high": ends.max(axis=0) + reach,
            "effective_rows": self.study.n**2 / (weights.weights @ weights.weights),
        }


def _joint_sets(together: Together, study: Study) -> list[tuple[str, list[Name]]]:
    if together is None or together is False:
        return []
    if together is True:
        return [("all features", list(study.features))]
    if isinstance(together, Mapping):
        return [
            (title, column_choice(names, study.features, "together")) for title, names in together.items()
        ]
    chosen = column_choice(together, study.features, "together")
    return [(" + ".join(map(str, chosen)), chosen)]
