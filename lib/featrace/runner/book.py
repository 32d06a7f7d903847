"""Building the book: execute every notebook, then let Jupyter Book render them."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

from featrace.extras import require
from featrace.paths import PROJECT_ROOT
from featrace.runner.notebooks import NOTEBOOKS, NotebookError, execute
from featrace.runner.parameters import declared_parameters


def build_book(build: Path) -> Path:
    """Build into ``build/html`` and return the first page. Any warning is an error."""
    require("book", "Building the book")
    source = build / "source"
    shutil.rmtree(source, ignore_errors=True)  # a second build would pass with an error still there
    shutil.copytree(PROJECT_ROOT / "book", source / "book")
    for name in ("_config.yml", "_toc.yml"):
        shutil.copyfile(PROJECT_ROOT / name, source / name)
    notebooks = sorted(NOTEBOOKS.glob("*.ipynb"), key=lambda path: -path.stat().st_size)
    Parallel(min(cpu_count(), 4), prefer="threads")(
        delayed(_execute)(n, source / "notebooks") for n in notebooks
    )
    return render(source, build / "html")


def render(source: Path, html: Path) -> Path:
    """Render executed sources. An earlier book is replaced only once the new one is whole."""
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(source)]
    done = subprocess.run(
        [*command, "-W", "--keep-going", "-q"],
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"NO_COLOR": "1"},
    )
    if done.returncode:
        raise NotebookError(f"Jupyter Book failed:\n{done.stderr.partition('Traceback')[0] or done.stderr}")
    shutil.rmtree(html, ignore_errors=True)
    shutil.move(source / "_build" / "html", html)
    shutil.rmtree(source / "_build")
    return html / "index.html"


def _execute(notebook: Path, folder: Path) -> None:
    started = time.perf_counter()
    declared_parameters(notebook)  # refuses a cell that `featrace run` could not set
    execute(notebook, {}, folder / notebook.name, alone=False)
    print(f"Executed {notebook.name} in {time.perf_counter() - started:.0f} s", flush=True)
