"""Making everything that the book ships again from raw data."""

import pkgutil
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import featrace_book
from featrace.base.extras import require
from featrace.base.files import IN_CHECKOUT
from featrace_book.formula.selection import refit_predictor, remake_table
from featrace_book.paths import shipped_folder
from featrace_book.recording import Recipe, read_entry, remake
from featrace_book.trust.runs import CALIBRATION


def reproduce_shipped(prefix: str = "") -> None:
    """Replace each result whose name begins with ``prefix``. Each comes after those that it reads."""
    if not IN_CHECKOUT:
        raise ValueError(
            "Reproducing replaces featrace's own files, so it needs a clone: run `make reproduce` there. "
            "To compute a chapter again for yourself, use `featrace run mnist -p reuse false`."
        )
    paths = sorted(shipped_folder().glob("*.nc"), key=lambda path: (not path.name.startswith("mnist"), path))
    jobs: dict[str, Callable[[], None]] = {
        "formula-meta-dataset": remake_table,
        **{path.stem: partial(reproduce, path) for path in paths},
        "formula-predictor": refit_predictor,
    }
    names = [name for name in jobs if name.startswith(prefix)]
    if not names:
        raise ValueError(
            f"No shipped result begins with {prefix!r}. Try mnist, isic, formula or calibration."
        )
    if any(name.startswith(CALIBRATION.name) for name in names):  # rather now than after hours of training
        require("bench", "Reproducing the calibration runs")
    for number, name in enumerate(names, 1):
        print(f"{number} of {len(names)}: {name}", flush=True)
        jobs[name]()


def reproduce(path: Path) -> None:
    """Make the entry at ``path`` again, with the recipe whose name it holds."""
    name, known = read_entry(path).attrs["recipe"], recipes()
    if name not in known:
        raise ValueError(f"{path} was made by the recipe {name}, which this featrace lacks.")
    remake(known[name], path)


def recipes() -> dict[str, Recipe]:
    """Every recipe of the book by its name, in whatever module it stands."""
    found = pkgutil.walk_packages(featrace_book.__path__, "featrace_book.")
    values = (value for module in found for value in vars(import_module(module.name)).values())
    return {value.name: value for value in values if isinstance(value, Recipe)}
