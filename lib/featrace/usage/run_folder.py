"""A tracker's folder: ``study.nc``, and in ``steps/`` one file per step, each written whole or not at all."""

import json
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featrace.files import replacing
from featrace.independence.columns import Column
from featrace.independence.grid import Outcome
from featrace.names import listed
from featrace.usage import layout
from featrace.usage.storage import FORMAT_VERSION, StoredFileError, check_version, read_dataset, write_dataset
from featrace.usage.study import Study

STUDY_FILE = "study.nc"


@dataclass(frozen=True)
class Record:
    """One logged step. ``scores`` is (n, outputs), and ``n`` counts each feature's rows."""

    step: float
    scores: np.ndarray
    outcome: Outcome
    n: np.ndarray


def open_folder(folder: Path, study: Study) -> list[Record]:
    """Start a run in ``folder``, or check that the one there is the same and return its steps."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"path must be a folder for the tracker to fill, but {folder} is a file.")
    if not (folder / STUDY_FILE).exists() and not _step_files(folder):
        write_dataset(layout.study_dataset(study), folder / STUDY_FILE, "study")
        return []
    stored, records = read_folder(folder)
    differences = _differences(stored, layout.study_of(layout.study_dataset(study)))
    if differences:
        raise ValueError(
            f"{folder} holds a run with other {' and '.join(differences)}. Resume with the same ones, or "
            "choose another path. Nothing was changed."
        )
    return records


def read_folder(folder: Path) -> tuple[Study, list[Record]]:
    if not (folder / STUDY_FILE).is_file():
        raise StoredFileError(f"{folder} is no whole tracker folder: it has no {STUDY_FILE}.")
    study = layout.study_of(read_dataset(folder / STUDY_FILE, "study"))
    return study, [_read_record(path, study) for path in _step_files(folder)]


def write_record(folder: Path, record: Record, *, keep_old: bool) -> None:
    path, outcome = folder / "steps" / f"{record.step!r}.npz", record.outcome
    if keep_old and path.exists():
        with replacing(folder / "replaced" / f"{path.stem}-{uuid.uuid4().hex[:8]}.npz") as scratch:
            shutil.copyfile(path, scratch)
    header = {"step": record.step, "reason": outcome.reason.tolist(), "n": record.n.tolist()}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(
            file,
            header=json.dumps({"format_version": FORMAT_VERSION, **header}).encode(),
            scores=record.scores,
            cells=np.hstack([outcome.effect, outcome.statistic, outcome.pvalue]),
        )


def _step_files(folder: Path) -> list[Path]:
    return [path for path in (folder / "steps").glob("*.npz") if not path.name.startswith(".")]


def _read_record(path: Path, study: Study) -> Record:
    tests = len(study.options.tests)
    try:
        with np.load(path, allow_pickle=False) as stored:  # each part of the archive has a checksum
            header = json.loads(stored["header"].item())
            check_version(header["format_version"], path)
            scores, cells = stored["scores"], stored["cells"]
        if len(scores) != study.n or cells.shape != (len(study.features), 3 + 2 * tests):
            raise ValueError("it belongs to another run")
    except StoredFileError:
        raise
    except Exception as error:  # zipfile and NumPy share no base class for damage
        raise StoredFileError(
            f"{path} is damaged ({error}). It was left as it is; move it away to open the other steps."
        ) from error
    effect, statistic, pvalue = np.hsplit(cells, [3, 3 + tests])
    outcome = Outcome(statistic, pvalue, effect, np.array(header["reason"], dtype=object))
    return Record(header["step"], scores, outcome, np.array(header["n"]))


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
