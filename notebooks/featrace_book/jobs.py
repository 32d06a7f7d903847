"""The chapters' long jobs: keeping what has finished, and choosing the device."""

import json
import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from featrace.base.files import replacing
from featrace.base.jobs import as_finished

Key = TypeVar("Key")
Result = TypeVar("Result")


def run_resumable(jobs: Mapping[str, Callable[[], Any]], folder: Path, description: str) -> dict[str, Any]:
    """The results of named jobs, each kept as JSON in ``folder``. Jobs that have one there are skipped."""
    paths = {name: folder / f"{name}.json" for name in jobs}
    missing = {name: job for name, job in jobs.items() if not paths[name].exists()}
    for name, result in successes(missing, description):
        with replacing(paths[name]) as scratch:
            scratch.write_text(json.dumps(result))
    return {name: json.loads(path.read_text()) for name, path in paths.items()}


def successes(jobs: Mapping[Key, Callable[[], Result]], description: str) -> Iterator[tuple[Key, Result]]:
    """Each result with its job's key, as soon as it is done. A job's error is raised after all others."""
    keys, errors = list(jobs), []
    for number, result in as_finished([partial(_result_or_error, job) for job in jobs.values()], description):
        if isinstance(result, Exception):
            errors.append(result)
        else:
            yield keys[number], result
    if errors:
        raise errors[0]


def _result_or_error(job: Callable[[], Result]) -> Result | Exception:
    try:
        return job()
    except Exception as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))  # a traceback stays in its process
        return error


@contextmanager
def on_device(device: str | None) -> Iterator[None]:
    """Within this block, networks on this machine run on ``device``. None changes nothing."""
    before = os.environ.get("FEATRACE_DEVICE", "")
    os.environ["FEATRACE_DEVICE"] = before if device is None else str(device)
    try:
        yield
    finally:
        os.environ["FEATRACE_DEVICE"] = before
