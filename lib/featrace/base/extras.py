"""A helpful error where an optional dependency is missing."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.util import find_spec

from featrace.base.files import IN_CHECKOUT

_MODULES = {
    "torch": ("torch",),
    "explore": ("plotly", "ipywidgets", "anywidget"),
    "book": ("papermill", "nbconvert", "ipykernel", "jupyter_book", "jupyterlab"),
    "distributed": ("distributed",),
    "bench": ("tigramite", "causallearn", "mlconfound"),
}


class MissingExtraError(ImportError):
    """An optional part of featrace is not installed."""


def require(extra: str, purpose: str) -> None:
    """Raise with the install command unless the packages of ``extra`` are installed."""
    missing = [module for module in _MODULES[extra] if find_spec(module) is None]
    if missing:
        raise MissingExtraError(f"{purpose} needs {', '.join(missing)}. {_how_to_install(extra)}")


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """:func:`require`, around the imports of a module that cannot do without the extra."""
    require(extra, purpose)
    yield


def _how_to_install(extra: str) -> str:
    """Never by featrace's bare name: it is not on PyPI, so that could fetch someone else's package."""
    if IN_CHECKOUT:
        return f"In the featrace folder, run: pip install -e '.[{extra}]'"
    lines = [line.partition(";") for line in metadata.requires("featrace") or []]
    packages = [name.strip() for name, _, marker in lines if re.search(f"extra == ['\"]{extra}['\"]", marker)]
    return f"Run: pip install {shlex.join(packages)}"
