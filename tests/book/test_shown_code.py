"""A notebook's own function finds the book's recorded run, until its reader changes what it does."""

import json
import runpy

import pytest
import xarray as xr

from featrace_book import shown_code
from featrace_book.recording import Recipe, describe, obtain, obtain_analysis

CELL = """POWER = 2


def raised(side):
    return side.real**POWER


def area(side):
    return raised(side)  # of a square
"""
AREA = Recipe(
    "area", 1, lambda _, area, side: xr.Dataset({"area": area(side)}), lambda: "", ("shapes", "area")
)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """The function ``area`` of a reader who runs this source."""
    (tmp_path / "notebooks").mkdir()
    cells = [{"source": CELL, "metadata": {"tags": ["recipe"]}}, {"source": "1 / 0", "metadata": {}}]
    (tmp_path / "notebooks" / "shapes.ipynb").write_text(json.dumps({"cells": cells}))
    monkeypatch.setattr(shown_code, "PROJECT_ROOT", tmp_path)

    def run(source):
        (tmp_path / "reader.py").write_text(source)
        return runpy.run_path(tmp_path / "reader.py")["area"]

    return run


def test_comments_and_other_variables_are_no_change(reader):
    assert obtain(AREA, {"side": 3})["area"] == 9
    own = reader(CELL.replace("  # of a square", "") + "real, side = 5, 6\n")
    assert obtain(AREA.using(own), {"side": 3}).attrs["origin"] == "cached"


@pytest.mark.parametrize(
    "change", [("POWER = 2", "POWER = 3"), ("**POWER", "**3"), ("return raised", "return 3 * raised")]
)
def test_a_change_is_computed_and_kept_apart_with_its_analyses(reader, change):
    def analysed(run):
        double = Recipe("double", 1, print, lambda: "")
        return obtain_analysis(double, {}, [run.assign_attrs(origin="cached")], lambda: 2 * run)["area"]

    assert analysed(obtain(AREA, {"side": 3})) == 18
    run = obtain(AREA.using(reader(CELL.replace(*change))), {"side": 3})
    assert (run["area"], analysed(run)) == (27, 54)
    assert "with your changes" in describe(run)
    assert obtain(AREA, {"side": 3})["area"] == 9
