"""A new test is one module and one registration, and compiled code follows its source."""

import os
import re
import subprocess
import sys
import textwrap

from studies import small_study

import featrace as ft
from featrace import independence
from featrace.independence import registry
from featrace_book.paths import PROJECT_ROOT


def test_the_architecture_pages_example_runs_and_stays_out_of_the_vote(tmp_path, monkeypatch):
    page = (PROJECT_ROOT / "book" / "architecture.md").read_text(encoding="utf-8")
    (tmp_path / "spearman.py").write_text(textwrap.dedent(re.search("```python\n(.*?)```", page, re.S)[1]))
    monkeypatch.setattr(independence, "__path__", [*independence.__path__, str(tmp_path)])
    features, predictions, labels = small_study()
    before = ft.feature_usage(features, predictions, labels).to_frame()
    registry.REGISTERED.append("spearman")
    try:
        assert ft.feature_usage(features, predictions, labels).to_frame().equals(before)
        for protocol in ("robust", "paper"):
            usage = ft.feature_usage(features, predictions, labels, tests=["spearman"], protocol=protocol)
            assert usage.summary()["verdict"].tolist() == ["dependent", "not detected", "not detected"]
        assert "Spearman" in registry.title_of("spearman")
        assert usage.plot().axes
    finally:
        registry.REGISTERED.remove("spearman")


def run_compiled(folder, constant, **variables):
    """A compiled function that calls one in another file."""
    head = "from featrace.base.machine import compiled\n"
    (folder / "inner.py").write_text(f"{head}@compiled\ndef inner():\n    return {constant}\n")
    if not (folder / "outer.py").exists():
        (folder / "outer.py").write_text(
            f"{head}from inner import inner\n@compiled\ndef outer():\n    return inner()\n"
        )
    command = [sys.executable, "-B", "-c", "import outer; print(outer.outer())"]
    return int(subprocess.check_output(command, cwd=folder, env=os.environ | variables))


def test_an_edit_in_another_file_is_compiled_anew(tmp_path):
    cache = tmp_path / "cache"
    assert [run_compiled(tmp_path, number, NUMBA_CACHE_DIR=str(cache)) for number in (1, 2)] == [1, 2]
    assert list(cache.rglob("outer*.nbi"))


def test_code_compiles_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "home").touch()  # nothing can be made under a file, even by root
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    assert run_compiled(tmp_path, 3, NUMBA_CACHE_DIR="", **nowhere) == 3
    assert not list(tmp_path.rglob("*.nbi"))
