"""The costs of all of a study's features, step by step. Their weights are found once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from featrace.base.machine import single_threaded_blas
from featrace.base.messages import with_progress
from featrace.costs.answers import Answers
from featrace.costs.estimate import Estimate, estimate
from featrace.costs.metrics import LOSSES, parts_of, per_row, why_unknown
from featrace.costs.reweighting import Reweighting, Target, reweighting, why_not
from featrace.costs.subgroups import Subgroups, subgroups, worst_group
from featrace.inputs.columns import Column
from featrace.inputs.study import Study, column_choice
from featrace.typing import Metric, Name, Names

Together: TypeAlias = Names | Mapping[str, Names] | Literal[True] | None

BLOCK_VALUES = 2**20  # rows x steps that are worked on at once
KEPT_VALUES, FEWEST_KEPT = 2**22, 30
OF_COST = ("score_without", "cost", "cost_low", "cost_high", "effective_rows")
OF_WORST = ("worst_group", "worst_group_score", "worst_group_low", "worst_group_high")


@dataclass(frozen=True, eq=False)
class Priced:
    """One feature, or several jointly. ``reason`` says what the data lacks. It may leave no ``weights``."""

    weights: Reweighting | None
    groups: Subgroups
    reason: str


class Pricing:
    """A study's features with their weights, which all steps and metrics share."""

    def __init__(self, study: Study, together: Together = None) -> None:
        self.study, self.target = study, Target(study)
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
        columns = self.sets[name]
        with single_threaded_blas():
            reason = why_not(columns, self.target)
            weights = None if reason else reweighting(columns, self.target)
            found = Priced(weights, subgroups(columns, self.target), weights.lacking if weights else reason)
        if len(self._kept) < max(KEPT_VALUES // self.study.n, FEWEST_KEPT):
            self._kept[name] = found
        return found

    def estimates(
        self, metric: Metric, answers: Answers, steps: np.ndarray
    ) -> Iterator[tuple[Name, Priced, Estimate | None]]:
        """For the steps at these places. A feature without weights has no estimate."""
        parts, plain = None, np.zeros(0)
        for name in with_progress(self.sets, "Pricing"):
            each = self.priced(name)
            if each.weights and parts is None:
                parts = parts_of(metric, answers, steps, self.target.classes)
                plain = parts.under(None)
            yield (
                name,
                each,
                estimate(parts, plain, each.weights, self.target) if each.weights and parts else None,
            )

    def table(self, metric: Metric, answers: Answers, steps: np.ndarray) -> pd.DataFrame:
        """:meth:`featrace.Reliance.to_frame`, for the first steps of ``answers``, which have these names."""
        shape = len(steps), len(self.sets)
        table: dict[str, np.ndarray] = {
            name: np.full(shape, np.nan) for name in ("score", *OF_COST, *OF_WORST)
        }
        table["worst_group"] = np.full(shape, "", object)
        unknown = np.array([why_unknown(metric, answers, step) for step in range(len(steps))], object)
        table["reason"] = np.repeat(unknown[:, None], len(self.sets), axis=1)
        known, size = np.flatnonzero(unknown == ""), max(BLOCK_VALUES // self.study.n, 1)
        with single_threaded_blas():
            for block in with_progress(
                [known[at : at + size] for at in range(0, len(known), size)], "Pricing"
            ):
                self._fill(table, metric, answers, block)
        frame = pd.MultiIndex.from_product([steps, list(self.sets)], names=["step", "feature"]).to_frame(
            index=False
        )
        return frame.assign(**{name: values.ravel() for name, values in table.items()})

    def _fill(
        self, table: dict[str, np.ndarray], metric: Metric, answers: Answers, block: np.ndarray
    ) -> None:
        if metric != "roc_auc" or len(self.target.classes) > 1:
            parts = parts_of(metric, answers, block, self.target.classes)
            table["score"][block] = parts.under(None).mean(axis=0)[:, None] / parts.copies
        values = per_row(metric, answers, block)
        sign, quantile = -1 if metric in LOSSES else 1, stdtrit(max(self.target.units.max(), 1), 0.975)
        for place, (_, each, result) in enumerate(self.estimates(metric, answers, block)):
            names, scores = worst_group(each.groups, values, is_loss=metric in LOSSES)
            for column, found in zip((*OF_WORST, "reason"), [names, *scores, each.reason], strict=True):
                table[column][block, place] = found
            if result is None or (weights := each.weights) is None:
                continue
            then = result.then if weights.answerable else np.nan
            ends = sign * (result.now - np.array([result.least, result.most]))
            reach = quantile * np.sqrt(result.variance)
            limits = ends.min(axis=0) - reach, ends.max(axis=0) + reach
            rows = self.study.n**2 / (weights.weights @ weights.weights)
            for column, found in zip(OF_COST, (then, sign * (result.now - then), *limits, rows), strict=True):
                table[column][block, place] = found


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
