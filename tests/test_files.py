import errno
import os
import stat
from itertools import count
from pathlib import Path

import pytest

from featrace.base.files import replacing, replacing_together, settle


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_folder_that_cannot_be_flushed_is_still_written_to(tmp_path, monkeypatch):
    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", files_only)
    with replacing(tmp_path / "result") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "result").read_text() == "new"


OLD, NEW = {"a": "old", "in/b": "old", "gone": "old"}, {"a": "new", "in/b": "new", "added": "new"}
NAMES = [*OLD | NEW, "never"]


def shown(folder):
    return {name: (folder / name).read_text() for name in NAMES if (folder / name).exists()}


def write(folder, contents):
    (folder / "in").mkdir(parents=True, exist_ok=True)
    for name, text in contents.items():
        (folder / name).write_text(text)


def replace_until(folder, renames, stop):
    """Replace the old files by the new ones, and call ``stop`` after so many renames."""
    rename, done = Path.replace, count(1)

    def counting(source, target):
        rename(source, target)
        if next(done) == renames:
            stop()

    with pytest.MonkeyPatch.context() as patch, replacing_together(folder, NAMES, "test") as scratch:
        write(scratch, NEW)
        patch.setattr(Path, "replace", counting)


def assert_plain(folder, contents):
    assert shown(folder) == contents
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*")} == {*contents, "in"}
    assert not any(path.is_symlink() for path in folder.rglob("*"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_after_any_rename_leaves_all_the_old_files_or_all_the_new(tmp_path):
    seen = []
    for renames in range(1, 9):
        write(folder := tmp_path / str(renames), OLD)
        if not (child := os.fork()):
            try:
                replace_until(folder, renames, lambda: os._exit(9))
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        seen.append(shown(folder))
        settle(folder, "test")
        assert_plain(folder, seen[-1])
    assert seen == [OLD] * 4 + [NEW] * 4


@pytest.mark.parametrize(("links", "renames", "left"), [(True, 3, OLD), (True, 6, NEW), (False, 1, NEW)])
def test_ctrl_c_leaves_one_whole_set_even_without_links(tmp_path, monkeypatch, links, renames, left):
    def interrupt():
        raise KeyboardInterrupt

    def unsupported(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not links:
        monkeypatch.setattr(Path, "symlink_to", unsupported)
    write(tmp_path, OLD)
    with pytest.raises(KeyboardInterrupt):
        replace_until(tmp_path, renames, interrupt)
    assert_plain(tmp_path, left)


def test_a_writer_at_work_is_not_cleared_away(tmp_path):
    with replacing_together(tmp_path, ["a"], "test") as scratch:
        (scratch / "a").write_text("new")
        with pytest.raises(FileExistsError, match="Another featrace is writing"):
            settle(tmp_path, "test")
    assert shown(tmp_path) == {"a": "new"}
