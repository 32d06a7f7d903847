"""The API page lists every public name, and explains the parameters of each call that it shows."""

import inspect
import pkgutil
import re

import pytest

import featrace as ft
from featrace_book.paths import PROJECT_ROOT
from featrace_book.runner.reference import spelt_out

PAGE = (PROJECT_ROOT / "book" / "api.md").read_text(encoding="utf-8")
ENTRIES = re.findall(r"\.\. auto(\w+):: ([\w.]+)(\(\))?\n((?:   :.*\n)*)", PAGE)


def shown_calls(kind, name, hides_arguments, options):
    entry = pkgutil.resolve_name(name)
    options = {key: set(re.findall(r"\w+", names)) for key, names in re.findall(r":([\w-]+):(.*)", options)}
    if kind != "module" and not hides_arguments:
        yield name, entry
    members = options.get("members", set())
    if "members" in options and not members:
        members = {member for member in vars(entry) if not member.startswith("_")}
    for member in (members | options.get("special-members", set())) - options.get("exclude-members", set()):
        if inspect.isfunction(function := getattr(entry, member, None)) and function.__doc__:
            yield f"{name}.{member}", function


def parameters(function):
    return set(inspect.signature(function).parameters) - {"self"}


def on_parameters(docstring):
    """The section Parameters, which ends at the next heading."""
    return re.split(r"^\w.*\n-+\n", docstring.partition("Parameters\n----------\n")[2], flags=re.M)[0]


def explained(function):
    """The names that head an entry of that section."""
    section = on_parameters(inspect.getdoc(function) or "")
    return set(re.findall(r"\w+", " ".join(re.findall(r"^[\w*][^:\n]*", section, re.M))))


CALLS = {name: call for entry in ENTRIES for name, call in shown_calls(*entry) if parameters(call)}


@pytest.mark.parametrize("name", sorted(CALLS))
def test_the_explained_parameters_are_the_real_ones(name):
    assert explained(CALLS[name]) == parameters(CALLS[name])


@pytest.mark.parametrize("name", sorted(CALLS))
def test_each_parameter_has_a_text_of_its_own(name):
    section = on_parameters(spelt_out(inspect.getdoc(CALLS[name])))
    entries = re.findall(r"^([\w*][^:\n]*).*\n?((?:    .*\n?)*)", section, re.M)
    assert [head for head, text in entries if "," in head or not text or text.startswith("    As for")] == []
    assert len({text for _, text in entries}) == len(entries) == len(parameters(CALLS[name]))


def test_every_public_name_is_on_the_page():
    public = {f"{package.__name__}.{name}" for package in (ft, ft.features) for name in package.__all__}
    calls = {name for name in public if callable(pkgutil.resolve_name(name))}
    assert sorted(calls - {name for _, name, _, _ in ENTRIES}) == []
    assert len(ENTRIES) == PAGE.count(".. auto")
    assert {"featrace.Tracker.log", "featrace.viz.cost_figures.plot_costs"} < set(CALLS)


def test_a_parameter_that_is_only_mentioned_is_not_explained():
    def function(a, b):
        """Adds ``b``.

        Parameters
        ----------
        a : int
            Is added to b.

        Examples
        --------
        With b of 1.
        """

    assert explained(function) == {"a"}
