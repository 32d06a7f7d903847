"""Pick or type a formula over the statistics, and see how well it follows the accuracy."""

from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets
import pandas as pd

from featrace.accuracy.baselines import BASELINES
from featrace.accuracy.predictor import PUBLISHED_EXPONENTS
from featrace.features.embeddings import STATISTICS
from featrace.interactive.controls import FULL_LABEL, Panel, dropdown, notes_html, with_failure_shown
from featrace.interactive.live_figure import LiveFigure
from featrace.interactive.theme import TEMPLATE
from featrace_book.formula.methods import best_log_product
from featrace_book.formula.scatter import accuracy_traces
from featrace_book.formula.user_formulas import FUNCTIONS, FormulaError, FormulaFit, fit_formula

_VALUE = "value of the formula"


class FormulaExplorer(Panel):
    """For the meta-dataset ``table``. ``formulas`` adds texts to pick from, by name."""

    def __init__(self, table: pd.DataFrame, formulas: Mapping[str, str] | None = None) -> None:
        self._table = table.reset_index(drop=True)
        self._offered = _known_formulas(self._table) | dict(formulas or {})
        self.pick = dropdown("pick", list(self._offered), 340)
        self.text = widgets.Text(
            self._offered[self.pick.value],
            description="or type, then Enter",
            continuous_update=False,
            style=FULL_LABEL,
            layout={"width": "98%"},
        )
        self.report = widgets.HTML()
        line = {
            "type": "scatter",
            "mode": "lines",
            "name": "fitted line",
            "line": {"color": "black", "width": 1},
        }
        traces = [*accuracy_traces(pd.Series(dtype=float), self._table, "kind", _VALUE), line]
        axes = {"xaxis": {"title": {"text": _VALUE}}, "yaxis": {"title": {"text": "accuracy"}}}
        self.figure = LiveFigure({"data": traces, "layout": {"template": TEMPLATE, "height": 400, **axes}})
        self.pick.observe(self._picked, "value")
        self.text.observe(with_failure_shown(self.report, self._draw), "value")
        self._draw()
        parts = [self.pick, self.text, self.report, self.figure, widgets.HTML(_help())]
        super().__init__(parts, layout={"max_width": "900px"})

    def _picked(self, _change: Any) -> None:
        if self.pick.value is not None:
            self.text.value = self._offered[self.pick.value]

    def _draw(self, _change: Any = None) -> None:
        if self._offered.get(self.pick.value) != self.text.value:
            self.pick.value = None
        try:
            fit = fit_formula(self.text.value, self._table)
        except FormulaError as error:
            self.report.value = notes_html([str(error)], warning=True)
            self.figure.redraw()
            return
        traces = accuracy_traces(fit.values, self._table, "kind", _VALUE)
        ends = [fit.values.idxmin(), fit.values.idxmax()]
        line = {"x": fit.values[ends].to_numpy(), "y": fit.fitted[ends].to_numpy()}
        self.figure.redraw([*traces, line], {"yaxis": {"range": [-0.03, 1.03]}})
        self.report.value = _report(fit)


def _known_formulas(table: pd.DataFrame) -> dict[str, str]:
    return {
        "published formula": _log_product(PUBLISHED_EXPONENTS),
        "its part SEP": "log(sb_trace / st_trace)",
        "its part COR": "log(abs(n_classes * feats_corr * prototypes_cos_sim)) / 2",
        "exact search, pooled, on all rows": _log_product(best_log_product(table, pooled=True).exponents),
        "whitened centroid": "whitened_centroid",
    }


def _log_product(exponents: Mapping[str, float]) -> str:
    """With the sizes of the statistics, as in the chapters: a mean cosine can be negative."""
    powers = [f"abs({name})" + f"^{exponent:g}" * (exponent != 1) for name, exponent in exponents.items()]
    return f"log({' * '.join(powers)})"


def _report(fit: FormulaFit) -> str:
    text = f"r = {fit.r:.3f} on {len(fit.values):,} rows."
    if fit.held_out_error is not None:
        text += (
            f" A line fitted without a data set misses its accuracy by {fit.held_out_error:.3f} on average."
            " A formula that was chosen on these rows tends to do worse on new ones."
        )
    problems = [
        f"{part} is undefined or infinite on {count:,} rows." for part, count in fit.undefined.items()
    ]
    if problems:
        problems.append("Those rows are left out, so the metrics do not compare with other formulas'.")
    return notes_html([text]) + notes_html(problems, warning=True)


def _help() -> str:
    lines = [
        f"Use numbers, + - * / ^, brackets, and the functions {', '.join(FUNCTIONS)}. "
        "plog and pdiv are gplearn's protected log and division.",
        *(f"{name}: {meaning}" for name, meaning in STATISTICS.items()),
        f"The baselines {', '.join(BASELINES)} work too.",
    ]
    return f"<details><summary>What a formula may hold</summary>{notes_html(lines)}</details>"
