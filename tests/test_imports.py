"""Imports run one way, and only ``nets`` needs torch."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import featrace

PACKAGE = Path(featrace.__file__).parent
# A package may import those of a lower layer. Single modules such as `paths` are layer 0.
LAYERS = {"independence": 1, "features": 1, "runner": 1, "tables": 2, "datasets": 3, "nets": 4}
LAYERS |= {"usage": 5, "formula": 5, "experiments": 6, "viz": 7, "widgets": 8}
LAYERS |= {"exploration": 9, "cli": 10, "__main__": 11}
# Usage.plot is a convenience that calls up into viz.
EXCEPTIONS = {("usage/result.py", "viz")}


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                yield path.relative_to(PACKAGE), f"{prefix}{alias.name}".split(".")


def test_imports_run_one_way():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(LAYERS)
    wrong = []
    for path, target in imports():
        own = path.parts[0].removesuffix(".py")
        if target[0] == "featrace" and target[1] in LAYERS and target[1] != own:
            allowed = LAYERS[target[1]] < LAYERS.get(own, 0) or (path.as_posix(), target[1]) in EXCEPTIONS
            wrong += [] if allowed else [(path, target[1])]
    assert not wrong


def test_only_nets_imports_torch():
    heavy = {"torch", "torchvision", "timm", "transformers"}
    assert {path.parts[0] for path, target in imports() if target[0] in heavy} == {"nets"}


def test_the_analysis_needs_no_extra_and_nets_names_its_own(tmp_path):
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
import featrace.nets
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.stdout.rstrip().endswith("pip install -e '.[explore]'")
    assert done.stderr.rstrip().endswith("torch. In the featrace folder, run: pip install -e '.[torch]'")


@pytest.mark.parametrize("name", featrace.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(featrace, name).__doc__
