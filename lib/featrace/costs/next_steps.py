"""How a report ends: what to do about its first finding, as code with the user's own names in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
from markupsafe import Markup

from featrace.inputs.study import Study

_SECTION = """<h2>What to do next</h2>
<p>This report has taken two of five steps: it has <em>found</em> what the predictions lean on, and
<em>priced</em> whom that harms. The code for the other three takes up {{ name }}. In it,
<code>train</code> and <code>test</code> are your tables of training and held-out rows. <code>x_train</code>
and <code>x_test</code> are the model's inputs or embeddings for them, and <code>predict</code> gives its
predictions for those. {{ more }}</p>
{% for title, why, lines in steps -%}
<p><strong>{{ title }}</strong> {{ why }}</p>
<pre style="white-space: pre-wrap; overflow-wrap: anywhere; background: #f4f4f4; padding: .6em">
{{- lines|join("\\n") }}</pre>
{% endfor %}"""
PROVE = (
    "A dependence can be a mere proxy, as for a sticker that only one clinic uses. So make x_edited, in "
    "which only this feature is changed, and x_control, which has a harmless edit of the same kind."
)
STOP = (
    "Fit a last layer that does not follow the feature. To train again instead, pass the weights as "
    "sample_weight, or in PyTorch add a DependencePenalty of the same columns to the loss."
)
CHECK = "The harm should fall, and reversed should be False. Then try the edit on the repaired model too."


@dataclass(frozen=True)
class Columns:
    """What the user's table calls the label and the groups."""

    label: object
    groups: object

    @classmethod
    def of(cls, labels: object, groups: object) -> "Columns":
        return cls(getattr(labels, "name", None) or "label", getattr(groups, "name", None) or "group")


def next_steps(
    feature: object, study: Study, columns: Columns, making_flags: Sequence[str] = (), more: str = ""
) -> Markup:
    """As HTML. For a feature that is no column, ``making_flags`` defines ``on_train`` and ``on_test``."""

    def rows(table: str) -> str:
        return f"{table}[{columns.label!r}]"

    def options(table: str) -> str:
        groups = f", groups={table}[{columns.groups!r}]" if study.groups else ""
        return groups + ("" if study.label.categorical else ", task='regression'")

    on_train, on_test = (f"{'on_' * bool(making_flags)}{each}[[{feature!r}]]" for each in ("train", "test"))
    order = f", classes={list(study.options.classes)!r}" if study.options.classes else ""
    edit = f"{rows('test')}, control=predict(x_control){options('test').partition(', task')[0]}{order}"
    answers = "pd.DataFrame(repaired.predict_proba(x_test), test.index, repaired.classes_)"
    prove = [
        "import pandas as pd\nimport featrace as ft\n\nbefore = predict(x_test)",
        f"print(ft.intervention(before, predict(x_edited), {edit}))",
    ]
    stop = [
        *making_flags,
        f"repaired = ft.repair(x_train, {rows('train')}, {on_train}{options('train')})",
        f"weights = ft.balancing_weights({on_train}, {rows('train')}, inputs=x_train{options('train')})",
    ]
    check = [
        f"after = {answers if study.label.categorical else 'repaired.predict(x_test)'}",
        f"plain = ft.reliance({on_test}, before, {rows('test')}{options('test')}{order})",
        f"mended = ft.reliance({on_test}, after, {rows('test')}{options('test')})",
        "print(ft.compare(plain, mended)[['feature', 'harm_a', 'harm_b', 'reversed', 'cost_a', 'cost_b']])",
    ]
    steps = [("Prove it.", PROVE, prove), ("Stop it.", STOP, stop), ("Check it.", CHECK, check)]
    section = jinja2.Environment(autoescape=True).from_string(_SECTION)
    return Markup(section.render(name=repr(feature), steps=steps, more=more))
