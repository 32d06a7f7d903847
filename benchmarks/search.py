"""Time discover on many texts and many images. It needs no peer."""

from collections.abc import Callable

import numpy as np
from measuring import in_new_process, publish, table

import featrace as ft

ROWS, WORDS, LENGTH, SIDE = 10_000, 20_000, 40, 160


def search(kind: str) -> Callable[[], None]:
    """One cue moves the predictions, and a search that misses it fails."""
    rng, labels = np.random.default_rng(0), np.arange(ROWS) % 2
    cue = rng.random(ROWS) < 0.1 + 0.3 * labels
    logits = rng.standard_normal(ROWS) + 2 * cue + labels - 1
    if kind == "texts":
        words = rng.integers(WORDS, size=(ROWS, LENGTH))  # each is frequent enough to be a candidate
        texts = [
            " ".join(f"w{word}" for word in row) + " cue" * bool(on)
            for row, on in zip(words, cue, strict=True)
        ]
        return lambda: _finds(cue, ft.discover(texts, logits, labels))
    images = rng.integers(200, size=(ROWS, SIDE, SIDE, 3), dtype=np.uint8)
    images[cue, :16, :16] = 255
    return lambda: _finds(cue, ft.discover(images, logits, labels))


def _finds(cue: np.ndarray, found: ft.Discovery) -> None:
    if abs(np.corrcoef(cue, found.features.iloc[:, 0])[0, 1]) < 0.9:
        raise RuntimeError(f"The search missed the planted cue: {found}")


if __name__ == "__main__":
    cases = {
        "texts": f"{ROWS:,} texts of {LENGTH} words, out of {WORDS:,}",
        "images": f"{ROWS:,} images of {SIDE} pixels, in memory",
    }
    rows = [[title, *in_new_process(search, kind)] for kind, title in cases.items()]
    publish(
        "search",
        table("`discover` on random inputs with one planted cue", ["Inputs", "Time", "Peak memory"], rows),
    )
