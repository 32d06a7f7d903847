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
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from filelock import FileLock, Timeout

from featrace.base.files import replacing, replacing_together, settle
from featrace.independence.outcomes import Outcome
from featrace.inputs.class_order import Fit
from featrace.inputs.study import Study
from featrace.tracking.resuming import differences
from featrace.usage import dataset
from featrace.usage.storage import FORMAT_VERSION, StoredFileError, check_version, read_dataset, write_dataset

STUDY_FILE, RESULT_FILE = "study.nc", "usage.nc"


@dataclass(frozen=True)
class Record:
    """One logged step. ``scores`` is (n, outputs), and ``n`` counts each feature's rows. For ``grades``,
    see :func:`featrace.costs.answers.graded`. The predictions were ``rounded`` if they came in half
    precision. An ``inserted`` step was logged before steps that an earlier tracker had left.
    """

    step: float
    scores: np.ndarray
    outcome: Outcome
    n: np.ndarray
    grades: np.ndarray | None
    fit: Fit
    rounded: bool
    inserted: bool = False

    @cached_property
    def reach(self) -> float:
        """How far the scores lie from one half: beyond 0.5 they are no probabilities."""
        return float(np.fmax.reduce(np.abs(self.scores - 0.5), axis=None, initial=0))


# For each folder that this process has written to: the last writer, and a mark that is new at every write.
_WRITERS: "WeakValueDictionary[tuple[int, Path], Folder]" = WeakValueDictionary()
_LAST_WRITES: dict[tuple[int, Path], uuid.UUID] = {}


class Folder:
    """The run of ``study`` at ``path``. Many of these may read it, and the one that has claimed it writes.

    Within a process a new one takes over from the last writer, as when a notebook's cell runs again. One that
    has missed another's write is refused from then on, or the two would mix their steps.
    """

    def __init__(self, path: Path, study: Study) -> None:
        if path.exists() and not path.is_dir():
            raise NotADirectoryError(f"path must be a folder for the tracker to fill, but {path} is a file.")
        self.path, self._study = path, study
        self._lock: FileLock | None = None
        self._claimed: tuple[int, ...] = ()
        self._last_seen = _LAST_WRITES.get(self._key())

    def open(self) -> tuple[Study, list[Record]]:
        """Start the run, or check that the one there is the same. Return it as it is stored."""
        own = dataset.study_dataset(self._study)
        if not (self.path / STUDY_FILE).exists() and not _step_files(self.path):
            if (self.path / RESULT_FILE).exists():
                raise FileExistsError(
                    f"{self.path / RESULT_FILE} is another result, which the tracker's run would hide from "
                    "load(). Choose another path."
                )
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".starting.lock"):
                if not (self.path / STUDY_FILE).exists():
                    write_dataset(own, self.path / STUDY_FILE, "study")
        stored, records = read_folder(self.path)
        if found := differences(stored, replace(dataset.study_of(own), kept=self._study.kept)):
            raise ValueError(
                f"{self.path} holds a run with other {' and '.join(found)}. Resume with the same ones, "
                "or choose another path. Nothing was changed."
            )
        self._digest = _digest(dataset.study_of(own))
        return stored, records

    def claim(self) -> tuple[Study, list[Record]] | None:
        """Become the writer. If that is news, return the run, which another may have changed meanwhile."""
        if self._lock is not None and self._claimed == self._identity():
            return None
        if _LAST_WRITES.get(self._key(), self._last_seen) != self._last_seen:
            self.open()  # a run with other features is the better reason
            raise ValueError(
                f"Another tracker has written to {self.path} since this one last did. Give each run a path "
                "of its own, or make a new Tracker to go on from the steps there. Nothing was changed."
            )
        for holder in (self, _WRITERS.get(self._key(), self)):
            holder.release()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".writing.lock", timeout=0, thread_local=False)
        try:
            lock.acquire()
            settle(self.path, "tracker")
            run = self.open()
        except Timeout:
            raise ValueError(
                f"Another process is writing to {self.path}, and holds its lock until it ends or calls "
                "close(). Give each run a path of its own, and log from one process. Nothing was changed."
            ) from None
        except BaseException:
            lock.release()
            raise
        for leftover in (self.path / "steps").glob(".*.npz.????????.partial"):  # of a killed writer
            leftover.unlink()
        self._lock, self._claimed, _WRITERS[self._key()] = lock, self._identity(), self
        return run

    def release(self) -> None:
        if self._lock is not None and self._claimed[0] == os.getpid():  # a forked process shares the lock
            self._lock.release()
        self._lock = None

    def write(self, record: Record) -> None:
        self._mark_write()
        _write_record(record, self.path / _step_file(record.step), self._digest, self._study)

    def set_aside(self, steps: Sequence[float]) -> Path:
        """Move steps to a tracker folder of their own. The last goes first, so a crash leaves no gap."""
        self._mark_write()
        aside = self._new_replaced_run()
        for name in map(_step_file, sorted(steps, reverse=True)):
            if (self.path / name).exists():
                (self.path / name).rename(aside / name)
        return aside

    def rewrite(self, records: Sequence[Record]) -> Path:
        """Replace an older method's study and all its steps at once. Return the folder that keeps them."""
        self._mark_write()
        names, aside = [_step_file(record.step) for record in records], self._new_replaced_run()
        for name in names:
            with replacing(aside / name) as scratch:
                shutil.copyfile(self.path / name, scratch)
        with replacing_together(self.path, [*names, STUDY_FILE], "tracker") as scratch:
            write_dataset(dataset.study_dataset(self._study), scratch / STUDY_FILE, "study")
            for name, record in zip(names, records, strict=True):
                _write_record(record, scratch / name, self._digest, self._study)
        self._claimed = self._identity()
        return aside

    def _new_replaced_run(self) -> Path:
        aside = next(p for number in count(1) if not (p := self.path / "replaced" / f"run-{number}").exists())
        with replacing(aside / STUDY_FILE) as scratch:
            shutil.copyfile(self.path / STUDY_FILE, scratch)
        (aside / "steps").mkdir()
        return aside

    def _mark_write(self) -> None:
        self._last_seen = _LAST_WRITES[self._key()] = uuid.uuid4()

    def _key(self) -> tuple[int, Path]:
        return os.getpid(), self.path.resolve()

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


