"""How the hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

from featrace.paths import IN_CHECKOUT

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
