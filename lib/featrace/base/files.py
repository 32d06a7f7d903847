"""Where data sets and cached runs are, and writing a file so that a crash leaves the old or the new one."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

IN_CHECKOUT = (Path(__file__).resolve().parents[3] / "hatch_build.py").is_file()
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise _no_room(path, error.errno) from None
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_together(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder for files of these ``names``. On success they replace those in ``folder``, and
    one that was not written goes. After an error or Ctrl-C, all the old ones are in place.
    """
    if folders := [folder / name for name in names if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{folders[0]} is a folder, where a file belongs.")
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(".partial", ".", folder))
    moves: list[tuple[Path, Path]] = []
    try:
        yield scratch
        moves += [(folder / name, scratch / f"old {name}") for name in names if (folder / name).exists()]
        moves += [(scratch / name, folder / name) for name in names if (scratch / name).exists()]
        for source, target in moves:
            source.replace(target)
    except BaseException as error:
        for source, target in reversed(moves):
            if not source.exists():
                target.replace(source)
        shutil.rmtree(scratch)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise _no_room(folder, error.errno) from None
        raise
    shutil.rmtree(scratch)


def _no_room(path: Path, number: int) -> OSError:
    return OSError(
        number, f"{os.strerror(number)}, so {path} is as it was. Free some space, or write elsewhere"
    )


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
