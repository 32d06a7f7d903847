"""The form of all notebooks, and runs of some chapters with tiny parameters."""

import ast
import builtins
import json
import re
import symtable
from itertools import pairwise

import pytest
import xarray as xr

from featrace_book.runner.notebooks import NOTEBOOKS, NotebookError
from featrace_book.runner.parameters import declared_parameters
from featrace_book.trust.trap_runs import trap_run

HIDING = {"hide-input", "remove-input", "remove-cell"}
# The calls that a reader must see: the analyses, and whatever trains a model.
WORK = re.compile(
    r"feature_usage|Tracker|compare|(partial_)?fit|backward|train(?!_test_split)(_\w+)?|\w*training_runs?"
)


def shown(notebook, kind):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    return ["".join(output["data"][kind]) for output in outputs if kind in output.get("data", {})]


def prose(notebook):
    return " ".join(" ".join(shown(notebook, "text/markdown")).split())


@pytest.mark.parametrize(
    "path",
    sorted(NOTEBOOKS.glob("*.ipynb")) + sorted(NOTEBOOKS.glob("live/*.ipynb")),
    ids=lambda path: path.stem,
)
def test_a_notebook_is_committed_clean_with_typed_parameters(path):
    assert declared_parameters(path)
    assert not any(cell.get("outputs") for cell in json.loads(path.read_text(encoding="utf-8"))["cells"])


def source(cell):
    return "".join(cell["source"])


def tags(cell):
    return set(cell["metadata"].get("tags", []))


def of_type(cells, kind):
    return [cell for cell in cells if cell["cell_type"] == kind]


def exercises_without_solution(cells):
    faults, count = [], 0
    for cell, after in pairwise([*cells, {"cell_type": None}]):
        if cell["cell_type"] == "markdown" and source(cell).startswith("**Exercise"):
            count += 1
            if after["cell_type"] != "code" or not {"solution", "hide-cell"} <= tags(after):
                faults.append(f"no folded solution follows {source(cell)[:40]}")
    if not count and any(re.search("^## Exercises", source(c), re.M) for c in of_type(cells, "markdown")):
        faults.append("the heading has no exercise")
    return faults


def improper_recipe_cells(cells):
    """The package executes these cells alone, so they must do nothing and need no other cell."""

    def is_definition(node):
        if isinstance(node, ast.Assign) and re.fullmatch(r"book_function\(.*\)", ast.unparse(node.value)):
            return True  # imports a function from another notebook
        if isinstance(node, ast.Assign | ast.AnnAssign):
            stored = node.targets if isinstance(node, ast.Assign) else [node.target]
            return all(n.id.isupper() for t in stored for n in ast.walk(t) if isinstance(n, ast.Name))
        return isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef)

    def globals_read(scope):
        own = {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
        return own.union(*map(globals_read, scope.get_children()))

    recipes = [cell for cell in cells if "recipe" in tags(cell)]
    joined = "\n".join(map(source, recipes))
    top = symtable.symtable(joined, "recipe cells", "exec")
    defined = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    return [
        *(
            f"hidden: {source(cell)[:40]}"
            for cell in recipes
            if tags(cell) & {*HIDING, "hide-cell"} or cell["metadata"].get("jupyter", {}).get("source_hidden")
        ),
        *(
            f"no definition: {ast.unparse(node)[:40]}"
            for node in ast.parse(joined).body
            if not is_definition(node)
        ),
        *(f"from another cell: {name}" for name in globals_read(top) - defined - set(dir(builtins))),
    ]


def hidden_work(cells):
    """A call to one of the notebook's own functions counts as what that function calls."""
    trees = [(cell, ast.parse(source(cell))) for cell in of_type(cells, "code")]
    functions = {
        node.name: node for _, tree in trees for node in tree.body if isinstance(node, ast.FunctionDef)
    }

    def calls(tree, seen):
        for node in ast.walk(tree):
            if isinstance(node, ast.Call):
                name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
                yield name
                if isinstance(node.func, ast.Name) and name in functions.keys() - seen:
                    yield from calls(functions[name], seen | {name})

    return [
        f"{name} in {source(cell)[:40]}"
        for cell, tree in trees
        if tags(cell) & HIDING
        for name in calls(tree, set())
        if WORK.fullmatch(name)
    ]


@pytest.mark.parametrize("faults", [exercises_without_solution, improper_recipe_cells, hidden_work])
@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_chapter_shows_its_work_and_solves_its_exercises(path, faults):
    assert faults(json.loads(path.read_text(encoding="utf-8"))["cells"]) == []


@pytest.mark.parametrize(
    "path",
    sorted(set(NOTEBOOKS.glob("*.ipynb")) - {NOTEBOOKS / "introduction.ipynb"}),
    ids=lambda path: path.stem,
)
def test_a_chapter_has_one_answer_and_one_main_figure(path):
    every = [tag for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] for tag in tags(cell)]
    assert every.count("answer") == every.count("main-figure") == 1


