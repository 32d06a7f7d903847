import os

import pytest

from featrace.cli import main
from featrace_book.runner import lab


@pytest.fixture
def launches(tmp_path, monkeypatch):
    """The arguments of each start of JupyterLab."""
    shipped = tmp_path / "live" / "explore.ipynb"
    shipped.parent.mkdir()
    shipped.write_text("shipped")
    launches = []
    monkeypatch.setattr(lab, "EXPLORE", shipped)
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launches.append)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.chdir(tmp_path)
    return launches


def test_the_copy_is_made_once_and_opened(launches, tmp_path):
    copy = tmp_path / "mine" / "explore.ipynb"
    assert main(["lab", "--out", "mine"]) == 0
    assert copy.read_text() == "shipped"
    copy.write_text("changed")
    assert main(["lab", "--out", "mine", "--", "--no-browser"]) == 0
    assert copy.read_text() == "changed"
    start = [f"--ServerApp.root_dir={copy.parent}", "--LabApp.default_url=/lab/tree/explore.ipynb"]
    assert launches == [start, [*start, "--no-browser"]]


def test_the_shipped_notebook_is_never_opened_itself(launches, capsys):
    assert main(["lab", "--out", "live"]) == 1
    assert "featrace's own notebook" in capsys.readouterr().err
    assert not launches
