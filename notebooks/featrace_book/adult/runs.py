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
    arm. ``edited`` are the plain trees' for the husbands after each edit.
    """
    if rounds < 1:
        raise ValueError(f"rounds must be 1 or more, not {rounds}.")
    return obtain(TREES.using(experiment), {"rounds": rounds, "seed": seed}, reuse=reuse)


def _train(workspace: Path, experiment: Function, rounds: int, seed: int) -> xr.Dataset:
    train, test = data.load().values()
    during, final, edited = experiment(train, test, rounds, seed)
    logits = {
        "during": (("round", "row"), np.array([*during.values()], np.float32)),
        "final": (("arm", "row"), np.array([*final.values()], np.float32)),
        "edited": (("edit", "husband"), np.array([*edited.values()], np.float32)),
    }
    entry = packed({"test": test.drop(columns=["fnlwgt", "education"])}).assign(logits)
    return entry.assign_coords(round=list(during), arm=list(final), edit=list(edited)).assign_attrs(
        data=f"Adult, with {len(train):,} people to train on and {len(test):,} to test on"
    )


TREES = Recipe("adult", 2, _train, data.fingerprint, ("adult", "experiment"))
