"""Opening the notebook of widgets in JupyterLab."""

import os
from collections.abc import Sequence
from pathlib import Path

from featrace.base.extras import require
from featrace.base.files import replacing
from featrace_book.runner.notebooks import NOTEBOOKS

EXPLORE = NOTEBOOKS / "live" / "explore.ipynb"


def open_lab(folder: Path, arguments: Sequence[str] = ()) -> None:
    """Serve ``folder`` until interrupted, with the user's copy open. ``arguments`` go to JupyterLab."""
    require("book", "Opening JupyterLab")
    copy = own_copy(folder)
    # Otherwise a kernel that the user registered, perhaps without featrace, would hide this environment's.
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    from jupyterlab.labapp import LabApp

    start = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url=/lab/tree/{copy.name}"]
    LabApp.launch_instance([*start, *arguments])


def own_copy(folder: Path) -> Path:
    """The user's copy of the notebook. It is made once, and never replaced."""
    copy = folder / EXPLORE.name
    if copy.resolve() == EXPLORE.resolve():
        raise ValueError(f"{copy} is featrace's own notebook. Choose another folder with --out.")
    if copy.is_file():
        print(f"Opening your {copy}. Delete or rename it to get a fresh copy.", flush=True)
    else:
        with replacing(copy) as scratch:
            scratch.write_bytes(EXPLORE.read_bytes())
        print(f"Wrote {copy}, which is yours to change.", flush=True)
    return copy
