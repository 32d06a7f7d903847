"""What :func:`featrace.discover` found."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.files import check_replaceable, replacing
from featrace.base.messages import listed, nearest
from featrace.costs.metrics import TITLES
from featrace.costs.next_steps import Columns, next_steps
from featrace.costs.sentences import on_cost, on_harm
from featrace.discovery.candidates import Inputs, measure, read_inputs, with_embeddings
from featrace.discovery.confirming import ALL, COST, HARM, Confirming
from featrace.discovery.page import MARK, findings_page
from featrace.discovery.pushes import WRONG
from featrace.discovery.rules import Rule, flags_of
from featrace.features.slices import Slicer
from featrace.typing import Embeddings, Features, FilePath, Images, Texts

MOST_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Finding:
    """``examples`` are positions of rows. ``score`` is the one that it pushes, on the confirming rows."""

    rule: Rule
    examples: np.ndarray
    score: np.ndarray


@dataclass(frozen=True)
class Searched:
    """The ``inputs``, the ``model`` that embedded them, if any, and the ``count`` of their candidates.
    ``quantity`` is what the lifts are in, and ``columns`` names the labels and groups.
    """

    inputs: Inputs
    model: Any
    slicer: Slicer | None
    count: int
    quantity: str
    columns: Columns


class Discovery:
    """The findings of :func:`discover`. A notebook shows the first eight with their examples.

    Attributes
    ----------
    features : DataFrame
        A column of flags for each finding, on all rows. Pass it to :class:`Tracker` or :func:`feature_usage`.
    proposals : DataFrame
        Like :meth:`to_frame` without harms and costs, and with the proposals that were not confirmed.
    searched : int
        The number of candidates.
    notes : list of str
        On rows that were left out, on the names, and on what a search without labels can tell.
    """

    def __init__(
        self,
        proposals: pd.DataFrame,
        features: pd.DataFrame,
        findings: dict[str, Finding],
        searched: Searched,
        confirming: Confirming,
        notes: list[str],
    ) -> None:
        self._table = confirming.ranked(features, proposals).rename_axis("feature").reset_index()
        self._findings = {name: findings[name] for name in self._table["feature"]}
        self._searched, self._confirming = searched, confirming
        self.proposals, self.features = proposals, features[list(self._findings)]
        self.searched, self.notes = searched.count, notes

    def summary(self) -> pd.DataFrame:
        """The first eight findings, with a few columns of :meth:`to_frame` and a ``sentence``."""
        table = self._table[["feature", *HARM, "lift", "toward", "share", "cost"]]
        return table.assign(sentence=self.sentences())[:MOST_SHOWN]

    def to_frame(self) -> pd.DataFrame:
        """A row per confirmed finding, ranked by harm as :meth:`Reliance.summary` is.

        The ``lift`` is how much more probability the model gives the class ``toward`` on rows with the
        feature than on rows of the same label without it. For a regression it is in the label's units.
        ``share`` is the part of the rows that have the feature, ``pvalue`` allows for all proposals, and
        ``similar`` names the candidates that were merged into it. ``effect`` is as in :func:`feature_usage`,
        and the other columns are those of :meth:`Reliance.to_frame`.
        """
        table = self._table.assign(effect=np.array(self._effects))
        leading = ["feature", *HARM, "harm_group", "lift", "toward", "share", "effect", *COST, "similar"]
        return table[leading + [name for name in table if name not in leading]]

    @property
    def together(self) -> pd.Series:
        """The cost of all findings at once, as a row of :meth:`Reliance.to_frame` with a ``sentence``."""
        if not self._findings:
            return pd.Series({**dict.fromkeys(COST, 0.0), "reason": "", "sentence": "Nothing was found."})
        if not self._confirming.run.study.labelled:
            return pd.Series({**dict.fromkeys(COST, np.nan), "reason": "there are no labels", "sentence": ""})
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
            Of the same rows. They are needed if the search was given an array of them.
        """
        old, model = self._searched.inputs, self._searched.model
        embeddings = model if embeddings is None else embeddings
        if (old.embeddings is None) != (embeddings is None):
            raise ValueError("features_of needs embeddings if discover had them, and takes none otherwise.")
        new = (
            None
            if inputs is None
            else read_inputs(inputs, [name for name in old.texts if name], old.pictures)
        )
        new = with_embeddings(new, embeddings)
        if (old.pictures is None, "" in old.table) != (new.pictures is None, "" in new.table):
            raise ValueError("inputs must be of the kind that discover had: images, texts or a table.")
        if absent := [name for name in old.table if name not in new.table]:
            raise ValueError(f"inputs lacks the columns {listed(absent)}, which discover had.")
        new = replace(new, table={name: new.table[name] for name in old.table})
        rules = [each.rule for each in self._findings.values()]
        measures = measure(new, self._searched.slicer, [source for rule in rules for source in rule.sources])
        return pd.DataFrame(flags_of(rules, measures), new.index, self.features.columns)

    def examples(self, feature: str) -> list[int]:
        """The positions of a few rows that show a finding most clearly.

        Parameters
        ----------
        feature : str
            The finding's name.
        """
        if feature not in self._findings:
            raise ValueError(f"{feature!r} is no finding. {nearest(feature, self._findings)}")
        return self._findings[feature].examples.tolist()

    def sentences(self) -> list[str]:
        """Each finding in words: whom it harms, how far it moves the predictions, and what it costs."""
        others = "other rows of the same label" if self._confirming.run.study.labelled else "other rows"
        return [_in_words(row, self._searched.quantity, others) for row in self._table.itertuples()]

    def save_report(self, path: FilePath, *, title: str = "Findings", most: int = MOST_SHOWN) -> None:
        """Write one HTML page that works offline. It holds the examples, which are rows of your data.

        Parameters
        ----------
        path : path
            The HTML file. Only an earlier page of findings is replaced.
        title : str
            The page's heading.
        most : int
            How many findings to show.
        """
        path = Path(path).expanduser()
        check_replaceable(path, lambda old: MARK in old.read_bytes(), "page of findings")
        with replacing(path) as scratch:
            scratch.write_text(self._page(most, title), encoding="utf-8")

    def __len__(self) -> int:
        return len(self._findings)

    @cached_property
    def _effects(self) -> list[float]:
        return [
            self._confirming.effect(self.features[name], each.score) for name, each in self._findings.items()
        ]

    @cached_property
    def _together(self) -> pd.Series:
        table = self._confirming.reliance(self.features, jointly=True).to_frame()
        table["sentence"] = on_cost(
            next(table.itertuples()), table["metric"][0], ALL if len(self) > 1 else "it"
        )
        return table.iloc[0].filter(regex="^(?!step|harm)")

    def _opening(self) -> str:
        count = f"{len(self)} finding{'s' * (len(self) != 1)}" if len(self) else "No finding"
        rows = self._confirming.run.study.n
        return f"{count} among {self.searched:,} candidates, confirmed on {rows:,} rows."

    def _closing(self, most: int) -> list[str]:
        lines = [f"{len(self) - most} more rank below these. to_frame() has them all."] * (len(self) > most)
        if len(self) > 1 and not np.isnan(self.together["cost"]):
            lines.append(self.together["sentence"])
        return [*lines, *(f"Note: {note}" for note in self.notes)]

    def _page(self, most: int, title: str | None) -> str:
        found = zip(self._findings.values(), self._table[:most].itertuples(), self.sentences(), strict=False)
        shown = [(row, sentence, each.rule, each.examples.tolist()) for each, row, sentence in found]
        ending = self._next_steps() if title is not None and shown else ""
        return findings_page(
            self._opening(), shown, self._closing(most), self._searched.inputs, title, ending
        )

    def _next_steps(self) -> str:
        searched, study = self._searched, self._confirming.run.study
        if not study.labelled:
            return "To prove and stop a finding, first search again with the true labels."
        inputs = searched.inputs
        given = "{}_inputs" if inputs.pictures is not None or inputs.table else "None"
        given += ", embeddings=x_{}" * (inputs.embeddings is not None and searched.model is None)
        flags = [f"on_{rows} = found.features_of({given.replace('{}', rows)})" for rows in ("train", "test")]
        more = (
            "found is the result of ft.discover, with the inputs and options of this search. train_inputs "
            "and test_inputs are the images, texts or columns that it searches."
        )
        return next_steps(self._table["feature"][0], study, searched.columns, flags, more)

    def _repr_html_(self) -> str:
        return self._page(MOST_SHOWN, None)

    def __repr__(self) -> str:
        lines = [
            f"- {name!r}: {sentence} See the rows {', '.join(map(str, self.examples(name)[:3]))}."
            for name, sentence in self.summary()[["feature", "sentence"]].to_numpy()
        ]
        return "\n".join([self._opening(), *lines, *self._closing(MOST_SHOWN)])


def _in_words(row: Any, quantity: str, others: str) -> str:
    if quantity == "prediction":
        moves = f"the prediction is {row.lift:.3g} {row.toward}"
    else:
        whose = row.toward if row.toward in ("the true class", WRONG) else f"class {row.toward}"
        moves = f"the {quantity} of {'one class' if row.toward is None else whose} is {row.lift:.2f} higher"
    sentences = [] if np.isnan(row.harm) else [on_harm(row, row.metric)]
    sentences.append(
        f"In the {float(f'{100 * row.share:.2g}'):g}% of rows that have it, {moves} than on {others}."
    )
    if not np.isnan(row.cost):
        bounds = f"{row.cost_low:z.3f} to {row.cost_high:z.3f}"
        sentences.append(f"Its cost in {TITLES[row.metric]} is {row.cost:z.3f} ({bounds}).")
    return " ".join(sentences)
