"""Time reliance at scale, and what the penalty adds to a training step. It needs no peer."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import duration, in_new_process, publish, table

import featrace as ft

ROWS, FEATURES, STEPS = 100_000, 20, 100
CASES: dict[str, dict[str, Any]] = {
    "Accuracy": {},
    "Accuracy, with 10,000 `groups`": {"groups": np.arange(ROWS) // 10},
    "Log loss": {"metric": "log_loss"},
    "ROC AUC": {"metric": "roc_auc"},
    "Accuracy, `given` one of the numbers": {"given": 0},
}


def price(case: str) -> Callable[[], object]:
    rng, labels = np.random.default_rng(0), np.arange(ROWS) % 2
    features = rng.standard_normal((ROWS, FEATURES)) + labels[:, None] / 2
    logits = rng.standard_normal((STEPS, ROWS)) + features[:, 1] + labels - 0.75
    return lambda: ft.reliance(features, logits, labels, **CASES[case])


def pricing() -> str:
    rows = [[case, *in_new_process(price, case)] for case in CASES]
    title = f"`reliance` on {ROWS:,} rows, {FEATURES} features and {STEPS} steps"
    return table(title, ["Metric", "Time", "Peak memory"], rows)


def steering(size: int, classes: int) -> list[str]:
    """The penalty is timed alone, since it is smaller than the difference between two steps."""
    import timm
    import torch

    rng, rows = np.random.default_rng(0), torch.arange(32)
    labels = torch.arange(50_000) % classes
    penalty = ft.DependencePenalty(rng.standard_normal((50_000, 8)), labels, toward=[0, 1, 2, 3])
    model = timm.create_model("resnet18", num_classes=classes).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    images = torch.randn(32, 3, size, size).contiguous(memory_format=torch.channels_last)
    logits = torch.randn(32, classes, requires_grad=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels[rows]).backward()
        optimizer.step()

    def seconds(work: Callable[[], None]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    # They take turns, so that the penalty finds the caches as cold as it would in training.
    pairs = [(seconds(step), seconds(lambda: penalty(logits, rows).backward())) for _ in range(9)]
    plain, added = map(statistics.median, zip(*pairs[2:], strict=True))
    return [str(size), f"{classes:,}", duration(plain), duration(added), f"{added / plain:.1%}"]


def main() -> None:
    parts = [pricing()]
    rows = [steering(*case) for case in [(32, 2), (32, 10), (224, 2), (224, 1000)]]
    title = "The penalty, forward and backward, on eight features and a batch of 32"
    parts.append(table(title, ["Pixels", "Classes", "A ResNet-18 step", "The penalty", "Added"], rows))
    publish("costs", *parts)


if __name__ == "__main__":
    main()
