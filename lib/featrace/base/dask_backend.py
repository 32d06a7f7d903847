"""A joblib back end on a Dask client, which outlives the death of a worker.

joblib's own is not used. It scatters large arguments, which are then lost with the worker that holds them.
It waits for ever on a job that Dask has given up, and it ignores a cluster that has a single thread.
"""

import warnings
from collections.abc import Callable
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError
from joblib import ParallelBackendBase


class ClusterBackend(ParallelBackendBase):
    supports_retrieve_callback = True

    def __init__(self, client: Client) -> None:
        super().__init__(nesting_level=0)
        self._client = client
        self._waiting: set[Future] = set()

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(sum(self._client.nthreads().values()), 2)  # at 1, joblib would run the jobs itself

    def submit(self, func: Callable[[], Any], callback: Callable[[Future], None]) -> Future:
        """The scheduler keeps the whole job, so it can start it again on another worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(func, pure=False)
        self._waiting.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future) -> Any:
        self._waiting.discard(future)
        try:
            return future.result()
        except KilledWorker as error:
            raise ChildProcessError(
                "A job killed each worker that it was given to, perhaps for want of memory."
            ) from error
        except FutureCancelledError as error:
            raise ConnectionError(f"The cluster dropped a job: {error}") from error

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self._client.status == "running":
            self._client.cancel(list(self._waiting))
