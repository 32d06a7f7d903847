"""Where data sets and cached runs are, and writing a file so that a crash leaves the old or the new one."""

import errno
import glob
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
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


def local_path(path: str | os.PathLike[str]) -> Path:
    """An address such as s3://bucket/run would become a local folder named "s3:"."""
    if re.match(r"[\w+]{2,}:[/\\]", os.fspath(path)):
        raise ValueError(f"{path} is no local path. Write to a folder on this machine, and upload that.")
    return Path(path).expanduser()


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
def replacing_together(folder: Path, names: Sequence[str], writer: str) -> Iterator[Path]:
    """Yield a scratch folder for files of these ``names``. On success they replace those in ``folder``, and
    one that was not written goes. Even after a kill, the names show all the old files or all the new ones.
    """
    work = _work_folder(folder, writer)
    settle(folder, writer)
    (work / "new").mkdir(parents=True)
    lock = FileLock(work / "lock")
    try:
        with lock:
            yield work / "new"
            _switch(folder, names, work)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise _no_room(folder, error.errno) from None
    finally:
        settle(folder, writer)


def _switch(folder: Path, names: Sequence[str], work: Path) -> None:
    """A rename changes one name only. So each name first becomes a link to its old file, by way of the link
    ``current``. Turning that one then changes them all at once.
    """
    written = {name for name in names if (work / "new" / name).exists()}
    names = [name for name in names if name in written or (folder / name).exists()]
    with suppress(OSError):  # where the file system has no links, the files change one by one below
        (work / "current").symlink_to("old")
        for name in names:
            if (folder / name).exists():
                (work / "old" / name).parent.mkdir(parents=True, exist_ok=True)
                (work / "old" / name).hardlink_to((folder / name).resolve())
            (work / "link").symlink_to(os.path.relpath(work / "current" / name, (folder / name).parent))
            (work / "link").replace(folder / name)
        (work / "link").symlink_to("new")
        (work / "link").replace(work / "current")

    def move_in() -> None:
        for name in names:
            if name not in written:
                (folder / name).unlink(missing_ok=True)
            elif (work / "new" / name).exists():
                (work / "new" / name).replace(folder / name)

    try:
        move_in()
    finally:
        move_in()  # the rest, after Ctrl-C


def settle(folder: Path, writer: str) -> None:
    """Clear away what :func:`replacing_together` has left. Every name keeps the content that it shows."""
    work = _work_folder(folder, writer)
    if not work.is_dir():
        return
    try:
        with FileLock(work / "lock", timeout=0):
            sides = (work / "old", work / "new")
            for link in {folder / path.relative_to(side) for side in sides for path in side.rglob("*")}:
                if link.is_symlink() and work.name in link.readlink().parts:
                    if link.exists():
                        link.resolve().replace(link)
                    else:
                        link.unlink()
    except Timeout:
        raise FileExistsError(f"Another featrace is writing to {folder} just now.") from None
    shutil.rmtree(work)


def _work_folder(folder: Path, writer: str) -> Path:
    return folder / f".featrace-{writer}.partial"


def check_replaceable(path: Path, is_own: Callable[[Path], bool], what: str) -> None:
    """Refuse a file that is no earlier ``what``, and delete what a killed write has left of one."""
    if local_path(path).is_file() and path.stat().st_size and not is_own(path):
        raise FileExistsError(f"{path} is in the way: it is no {what}. Move it, or write elsewhere.")
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.????????.partial"):
        leftover.unlink(missing_ok=True)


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
