"""Images a second in the melanoma chapter's training loop, beside a bare timm loop. Run nothing else
meanwhile.
"""

import time
from collections.abc import Callable

import numpy as np
import timm
import torch
from measuring import publish, table

from featrace_book.isic.plan import Plan
from featrace_book.shown_code import book_function

BATCHES, BATCH_SIZE, SIZE = 12, 64, 64
IMAGES = np.random.default_rng(0).integers(256, size=(640, SIZE, SIZE, 3), dtype=np.uint8)
LABELS = np.arange(len(IMAGES)) % 2


def bare(architecture: str, batches: int) -> None:
    """As in a tutorial: float32, torch's defaults, and no augmentation."""
    model = timm.create_model(architecture, num_classes=2)
    optimizer = torch.optim.AdamW(model.parameters())
    inputs, labels = torch.tensor(IMAGES).permute(0, 3, 1, 2).contiguous() / 255, torch.tensor(LABELS)
    for rows in torch.randint(len(IMAGES), (batches, BATCH_SIZE)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
        optimizer.step()


def chapters(architecture: str, batches: int) -> None:
    plan, rows = (
        Plan(architecture, "none", batches, BATCH_SIZE, SIZE, schedule="final"),
        np.arange(len(IMAGES)),
    )
    book_function("isic", "train_classifier")(plan, IMAGES, LABELS, rows, IMAGES[:2])


def images_a_second(loop: Callable[[str, int], None], architecture: str) -> float:
    """From the difference between a long and a short run, which leaves out building the network."""
    seconds = []
    for batches in (2, 2, 2 + BATCHES):
        started = time.perf_counter()
        loop(architecture, batches)
        seconds.append(time.perf_counter() - started)
    return BATCHES * BATCH_SIZE / (seconds[2] - seconds[1])


if __name__ == "__main__":
    rows = [
        [name, *(f"{images_a_second(loop, name):.0f}" for loop in (chapters, bare))]
        for name in ("resnet18", "efficientnet_b0")
    ]
    title = f"Images a second in training, at {SIZE} pixels in batches of {BATCH_SIZE}"
    publish("training", table(title, ["Network", "The melanoma chapter's loop", "A bare timm loop"], rows))
