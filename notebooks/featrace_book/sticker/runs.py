"""All that the chapter on stickers needs of the images, as a recorded run. The code is ``measure`` in its
notebook.
"""

from pathlib import Path

import numpy as np
import xarray as xr
from sklearn.metrics import roc_auc_score

from featrace_book.recording import Recipe, obtain
from featrace_book.shown_code import Function
from featrace_book.sticker import data

SHOWN = 4  # pictures at each end of the phrase's score, and edited melanomas


def sticker_run(
    *, backbone: str, size: int, phrase: str, seed: int, measure: Function | None = None, reuse: bool = True
) -> xr.Dataset:
    """Each image has its ``embeddings`` and ``phrase_score``, and the flags ``melanoma`` and ``training``.

    ``edited`` are the embeddings of the held-out melanomas after each ``edit``, and ``edited_pictures`` show
    the first few of them. ``extreme_pictures`` are the images of the ``extreme`` rows, which have the highest
    and lowest scores. ``attrs["phrase_auc"]`` compares that score with the annotations, if there are any.
    """
    parameters = {"backbone": backbone, "size": size, "phrase": phrase, "seed": seed}
    return obtain(EMBEDDINGS.using(measure), parameters, reuse=reuse)


def _measure(workspace: Path, measure: Function, size: int, phrase: str, **options: object) -> xr.Dataset:
    table = data.public_images()
    images, diagnosis = data.squares(table["image"], size), np.where(table["melanoma"], "melanoma", "nevus")
    training, embeddings, score, pictures, edited = measure(images, diagnosis, phrase=phrase, **options)
    extreme = np.argsort(score)[np.r_[:SHOWN, -SHOWN:0]]
    known, pixels = table["patches"].notna().to_numpy(), ("height", "width", "colour")
    annotated = table["patches"][known].astype(bool)
    entry = xr.Dataset(
        {
            "embeddings": (("image", "dimension"), _rounded(embeddings)),
            "melanoma": ("image", table["melanoma"].to_numpy(bool)),
            "training": ("image", training),
            "phrase_score": ("image", np.asarray(score, np.float32)),
            "edited": (("edit", "held-out melanoma", "dimension"), _rounded(np.stack([*edited.values()]))),
            "edited_pictures": (("edit", "lesion", *pixels), [each[:SHOWN] for each in pictures.values()]),
            "extreme_pictures": (("extreme", *pixels), images[extreme]),
        },
        {"edit": list(edited), "extreme": extreme},
    )
    return entry.assign_attrs(
        data=f"{len(table):,} images of the ISIC Archive, under CC0",
        phrase_auc=roc_auc_score(annotated, score[known]) if annotated.nunique() == 2 else np.nan,
    )


def _rounded(embeddings: np.ndarray) -> np.ndarray:
    """To half precision, which takes half the room once it is compressed."""
    return embeddings.astype(np.float16).astype(np.float32)


EMBEDDINGS = Recipe("sticker-embeddings", 1, _measure, data.fingerprint, ("sticker", "measure"))
