"""One analysis in a process of its own: python fresh_process.py ROWS FEATURES STEPS CLASSES.

Prints the seconds for the import, for a first small call and for the analysis, and the peak memory in GB.
"""

import resource
import sys
import time
from pathlib import Path


def main(rows: int, features: int, steps: int, classes: int) -> None:
    clock = [time.perf_counter()]
    import featrace as ft

    clock.append(time.perf_counter())
    import numpy as np

    rng = np.random.default_rng(0)
    ft.feature_usage(rng.random((200, 2)), rng.random(200), np.arange(200) % 2)
    clock.append(time.perf_counter())
    x, predictions = rng.standard_normal((rows, features)), rng.standard_normal((steps, rows))
    predictions += x[:, 0]
    started = time.perf_counter()
    ft.feature_usage(x, predictions, np.arange(rows) % classes)
    seconds = time.perf_counter() - started
    print(*np.diff(clock), seconds, peak_gigabytes())


def peak_gigabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # Linux's getrusage would report the peak of the parent process, if that is larger.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
