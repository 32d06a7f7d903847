"""A result's harms and costs for the figures and widgets, by the default metric."""

from functools import cached_property

import numpy as np
import pandas as pd

from featrace.costs.answers import Answers, NoMetricError
from featrace.costs.metrics import TITLES, default_metric
from featrace.costs.pricing import UNKNOWN, Pricing
from featrace.costs.sentences import digits, in_words
from featrace.typing import Metric
from featrace.usage import dataset
from featrace.usage.result import Usage

QUICK_VALUES = 30_000_000  # rows x steps x features, which are priced in about a second
CAVEAT = (
    "A cost is a what-if on these rows, and no forecast for other data. A feature that the model ought to "
    "use has a harm and a cost too, and so has a proxy of a shortcut."
)


class Prices:
    """A feature is priced when it is first asked for. Features and steps go by their places."""

    def __init__(self, usage: Usage) -> None:
        self._usage, self._data, self._tables = usage, usage.data, dict[int, pd.DataFrame]()

    @cached_property
    def _inputs(self) -> tuple[Pricing, Answers, Metric] | str:
        """Or why there are no costs."""
        if not self._usage.has_inputs:
            return ""
        try:
            study, answers = dataset.study_of(self._data), dataset.answers_of(self._data)
        except NoMetricError as error:
            return f"no cost: {error}"
        pricing = Pricing(study, searched=self._data.attrs.get("features_tested", 0))
        return pricing, answers, default_metric(study.label, answers)

    @property
    def notes(self) -> list[str]:
        """What a reader of these harms and costs must know."""
        return [] if isinstance(self._inputs, str) else [CAVEAT, *self._inputs[1].notes]

    def metric(self) -> tuple[str, np.ndarray] | None:
        """The metric's title, and the model's value at each step."""
        if isinstance(self._inputs, str) or self.table(0)["score"].isna().all():
            return None
        return TITLES[self._inputs[2]], self.table(0)["score"].to_numpy()

    def table(self, feature: int) -> pd.DataFrame:
        """Its rows of :meth:`Reliance.to_frame`."""
        steps = self._data["step"].values
        if isinstance(self._inputs, str):
            return pd.DataFrame(UNKNOWN, steps)
        if feature not in self._tables:
            pricing, answers, metric = self._inputs
            name = self._data["feature"][feature].item()
            self._tables[feature] = pricing.table(metric, answers, steps, [name])
        return self._tables[feature]

    def sentences(self, step: int, feature: int) -> str:
        if isinstance(self._inputs, str):
            return self._inputs
        return in_words(self.table(feature).iloc[step], self._inputs[1], "the feature")

    def hover_lines(self, features: list[int]) -> list[list[list[str]]]:
        """By feature and step. Of a large result, only the features that have been priced get any."""
        nothing: list[list[str]] = [[]] * self._data.sizes["step"]
        if isinstance(self._inputs, str):
            return [nothing] * len(features)
        quick = self._inputs[0].study.n * len(nothing) * len(features) <= QUICK_VALUES
        return [
            list(map(_lines, self.table(at).to_dict("records"))) if quick or at in self._tables else nothing
            for at in features
        ]


def _lines(row: dict) -> list[str]:
    lines, places = [], digits(row["score"], row["metric"])
    for name in ("harm", "cost"):
        value, low, high = (f"{row[name + end]:z.{places}f}" for end in ("", "_low", "_high"))
        assumed = ", assumed" * (name == "harm" and row["harm_is_assumed"])
        lines.append(
            f"{name} unknown" if np.isnan(row[name]) else f"{name} {value} ({low} to {high}){assumed}"
        )
    return lines
