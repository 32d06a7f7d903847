"""The API page explains every parameter of everything that it lists."""

import inspect
import pkgutil
import re

import pytest

from featrace_book.paths import PROJECT_ROOT

PAGE = (PROJECT_ROOT / "book" / "api.md").read_text(encoding="utf-8")
ENTRIES = re.findall(r"\.\. auto(\w+):: ([\w.]+)(\(\))?\n((?:   :.*\n)*)", PAGE)


def unexplained(function):
    section = (inspect.getdoc(function) or "").partition("Parameters\n---")[2]
    named = re.findall(r"\w+", " ".join(re.findall(r"^\w[^:\n]*", section, re.M)))
    return [name for name in inspect.signature(function).parameters if name not in ("self", *named)]


@pytest.mark.parametrize(("kind", "name", "no_arguments", "options"), ENTRIES, ids=[e[1] for e in ENTRIES])
def test_every_parameter_is_explained(kind, name, no_arguments, options):
    entry = pkgutil.resolve_name(name)
    shown = {} if no_arguments or kind == "module" else {name: entry}
    for member, function in vars(entry).items() if ":members:" in options else ():
        public = kind == "class" and not member.startswith("_")
        if (
            inspect.isfunction(function)
            and function.__doc__
            and public != (member in re.findall(r"\w+", options))
        ):
            shown[member] = function
    assert {member: names for member, function in shown.items() if (names := unexplained(function))} == {}


def test_a_parameter_that_is_only_mentioned_is_found():
    def function(a, b):
        """Adds ``b``.

        Parameters
        ----------
        a : int
            Is added to b.
        """

    assert unexplained(function) == ["b"]
