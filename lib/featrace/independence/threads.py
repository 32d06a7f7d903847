"""Threads are spent on whole steps, so each matrix product stays on one."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController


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
