"""A widget: pick a lesion, turn the sticker on and off, and see what each head says.

It is a form and a style sheet, with every answer computed beforehand, so it needs no kernel and no script.
"""

import base64
from collections.abc import Mapping

import jinja2
import xarray as xr
from IPython.display import HTML

from featrace.inputs.pictures import Pictures, thumbnail
from featrace.viz.style import PALETTE
from featrace_book.sticker.figures import Edited, first_hidden

SIDE = 160
_FORM = """<form class="sticker-switch">
<style>
.sticker-switch label { display: inline-block; margin: 0 1em .5em 0; cursor: pointer; }
.sticker-switch .case { display: none; flex-wrap: wrap; gap: 1em; align-items: center; }
.sticker-switch .heads { flex: 1 1 200px; max-width: 24em; }
.sticker-switch .bar { height: 1em; margin-bottom: .8em; border: 1px solid #8C8C8C; position: relative; }
.sticker-switch .bar::after { content: ""; position: absolute; inset: 0 50% 0 0; border-right: 1px solid; }
{% for case in cases -%}
.sticker-switch:has([value="{{ case.lesion }}"]:checked):has([type=checkbox]{{
    ":checked" if case.pasted else ":not(:checked)" }}) .case-{{ loop.index }} { display: flex; }
{% endfor -%}
</style>
{% for lesion in lesions -%}
<label><input type="radio" name="lesion" value="{{ lesion }}"{{ " checked" if lesion == first }}>
melanoma {{ lesion + 1 }}</label>
{% endfor -%}
<label><input type="checkbox"> <strong>with a sticker</strong></label>
{% for case in cases -%}
<div class="case case-{{ loop.index }}">
<img src="data:image/png;base64,{{ case.picture }}" width="{{ side }}" height="{{ side }}"
alt="Melanoma {{ case.lesion + 1 }} {{ "with" if case.pasted else "without" }} a pasted sticker">
<div class="heads">{% for head, chance in case.chances.items() -%}
<div>The {{ head }} head says <strong>{{ "melanoma" if chance > 0.5 else "harmless" }}</strong>
({{ "%.2f"|format(chance) }}).</div>
<div class="bar"><div style="height: 100%; width: {{ "%.0f"|format(100 * chance) }}%;
background: {{ colours[0 if chance > 0.5 else 1] }}"></div></div>
{%- endfor %}</div></div>
{% endfor -%}
</form>"""


def sticker_switch(run: xr.Dataset, heads: Mapping[str, Edited]) -> HTML:
    """It opens on the first lesion that the sticker hides from the first head, as in the main figure."""
    lesions, plain = range(run.sizes["lesion"]), next(iter(heads.values()))
    cases = [
        {
            "lesion": lesion,
            "pasted": edit == "sticker",
            "picture": base64.b64encode(
                thumbnail(Pictures(run["edited_pictures"].sel(edit=edit).values)[lesion], SIDE)
            ).decode(),
            "chances": {head: edited[edit]["melanoma"][lesion] for head, edited in heads.items()},
        }
        for lesion in lesions
        for edit in ("as it is", "sticker")
    ]
    first = first_hidden(run, plain)
    form = jinja2.Environment(autoescape=True).from_string(_FORM)
    return HTML(form.render(cases=cases, lesions=lesions, first=first, side=SIDE, colours=PALETTE))
