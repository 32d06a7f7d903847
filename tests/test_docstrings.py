"""Every public call has real types, and an example that gives what it shows."""

import doctest
import inspect
from importlib import metadata

import pytest

import featrace as ft

PUBLIC = {
    name: getattr(package, name)
    for package in (ft, ft.features)
    for name in package.__all__
    if callable(getattr(package, name))
}
RECORDS = {
    "AccuracyEstimate",
    "Discovery",
    "IndependenceResult",
    "Intervention",
    "Reliance",
}  # the calls that return them have the examples
CALLS = [name for name in PUBLIC if name not in RECORDS and not name.endswith("Warning")]


@pytest.mark.parametrize("name", CALLS)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert attempted and not failed


def test_no_public_parameter_takes_just_anything():
    functions = [each for each in PUBLIC.values() if not inspect.isclass(each)]
    for owner in filter(inspect.isclass, PUBLIC.values()):
        own = [m for name, m in vars(owner).items() if name == "__init__" or not name.startswith("_")]
        functions += filter(inspect.isfunction, own)
    vague = [
        f"{function.__qualname__}({name})"
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and str(parameter.annotation) in ("typing.Any", str(parameter.empty))
    ]
    assert len(functions) > 20 and not vague


def test_the_version_and_the_warnings_are_public():
    assert ft.__version__ == metadata.version("featrace")
    assert issubclass(ft.OutOfRangeWarning, UserWarning)
