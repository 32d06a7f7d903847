import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from featrace.cli import main
from featrace_book.runner.notebooks import NOTEBOOKS, check_outputs, run_name
from featrace_book.runner.parameters import checked_values

PARAMETERS = """
epochs: int = 3
rate: float = 0.1
flag: bool = True
name: str = "a"
path: str | None = None
size: int | None = 4
digits: list[int] = [3, 8]
tests: list[str] = []
protocol: Literal["paper", "robust"] = "paper"
"""


def write_notebook(path, parameters=PARAMETERS):
    cells = ["from typing import Literal", parameters, "print('got', 12 // epochs, digits, flag)"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.cells[1].metadata.tags = ["parameters"]
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, path)
    return path


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_notebook(tmp_path / "small.ipynb")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("epochs", "10_000", 10_000),
        ("rate", "1e-3", 0.001),
        ("rate", "2", 2.0),
        ("flag", "false", False),
        ("name", "007", "007"),
        ("path", "None", None),
        ("path", "runs/a", "runs/a"),
        ("size", "8", 8),
        ("digits", "[4, 9]", [4, 9]),
        ("tests", "[rcot, 'no']", ["rcot", "no"]),
        ("protocol", "robust", "robust"),
    ],
)
def test_values_take_their_declared_type(notebook, name, text, value):
    assert repr(checked_values(notebook, [(name, text)])[name]) == repr(value)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("epoch", "3", "no parameter 'epoch'. Did you mean 'epochs'?"),
        ("epochs", "2.5", "epochs must be int, such as 3, not '2.5'"),
        ("rate", "nan", "rate must be float"),
        ("flag", "maybe", "flag must be bool"),
        ("digits", "4", "digits must be list[int]"),
        ("digits", "[4, nine]", "digits must be list[int]"),
        ("digits", "[4, 9", "digits must be list[int]"),
        ("protocol", "fast", "protocol must be Literal['paper', 'robust']"),
    ],
)
def test_a_wrong_parameter_is_refused_before_a_kernel_starts(notebook, capsys, name, text, message):
    assert main(["run", str(notebook), "-p", name, text]) == 1
    assert message in capsys.readouterr().err
    assert list(notebook.parent.iterdir()) == [notebook]


def test_other_refusals(notebook, capsys):
    derived = write_notebook(notebook.with_name("derived.ipynb"), "epochs: int = 3\nsteps = 2 * epochs")
    (page := notebook.with_name("page.html")).write_text("<p>Mine</p>")
    refusals = {
        "not `steps = 2 * epochs`": [str(derived)],
        "Did you mean 'mnist'?": ["notebooks/mnst.ipynb"],
        "would overwrite": [str(notebook), "--out", str(notebook)],
        "derived.ipynb is in the way": [str(notebook), "--out", str(derived)],
        "page.html is in the way": [str(notebook), "--out", str(page)],
    }
    for message, arguments in refusals.items():
        assert main(["run", *arguments]) == 1
        assert message in capsys.readouterr().err


def test_a_run_writes_the_notebook_and_an_html_copy(notebook):
    assert main(["run", str(notebook), "-p", "digits", "[4, 9]", "-p", "flag", "false"]) == 0
    files = sorted((notebook.parent / "runs").iterdir())
    assert [path.name for path in files] == [
        f"small-digits=4,9-flag=False.{kind}" for kind in ("html", "ipynb")
    ]
    assert all("got 4 [4, 9] False" in path.read_text(encoding="utf-8") for path in files)
    assert 'src="http' not in files[0].read_text(encoding="utf-8")
    check_outputs(notebook, files[1])  # a second run may replace them


def test_a_failing_cell_is_reported_and_keeps_the_earlier_output(notebook, capsys):
    out = notebook.with_name("out.ipynb")
    earlier = json.dumps({"metadata": {"papermill": {"output_path": out.name}}})
    out.write_text(earlier)
    assert main(["run", str(notebook), "-p", "epochs", "0", "--out", str(out)]) == 1
    message = capsys.readouterr().err
    assert "12 // epochs" in message
    assert "ZeroDivisionError" in message
    assert out.read_text() == earlier
    check_outputs(notebook, out)  # the failed state is its own too


def test_plain_papermill_runs_a_chapter(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / "method.ipynb", tmp_path / "out.ipynb"]
    subprocess.run([*command, "-p", "n", "200"], check=True, capture_output=True)
    executed = json.loads((tmp_path / "out.ipynb").read_text(encoding="utf-8"))
    assert executed["metadata"]["papermill"]["parameters"] == {"n": 200}
    assert "image/png" in json.dumps(executed["cells"])


def test_the_cluster_reaches_the_kernel(notebook, monkeypatch):
    monkeypatch.setenv("FEATRACE_CLUSTER", "earlier")
    content = nbformat.read(notebook, 4)
    content.cells[2].source = "import os; print('on', os.environ['FEATRACE_CLUSTER'])"
    nbformat.write(content, notebook)
    assert main(["run", str(notebook), "--cluster", "my-scheduler", "--out", "out.ipynb"]) == 0
    assert nbformat.read("out.ipynb", 4).cells[-1].outputs[0].text == "on my-scheduler\n"


@pytest.mark.parametrize("command", ["run x", "reproduce x", "analyze x --label x --predictions x --out y"])
def test_the_cluster_is_set_only_where_it_is_given(notebook, monkeypatch, command):
    monkeypatch.setenv("FEATRACE_CLUSTER", "earlier")
    for flag, value in (([], "earlier"), (["--cluster", "my-scheduler"], "my-scheduler")):
        assert main([*command.split(), *flag]) == 1  # there is no x, so no job is sent anywhere
        assert os.environ["FEATRACE_CLUSTER"] == value


def test_runs_with_other_parameters_get_other_names():
    assert run_name(Path("mnist.ipynb"), {"digits": [4, 9], "epochs": 3}) == "mnist-digits=4,9-epochs=3.ipynb"
    values = ["a/b", "ab", "a b", "x" * 200 + "1", "x" * 200 + "2"]
    assert len({run_name(Path("toy.ipynb"), {"table": value}) for value in values}) == len(values)


def test_a_notebook_without_a_kernelspec_runs_in_a_folder_with_braces(tmp_path):
    (folder := tmp_path / "{x}").mkdir()
    notebook = nbformat.read(write_notebook(folder / "bare.ipynb"), 4)
    del notebook.metadata["kernelspec"]
    nbformat.write(notebook, folder / "bare.ipynb")
    assert (
        main(["run", str(folder / "bare.ipynb"), "-p", "epochs", "6", "--out", str(folder / "done.ipynb")])
        == 0
    )
    assert "got 2 [3, 8] True" in (folder / "done.ipynb").read_text(encoding="utf-8")
