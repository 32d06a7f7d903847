"""Every name of every release still imports, and takes the arguments that it took."""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

RELEASES = [json.loads(path.read_text()) for path in Path(__file__).parent.glob("released/*/names.json")]
NAMES = {name: parameters for release in RELEASES for name, parameters in release.items()}


def resolve(name):
    try:
        return pkgutil.resolve_name(name)
    except AttributeError:  # a dataclass's field without a default
        owner, _, field = name.rpartition(".")
        return pkgutil.resolve_name(owner).__dataclass_fields__[field]


def faults(function, released):
    """``released`` marks an optional parameter with = and a keyword-only one with *."""
    now, found = inspect.signature(function).parameters, []
    for place, spelled in enumerate(released):
        parameter = now.get(spelled.rstrip("=*"))
        if parameter is None:
            found.append(f"{spelled} is gone")
        elif "=" in spelled and parameter.default is parameter.empty:
            found.append(f"{spelled} is required")
        elif "*" not in spelled and (list(now).index(parameter.name), parameter.kind.name) != (
            place,
            "POSITIONAL_OR_KEYWORD",
        ):
            found.append(f"{spelled} has moved")
    old = {spelled.rstrip("=*") for spelled in released}
    new = [p for p in now.values() if p.name not in old and not p.kind.name.startswith("VAR_")]
    return found + [f"{p.name} is new and required" for p in new if p.default is p.empty]


def test_released_names_keep_their_arguments():
    assert len(NAMES) > 200
    objects = {name: resolve(name) for name in NAMES}
    found = {name: faults(objects[name], NAMES[name]) for name in NAMES if NAMES[name] is not None}
    assert not {name: each for name, each in found.items() if each}


@pytest.mark.parametrize("released", [["a", "c"], ["a=", "b"], ["b", "a"], ["a"]])
def test_a_changed_signature_is_found(released):
    assert faults(lambda a, b: None, released)


def test_a_module_that_never_existed_is_still_an_error():
    with pytest.raises(ModuleNotFoundError):
        import featrace.experiments.cifar  # noqa: F401
