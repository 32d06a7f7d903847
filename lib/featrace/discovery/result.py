"""What :func:`featrace.discover` found."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.files import replacing
from featrace.base.machine import single_threaded_blas
from featrace.base.messages import listed, nearest
from featrace.costs.answers import Answers
from featrace.costs.metrics import TITLES, metric_for
from featrace.costs.pricing import Pricing
from featrace.costs.result import Reliance
from featrace.discovery.candidates import Inputs, Rule, flags_of, measure, read_inputs
from featrace.discovery.page import findings_page
from featrace.features.slices import Slicer
from featrace.independence.studies import (
    grid_of,
)
from featrace.inputs.columns import Column
from featrace.inputs.study import Study
from featrace.typing import Embeddings, Features, FilePath, Images, Metric, Texts
from featrace.usage.verdicts import DEPENDENT

ALL = "all findings"
COSTS = ["cost", "cost_low", "cost_high", "reason"]
MOST_SHOWN = 10


@dataclass(frozen=True)
class Confirming:
    """The half of the rows that confirmed the findings, which are the features of its ``study``.

    ``scores`` has a column for each: the score of the class that it pushes toward.
    """

    study: Study
    answers: Answers
    scores: np.ndarray
    metric: Metric | None

    def effects(self) -> list[float]:
        with single_threaded_blas():
            grids = (
                grid_of(replace(self.study, features={name: each}))
                for name, each in self.study.features.items()
            )
            return [
                grid.evaluate(Column(score)).effect[0, 0]
                for grid, score in zip(grids, self.scores.T, strict=True)
            ]

    def costs(self, *, jointly: bool) -> Reliance:
        pricing = Pricing(self.study)
        if jointly:
            pricing.sets = {ALL: dict(self.study.features)}
        return Reliance(pricing, np.zeros(1, int), self.answers, self.metric)


def with_slices(inputs: Inputs, slicer: Slicer | None, embeddings: Embeddings | None) -> Inputs:
    if slicer is None or embeddings is None:
        return inputs
    slices = slicer.columns(embeddings)
    if len(slices) != inputs.n:
        raise ValueError(f"inputs has {inputs.n} rows, but embeddings has {len(slices)}.")
    if taken := [name for name in slices if name in inputs.table]:
        raise ValueError(f"inputs has a column {taken[0]!r}, which is the name of a slice of the embeddings.")
    return replace(inputs, table=inputs.table | {name: values.to_numpy() for name, values in slices.items()})


class Discovery:
    """The findings of :func:`discover`. A notebook shows them with their examples.

    Attributes
    ----------
    features : DataFrame
        A column of flags for each finding, on all rows. Pass it to :class:`Tracker` or :func:`feature_usage`.
    proposals : DataFrame
        Like :meth:`to_frame` without effects and costs, and with the proposals that were not confirmed.
    searched : int
        The number of candidates.
    notes : list of str
        On rows that were left out, and on the order of the classes.
    """

    def __init__(
        self,
        proposals: pd.DataFrame,
        features: pd.DataFrame,
        rules: list[Rule],
        examples: dict[str, list[int]],
        confirming: Confirming,
        inputs: Inputs,
        slicer: Slicer | None,
        searched: int,
    ) -> None:
        self.proposals, self.features, self.searched = proposals, features, searched
        self._rules, self._examples, self._confirming, self._inputs, self._slicer = (
            rules,
            examples,
            confirming,
            inputs,
            slicer,
        )
        self.notes = [text for text, _ in confirming.study.remarks]
        self.metric = metric_for(confirming.metric, regression=not confirming.study.label.categorical)

    def to_frame(self) -> pd.DataFrame:
        """A row per confirmed finding, by falling ``lift``.

        The lift is how much more probability the model gives the class ``toward`` on rows with the feature
        than on rows of the same label without it. For a regression it is in the label's units. ``share`` is
        the part of the rows that have the feature, ``pvalue`` allows for all proposals, and ``similar`` names
        the candidates that were merged into it. ``effect`` is as in :func:`feature_usage`, and the cost as in
        :func:`reliance`: NaN with a ``reason`` where the data give only its bounds.
        """
        return self._table.copy()

    @property
    def together(self) -> pd.Series:
        """What it would cost if all findings stopped following the label at once, as a row of
        :meth:`Reliance.summary`.
        """
        if not self._rules:
            return pd.Series(
                {**dict.fromkeys(COSTS[:3], 0.0), "reason": "", "sentence": "Nothing was found."}
            )
        return self._together.copy()

    def features_of(
        self, inputs: Images | Texts | Features | None, *, embeddings: Embeddings | None = None
    ) -> pd.DataFrame:
        """:attr:`features` for other rows, such as the training rows that steering needs.

        Parameters
        ----------
        inputs : images, texts or a table
            Of the kind that was searched.
        embeddings : (n, dim), optional
            Of the same rows. They are needed if the search had some.
        """
        if (self._slicer is None) != (embeddings is None):
            raise ValueError("features_of needs embeddings if discover had them, and takes none otherwise.")
        old = self._inputs
        new = (
            Inputs(np.shape(embeddings)[0])
            if inputs is None and embeddings is not None
            else read_inputs(inputs, [name for name in old.texts if name])
        )
        if (old.pictures is None, "" in old.table) != (new.pictures is None, "" in new.table):
            raise ValueError("inputs must be of the kind that discover had: images, texts or a table.")
        if absent := [name for name in old.table if name not in new.table]:
            raise ValueError(f"inputs lacks the columns {listed(absent)}, which discover had.")
        new = replace(new, table={name: new.table[name] for name in old.table})
        measures = measure(with_slices(new, self._slicer, embeddings), [rule.source for rule in self._rules])
        return pd.DataFrame(flags_of(self._rules, measures), new.index, self.features.columns)

    def examples(self, feature: str) -> list[int]:
        """The positions of a few rows that show a finding most clearly.

        Parameters
        ----------
        feature : str
            The finding's name.
        """
        if feature not in self._examples:
            raise ValueError(f"{feature!r} is no finding. {nearest(feature, self._examples)}")
        return list(self._examples[feature])

    def sentences(self) -> list[str]:
        """Each finding in words."""
        regression = not self._confirming.study.label.categorical
        return [_sentence(row, TITLES[self.metric], regression) for row in self._table.itertuples()]

    def save_report(self, path: FilePath, *, title: str = "Findings") -> None:
        """Write one HTML page that works offline. It holds the examples, which are rows of your data.

        Parameters
        ----------
        path : path
            The HTML file.
        title : str
            The page's heading.
        """
        with replacing(Path(path).expanduser()) as scratch:
            scratch.write_text(self._page(len(self._rules), title), encoding="utf-8")

    def __len__(self) -> int:
        return len(self._rules)

    @cached_property
    def _table(self) -> pd.DataFrame:
        table = self.proposals[self.proposals["verdict"] == DEPENDENT].reset_index(drop=True)
        costs = self._confirming.costs(jointly=False).to_frame() if len(self) else pd.DataFrame(columns=COSTS)
        table = table.assign(
            effect=np.array(self._confirming.effects()), **{name: costs[name] for name in COSTS}
        )
        leading = ["feature", "lift", "toward", "effect", *COSTS[:3], "similar"]
        return table[leading + [name for name in table if name not in leading]]

    @cached_property
    def _together(self) -> pd.Series:
        row = self._confirming.costs(jointly=True).summary().iloc[0]
        row["sentence"] = row["sentence"].replace(repr(ALL), ALL if len(self) > 1 else "it")
        return row.drop(["step", "worst_group", "worst_group_score", "worst_group_low", "worst_group_high"])

    def _opening(self) -> str:
        count = f"{len(self)} finding{'s' * (len(self) != 1)}" if len(self) else "No finding"
        opening = (
            f"{count} among {self.searched:,} candidates, confirmed on {self._confirming.study.n:,} rows."
        )
        return f"{opening} {self.together['sentence']}" if len(self) else opening

    def _page(self, most: int, title: str | None) -> str:
        findings = zip(self._table[:most].itertuples(), self.sentences(), self._rules, strict=False)
        shown = [(row, sentence, rule, self._examples[rule.name]) for row, sentence, rule in findings]
        return findings_page(self._opening(), shown, len(self) - len(shown), self._inputs, title)

    def _repr_html_(self) -> str:
        return self._page(MOST_SHOWN, None)

    def __repr__(self) -> str:
        lines = [
            f"- {name!r}: {text}"
            for name, text in zip(self.features, self.sentences()[:MOST_SHOWN], strict=False)
        ]
        return "\n".join(
            [
                self._opening(),
                *lines,
                *[f"{len(self) - MOST_SHOWN} more rank below these."] * (len(self) > MOST_SHOWN),
            ]
        )


def _sentence(row: Any, metric: str, regression: bool) -> str:
    where = f"In the {float(f'{100 * row.share:.2g}'):g}% of rows that have it"
    of_class = row.toward if row.toward in ("the true class", "wrong classes") else f"class {row.toward}"
    does = f"the probability of {of_class} is {row.lift:.2f} higher"
    does = f"the prediction is {row.lift:.3g} {row.toward}" if regression else does
    push = f"{where}, {does} than on other rows of the same label."
    bounds = f"{row.cost_low:z.3f} to {row.cost_high:z.3f}"
    if np.isnan(row.cost):
        return f"{push} The data cannot price it: {row.reason}." + f" Its cost lies within {bounds}." * bool(
            pd.notna(row.cost_low)
        )
    return f"{push} Its cost in {metric} is {row.cost:z.3f} ({bounds})."
