"""Building a book of one page and one notebook in a user's folder."""

import nbformat
import pytest

from featrace.cli import main
from featrace_book.runner import book
from featrace_book.runner.book import files_in, refill


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    (root / "book" / ".ipynb_checkpoints").mkdir(parents=True), (root / "notebooks").mkdir()
    (root / "_config.yml").write_text("execute: {execute_notebooks: 'off'}\nexclude_patterns: [downloads]\n")
    (root / "_toc.yml").write_text("format: jb-book\nroot: book/page\nchapters: [file: notebooks/sum]\n")
    (root / "book" / "page.md").write_text("# Page\n")
    (root / "book" / ".ipynb_checkpoints" / "page-checkpoint.md").write_text("# Page\n")
    cells = [
        nbformat.v4.new_markdown_cell("# Sum"),
        nbformat.v4.new_code_cell("n: int = 1200", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell("print(n + 34)"),
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), root / "notebooks" / "sum.ipynb")
    monkeypatch.setattr(book, "PROJECT_ROOT", root)
    monkeypatch.setattr(book, "NOTEBOOKS", root / "notebooks")
    monkeypatch.chdir(tmp_path)
    return root


def contents(folder):
    return {name: path.read_bytes() for name, path in files_in(folder).items()}


def test_a_warning_fails_the_build_and_keeps_the_earlier_book(project, tmp_path, capsys):
    assert main(["book", "--out", "."]) == 0
    earlier = contents(tmp_path / "html")
    assert b"1234" in earlier["notebooks/sum.html"]
    assert not (tmp_path / "source" / "book" / ".ipynb_checkpoints").exists()
    (project / "book" / "page.md").write_text("# Page\n\n[lost](nowhere.md)\n")
    assert main(["book", "--out", "."]) == 1
    message = capsys.readouterr().err
    assert "nowhere" in message
    assert "\x1b" not in message
    assert contents(tmp_path / "html") == earlier


@pytest.mark.parametrize("name", ["source/thesis.tex", "html/index.html", "html"])
def test_a_folder_of_the_users_is_refused_before_any_work(project, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert main(["book", "--out", "."]) == 1
    assert "featrace did not make it" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_filling_again_replaces_only_its_own_files(tmp_path):
    shipped, folder = tmp_path / "shipped", tmp_path / "out"
    shipped.write_text("ours")
    shipped.chmod(0o444)
    refill(folder, {"old/page": shipped, "index": shipped}, later=["executed", "never written"])
    for name in ("executed", "old/notes", "CNAME"):
        (folder / name).write_text("written later")
    refill(folder, {"index": shipped})
    assert set(files_in(folder)) == {".made-by-featrace", "index", "old/notes", "CNAME"}
    assert (folder / "index").stat().st_mode & 0o200

    before = contents(folder)
    with pytest.raises(FileExistsError, match="CNAME is in the way"):
        refill(folder, {"CNAME": shipped})
    assert contents(folder) == before
