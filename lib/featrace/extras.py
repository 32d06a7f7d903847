"""A helpful error where an optional dependency is missing."""

from importlib.util import find_spec

_MODULES = {"torch": ("torch",), "book": ("papermill", "nbconvert", "ipykernel", "jupyter_book")}


class MissingExtraError(ImportError):
    """An optional part of featrace is not installed."""


def require(extra: str, purpose: str) -> None:
    """Raise with the install command unless the packages of ``extra`` are installed."""
    missing = [module for module in _MODULES[extra] if find_spec(module) is None]
    if missing:
        raise MissingExtraError(
            f"{purpose} needs {', '.join(missing)}. In the featrace folder, run: pip install '.[{extra}]'"
        )
