"""Filling a folder again without harm to the user's files: the folder lists those that featrace made."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

LIST_NAME = ".made-by-featrace"


def files_in(folder: Path) -> dict[str, Path]:
    """Every file and link below ``folder``, by its relative name."""
    paths = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def own_files(folder: Path) -> set[str]:
    """The names that featrace made in ``folder``. A folder that is in use for something else is refused."""
    if (folder / LIST_NAME).is_file():
        return set((folder / LIST_NAME).read_text(encoding="utf-8").splitlines())
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise _in_the_way(folder)
    return set()


def refill(folder: Path, files: Mapping[str, Path], *, later: Iterable[str] = ()) -> None:
    """Replace featrace's files in ``folder`` by copies of ``files``. The caller may then write ``later``."""
    names, earlier, present = {*files, *later}, own_files(folder), files_in(folder)
    if taken := names & (present.keys() - earlier):
        raise _in_the_way(folder / min(taken))
    for name in earlier & present.keys():
        present[name].unlink()
    folder.mkdir(parents=True, exist_ok=True)
    # The list comes first, so that an interruption leaves no file of ours off it.
    (folder / LIST_NAME).write_text("".join(f"{name}\n" for name in sorted(names)), encoding="utf-8")
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)  # without its mode, as an install may be read-only


def _in_the_way(path: Path) -> FileExistsError:
    return FileExistsError(f"{path} is in the way, and featrace did not make it. Move it, or change --out.")
