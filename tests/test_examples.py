"""The examples of the README and the how-to pages run as they are written."""

import re
import shlex
import shutil

import pytest
from library_alone import code_of, run_script

from featrace import load
from featrace.cli import main
from featrace.tables.selection import LIMITS
from featrace_book.paths import PROJECT_ROOT


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    shutil.copytree(PROJECT_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def text(page):
    return (PROJECT_ROOT / page).read_text(encoding="utf-8")


def run_python(page):
    return run_script(code_of(page))


def unprinted_quotes(page, printed):
    """Of the quotes that follow a block of code, and so claim to be its output."""
    blocks = re.findall(r"```\n\n((?:>.*\n)+)", page)
    quotes = [
        " ".join(part.split()) for block in blocks for part in re.sub(r"(?m)^>", "", block).split("\n\n")
    ]
    assert quotes
    return [quote for quote in quotes if quote not in " ".join(printed.split())]


def dependent(summary):
    return set(summary["feature"][summary["verdict"] == "dependent"])


def test_readme(capsys):
    names = run_python("README.md")
    (check,) = names["check"].itertuples()
    assert check.harm_a > 0.3 and check.harm_b < 0.1 and not check.reversed
    assert unprinted_quotes(text("README.md"), capsys.readouterr().out) == []


def test_a_quote_with_a_stale_number_is_found():
    page = "```python\nprint(cost)\n```\n\n> The cost\n> is 0.15.\n"
    assert unprinted_quotes(page, "The cost is 0.15.") == []
    assert unprinted_quotes(page, "The cost is 0.16.") == ["The cost is 0.15."]


def test_steering():
    names = run_python("book/how-to-steer.md")
    assert names["check"]["cost_a"][0] > 0.15 and abs(names["check"]["cost_b"][0]) < 0.04
    content, stamp = names["weighted"].coef_[0]
    assert abs(stamp) < content / 4
    in_torch = names["model"](names["inputs"]).softmax(1).detach().numpy()
    assert in_torch == pytest.approx(names["repaired"].predict_proba(names["embeddings"]), abs=1e-4)
    assert not names["check"]["reversed"][0]


def test_pytorch():
    assert dependent(run_python("book/how-to-pytorch.md")["usage"].summary()) == {"first input"}


@pytest.mark.filterwarnings("ignore")  # the frameworks' advice on workers and accelerators
def test_frameworks():
    names = run_python("book/how-to-frameworks.md")
    for name, steps in {
        "by_lightning": [0, 1, 2],
        "by_trainer": [0, 15, 30],
        "by_trees": [10, 20, 30],
    }.items():
        assert names[name].data["step"].values.tolist() == steps
        assert dependent(names[name].summary()) == {"first input"}


def test_searching_from_the_command_line(capsys):
    assert (
        main(shlex.split(re.search(r"^featrace (discover .*)", text("book/discovery.md"), re.MULTILINE)[1]))
        == 0
    )
    assert "'ruler'" in capsys.readouterr().out


def test_regression():
    names = run_python("book/how-to-regression.md")
    assert dependent(names["alone"]) > {"bmi", "s5"}
    assert not dependent(names["cleared"])


@pytest.mark.parametrize("page", ["README.md", "book/how-to-command-line.md"])
def test_command_line(page):
    for command in re.findall(r"^featrace ((?:analyze|compare) .*)", text(page), re.MULTILINE):
        assert main(shlex.split(command)) == 0
    summary = load("runs/example/usage.nc").summary()
    assert dependent(summary) == {"size_mm", "ruler"}
    assert summary.set_index("feature")["onset"]["ruler"] == 8


def test_the_stated_limits_are_the_real_ones():
    page = " ".join(text("book/how-to-command-line.md").split())
    assert all(f"{limit:,} {what}" in page for what, limit in LIMITS.items())
