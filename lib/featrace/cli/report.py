"""A result to read and share: as text, as one HTML page that needs nothing else, and as a safe CSV."""

import base64
import io
import re
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure
from pyarrow import csv

from featrace.base.files import replacing
from featrace.base.messages import listed
from featrace.costs.metrics import TITLES, titles
from featrace.costs.next_steps import Columns, next_steps
from featrace.costs.result import Reliance
from featrace.independence.registry import title_of
from featrace.usage.dataset import study_of
from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT
from featrace.viz.cost_figures import plot_reliance
from featrace.viz.style import STYLE
from featrace.viz.usage_figures import plot_effects, plot_usage

MOST_CLASS_ROWS, MOST_SENTENCES, MOST_RATED, MOST_PRINTED = 200, 10, 3, 40


def as_text(usage: Usage, costs: Reliance | None, step_name: str = "step") -> str:
    """The most harmful features in words, then the summary and the notes."""
    lines = []
    if costs is not None:
        sentences = costs.summary()["sentence"]
        lines = [
            f"Whom each feature harms and what it costs, at {step_name} {costs.steps[-1]}:",
            *(f"- {s}" for s in sentences[:MOST_SENTENCES]),
        ]
        lines += [f"- {len(sentences) - MOST_SENTENCES:,} more are in costs.csv."] * (
            len(sentences) > MOST_SENTENCES
        ) + [""]
    summary = usage.summary(step_name=step_name, full=True)
    strongest = summary.sort_values(["peak_effect", "largest_allowed"], ascending=False, kind="stable")
    shown = (summary if len(summary) <= MOST_PRINTED else strongest[:MOST_PRINTED])[
        ["feature", "verdict", "onset", "peak_effect", "effect", "effect_low", "effect_high", "n", "reason"]
    ]
    shown = (
        shown.astype({"onset": object})
        .fillna({"onset": "-"})
        .rename(columns={"onset": f"onset ({step_name})"})
    )
    lines += [_table(shown.drop(columns=[] if shown["reason"].any() else ["reason"]))]
    lines += [f"{len(summary) - len(shown):,} more are in report.html."] * (len(summary) > len(shown)) + [""]
    lines += [f"- {sentence}" for sentence in strongest["sentence"][:MOST_SENTENCES]]
    return "\n".join([*lines, "", *(f"Note: {note}" for note in usage.notes)])


def comparison_as_text(table: pd.DataFrame) -> str:
    """The table of :func:`featrace.compare`, with the largest change in harm first."""
    table = table.iloc[np.argsort(-(table["harm_a"] - table["harm_b"]).abs().to_numpy(), kind="stable")]
    title, (a, b) = TITLES[table.attrs["metric"]], table[["score_a", "score_b"]].iloc[0]
    costs = table[["feature", "cost_a", "cost_b", "cost_difference", "cost_low", "cost_high", "cost_differs"]]
    lines = [f"The {title} is {a:.3f} for a and {b:.3f} for b.", ""] * bool(pd.notna(a - b))
    lines += ["Harms:", _table(table.loc[:, "feature":"reversed"]), ""]
    if table["reversed"].any():
        names = listed(table["feature"][table["reversed"]])
        lines += [f"The gap has reversed for {names}: b harms a group that a favoured.", ""]
    lines += [f"Costs in {title}, a minus b, with 95% intervals:", _table(costs, 3), ""]
    lines += [
        "Effects:",
        _table(table[["feature", "effect_a", "effect_b", "difference", "low", "high", "differs"]]),
    ]
    reasons = table[table["cost_reason"] != ""].groupby("cost_reason", sort=False)["feature"]
    return "\n".join(lines + [f"Note on the cost of {listed(names)}: {why}" for why, names in reasons])


def _table(table: pd.DataFrame, digits: int = 2) -> str:
    return table.to_string(index=False, na_rep="-", float_format=f"{{:z.{digits}f}}".format)


def write_report(
    usage: Usage, path: Path, title: str, costs: Reliance | None, step_name: str, columns: Columns
) -> None:
    """The harms and costs, the summary, the notes, the figures, the effects by class, and the next steps."""
    summary = usage.summary(step_name=step_name, full=True).sort_values(
        ["peak_effect", "effect"], ascending=False, kind="stable"
    )
    found = summary["feature"][summary["verdict"] == DEPENDENT]
    priced = (
        [] if costs is None else costs.summary(full=True).query("harm_low > 0 or cost_low > 0")["feature"]
    )
    first = [*priced, *found][:1]
    by_class = usage.by_class().set_index("feature").loc[found].reset_index() if len(found) else found
    with mpl.rc_context(STYLE):
        effects = Figure()
        plot_effects(usage, ax=effects.subplots(), step_name=step_name)
        pictures = {
            "map": _picture(plot_usage(usage, figure=Figure(), step_name=step_name)),
            "effects": _picture(effects),
        }
        if costs is not None:
            ranked, table = costs.summary(full=True), costs.to_frame()
            drawn = plot_reliance(ranked, table, titles(costs.metric), figure=Figure(), step_name=step_name)
            pictures["costs"] = _picture(drawn)
    source = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    page = template.render(
        title=title,
        unit=step_name,
        usage=usage,
        tests=[title_of(test) for test in usage.options.tests],
        found=found.tolist(),
        summary=list(summary.itertuples()),
        by_class=list(pd.DataFrame(by_class).head(MOST_CLASS_ROWS).to_dict("records")),
        classes_cut=len(by_class) > MOST_CLASS_ROWS,
        costs=None if costs is None else _on_costs(costs),
        pictures=pictures,
        next_steps=next_steps(first[0], study_of(usage.data), columns) if first else "",
        known=pd.notna,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _on_costs(costs: Reliance) -> dict[str, Any]:
    ranked = costs.summary(full=True)
    rates = costs.by_class(features=ranked["feature"][:MOST_RATED].tolist())
    return {
        "step": costs.steps[-1],
        "digits": costs.digits(ranked["score"][0]),
        "metric": TITLES[costs.metric],
        "of_rates": titles(costs.metric)[0],
        "sentences": ranked["sentence"][:MOST_SENTENCES].tolist(),
        "rows": list(ranked.itertuples()),
        "rates": rates.head(MOST_CLASS_ROWS).to_dict("records"),
        "rates_cut": len(rates) > MOST_CLASS_ROWS,
    }


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe in front."""

    def guarded(value: object) -> str:
        return re.sub(r"^(\s*[=+\-@])", r"'\1", value) if isinstance(value, str) else str(value)

    def written(values: pd.Series) -> pa.Array:
        if values.dtype.kind in "iuf":
            return pa.array(values)
        codes, distinct = pd.factorize(values)
        return pa.array(list(map(guarded, distinct)), pa.string()).take(pa.array(codes, mask=codes < 0))

    with replacing(path) as scratch:  # pandas takes ten times as long
        csv.write_csv(pa.table({guarded(name): written(values) for name, values in table.items()}), scratch)


def _picture(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
