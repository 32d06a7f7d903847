"""Imports run one way, and the analysis needs no extra."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter

import pytest

import featrace
from featrace_book.paths import PROJECT_ROOT

FILES = {
    ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
    for root in (PROJECT_ROOT / "lib", PROJECT_ROOT / "notebooks")
    for path in root.glob("featrace*/**/*.py")
}


def imported(module):
    """Wherever the import stands: in a function too, or for type checking only."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in inner)


IMPORTS = {module: set(imported(module)) for module in FILES}
LIBRARY = [module for module in FILES if not module.startswith("featrace_book")]


def cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_module_is_in_a_cycle():
    assert cycle({"a": {"b"}, "b": {"a"}})
    assert cycle(IMPORTS) is None


# From the top down. A folder imports only from the lines beneath it.
LAYERS = [
    "__main__",
    "cli",
    "integrations",
    "interactive",
    "comparison",
    "tracking",
    "discovery steering",
    "usage",
    "costs",
    "viz accuracy",
    "independence features tables",
    "inputs",
    "devices",
    "base",
    "typing",
]
DEPTH = {folder: depth for depth, line in enumerate(LAYERS) for folder in line.split()}


def climbing(imports):
    """The imports between two folders of the library that do not go down."""
    folders = {
        (module, name, module.split(".")[1], name.split(".")[1])
        for module, names in imports.items()
        for name in names
        if module.startswith("featrace.") and name.startswith("featrace.")
    }
    return {(module, name) for module, name, a, b in folders if a != b and DEPTH[a] >= DEPTH[b]}


def test_a_folder_imports_only_from_the_layers_beneath_it():
    assert climbing({"featrace.inputs.study": {"featrace.independence.grid"}})
    assert climbing({"featrace.viz.style": {"featrace.accuracy.probe"}})
    assert not climbing(IMPORTS)


def test_at_most_three_files_lie_loose():
    loose = {path.name for path in (PROJECT_ROOT / "lib" / "featrace").glob("*.py")} - {"__init__.py"}
    assert len(loose) <= 3


def test_only_the_command_line_imports_the_book():
    users = {module for module in LIBRARY for name in IMPORTS[module] if name.startswith("featrace_book")}
    assert {module.split(".")[1] for module in users} == {"cli"}


def test_the_analysis_needs_no_extra_and_training_names_its_own(tmp_path):
    program = """
import sys
from importlib.machinery import PathFinder
find, absent = PathFinder.find_spec, {"torch", "timm", "papermill", "IPython", "gplearn", "sympy"}
absent |= {"plotly", "ipywidgets", "anywidget"}
PathFinder.find_spec = lambda name, *more: None if name in absent else find(name, *more)
import featrace as ft
assert "numpy" not in sys.modules
usage = ft.feature_usage({"x": range(50)}, range(50), [0, 1] * 25)
usage.plot()
explore = ft.explore
try:
    explore(usage)
except ImportError as error:
    print(error)
ft.predict_accuracy([[1, row % 2, row % 7] for row in range(100)], [0, 1] * 50)
import featrace_book.training
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.stdout.rstrip().endswith("pip install -e '.[explore]'")
    assert done.stderr.rstrip().endswith("torch. In the featrace folder, run: pip install -e '.[torch]'")


@pytest.mark.parametrize("name", featrace.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(featrace, name).__doc__
