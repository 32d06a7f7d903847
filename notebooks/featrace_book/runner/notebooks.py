"""Executing one notebook."""

import json
import logging
import re
import sys
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from featrace.base.extras import require
from featrace.base.files import check_replaceable, replacing
from featrace.base.messages import CommandError, nearest
from featrace_book.paths import PROJECT_ROOT
from featrace_book.runner.offline import inline_plotly

NOTEBOOKS = PROJECT_ROOT / "notebooks"
# Progress bars would stay in the stored output, and figures must land there.
KERNEL_ENVIRONMENT = {"FEATRACE_PROGRESS": "0", "MPLBACKEND": "module://matplotlib_inline.backend_inline"}


class NotebookError(CommandError):
    """A cell failed."""


def find_notebook(name: str) -> Path:
    """A path, or the name of one of the book's notebooks, such as ``toy`` or ``notebooks/toy.ipynb``."""
    for path in (Path(name), PROJECT_ROOT / name, NOTEBOOKS / f"{name.removesuffix('.ipynb')}.ipynb"):
        if path.is_file():
            return path
    known = [path.stem for path in NOTEBOOKS.glob("*.ipynb")]
    raise FileNotFoundError(f"There is no notebook {name!r}. {nearest(Path(name).stem, known)}")


def run_name(notebook: Path, parameters: Mapping[str, Any]) -> str:
    """A file name from the parameters, so that one run does not replace another."""
    settings = re.sub(r"[][]|(?<=,) ", "", "".join(f"-{name}={value}" for name, value in parameters.items()))
    safe = re.sub(r"[^-=.,0-9A-Z_a-z]", "", settings)[:150]
    digest = "" if safe == settings else f"-{zlib.crc32(settings.encode()):08x}"
    return f"{notebook.stem}{safe}{digest}.ipynb"


def check_outputs(notebook: Path, out: Path) -> None:
    """Refuse to replace what no earlier run has written, such as a notebook of the user's own."""
    if out.resolve() == notebook.resolve():
        raise ValueError(f"The output would overwrite {notebook}. Choose another path.")
    marks = {
        out: [f'"output_path": {json.dumps(out.name)}'],
        out.with_suffix(".failed.ipynb"): ['"papermill"', '"exception": true'],
        out.with_suffix(".html"): ["jp-Notebook", "katex"],
    }

    def is_own(path: Path) -> bool:
        content = path.read_bytes()
        return all(mark.encode() in content for mark in marks[path])

    for path in marks:
        check_replaceable(path, is_own, "output of featrace run")


def execute(
    notebook: Path, parameters: Mapping[str, Any], out: Path, *, progress: bool = False, alone: bool = True
) -> None:
    """Write the executed notebook to ``out``, on success only: a failed one would still render.

    A notebook that is not ``alone`` gives torch one thread, as its threads spin while they wait.
    """
    require("book", "Running a notebook")
    import papermill
    from nbclient.exceptions import DeadKernelError

    logging.getLogger("papermill").setLevel(logging.ERROR)  # it misreads some annotations, and warns
    environment = KERNEL_ENVIRONMENT | ({} if alone else {"OMP_NUM_THREADS": "1"})
    failed = out.with_suffix(".failed.ipynb")
    with replacing(out) as scratch, tempfile.TemporaryDirectory() as folder:
        executed = Path(folder, out.name).with_suffix(".ipynb")
        try:
            papermill.execute_notebook(
                # papermill fills braces in both paths from the parameters.
                *(str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, executed)),
                dict(parameters),
                kernel_name="python3",
                language="python",
                progress_bar=progress,
                kernel_manager_class=_this_python(environment),
            )
        except (papermill.PapermillExecutionError, DeadKernelError) as error:
            failed.write_bytes(executed.read_bytes())
            raise NotebookError(
                f"{notebook.name} {_what_failed(error)}\nIts state is in {failed}."
            ) from error
        content = json.loads(executed.read_text(encoding="utf-8"))
        content["metadata"]["papermill"].update(input_path=notebook.name, output_path=out.name)
        scratch.write_text(json.dumps(content, indent=1), encoding="utf-8")
    failed.unlink(missing_ok=True)


def write_html(executed: Path) -> Path:
    """An HTML copy beside an executed notebook."""
    from nbconvert import HTMLExporter

    from featrace_book.runner.offline import offline_maths

    exporter = HTMLExporter(mathjax_url="", require_js_url="", jquery_url="", mermaid_js_url="")
    logging.getLogger("traitlets").setLevel(logging.ERROR)  # alt text is kept where only the book finds it
    page, _ = exporter.from_filename(str(executed))
    scripts = offline_maths() + inline_plotly(page)
    with replacing(executed.with_suffix(".html")) as scratch:
        scratch.write_text(page.replace("</head>", f"{scripts}</head>", 1), encoding="utf-8")
    return executed.with_suffix(".html")


def _what_failed(error: Any) -> str:
    if not hasattr(error, "ename"):
        return "stopped because its kernel died, perhaps for want of memory."
    return f"failed in cell [{error.exec_count}]:\n\n{error.source}\n\n{error.ename}: {error.evalue}"


def _this_python(environment: dict[str, str]) -> type:
    """A kernel manager that starts this interpreter, whatever kernels the user has registered."""
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager

    class Manager(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            command = [
                sys.executable,
                "-m",
                "ipykernel_launcher",
                "-f",
                "{connection_file}",
                "--log-level=CRITICAL",
            ]
            return KernelSpec(argv=command, language="python", env=environment)

    return Manager
