import io

import pytest

from featrace.base.messages import with_progress

TERMINAL = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})
NOTEBOOK = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.mark.parametrize(
    ("stream", "setting", "shown"),
    [(TERMINAL, "", True), (NOTEBOOK, "", True), (io.StringIO, "", False), (TERMINAL, "0", False)],
)
def test_a_progress_bar_shows_only_where_someone_watches(monkeypatch, stream, setting, shown):
    monkeypatch.setenv("FEATRACE_PROGRESS", setting)
    monkeypatch.setattr("sys.stderr", stream())
    assert with_progress([1], "Testing").disable != shown
