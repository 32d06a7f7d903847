"""The networks of the chapter on sentence pairs, as a recorded run. The code is ``experiment`` in its
notebook.
"""

from pathlib import Path

import numpy as np
import xarray as xr

from featrace_book.recording import Recipe, obtain, packed
from featrace_book.shown_code import Function
from featrace_book.snli import data


def snli_run(
    *,
    pairs: int,
    batches: int,
    seeds: int,
    least_lift: float,
    cue: str,
    control: str,
    experiment: Function | None = None,
    reuse: bool = True,
) -> xr.Dataset:
    """``dev`` and ``test`` are packed tables of hypotheses with their labels, and ``guess`` is the class that
    each test hypothesis alone suggests. The rest are logits: ``on_dev``, on the ``edited`` test pairs, and on
    the test pairs ``during`` the first plain run and at the end of every run, ``final``.
    """
    if min(batches, seeds) < 1 or pairs < 1000:
        raise ValueError(
            f"batches and seeds must be 1 or more, and pairs 1,000: not {batches}, {seeds} and {pairs}."
        )
    parameters = {"pairs": pairs, "batches": batches, "seeds": seeds, "least_lift": least_lift}
    return obtain(NETWORKS.using(experiment), parameters | {"cue": cue, "control": control}, reuse=reuse)


def _train(workspace: Path, experiment: Function, pairs: int, **options: float | str) -> xr.Dataset:
    parts = data.load()
    train = parts["train"].sample(min(pairs, len(parts["train"])), random_state=0)
    on_dev, edited, during, final, guesses = experiment(train, parts["dev"], parts["test"], **options)
    logits = {
        "on_dev": (("dev row", "class"), on_dev),
        "edited": (("word", "edited row", "class"), edited),
        "during": (("batch", "test row", "class"), list(during.values())),
        "final": (("arm", "seed", "test row", "class"), list(final.values())),
    }
    texts = packed({part: parts[part][["hypothesis", "label"]] for part in ("dev", "test")})
    guess = "test row", np.array([data.CLASSES.index(guess) for guess in guesses], np.int8)
    entry = texts.assign(logits | {"guess": guess}).assign_coords(batch=list(during), arm=list(final))
    return entry.assign_attrs(
        data=f"SNLI: {len(train):,} training pairs, and all of its development and test pairs"
    )


NETWORKS = Recipe("snli", 2, _train, data.fingerprint, ("snli", "experiment"))
