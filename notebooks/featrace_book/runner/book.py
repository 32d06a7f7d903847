"""Building the book: execute every notebook, then let Jupyter Book render them."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

from featrace.extras import require
from featrace_book.paths import PROJECT_ROOT
from featrace_book.runner.notebooks import NOTEBOOKS, NotebookError, execute
from featrace_book.runner.own_files import files_in, own_files, refill
from featrace_book.runner.parameters import declared_parameters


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
    refill(source, pages | settings, later=executed)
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
    print(f"Executed {notebook.name} in {time.perf_counter() - started:.0f} s", flush=True)
