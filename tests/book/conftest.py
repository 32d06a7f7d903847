import json

import pytest
import warm_processes

from featrace_book.runner.notebooks import execute, find_notebook
from featrace_book.runner.parameters import declared_parameters


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    """Execute one of the book's notebooks, and return it as a dict."""
    # The runner's own tests and the book start cold kernels.
    if warm_processes.start_method() == "forkserver":
        monkeypatch.setattr(
            "jupyter_client.provisioning.local_provisioner.launch_kernel", warm_processes.Kernel
        )

    def run(name, parameters=None, **more):
        notebook, values = find_notebook(str(name)), {**(parameters or {}), **more}
        assert set(values) <= set(declared_parameters(notebook))
        execute(notebook, values, tmp_path / "executed" / notebook.name)
        return json.loads((tmp_path / "executed" / notebook.name).read_text(encoding="utf-8"))

    return run
