"""The result of an analysis."""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
import xarray as xr

from featrace.base.arguments import as_tuple, check_choice
from featrace.base.messages import nearest
from featrace.costs.pricing import Pricing, Together
from featrace.costs.result import Reliance
from featrace.inputs.run import step_place
from featrace.inputs.study import Study
from featrace.typing import Curve, FilePath, Metric, Name, Names, Shown, Step
from featrace.usage import dataset, directions
from featrace.usage.notes import Note, notes_of
from featrace.usage.sharing import aggregates, with_rare_names_hidden
from featrace.usage.storage import write_dataset
from featrace.usage.summary import MAIN_COLUMNS, effects_by_class, named_at_last_step, run_pvalues, summarise
from featrace.usage.verdicts import DEPENDENT, UNTESTABLE, share_found

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Usage:
    """Which features the predictions depend on, step by step. :func:`feature_usage` makes one.

    A verdict is ``"dependent"`` (the paper's "used"), ``"not detected"`` or ``"untestable"``.

    Attributes
    ----------
    data : xarray.Dataset
        Everything, with named dimensions, and the inputs unless they were dropped.

    Examples
    --------
    A model that reads ``size`` from its second step on:

    >>> import numpy as np, featrace as ft
    >>> labels, (size, noise) = np.arange(200) % 2, np.random.default_rng(0).normal(size=(2, 200))
    >>> usage = ft.feature_usage({"size": size}, [labels + noise, labels + noise + size], labels)
    >>> usage.summary()[["feature", "verdict", "onset"]]
      feature    verdict  onset
    0    size  dependent      1
    >>> usage.by_class()["direction"].tolist()
    ['increasing', 'increasing']
    """

    def __init__(self, data: xr.Dataset) -> None:
        self.data = data
        self.options = dataset.options_of(data)

    @property
    def notes(self) -> list[Note]:
        """What could mislead in this result, such as saturated predictions or rows left out."""
        return notes_of(self.data)

    @property
    def has_inputs(self) -> bool:
        return "prediction" in self.data

    @property
    def relative_usage(self) -> pd.Series:
        """The share of the features that are dependent, per step. NaN where nothing could be tested."""
        share = share_found(self.data["verdict"].values == DEPENDENT, self.data["verdict"].values)
        return pd.Series(share, self.data.indexes["step"], name="relative_usage")

    @property
    def usage_by_test(self) -> pd.DataFrame:
        """The share of the features that each test alone finds, per step."""
        rejected = dataset.corrected(self.data, self.options.correction) < self.options.alpha
        return pd.DataFrame(
            share_found(np.moveaxis(rejected, 2, 0), self.data["verdict"].values).T,
            self.data.indexes["step"],
            list(self.options.tests),
        )

    @property
    def rejections(self) -> pd.DataFrame:
        """How many tests reject, with a row per step and a column per feature. NaN where untestable."""
        counts = (dataset.corrected(self.data, self.options.correction) < self.options.alpha).sum(axis=2)
        counts = np.where(self.data["verdict"].values == UNTESTABLE, np.nan, counts)
        return pd.DataFrame(counts, self.data.indexes["step"], self.data.indexes["feature"])

    def to_frame(self) -> pd.DataFrame:
        """A row per step and feature: verdict, reason, n, the effect with its 95% interval, and p-values.

        ``reason`` says why a cell is untestable, or that it is about the feature's gaps, or what its tests
        allow for. ``p_<test>`` is never corrected. With a correction, ``q_<test>`` is what was voted on.
        """
        columns = ["verdict", "reason", "n", "effect", "effect_low", "effect_high"]
        frame = self.data[columns].to_dataframe(dataset.CELL)[columns].reset_index()
        pvalues = {"p": self.data["pvalue"].values}
        if self.options.correction:
            pvalues["q"] = dataset.corrected(self.data, self.options.correction)
        for prefix, values in pvalues.items():
            for index, test in enumerate(self.options.tests):
                frame[f"{prefix}_{test}"] = values[..., index].ravel()
        return frame

    def shifts(self) -> pd.DataFrame:
        """A row per step and feature: how far the feature moves the score, and toward which class.

        The effect is small for a rare feature, however hard that pushes. ``shift`` is not. It is how far the
        score differs, in its own units and given the label, between a flag's two values, between one
        ``level`` of a category and the others, or between a number's quartiles. ``output`` names the class
        whose score that is. Where a dependence is mostly such a shift, it has a ``direction``, and ``toward``
        names the class that it favours.
        """
        return (
            self._directions.assign_coords(self.data["verdict"].coords)
            .to_dataframe(dataset.CELL)
            .reset_index()
        )

    def summary(self, *, step_name: str = "step", full: bool = False) -> pd.DataFrame:
        """A row per feature, with a verdict for the whole run and a ``sentence`` on it.

        With no dependence anywhere, the chance that any feature is flagged is at most alpha, however many
        features and steps there are. ``pvalue`` is adjusted likewise. The first call shuffles the run 500
        times.

        - ``stretches`` lists the steps that stand out at that level, and ``first`` is the first of them.
        - ``onset`` and ``until`` bound the stretch that holds the ``peak``, the step of the ``peak_effect``.
        - ``effect`` is that of the last testable step. The dependence has ``ended`` if it is not found there,
          and is clearly below its peak.
        - ``origin`` sets the peak against the first step, so log that one before training. It is "learned",
          "grew", "from the start" or "unclear".
        - ``largest_allowed`` is the highest upper limit of the effect at any step. It says how little "not
          detected" rules out.
        - ``shift``, ``level``, ``direction``, ``output`` and ``toward`` are from :meth:`shifts`, at the peak.

        Parameters
        ----------
        step_name : str
            What a step is called, such as "epoch".
        full : bool
            Whether to give all of these columns. By default there are the verdict, the onset, the effect
            with its interval, the p-value and the sentence.
        """
        table = summarise(self.data, self._run_pvalues, self._directions, step_name)
        return table if full else table[MAIN_COLUMNS]

    def by_class(self, step: Step | None = None) -> pd.DataFrame:
        """A row per feature and class: the effect at one step, with its interval.

        ``correlation`` is Spearman's, between the feature and the tested score, which for many classes is the
        true one's. Two categories count in the order of their names. ``direction`` is ``"increasing"`` or
        ``"decreasing"`` where that is significant and carries most of the effect, and otherwise ``"none"``.

        Parameters
        ----------
        step : optional
            One of the result's steps. The default is the last.
        """
        return effects_by_class(*self.inputs_at(step, "by_class"))

    def reliance(self, metric: Metric | None = None, *, together: Together = None) -> Reliance:
        """Each feature's harm and cost at each step: :func:`reliance` on this result's inputs and options.

        Parameters
        ----------
        metric, together
            As for :func:`reliance`.
        """
        self._need_inputs("reliance")
        pricing = Pricing(
            dataset.study_of(self.data), together, searched=self.data.attrs.get("features_tested", 0)
        )
        return Reliance(pricing, self.data["step"].values, dataset.answers_of(self.data), metric)

    def select(
        self,
        features: Names | None = None,
        *,
        top: int | None = None,
        by: Literal["effect", "harm", "cost"] = "effect",
    ) -> "Usage":
        """The result for some of the features, to plot or to explore.

        Its verdicts and its summary still allow for all the features that were tested, so the run is shuffled
        now, as for :meth:`summary`. Its relative usage is that of the selection.

        Parameters
        ----------
        features : names or patterns, optional
            Such as ``"original_*"``. A pattern ignores the letter case. The default is all.
        top : int, optional
            Keep so many of them, the strongest first.
        by : "effect", "harm" or "cost"
            What ``top`` ranks by: the largest effect at any step, or the harm or the cost at the last.
        """
        check_choice("by", by, ("effect", "harm", "cost"))
        names = self.data["feature"].values.tolist()
        places = np.arange(len(names)) if features is None else _matching(features, names)
        if top is not None:
            if top < 1:
                raise ValueError(f"top must be 1 or more, not {top!r}.")
            places = places[np.argsort(self._ranks(by)[places], kind="stable")[:top]]
        kept = {
            "run_pvalue": (dataset.CELL, self._run_pvalues),
            "qvalue": (self.data["pvalue"].dims, dataset.corrected(self.data, "fdr")),
        }
        tested = self.data.attrs.get("features_tested", len(names))
        return Usage(
            dataset.with_features(self.data.assign(kept), places).assign_attrs(features_tested=tested)
        )

    def _ranks(self, by: str) -> np.ndarray:
        """A number for each feature, which is lowest for the strongest."""
        if by == "effect":
            return -self.data["effect"].fillna(-1).max("step").values
        by_harm = self.reliance().summary()
        places = pd.Index(by_harm["feature"]).get_indexer(self.data["feature"].values)
        return places if by == "harm" else -by_harm["cost"].fillna(by_harm["cost_high"]).to_numpy()[places]

    def plot(
        self,
        metric: Curve | None = None,
        *,
        metric_name: str = "accuracy",
        show: Shown = "tests",
        step_name: str = "step",
    ) -> "Figure":
        """Relative usage per step above the feature x step map.

        The map has room for 40 features, and of more it shows the strongest. :meth:`select` chooses others.

        Parameters
        ----------
        metric : (steps,), or a dict of step to value, optional
            A curve to draw between them, such as the accuracy.
        metric_name : str
            For its axis.
        show : "tests" or "effect"
            The map's colour: how many tests reject, or the effect.
        step_name : str
            What a step is called, such as "epoch".
        """
        from featrace.viz.usage_figures import plot_usage  # matplotlib is slow to load

        return plot_usage(self, metric, metric_name=metric_name, show=show, step_name=step_name)

    def without_inputs(self) -> "Usage":
        """The results alone, with nothing of any one row. :meth:`summary` still works.

        A category or class that fewer than five rows have, or one group alone, loses its name.
        """
        if not self.has_inputs:
            return Usage(self.data)
        data = aggregates(with_rare_names_hidden(self.data))
        return Usage(data.assign(run_pvalue=(dataset.CELL, self._run_pvalues)))

    def save(self, path: FilePath, *, inputs: bool = True) -> None:
        """Write a netCDF file for :func:`load`.

        Parameters
        ----------
        path : path
            The file. An earlier result there is replaced whole or not at all, and any other file is refused.
        inputs : bool
            With False it holds aggregates only, as :meth:`without_inputs` gives them.
        """
        write_dataset((self if inputs else self.without_inputs()).data, Path(path).expanduser(), "result")

    def inputs_at(self, step: Step | None, purpose: str) -> tuple[Study, np.ndarray]:
        """The study, and the (n, outputs) scores of ``step``, or of the last one if that is None."""
        self._need_inputs(purpose)
        scores = np.atleast_3d(self.data["prediction"].values)
        return dataset.study_of(self.data), scores[step_place(self.data["step"].values, step)]

    def _need_inputs(self, purpose: str) -> None:
        if not self.has_inputs:
            raise ValueError(f"{purpose} needs the inputs, and this result was saved without them.")

    @cached_property
    def _directions(self) -> xr.Dataset:
        return directions.of_result(self.data)

    @cached_property
    def _run_pvalues(self) -> np.ndarray:
        return self.data["run_pvalue"].values if "run_pvalue" in self.data else run_pvalues(self.data)

    def __repr__(self) -> str:
        sizes, step = self.data.sizes, self.data["step"].values[-1]
        lines = [
            f"Usage of {sizes['feature']} features at {sizes['step']} steps "
            f"({self.options.protocol} protocol, alpha {self.options.alpha})",
            f"Dependent at step {step}: {named_at_last_step(self.data)}",
        ]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])


def _matching(wanted: Names, names: list[Name]) -> np.ndarray:
    """The places of the ``names`` that are wanted, in the order of the wishes."""
    texts, places = list(map(str, names)), []
    for wish in map(str, as_tuple(wanted)):
        found = [at for at, text in enumerate(texts) if text == wish]
        found = found or [
            at for at, text in enumerate(texts) if fnmatchcase(text.casefold(), wish.casefold())
        ]
        if not found:
            raise ValueError(f"No feature is named like {wish!r}. {nearest(wish, names)}")
        places += found
    if not places:
        raise ValueError("features names no feature.")
    return np.array(list(dict.fromkeys(places)))
