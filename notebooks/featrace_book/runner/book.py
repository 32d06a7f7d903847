"""Building the book: execute every notebook, then let Jupyter Book render them."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

from featrace.base.extras import require
from featrace_book.paths import PROJECT_ROOT, shipped_folder
from featrace_book.runner.notebooks import NOTEBOOKS, NotebookError, execute
from featrace_book.runner.opening import add_opening
from featrace_book.runner.parameters import declared_parameters

LIST_NAME = ".made-by-featrace"


def files_in(folder: Path) -> dict[str, Path]:
    """Every file and link below ``folder``, by its relative name."""
    paths = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def own_files(folder: Path) -> set[str]:
    """The names that featrace made in ``folder``. A folder that is in use for something else is refused."""
    if (folder / LIST_NAME).is_file():
        return set((folder / LIST_NAME).read_text(encoding="utf-8").splitlines())
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise _in_the_way(folder)
    return set()


def refill(folder: Path, files: Mapping[str, Path], *, later: Iterable[str] = ()) -> None:
    """Replace featrace's files in ``folder`` by copies of ``files``. The caller may then write ``later``."""
    names, earlier, present = {*files, *later}, own_files(folder), files_in(folder)
    if taken := names & (present.keys() - earlier):
        raise _in_the_way(folder / min(taken))
    for name in earlier & present.keys():
        present[name].unlink()
    folder.mkdir(parents=True, exist_ok=True)
    # The list comes first, so that an interruption leaves no file of ours off it.
    (folder / LIST_NAME).write_text("".join(f"{name}\n" for name in sorted(names)), encoding="utf-8")
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)  # without its mode, as an install may be read-only


def _in_the_way(path: Path) -> FileExistsError:
    return FileExistsError(f"{path} is in the way, and featrace did not make it. Move it, or change --out.")


def build_book(build: Path) -> Path:
    """Build into ``build/html`` and return the first page. Any warning is an error."""
    for extra in ("book", "torch"):
        require(extra, "Building the book")
    source, html = build / "source", build / "html"
    own_files(html)  # refuses now what would be refused minutes later
    pages = {f"book/{name}": path for name, path in files_in(PROJECT_ROOT / "book").items()}
    pages = {name: path for name, path in pages.items() if "/." not in name}  # such as Jupyter's checkpoints
    settings = {name: PROJECT_ROOT / name for name in ("_config.yml", "_toc.yml")}
    notebooks = sorted(NOTEBOOKS.glob("*.ipynb"), key=lambda path: -path.stat().st_size)
    executed = [f"notebooks/{path.stem}{end}" for path in notebooks for end in (".ipynb", ".failed.ipynb")]
    downloads = {f"downloads/{path.name}": path for path in notebooks}
    (downloads["downloads/sticker.nc"],) = shipped_folder().glob("sticker-embeddings-*.nc")
    refill(source, pages | settings | downloads, later=executed)
    Parallel(min(cpu_count(), 4), prefer="threads")(
        delayed(_execute)(n, source / "notebooks") for n in notebooks
    )
    return render(source, html)


def render(source: Path, html: Path) -> Path:
    """Render executed sources. An earlier book is replaced only once the new one is whole."""
    own_files(html)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(source)]
    with tempfile.TemporaryDirectory() as scratch:  # a second build would pass with an error still there
        done = subprocess.run(
            [*command, "--path-output", scratch, "-W", "--keep-going", "-q"],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            said = re.sub(r"\x1b\[[0-9;]*m", "", done.stderr)  # it colours even with NO_COLOR
            raise NotebookError(f"Jupyter Book failed:\n{said.partition('Traceback')[0] or said}")
        refill(html, files_in(Path(scratch, "_build", "html")))
    return html / "index.html"


def _execute(notebook: Path, folder: Path) -> None:
    started = time.perf_counter()
    declared_parameters(notebook)  # refuses a cell that `featrace run` could not set
    execute(notebook, {}, folder / notebook.name, alone=False)
    links = (
        f"{{download}}`Download this notebook <../downloads/{notebook.name}>`, or "
        "[run it with other parameters](../book/running.md#a-chapter-with-other-parameters)."
    )
    add_opening(folder / notebook.name, links)
    print(f"Executed {notebook.name} in {time.perf_counter() - started:.0f} s", flush=True)
