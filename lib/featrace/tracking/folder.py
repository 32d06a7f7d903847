"""A tracker's folder, which holds one run and has one writer.

``study.nc`` has the features and labels, and ``steps/`` a file per step, each written whole or not at all.
``replaced/`` keeps whatever a later run took the place of.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from filelock import FileLock, Timeout

from featrace.base.files import replacing
from featrace.base.messages import listed
from featrace.independence.grid import Outcome
from featrace.inputs.columns import Column
from featrace.inputs.study import REVISION, Study
from featrace.usage import dataset
from featrace.usage.storage import FORMAT_VERSION, StoredFileError, check_version, read_dataset, write_dataset

STUDY_FILE = "study.nc"


@dataclass(frozen=True)
class Record:
    """One logged step. ``scores`` is (n, outputs), and ``n`` counts each feature's rows. For ``grades``,
    see :func:`featrace.costs.answers.graded`. An ``inserted`` step was logged before steps that an earlier
    tracker had left.
    """

    step: float
    scores: np.ndarray
    outcome: Outcome
    n: np.ndarray
    grades: np.ndarray | None
    inserted: bool = False

    @cached_property
    def reach(self) -> float:
        """How far the scores lie from one half: beyond 0.5 they are no probabilities."""
        return float(np.fmax.reduce(np.abs(self.scores - 0.5), axis=None, initial=0))


def revision_in(path: Path) -> int:
    """Of the methods that the run in a folder began with. A new run gets today's."""
    if not (path / STUDY_FILE).is_file():
        return REVISION
    return dataset.options_of(read_dataset(path / STUDY_FILE, "study")).revision


# Within a process the latest tracker to write takes over, as when a notebook's cell runs again.
_WRITERS: "WeakValueDictionary[tuple[int, Path], Folder]" = WeakValueDictionary()


class Folder:
    """The run of ``study`` at ``path``. Many of these may read it, and the one that has claimed it writes."""

    def __init__(self, path: Path, study: Study) -> None:
        if path.exists() and not path.is_dir():
            raise NotADirectoryError(f"path must be a folder for the tracker to fill, but {path} is a file.")
        self.path, self._study = path, study
        self._lock: FileLock | None = None
        self._claimed: tuple[int, ...] = ()

    def open(self) -> list[Record]:
        """Start the run, or check that the one there is the same and return its steps."""
        own = dataset.study_dataset(self._study)
        if not (self.path / STUDY_FILE).exists() and not _step_files(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".starting.lock"):
                if not (self.path / STUDY_FILE).exists():
                    write_dataset(own, self.path / STUDY_FILE, "study")
        stored, records = read_folder(self.path)
        if differences := _differences(stored, dataset.study_of(own)):
            raise ValueError(
                f"{self.path} holds a run with other {' and '.join(differences)}. Resume with the same ones, "
                "or choose another path. Nothing was changed."
            )
        self._digest = _digest(stored)
        return records

    def claim(self) -> list[Record] | None:
        """Become the writer. If that is news, return the steps, which another may have changed meanwhile."""
        if self._lock is not None and self._claimed == self._identity():
            return None
        key = os.getpid(), self.path.resolve()
        for holder in (self, _WRITERS.get(key, self)):
            holder.release()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".writing.lock", timeout=0, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise ValueError(
                f"Another process is writing to {self.path}, and holds its lock until it ends or calls "
                "close(). Give each run a path of its own, and log from one process. Nothing was changed."
            ) from None
        try:
            records = self.open()
        except BaseException:
            lock.release()
            raise
        self._lock, self._claimed, _WRITERS[key] = lock, self._identity(), self
        return records

    def release(self) -> None:
        if self._lock is not None and self._claimed[0] == os.getpid():  # a forked process shares the lock
            self._lock.release()
        self._lock = None

    def write(self, record: Record, *, keep_old: bool) -> None:
        path, outcome = self._file(record.step), record.outcome
        if keep_old and path.exists():
            with replacing(self.path / "replaced" / f"{path.stem}-{uuid.uuid4().hex[:8]}.npz") as scratch:
                shutil.copyfile(path, scratch)
        header = {
            "format_version": FORMAT_VERSION,
            "study": self._digest,
            "step": record.step,
            "inserted": record.inserted,
            "reason": outcome.reason.tolist(),
            "n": record.n.tolist(),
            "strongest": outcome.strongest.tolist(),
        }
        grades: dict[str, Any] = {} if record.grades is None else {"grades": record.grades}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(
                file,
                header=json.dumps(header).encode(),
                scores=record.scores,
                cells=np.hstack([outcome.effect, outcome.statistic, outcome.pvalue]),
                **grades,
            )

    def set_aside(self, steps: Sequence[float]) -> Path:
        """Move steps to a tracker folder of their own. The last goes first, so a crash leaves no gap."""
        aside = next(p for number in count(1) if not (p := self.path / "replaced" / f"run-{number}").exists())
        with replacing(aside / STUDY_FILE) as scratch:
            shutil.copyfile(self.path / STUDY_FILE, scratch)
        (aside / "steps").mkdir()
        for path in map(self._file, sorted(steps, reverse=True)):
            if path.exists():
                path.rename(aside / "steps" / path.name)
        return aside

    def _file(self, step: float) -> Path:
        return self.path / "steps" / f"{step!r}.npz"

    def _identity(self) -> tuple[int, ...]:
        """It changes in a forked process, and when the folder is deleted or made anew."""
        status = (self.path / STUDY_FILE).stat() if (self.path / STUDY_FILE).exists() else None
        return (os.getpid(), *((status.st_ino, status.st_mtime_ns) if status else ()))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}


