"""The boosted trees of the chapter on the census, as a recorded run. The code is ``experiment`` in its
notebook.
"""

from pathlib import Path

import numpy as np
import xarray as xr

from featrace_book.adult import data
from featrace_book.recording import Recipe, obtain, packed
from featrace_book.shown_code import Function


def adult_run(
    *, rounds: int, seed: int, experiment: Function | None = None, reuse: bool = True
) -> xr.Dataset:
    """``test`` is the packed test table. Its logits are ``during`` plain training, and ``final`` for each
    arm.
    """
    if rounds < 1:
        raise ValueError(f"rounds must be 1 or more, not {rounds}.")
    return obtain(TREES.using(experiment), {"rounds": rounds, "seed": seed}, reuse=reuse)


def _train(workspace: Path, experiment: Function, rounds: int, seed: int) -> xr.Dataset:
    parts = data.load()
    staged = experiment(parts["train"], parts["test"], rounds, seed)
    logits = {
        "during": (("round", "row"), np.array(list(staged["plain"].values()), np.float32)),
        "final": (("arm", "row"), np.array([each[rounds] for each in staged.values()], np.float32)),
    }
    entry = packed({"test": parts["test"].drop(columns=["fnlwgt", "education"])}).assign(logits)
    counts = f"{len(parts['train']):,} people to train on and {len(parts['test']):,} to test on"
    return entry.assign_coords(round=list(staged["plain"]), arm=list(staged)).assign_attrs(
        data=f"Adult, with {counts}"
    )


TREES = Recipe("adult", 1, _train, data.fingerprint, ("adult", "experiment"))
