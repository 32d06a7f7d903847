"""A result as files to share: one HTML page that needs nothing else, and a CSV that is safe to open."""

import base64
import io
import warnings
from importlib import resources
from pathlib import Path

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from featrace.files import replacing
from featrace.independence.registry import title_of
from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT
from featrace.viz.style import STYLE
from featrace.viz.usage_figures import plot_effects, plot_usage

MOST_CLASS_ROWS = 200


def write_report(usage: Usage, path: Path, title: str) -> None:
    """The summary, the notes, the figures and the effects per class."""
    summary = usage.summary().sort_values("effect", ascending=False, kind="stable")
    found = summary["feature"][summary["verdict"] == DEPENDENT]
    by_class = usage.by_class().set_index("feature").loc[found].reset_index() if len(found) else found
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the tables still show such names in full
        effects = Figure()
        plot_effects(usage, ax=effects.subplots())
        pictures = {"map": _picture(plot_usage(usage, figure=Figure())), "effects": _picture(effects)}
    source = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    page = template.render(
        title=title,
        usage=usage,
        tests=[title_of(test) for test in usage.options.tests],
        found=found.tolist(),
        summary=list(summary.itertuples()),
        by_class=list(pd.DataFrame(by_class).head(MOST_CLASS_ROWS).to_dict("records")),
        classes_cut=len(by_class) > MOST_CLASS_ROWS,
        pictures=pictures,
        known=pd.notna,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def write_csv(usage: Usage, path: Path) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe in front."""
    frame = usage.to_frame()
    for column in ("step", "feature"):
        if not pd.api.types.is_numeric_dtype(frame[column]):
            frame[column] = frame[column].str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
    with replacing(path) as scratch:
        frame.to_csv(scratch, index=False, encoding="utf-8")


def _picture(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
