"""How the hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. The code releases the GIL, so threads share the cores.

    Sums may be reordered into vector lanes, but in one fixed way: results do not depend on threads.
    """
    options = {"nogil": True, "cache": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    return cast(Function, numba.njit(**options)(function))
