"""A command's files. It replaces only those that it wrote itself, and all of them at once.

A hidden list beside them has each one's checksum, so a file that someone has edited since is safe too.
"""

import csv
import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from featrace.base.files import local_path, replacing_together, settle

# The first releases kept no list. Their files are known by how they begin.
_PAGE = rb"<!doctype html>[\s\S]*<title>"
_BEGINNINGS = {
    ("analyze", "report.html"): _PAGE + rb"Feature usage: ",
    ("analyze", "usage.nc"): rb"\x89HDF",
    ("analyze", "usage.csv"): rb"step,feature,verdict,reason,n,effect,effect_low,effect_high(,[pq]_\w+)+\s",
    ("analyze", "costs.csv"): rb"step,feature,score,score_without,cost,[\w,]+,worst_group_high,reason\s",
    ("discover", "report.html"): _PAGE + rb"Findings: ",
    ("discover", "findings.csv"): rb"feature,lift,toward,effect,cost,[\w,]+,pvalue,reason\s",
    ("compare", None): rb"feature,effect_a,effect_b,difference,[\w,]+,cost_reason\s",
}


@dataclass(frozen=True)
class Outputs:
    """The files of these ``names`` in ``folder``. Where the user names the file, it is the only one."""

    command: str
    folder: Path
    names: Sequence[str]
    named_by_user: bool = False

    def check(self, inputs: Iterable[Path] = ()) -> None:
        """Refuse whatever is in the way, so that no work is wasted."""
        folder = local_path(self.folder).absolute()
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise NotADirectoryError(f"--out needs a folder, but {nearest} is a file.")
        settle(self.folder, self._writer)
        read = {path.resolve() for path in inputs}
        for path in (self.folder / name for name in self.names):
            if path.resolve() in read:
                raise FileExistsError(f"--out would overwrite the input {path}. Choose another.")
        if foreign := self._foreign():
            raise FileExistsError(
                f"{self.folder / foreign[0]} is in the way: featrace {self.command} did not write it, or it "
                "has changed since. Move it, or choose another --out."
            )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield the folder to write them to."""
        self.check()  # again, since the work may have taken hours
        with replacing_together(self.folder, [*self.names, self._list.name], self._writer) as scratch:
            yield scratch
            checksums = {path.name: _checksum(path) for path in scratch.iterdir()}
            (scratch / self._list.name).write_text(json.dumps(checksums, indent=1), encoding="utf-8")
        for leftover in self.folder.glob(".????????.partial/"):  # of a killed run of the first releases
            if all(any(name in path.name for name in self.names) for path in leftover.iterdir()):
                shutil.rmtree(leftover)

    @property
    def _writer(self) -> str:
        return f"{self.command}-{self.names[0]}" if self.named_by_user else self.command

    @property
    def _list(self) -> Path:
        return self.folder / f".featrace-{self._writer}.json"

    def _foreign(self) -> list[str]:
        present = [name for name in self.names if (self.folder / name).exists()]
        if folders := [name for name in present if not (self.folder / name).is_file()]:
            return folders
        if self._list.is_file():
            checksums = json.loads(self._list.read_text(encoding="utf-8"))
            return [name for name in present if checksums.get(name) != _checksum(self.folder / name)]
        if unknown := [name for name in present if not self._is_of_first_releases(name)]:
            return unknown
        # A table or a result that lies there without the report was saved from Python.
        return [] if self.named_by_user or "report.html" in present else present

    def _is_of_first_releases(self, name: str) -> bool:
        if (self.command, name) == ("discover", "features.csv"):  # it has a column for each finding
            findings = [row[0] for row in _rows(self.folder / "findings.csv")]
            return bool(findings) and next(_rows(self.folder / name), [])[1:] == findings[1:]
        beginning = _BEGINNINGS.get((self.command, None if self.named_by_user else name))
        with (self.folder / name).open("rb") as file:
            return beginning is not None and re.match(beginning, file.read(1000)) is not None


def _rows(path: Path) -> Iterator[list[str]]:
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return filter(None, csv.reader(text.splitlines(keepends=True)))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
