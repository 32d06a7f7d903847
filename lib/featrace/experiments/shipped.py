"""Making everything that the book ships again from raw data."""

from collections.abc import Callable
from functools import partial

from featrace.experiments.calibration.runs import CALIBRATION
from featrace.experiments.formula.files import refit_predictor, remake_table
from featrace.extras import require
from featrace.paths import IN_CHECKOUT, shipped_folder
from featrace.recording import reproduce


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
