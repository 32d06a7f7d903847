"""A Sphinx extension for the API page: every parameter has its own text, and every call its short name."""

import inspect
import pkgutil
import re
from typing import Any

import featrace as ft

# Docstrings point at the call that explains a parameter, so that its text stands once in the source.
_BORROWED = re.compile(r"^(\w[\w, ]*)(?: : .*)?\n    As for :(func|class):`([\w.]+)`\.$(?!\n    )", re.M)


def setup(app: Any) -> dict[str, bool]:
    app.connect("autodoc-process-docstring", _rewrite, priority=100)  # before napoleon reads it
    app.connect("autodoc-process-docstring", _index, priority=900)  # and after
    app.connect("autodoc-process-signature", _own_signature)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def spelt_out(docstring: str) -> str:
    """Each borrowed parameter gets an entry, with the type and the first sentence of the original."""

    def entries(match: re.Match[str]) -> str:
        names, role, source = match.groups()
        original = spelt_out(inspect.getdoc(_resolved(source)) or "")
        found = []
        for name in names.split(", "):
            entry = re.search(rf"^({name}(?: : .*)?)\n((?:    .*\n)+)", f"{original}\n", re.M)
            if entry is None:
                raise ValueError(f"{source} does not explain {name}.")
            first = re.split(r"(?<=[a-z\"`)]\.) (?=[A-Z`\"])", " ".join(entry[2].split()))[0]
            found.append(f"{entry[1]}\n    {first} More in :{role}:`{source}`.")
        return "\n".join(found)

    return _BORROWED.sub(entries, docstring)


def _resolved(name: str) -> object:
    return (
        pkgutil.resolve_name(name) if "." in name else getattr(ft, name, None) or getattr(ft.features, name)
    )


def _rewrite(_app: Any, _kind: str, _name: str, _entry: object, _options: object, lines: list[str]) -> None:
    lines[:] = spelt_out("\n".join(lines)).split("\n")


def _index(_app: Any, _kind: str, name: str, _entry: object, _options: object, lines: list[str]) -> None:
    """The site's search looks in the index, and readers look for what they type."""
    if hasattr(ft, name.removeprefix("featrace.")) or name.startswith("featrace.features."):
        lines[:0] = [f".. index:: ! {name.replace('featrace', 'ft', 1)}", ""]


def _own_signature(_app: Any, kind: str, name: str, entry: type, *_: object) -> tuple[str, None] | None:
    """The frameworks are mocked here, and a mock's ``(*args, **kwargs)`` would hide the callbacks' own."""
    if kind != "class" or not name.endswith("Callback"):
        return None
    parameters = list(inspect.signature(vars(entry)["__init__"]).parameters.values())[1:]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters])), None
