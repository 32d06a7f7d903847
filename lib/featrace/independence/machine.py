"""How the hot loops use the machine: compiled once, and with one thread for each matrix product."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar, cast

import numba
from joblib import cpu_count
from platformdirs import user_cache_path
from threadpoolctl import ThreadpoolController

from featrace.files import IN_CHECKOUT

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. The code releases the GIL, so threads share the cores.

    Sums may be reordered into vector lanes, but in one fixed way: results do not depend on threads.
    """
    options = {"nogil": True, "cache": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    chosen = numba.config.CACHE_DIR
    if not (chosen or IN_CHECKOUT):  # Numba would write into site-packages, where pip never removes it
        numba.config.CACHE_DIR = str(user_cache_path("featrace") / "compiled")
    try:
        return cast(Function, numba.njit(**options)(function))
    finally:
        numba.config.CACHE_DIR = chosen


def single_threaded_blas() -> AbstractContextManager[Any]:
    """This also keeps the order of every sum, and so every result, apart from the number of cores."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def cores() -> int:
    """The cores that this process may use. Asking the system takes a tenth of a single test's time."""
    return int(cpu_count())


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds
