"""The chosen cell in the explorer: its numbers, and the scatter behind them."""

import ipywidgets as widgets

from featrace.interactive.cells import effect_text, pvalue_texts
from featrace.interactive.dependence import Dependence
from featrace.interactive.live_figure import LiveFigure
from featrace.interactive.parts import dropdown, escaped, notes_html
from featrace.interactive.steps import step_label
from featrace.usage.result import Usage
from featrace.usage.rules import Judgement
from featrace.usage.verdicts import UNTESTABLE

NO_INPUTS = (
    "This result holds no inputs, so there is no scatter of the feature against the prediction. A result "
    "keeps them unless it is saved with inputs=False."
)


class CellView(widgets.VBox):
    """``figure`` is None for a result without inputs. Cells go by their positions."""

    def __init__(self, usage: Usage, step_name: str) -> None:
        self.usage, self._step_name = usage, step_name
        self._dependence = Dependence(usage) if usage.has_inputs else None
        self.numbers, self.notes = widgets.HTML(), widgets.HTML(notes_html([NO_INPUTS]))
        self.figure = LiveFigure(self._dependence.figure()) if self._dependence else None
        outputs = self._dependence.output_names if self._dependence else [""]
        self.output = dropdown("output", [(name, place) for place, name in enumerate(outputs)])
        self.output.layout.display = None if len(outputs) > 1 else "none"
        parts = [self.numbers, self.output, self.figure, self.notes]
        super().__init__([part for part in parts if part is not None])

    def describe(self, step: int, feature: int, judgement: Judgement) -> None:
        cell, rule = self.usage.data.isel(step=step, feature=feature), judgement.rule
        verdict = judgement.verdicts[step, feature]
        where = f"{cell['feature'].item()} at {self._step_name} {step_label(cell['step'].item())}"
        if verdict == UNTESTABLE:
            lines = [escaped(cell["reason"].item())]
        else:
            effect = effect_text(*(cell[name].item() for name in ("effect", "effect_low", "effect_high")))
            lines = [f"{effect}, on {cell['n'].item():,} rows"]
            lines.append(", ".join(pvalue_texts(self.usage.options.tests, cell["pvalue"].values.tolist())))
            if rule.correction:
                lines.append(
                    ", ".join(pvalue_texts(rule.tests, judgement.pvalues[step, feature].tolist(), "q"))
                )
        text = "<br>".join([f"{escaped(where)}: <b>{verdict}</b>", *lines])
        self.numbers.value = f'<p style="line-height: 1.4; margin: 4px 0">{text}</p>'

    def scatter(self, step: int, feature: int, *, ranks: bool) -> None:
        if self._dependence and self.figure:
            points = self._dependence.points(step, feature, self.output.value, ranks=ranks)
            self.figure.redraw(points.traces, points.layout)
            self.notes.value = notes_html(points.notes)

    def clear(self, why: str) -> None:
        self.numbers.value = notes_html([why])
        if self.figure is not None:
            self.figure.redraw()
            self.notes.value = ""