def _step_file(step: float) -> str:
    return f"steps/{step!r}.npz"


def _step_files(folder: Path) -> list[Path]:
    return [path for path in (folder / "steps").glob("*.npz") if not path.name.startswith(".")]


def _write_record(record: Record, path: Path, digest: str, study: Study) -> None:
    outcome = record.outcome
    header = {
        "format_version": FORMAT_VERSION,
        "study": digest,
        "revision": study.options.revision,
        "step": record.step,
        "fit": record.fit,
        "rounded": record.rounded,
        "inserted": record.inserted,
        "reason": outcome.reason.tolist(),
        "n": record.n.tolist(),
        "strongest": outcome.strongest.tolist(),
    }
    grades: dict[str, Any] = {} if record.grades is None else {"grades": record.grades}
    cells = np.hstack([outcome.effect, outcome.statistic, outcome.pvalue])
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=json.dumps(header).encode(), scores=record.scores, cells=cells, **grades)


def _read_record(path: Path, study: Study, digest: str) -> Record:
    tests = len(study.options.tests)
    try:
        with np.load(path, allow_pickle=False) as stored:  # each part of the archive has a checksum
            header = json.loads(stored["header"].item())
            check_version(header["format_version"], path)
            scores, cells, grades = stored["scores"], stored["cells"], stored.get("grades")
        fits = len(scores) == study.n and cells.shape == (len(study.features), 3 + 2 * tests)
        # A step says which method tested it only from revision 3 on.
        same_method = header.get("revision", min(study.options.revision, 2)) == study.options.revision
        if not fits or not same_method or header.get("study", digest) != digest:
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
    fit = Fit(*header.get("fit", ()))
    flags = {name: header.get(name, False) for name in ("rounded", "inserted")}
    return Record(header["step"], scores, outcome, np.array(header["n"]), grades, fit, **flags)
