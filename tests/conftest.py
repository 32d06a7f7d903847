import gc
import os

import pytest

os.environ["MPLBACKEND"] = "agg"
os.environ["FEATRACE_PROGRESS"] = "0"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The garbage collector need not search what torch and the others import, now or later."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's cache of recorded runs."""
    monkeypatch.setenv("FEATRACE_CACHE", str(tmp_path_factory.mktemp("cache")))
