"""How well concepts finds the marks that are annotated in the ISIC images. It needs FEATRACE_DATA."""

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

import featrace as ft
from featrace.base.files import data_folder

PHRASES = {
    "patches": "a coloured sticker",
    "ruler": "a ruler",
    "gel_border": "the edge of a drop of gel",
    "hair": "hair",
    "gel_bubble": "air bubbles",
    "dark_corner": "dark corners",
    "ink": "ink marks",
}
DRAWS, EXAMPLES, SIDE = 100, 5, 160


def by_examples(images: np.ndarray, marked: np.ndarray) -> list[float]:
    """The AUC of each random draw of examples, on the images that were not drawn."""
    rng = np.random.default_rng(0)
    draws = {str(draw): rng.choice(np.flatnonzero(marked), EXAMPLES, replace=False) for draw in range(DRAWS)}
    scores = ft.features.concepts(images, {draw: images[rows] for draw, rows in draws.items()})
    return [roc_auc_score(np.delete(marked, rows), scores[draw].drop(rows)) for draw, rows in draws.items()]


def main() -> None:
    folder = data_folder() / "isic"
    table = pd.read_csv(folder / "metadata.csv").dropna(subset="patches")
    files = [folder / "images" / f"{name}.jpg" for name in table["isic_id"]]
    images = np.stack([Image.open(file).convert("RGB").resize((SIDE, SIDE)) for file in files])
    by_phrase = ft.features.concepts(images, PHRASES)
    print(f"{len(images):,} images, with the subject {by_phrase.attrs['subject']!r}.\n")
    print("| Phrase | Images with the mark | By the phrase | By five examples | Worst draw |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for mark, phrase in PHRASES.items():
        marked = table[mark].to_numpy() > 0
        aucs = by_examples(images, marked)
        figures = (
            f"{auc:.2f}" for auc in (roc_auc_score(marked, by_phrase[mark]), np.median(aucs), min(aucs))
        )
        print(f"| {phrase} | {marked.sum():,} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
