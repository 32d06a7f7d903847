"""Results and trackers on disk.

A result is a netCDF file with a format version, sealed with a checksum. A tracker's folder has such a file,
``study.nc``, and in ``steps/`` one file per step, each written whole or not at all.

The seal follows the last byte that netCDF reads, so any netCDF reader opens the file. It is checked before
the file is parsed, because the HDF5 library can hang on damaged bytes. A file that another program wrote
anew has no seal, and relies on the checksums of its arrays.
"""

import hashlib
import io
import json
import shutil
import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from featrace.columns import Column
from featrace.files import replacing
from featrace.independence.grid import Outcome
from featrace.inputs.study import Study
from featrace.messages import listed
from featrace.usage import dataset

FORMAT_VERSION = 2  # adds optional variables, and the revision of the methods; version 1 reads as it is
_SEAL = b"featrace sha256 "
_SEAL_LENGTH = len(_SEAL) + hashlib.sha256().digest_size
_REQUIRED = {
    "study": {"label"},
    "result": {"verdict", "reason", "n", "effect", "effect_low", "effect_high", "pvalue", "statistic"},
}


class StoredFileError(ValueError):
    """A stored file is damaged, of another kind, or from a newer featrace. It is left untouched."""


def write_dataset(data: xr.Dataset, path: Path, kind: str) -> None:
    packed = {"zlib": True, "complevel": 1, "fletcher32": True}
    encoding = {
        str(name): {**packed, "dtype": "S1"} if values.dtype.kind in "OUT" else {**packed, "shuffle": True}
        for name, values in data.data_vars.items()
    }
    stamped = data.drop_encoding().assign_attrs(format=f"featrace {kind}", format_version=FORMAT_VERSION)
    with replacing(path) as scratch:
        stamped.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)
        with scratch.open("r+b") as file:
            file.write(_SEAL + hashlib.file_digest(file, "sha256").digest())


def read_dataset(path: Path, kind: str) -> xr.Dataset:
    content = path.read_bytes()
    body, seal = memoryview(content)[:-_SEAL_LENGTH], content[-_SEAL_LENGTH:]
    if seal.startswith(_SEAL) and seal != _SEAL + hashlib.sha256(body).digest():
        raise StoredFileError(f"{path} is damaged: its checksum does not match. It was left as it is.")
    try:
        data = xr.load_dataset(io.BytesIO(content), engine="h5netcdf")
    except Exception as error:  # HDF5 fails in many ways on bytes that it does not expect
        raise StoredFileError(f"{path} is damaged, or no featrace {kind}. It was left as it is.") from error
    check_version(data.attrs.get("format_version"), path)
    complete = "options" in data.attrs and _REQUIRED[kind] <= set(map(str, data.data_vars))
    if data.attrs.get("format") != f"featrace {kind}" or not complete:
        raise StoredFileError(f"{path} is no featrace {kind}. For a tracker's run, give its folder.")
    del data.attrs["format"], data.attrs["format_version"]
    return data.drop_encoding()


def check_version(version: object, path: Path) -> None:
    if version is None:
        raise StoredFileError(f"{path} was not saved by featrace: it has no format version.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise StoredFileError(
            f"{path} has format version {version}, and this featrace reads up to {FORMAT_VERSION}. "
            "Open it with a newer featrace."
        )


STUDY_FILE = "study.nc"


@dataclass(frozen=True)
class Record:
    """One logged step. ``scores`` is (n, outputs), and ``n`` counts each feature's rows. For ``grades``,
    see :func:`featrace.costs.answers.graded`.
    """

    step: float
    scores: np.ndarray
    outcome: Outcome
    n: np.ndarray
    grades: np.ndarray | None

    @cached_property
    def reach(self) -> float:
        """How far the scores lie from one half: beyond 0.5 they are no probabilities."""
        return float(np.fmax.reduce(np.abs(self.scores - 0.5), axis=None, initial=0))


def open_folder(folder: Path, study: Study) -> tuple[Study, list[Record]]:
    """Start a run in ``folder``, or check that the one there is the same and return its steps.

    The study comes back with the revision of the methods that the run began with.
    """
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"path must be a folder for the tracker to fill, but {folder} is a file.")
    if not (folder / STUDY_FILE).exists() and not _step_files(folder):
        write_dataset(dataset.study_dataset(study), folder / STUDY_FILE, "study")
        return study, []
    stored, records = read_folder(folder)
    study = replace(study, options=replace(study.options, revision=stored.options.revision))
    differences = _differences(stored, dataset.study_of(dataset.study_dataset(study)))
    if differences:
        raise ValueError(
            f"{folder} holds a run with other {' and '.join(differences)}. Resume with the same ones, or "
            "choose another path. Nothing was changed."
        )
    return study, records


def read_folder(folder: Path) -> tuple[Study, list[Record]]:
    if not (folder / STUDY_FILE).is_file():
        raise StoredFileError(f"{folder} is no whole tracker folder: it has no {STUDY_FILE}.")
    study = dataset.study_of(read_dataset(folder / STUDY_FILE, "study"))
    return study, [_read_record(path, study) for path in _step_files(folder)]


def write_record(folder: Path, record: Record, *, keep_old: bool) -> None:
    path, outcome = folder / "steps" / f"{record.step!r}.npz", record.outcome
    if keep_old and path.exists():
        with replacing(folder / "replaced" / f"{path.stem}-{uuid.uuid4().hex[:8]}.npz") as scratch:
            shutil.copyfile(path, scratch)
    header = {
        "step": record.step,
        "reason": outcome.reason.tolist(),
        "n": record.n.tolist(),
        "strongest": outcome.strongest.tolist(),
    }
    grades: dict[str, Any] = {} if record.grades is None else {"grades": record.grades}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(
            file,
            header=json.dumps({"format_version": FORMAT_VERSION, **header}).encode(),
            scores=record.scores,
            cells=np.hstack([outcome.effect, outcome.statistic, outcome.pvalue]),
            **grades,
        )


def set_aside(folder: Path, step: float) -> None:
    (folder / "replaced").mkdir(exist_ok=True)
    (folder / "steps" / f"{step!r}.npz").rename(folder / "replaced" / f"{step!r}-{uuid.uuid4().hex[:8]}.npz")


def _step_files(folder: Path) -> list[Path]:
    return [path for path in (folder / "steps").glob("*.npz") if not path.name.startswith(".")]


def _read_record(path: Path, study: Study) -> Record:
    tests = len(study.options.tests)
    try:
        with np.load(path, allow_pickle=False) as stored:  # each part of the archive has a checksum
            header = json.loads(stored["header"].item())
            check_version(header["format_version"], path)
            scores, cells, grades = stored["scores"], stored["cells"], stored.get("grades")
        if len(scores) != study.n or cells.shape != (len(study.features), 3 + 2 * tests):
            raise ValueError("it belongs to another run")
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
    return Record(header["step"], scores, outcome, np.array(header["n"]), grades)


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
