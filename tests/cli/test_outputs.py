"""A command replaces only what it wrote itself. Anything else is refused by name, before the work starts."""

from pathlib import Path

import pytest
from studies import small_study

import featrace as ft
from featrace.cli import main
from featrace.cli.outputs import Outputs

FEATURES, PREDICTIONS, LABELS = small_study()
ANALYZE, DISCOVER = (
    f"{name} absent.csv --label label --predictions logit --out out" for name in ("analyze", "discover")
)
COMPARE = "compare absent absent --out out/table.csv"
PAGE = '<!doctype html>\n<html lang="en">\n<head>\n<title>'
# How the files of the releases that kept no list of them begin.
UNLISTED = {
    ANALYZE: {
        "usage.csv": "step,feature,verdict,reason,n,effect,effect_low,effect_high,p_chsic,p_rcot\n",
        "usage.nc": "\x89HDF\r\n",
        "report.html": f"{PAGE}Feature usage: t.csv",
        "costs.csv": "step,feature,score,score_without,cost,cost_low,cost_high,effective_rows,worst_group,"
        "worst_group_score,worst_group_low,worst_group_high,reason\n",
    },
    DISCOVER: {
        "findings.csv": "feature,lift,toward,effect,cost,cost_low,cost_high,similar,verdict,lift_low,"
        "lift_high,share,pvalue,reason\nruler,0.17\n",
        "features.csv": "line,ruler\n2,1\n",
        "report.html": f"{PAGE}Findings: t.csv",
    },
    COMPARE: {
        "table.csv": "feature,effect_a,effect_b,difference,low,high,differs,pvalue,score_a,score_b,cost_a,"
        "cost_b,cost_difference,cost_low,cost_high,cost_differs,cost_pvalue,cost_reason\n"
    },
}


@pytest.fixture
def outcome(tmp_path, monkeypatch, capsys):
    """The name of the file that is refused, or None if the command goes on to its input, which is absent."""
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()

    def run(command):
        before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
        assert main(command.split()) == 1
        assert all(path.read_bytes() == content for path, content in before.items())
        message = capsys.readouterr().err
        return None if "absent" in message else Path(message.split()[1]).name

    return run


def fill(folder, files):
    for name, text in files.items():
        Path(folder, name).write_bytes(text.encode("latin-1"))


def write_as(command):
    files = dict.fromkeys(UNLISTED[command], "its own")
    with Outputs(command.split()[0], Path("out"), list(files), command == COMPARE).writing() as scratch:
        fill(scratch, files)


EVERY_FILE = [(command, name) for command, files in UNLISTED.items() for name in files]


@pytest.mark.parametrize("earlier", [write_as, lambda command: fill("out", UNLISTED[command])])
@pytest.mark.parametrize(("command", "name"), EVERY_FILE)
def test_a_command_knows_its_own_files_from_a_users(outcome, command, name, earlier):
    fill("out", {name: "line,mine\n"})
    assert outcome(command) == name
    Path("out", name).unlink()
    earlier(command)
    assert outcome(command) is None
    fill("out", {name: "line,mine\n"})
    assert outcome(command) == name


@pytest.mark.parametrize("earlier", [write_as, lambda command: fill("out", UNLISTED[command])])
@pytest.mark.parametrize(("first", "second"), [(ANALYZE, DISCOVER), (DISCOVER, ANALYZE)])
def test_another_commands_report_stays(outcome, first, second, earlier):
    earlier(first)
    assert outcome(second) == "report.html"


def test_analyze_keeps_what_the_library_has_stored(outcome):
    tracker = ft.Tracker(FEATURES, LABELS, "out", tests=["rcot"])
    tracker.log(0, PREDICTIONS[0])
    assert outcome(ANALYZE) == "study.nc"
    with pytest.raises(FileExistsError, match=r"study\.nc is in the way"):
        tracker.usage().save("out/study.nc")
    Path("out/study.nc").unlink()
    for _ in range(2):  # a result may replace a result
        tracker.usage().save("out/usage.nc")
    assert outcome(ANALYZE) == "usage.nc"


def test_a_save_keeps_a_users_file(tmp_path):
    (path := tmp_path / "table.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"table\.csv is in the way"):
        ft.feature_usage(FEATURES, PREDICTIONS[0], LABELS, tests=["rcot"]).save(path)
    assert path.read_text() == "mine"
