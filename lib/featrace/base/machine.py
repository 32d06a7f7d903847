"""How the hot loops use the machine: compiled once, and with one thread for each matrix product."""

import hashlib
import inspect
import tempfile
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from joblib import cpu_count
from platformdirs import user_cache_path
from threadpoolctl import ThreadpoolController

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")
_LEAN = {"no_cfunc_wrapper": True, "_nrt": False}  # no entry for C, and no memory management
FEWEST_ROWS_FOR_THREADS = 30_000


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. The code releases the GIL, so threads share the cores.

    Sums may be reordered into vector lanes, but in one fixed way: results do not depend on threads.
    A user waits for the compiler, so these functions are few, and hold loops over numbers alone. Each array
    that they made, and each of NumPy's functions that they called, would add some tenths of a second.
    """
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy", **_LEAN}
    chosen = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = folder = _cache_for(Path(inspect.getfile(function)).parent, chosen)
    try:
        return cast(Function, numba.njit(cache=bool(folder), **options)(function))
    finally:
        numba.config.CACHE_DIR = chosen


@cache
def _cache_for(package: Path, chosen: str) -> str:
    """A folder for this very source, or "" where none can be written, so that each process compiles anew.

    Numba looks only at a function's own file, though its code holds that of the functions it calls. And
    left alone, it would write into site-packages, where pip never removes anything.
    """
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.glob("*.py"))))
    folder = Path(chosen or user_cache_path("featrace") / "compiled", digest.hexdigest()[:12])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return ""
    return str(folder)


def in_threads(work: Callable[[Item], Result], items: Collection[Item], workers: int) -> list[Result]:
    if workers == 1 or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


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


def read_workers(n_jobs: Any) -> int:
    if n_jobs is None or n_jobs == -1:
        return cores()
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Real) or n_jobs != int(float(n_jobs)) or n_jobs < 1:
        raise ValueError(f"n_jobs must be 1 or more, or None for all cores, not {n_jobs!r}.")
    return int(float(n_jobs))
