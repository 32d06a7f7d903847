"""Running a page's code as a reader's script would: without the book's package or a notebook."""

import re
import sys

from featrace_book.paths import PROJECT_ROOT

ABSENT = ("featrace_book", "featrace.interactive", "IPython", "ipywidgets", "plotly")


def run_script(code, absent=ABSENT):
    """The names that the code defines."""
    loaded = {name: module for name, module in sys.modules.items() if name.startswith(absent)}
    sys.modules.update(dict.fromkeys([*absent, *loaded]))  # None makes an import fail
    names = {}
    try:
        exec(code, names)
    finally:
        for name in absent:
            sys.modules.pop(name, None)
        sys.modules.update(loaded)
    return names


def code_of(page):
    """The Python blocks of a Markdown page."""
    text = (PROJECT_ROOT / page).read_text(encoding="utf-8")
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
