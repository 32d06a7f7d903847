"""Independent jobs, on this machine or on a Dask cluster. Both give the same results."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from joblib import Parallel, delayed, parallel_config

from featrace import __version__
from featrace.base.extras import require
from featrace.base.messages import with_progress

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster

Result = TypeVar("Result")

CONNECT_SECONDS = 10

_UNSET: Any = object()
_chosen: ContextVar[Any] = ContextVar("cluster", default=_UNSET)
_whole_process = threading.Lock()


@contextmanager
def cluster(scheduler: "str | Client | Cluster | None") -> Iterator[None]:
    """Within this block, run independent jobs on a Dask cluster. Results equal the local ones.

    The jobs are the steps of :func:`feature_usage`, the seeds of a chapter, the rows of a meta-dataset
    and symbolic searches. Every worker needs the same featrace, and the data sets that its jobs read.

    Parameters
    ----------
    scheduler : address, ``distributed.Client``, Dask cluster, or None
        None keeps the jobs on this machine. Outside any block, ``FEATRACE_CLUSTER`` gives the address.

    Examples
    --------
    >>> import featrace as ft
    >>> with ft.cluster(None):  # or "tcp://host:8786"
    ...     usage = ft.feature_usage({"size": range(40)}, range(40), [0, 1] * 20)
    >>> usage.relative_usage.tolist()
    [1.0]
    """
    with _connected(scheduler) as client:
        token = _chosen.set(client)
        try:
            yield
        finally:
            _chosen.reset(token)


def on_cluster() -> bool:
    return _scheduler() is not None


def cluster_threads() -> int:
    """How many jobs the cluster can run at once just now."""
    with _connected(_scheduler()) as client:
        return max(sum(client.nthreads().values()), 1)


def run_jobs(
    jobs: Sequence[Callable[[], Result]], description: str, *, n_jobs: int | None = None
) -> list[Result]:
    """The result of each job, in order. Off a cluster, ``n_jobs`` or ``joblib.parallel_config`` applies."""
    results = dict(as_finished(jobs, description, n_jobs=n_jobs))
    return [results[number] for number in range(len(jobs))]


def as_finished(
    jobs: Sequence[Callable[[], Result]], description: str, *, n_jobs: int | None = None
) -> Iterable[tuple[int, Result]]:
    """The number and the result of each job, as soon as it is done. The first error ends all jobs."""
    if not jobs:
        return []
    numbered = [partial(_numbered, number, job) for number, job in enumerate(jobs)]
    if on_cluster():
        results = _from_cluster(numbered)
    else:
        results = Parallel(n_jobs, return_as="generator_unordered")(delayed(job)() for job in numbered)
    return with_progress(results, description, len(jobs))


def _numbered(number: int, job: Callable[[], Result]) -> tuple[int, Result]:
    return number, job()


def _from_cluster(jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """Not through joblib, which scatters large arguments, so that they are lost with a worker that dies."""
    with _connected(_scheduler()) as client:
        from distributed import KilledWorker, as_completed

        if not client.nthreads():
            warnings.warn("The cluster has no workers yet, so the jobs will wait for one.", stacklevel=2)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask's advice is to scatter
            futures = client.map(_on_worker, jobs, version=__version__, pure=False)
        try:
            yield from (future.result() for future in as_completed(futures, loop=client.loop))
        except (KilledWorker, CancelledError) as error:
            raise ChildProcessError(f"The cluster gave up a job: {error}") from error
        finally:
            for future in futures:
                future.release()  # which ends those that still wait


def _on_worker(job: Callable[[], Result], version: str) -> Result:
    if version != __version__:
        raise ValueError(
            f"A worker has featrace {__version__} and this machine {version}, so results could differ."
        )
    # Jobs limit BLAS and read the processor time for their whole process, so a worker's threads take turns.
    with _whole_process, cluster(None), parallel_config(backend="sequential"):
        return job()


def _scheduler() -> Any:
    chosen = _chosen.get()
    return (os.environ.get("FEATRACE_CLUSTER") or None) if chosen is _UNSET else chosen


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    """A client, which is closed afterwards only if it was opened here."""
    if scheduler is None:
        yield None
        return
    require("distributed", "Running on a cluster")
    from distributed import Client

    address = getattr(scheduler, "scheduler_address", scheduler)
    if isinstance(scheduler, Client):
        connection: Any = nullcontext(scheduler)
    elif not isinstance(address, str) or not address.strip():
        raise ValueError(f"A cluster is an address such as 'tcp://host:8786' or a Client, not {scheduler!r}.")
    else:
        try:
            connection = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise ConnectionError(f"No Dask scheduler answers at {address} ({error}).") from error
    with connection as client:
        yield client
