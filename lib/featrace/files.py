"""Where data sets and cached runs are, and writing a file so that a crash leaves the old or the new one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

IN_CHECKOUT = (Path(__file__).resolve().parents[2] / "hatch_build.py").is_file()


def data_folder() -> Path:
    """The folder of the data sets: ``FEATRACE_DATA``, or else one in the user's cache."""
    return _from_environment("FEATRACE_DATA") or user_cache_path("featrace") / "data"


def cache_folder() -> Path:
    """The folder of the user's own recorded runs and checkpoints: ``FEATRACE_CACHE``, or the user's cache."""
    return _from_environment("FEATRACE_CACHE") or user_cache_path("featrace")


def _from_environment(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).expanduser().resolve() if value else None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside ``path``; on success flush it to disk and rename it into place."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        _flush(scratch, os.O_RDWR)
        scratch.replace(path)
        with suppress(OSError):  # this makes the rename durable, but Windows and some mounts cannot do it
            _flush(path.parent, os.O_RDONLY)
    finally:
        scratch.unlink(missing_ok=True)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