def read_folder(folder: Path) -> tuple[Study, list[Record]]:
    if not (folder / STUDY_FILE).is_file():
        raise StoredFileError(
            f"{folder} is no whole tracker folder: it has no {STUDY_FILE}. Nor has it the usage.nc that "
            "featrace analyze writes."
        )
    study = dataset.study_of(read_dataset(folder / STUDY_FILE, "study"))
    digest = _digest(study)
    return study, [_read_record(path, study, digest) for path in _step_files(folder)]


def _digest(study: Study) -> str:
    """Each step stores it, so it must stay the same in later releases."""
    options = study.options
    named = [list(study.features), list(study.given), options.tests, options.protocol, options.seed]
    digest = hashlib.sha256(dataset.as_json(named).encode())
    for column in (*study.features.values(), *study.given.values(), study.label):
        digest.update(np.nan_to_num(column.values).astype("<f8"))
    return digest.hexdigest()[:16]


def _step_files(folder: Path) -> list[Path]:
    return [path for path in (folder / "steps").glob("*.npz") if not path.name.startswith(".")]


def _read_record(path: Path, study: Study, digest: str) -> Record:
    tests = len(study.options.tests)
    try:
        with np.load(path, allow_pickle=False) as stored:  # each part of the archive has a checksum
            header = json.loads(stored["header"].item())
            check_version(header["format_version"], path)
            scores, cells, grades = stored["scores"], stored["cells"], stored.get("grades")
        fits = len(scores) == study.n and cells.shape == (len(study.features), 3 + 2 * tests)
        if not fits or header.get("study", digest) != digest:
            raise StoredFileError(
                f"{path} belongs to another run, with other features, labels or options than the folder's "
                f"{STUDY_FILE}. It was left as it is; move it away to open the other steps."
            )
    except StoredFileError:
        raise
    except Exception as error:  # zipfile and NumPy share no base class for damage
        raise StoredFileError(
            f"{path} is damaged ({error}). It was left as it is; move it away to open the other steps."
        ) from error
    effect, statistic, pvalue = np.hsplit(cells, [3, 3 + tests])
    outcome = Outcome(
        statistic,
        pvalue,
        effect,
        np.array(header["reason"], dtype=object),
        np.array(header.get("strongest", [0] * len(cells))),
    )
    return Record(
        header["step"], scores, outcome, np.array(header["n"]), grades, header.get("inserted", False)
    )


def _differences(stored: Study, new: Study) -> list[str]:
    def same(a: object, b: object) -> bool:
        if isinstance(a, Column) and isinstance(b, Column):
            return a.levels == b.levels and np.array_equal(a.values, b.values, equal_nan=True)
        return a is b

    old_columns, new_columns = {**stored.features, **stored.given}, {**new.features, **new.given}
    changed = [n for n in {**old_columns, **new_columns} if not same(old_columns.get(n), new_columns.get(n))]
    differs = {
        f"features ({listed(changed)})": bool(changed),
        "given features or another order of features": not changed
        and list(stored.features) != list(new.features),
        "labels": not same(stored.label, new.label),
        "groups": not same(stored.groups, new.groups),
        **{
            f"{name} (it has {old!r})": old != vars(new.options)[name]
            for name, old in vars(stored.options).items()
        },
    }
    return [what for what, different in differs.items() if different]
