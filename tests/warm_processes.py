"""New processes that need not import the scientific libraries again, which takes each of them seconds.

They are forked from a server that has imported those libraries, and nothing of featrace's.
"""

import gc
import multiprocessing
import os
import sys
from contextlib import suppress
from functools import cache

LIBRARIES = [
    *("ipykernel.kernelapp", "distributed", "numba", "xarray", "scipy.stats", "sklearn.ensemble"),
    *("sklearn.linear_model", "matplotlib.pyplot", "seaborn", "sympy", "torch", "torch._dynamo"),
]


@cache
def start_method():
    """The name of the method for multiprocessing, with its server running."""
    if sys.platform != "linux":  # elsewhere, a fork after these imports is unsafe or impossible
        return "spawn"
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(LIBRARIES)
    forkserver.ensure_running()
    return "forkserver"


class Kernel:
    """A real Jupyter kernel. It takes the place of the ``Popen`` that jupyter_client would make."""

    stdin = stdout = stderr = None

    def __init__(self, command, env, **_):
        assert command[:3] == [sys.executable, "-m", "ipykernel_launcher"]
        context = multiprocessing.get_context(start_method())
        started, starting = context.Pipe(duplex=False)
        self._process = context.Process(target=_serve, args=(command[3:], env, starting))
        self._process.start()
        starting.close()
        self.pid = started.recv()

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        with suppress(ProcessLookupError):  # as Popen does, where the process has just ended
            os.kill(self.pid, number)

    def wait(self):
        self._process.join()
        return self.poll()


def _serve(arguments, environment, starting):
    import matplotlib
    from ipykernel.kernelapp import launch_new_instance

    gc.freeze()  # a collection would copy all of the server's memory
    os.setsid()  # jupyter_client signals the kernel's whole group, which must not be that of the tests
    starting.send(os.getpid())
    os.environ.clear()
    os.environ.update(environment)
    matplotlib.rcParams["backend"] = environment["MPLBACKEND"]  # it was imported before this was set
    launch_new_instance(arguments)
