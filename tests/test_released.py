"""Every name of every release still imports, and takes the arguments that it took."""

import ast
import inspect
import json
import pkgutil
import zipfile
from pathlib import Path

import pytest

from featrace_book.runner.notebooks import NOTEBOOKS
from featrace_book.runner.parameters import declared_parameters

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


def released_notebooks():
    with zipfile.ZipFile(Path(__file__).parent / "released" / "87191aa" / "notebooks.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("name", released_notebooks())
def test_a_released_notebook_finds_what_it_names_and_its_parameters_are_kept(name, tmp_path):
    (tmp_path / "old.ipynb").write_bytes(released_notebooks()[name])
    cells = json.loads(released_notebooks()[name])["cells"]
    tree = ast.parse("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
    imported = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and "featrace" in ast.unparse(node):
            exec(ast.unparse(node), imported)
    used = [n for n in ast.walk(tree) if isinstance(n, ast.Attribute) and isinstance(n.value, ast.Name)]
    modules = [node for node in used if inspect.ismodule(imported.get(node.value.id))]
    assert not [ast.unparse(node) for node in modules if not hasattr(imported[node.value.id], node.attr)]
    assert set(declared_parameters(tmp_path / "old.ipynb")) <= set(declared_parameters(NOTEBOOKS / name))
