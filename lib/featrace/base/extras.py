"""A helpful error where an optional dependency is missing."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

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
    installed = metadata.distribution("featrace")
    source = _source(json.loads(installed.read_text("direct_url.json") or "{}"))
    if source:
        return f"Run: pip install {shlex.quote(f'featrace[{extra}] @ {source}')}"
    lines = [line.partition(";") for line in installed.requires or []]
    packages = [name.strip() for name, _, marker in lines if re.search(f"extra == ['\"]{extra}['\"]", marker)]
    return f"Run: pip install {shlex.join(packages)}"


def _source(origin: dict[str, Any]) -> str | None:
    """The URL that featrace was installed from, unless it is unknown, gone, or may hold a secret."""
    from urllib.request import url2pathname  # slow to import

    url = urlsplit(origin.get("url", ""))
    has_login = "@" in url.netloc and not (url.scheme == "ssh" and url.netloc.rpartition("@")[0] == "git")
    is_gone = url.scheme == "file" and not Path(url2pathname(url.path)).exists()
    if not url.scheme or has_login or url.query or is_gone:
        return None
    source = origin["url"].partition("#")[0]
    if vcs := origin.get("vcs_info"):
        source = source.replace("file:///", "file://localhost/", 1)  # older pips refuse it with no host
        source = f"{vcs['vcs']}+{source}@{vcs['commit_id']}"
    return source + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")