def markdown(words):
    return {"cell_type": "markdown", "source": [words], "metadata": {}}


def code(lines, *tags):
    return {"cell_type": "code", "source": [lines], "metadata": {"tags": tags}}


@pytest.mark.parametrize(
    ("faults", "cells"),
    [
        (exercises_without_solution, [markdown("## Exercises\n\n1. Try it.")]),
        (exercises_without_solution, [markdown("**Exercise 1.**")]),
        (
            exercises_without_solution,
            [markdown("**Exercise 1.**"), markdown("So."), code("", "solution", "hide-cell")],
        ),
        (exercises_without_solution, [markdown("**Exercise 1.**"), code("", "solution")]),
        (improper_recipe_cells, [code("RATE = 1", "recipe", "hide-input")]),
        (improper_recipe_cells, [code("print(1)", "recipe")]),
        (improper_recipe_cells, [code("RATE, model = 1, 2", "recipe")]),
        (improper_recipe_cells, [code("class Net: pass", "recipe")]),
        (
            improper_recipe_cells,
            [code("seed = 0"), code("def draw(): return [seed for _ in 'ab']", "recipe")],
        ),
        (hidden_work, [code("show(ft.feature_usage(x, s, y).summary())", "hide-input")]),
        (hidden_work, [code("Tracker(x, y)", "remove-input")]),
        (hidden_work, [code("ft.compare(a, b)", "remove-cell")]),
        (hidden_work, [code("model.partial_fit(x, y)", "hide-input")]),
        (hidden_work, [code("def learn(loss): loss.backward()"), code("learn(1)", "hide-input")]),
    ],
)
def test_a_fault_of_form_is_found(faults, cells):
    assert len(faults(cells)) == 1


def test_introduction(run_notebook, monkeypatch):
    monkeypatch.setenv("FEATRACE_REPOSITORY", "https://example.org/lab/featrace/")
    notebook = run_notebook("introduction")
    assert "git clone https://example.org/lab/featrace featrace" in prose(notebook)


def test_method(run_notebook):
    assert "Given the label, the tests find **darkness**" in prose(run_notebook("method", n=200))


def test_shortcut(run_notebook):
    text = prose(run_notebook("shortcut", epochs=10, planted_at=7, repeats=1, strengths=[0.01]))
    assert int(re.search(r"finds the stamp \*\*from epoch (\d+)", text)[1]) in (7, 8, 9)
    estimated, measured = map(
        float, re.search(r"cost is \*\*(.*?)\*.*?label costs \*\*(.*?)\*", text).groups()
    )
    assert estimated == pytest.approx(measured, abs=0.04)
    plain, steered = map(float, re.search(r"oppose it from (\S+) to (\S+)\.", text).groups())
    assert steered > plain + 0.08


def test_trust(run_notebook):
    notebook = run_notebook("trust", peers=[], null_draws=2, power_draws=1, studies=2, case_draws=1, rows=160)
    text = prose(notebook)
    assert "Computed now: calibration-traps" in text
    assert "No peer was run" in text
    assert "featrace has at most 3% false alarms in" in text
    assert "Of featrace's 84 rates" in text
    assert len(shown(notebook, "image/png")) == 5
    # The studies that the chapter has just computed are the first of the shipped run.
    fresh, shipped = (trap_run(studies=studies, alpha=0.01, seed=0) for studies in (2, 200))
    assert (fresh.attrs["origin"], shipped.attrs["origin"]) == ("cached", "shipped")
    xr.testing.assert_equal(fresh, shipped.isel(study=slice(2)))
    # The draw that the chapter makes by hand is the first of the run.
    by_hand, _, of_the_run = (re.findall(r"<td>(.*?)</td>", t) for t in shown(notebook, "text/html")[:3])
    assert list(map(float, by_hand[:3])) == pytest.approx(list(map(float, of_the_run[3:6])), rel=0.02)


@pytest.mark.parametrize(
    ("line", "words"), [("1 / 0", "ZeroDivisionError"), ("import os; os._exit(1)", "its kernel died")]
)
def test_a_broken_chapter_fails_these_tests(run_notebook, tmp_path, line, words):
    notebook = json.loads((NOTEBOOKS / "method.ipynb").read_text(encoding="utf-8"))
    of_type(notebook["cells"], "code")[1]["source"] = [line]
    (tmp_path / "broken.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
    with pytest.raises(NotebookError, match=words):
        run_notebook(tmp_path / "broken.ipynb")
