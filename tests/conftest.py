import gc
import os

import pytest

os.environ["MPLBACKEND"] = "agg"
os.environ["FEATRACE_PROGRESS"] = "0"
gc.disable()  # while the tests' modules are imported


def pytest_collection_finish():
    gc.freeze()  # otherwise each full collection walks through all that torch and the others have imported
    gc.enable()


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's cache of recorded runs."""
    monkeypatch.setenv("FEATRACE_CACHE", str(tmp_path_factory.mktemp("cache")))
