"""Time awkward shapes of ordinary input, each against its own yardstick, in processor time.

With arguments, it prints only the cases whose titles hold one of them, and writes nothing.
"""

import contextlib
import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
from measuring import duration, processor_seconds, publish, table

import featrace as ft
from featrace import cli
from featrace.costs import pricing

Work = Callable[[], object]
Pair = tuple[Work, Work]  # the work, and its yardstick
ROWS = 49_000


def many_classes() -> Pair:
    rng, labels = np.random.default_rng(0), np.arange(ROWS) % 1000
    flags = rng.random((ROWS, 16)) < np.geomspace(0.004, 0.4, 16)
    predicted = np.where(rng.random(ROWS) < 0.75 - 0.3 * flags[:, 3], labels, rng.integers(1000, size=ROWS))
    numbers = rng.standard_normal((ROWS, 16))
    logits = labels % 2 + numbers[:, 0] + rng.standard_normal(ROWS)
    return (
        partial(ft.feature_usage, flags, predicted, labels),
        partial(ft.feature_usage, numbers, logits, labels % 2),
    )


def cost_by_auc(classes: int) -> Work:
    rng, labels = np.random.default_rng(0), np.arange(5000) % classes
    logits = rng.standard_normal((5000, classes)) + 3 * np.eye(classes)[labels]
    return partial(ft.reliance, {"x": rng.standard_normal(5000)}, logits, labels, metric="roc_auc")


def penalty_step(classes: int) -> Work:
    import torch

    penalty = ft.DependencePenalty(
        {"x": np.random.default_rng(0).random(20_000)}, np.arange(20_000) % classes
    )
    logits = torch.randn(128, classes, requires_grad=True, generator=torch.Generator().manual_seed(0))
    return lambda: penalty(logits, torch.arange(128)).backward()


def making_a_penalty(features: int) -> Work:
    categories = np.char.add("v", np.random.default_rng(0).integers(100, size=(5000, features)).astype(str))
    return partial(ft.DependencePenalty, pd.DataFrame(categories), np.arange(5000) % 10)


def search_of_texts(columns: int) -> Work:
    rng = np.random.default_rng(0)
    words = rng.integers(300, size=(columns, 600, 10)).astype(str)
    texts = pd.DataFrame({f"t{at}": [" ".join(row) for row in each] for at, each in enumerate(words)})
    return partial(ft.discover, texts, rng.standard_normal(600), np.arange(600) % 2)


def weights(classes: int) -> Work:
    rng, labels = np.random.default_rng(0), np.arange(ROWS) % classes
    features = {"flag": rng.random(ROWS) < 0.2 + 0.2 * (labels % 2), "number": rng.normal(labels % 2)}
    return partial(ft.balancing_weights, features, labels)


def too_many_steps(folder: Path) -> Pair:
    row, step = np.divmod(np.arange(100 * 5001), 5001)
    columns = {"image": row, "epoch": step, "label": row % 2, "x": row, "logit": row * step % 7}
    pd.DataFrame(columns).to_csv(file := folder / "long.csv", index=False)
    options = f"--label label --predictions logit --id image --step epoch --out {folder / 'out'}".split()

    def refusal() -> None:
        with contextlib.redirect_stderr(io.StringIO()) as message:
            cli.main(["analyze", str(file), *options])
        if "5,001" not in message.getvalue():
            raise RuntimeError(f"The table was not refused for its steps: {message.getvalue()}")

    return refusal, partial(pd.read_csv, file)


def harms() -> Pair:
    """The yardstick is the same call with the harm's code taken out."""
    rng, labels = np.random.default_rng(0), np.arange(ROWS) % 2
    features = rng.standard_normal((ROWS, 20)) + labels[:, None] / 2
    work = partial(ft.reliance, features, rng.standard_normal((20, ROWS)) + features[:, 1] + labels, labels)

    def costs_alone() -> None:
        idle = SimpleNamespace(gaps=lambda *_: None, worst=lambda _: {})
        with mock.patch.object(pricing, "Subgroups", lambda *_: idle):
            work()

    return work, costs_alone


def edits() -> Pair:
    rng, labels = np.random.default_rng(0), np.arange(ROWS) % 10
    before, after, control = rng.standard_normal((3, ROWS, 10)) + 2 * np.eye(10)[labels]
    return (
        partial(ft.intervention, before, after, labels, control=control),
        partial(ft.reliance, {"x": rng.standard_normal(ROWS)}, [before, after, control], labels),
    )


def repairing() -> Pair:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rng, labels = np.random.default_rng(0), np.arange(10_000) % 2
    flag = rng.random(10_000) < 0.3 - 0.25 * labels
    causes = np.column_stack([labels, flag, rng.standard_normal((10_000, 60)) / np.arange(1, 61) ** 0.5])
    x = np.maximum(causes @ rng.standard_normal((62, 512)) + rng.standard_normal((10_000, 512)), 0)
    plain = make_pipeline(StandardScaler(), LogisticRegression(C=0.003, class_weight="balanced"))
    return partial(ft.repair, x, labels, {"flag": flag}), partial(plain.fit, x, labels)


def embedding() -> Pair:
    import timm
    import torch

    model, rng = timm.create_model("resnet18", num_classes=0).eval(), np.random.default_rng(0)

    def fresh() -> np.ndarray:
        return rng.integers(256, size=(128, 224, 224, 3), dtype=np.uint8)  # none of them is in the cache

    @torch.inference_mode()
    def bare() -> None:
        for batch in torch.from_numpy(fresh()).split(32):
            model((batch.permute(0, 3, 1, 2) / 255 - 0.45) / 0.22)

    return lambda: ft.features.embed(fresh(), model, size=224), bare


def cases(folder: Path) -> Iterator[tuple[str, str, Callable[[], Pair]]]:
    def sizes(work: Callable[[int], Work], large: int, small: int) -> Callable[[], Pair]:
        return lambda: (work(large), work(small))

    title = f"`feature_usage` on {ROWS:,} predicted classes of 1,000, with 16 flags"
    yield title, "16 numbers and two classes", many_classes
    yield "A cost by ROC AUC at 400 classes", "40 classes", sizes(cost_by_auc, 400, 40)
    yield "A penalty's step at 3,000 classes", "300 classes", sizes(penalty_step, 3000, 300)
    yield "Making a penalty for 20 features of 100 categories", "2 features", sizes(making_a_penalty, 20, 2)
    yield "`discover` on 20 columns of text", "2 columns", sizes(search_of_texts, 20, 2)
    yield f"`balancing_weights` on {ROWS:,} rows of 1,000 classes", "10 classes", sizes(weights, 1000, 10)
    yield "Refusing a table of 5,001 steps", "`pandas.read_csv`", partial(too_many_steps, folder)
    yield "`reliance` on 20 features and 20 steps", "The costs without the harms", harms
    yield "`intervention` with a control", "`reliance` on the same predictions", edits
    yield "`repair` on 10,000 embeddings", "Its plain estimator", repairing
    yield "`embed` of 128 images by a ResNet-18", "A bare timm loop", embedding


def row(title: str, yardstick: str, prepare: Callable[[], Pair]) -> list[str]:
    pair = prepare()
    for work in pair:  # load the code
        work()
    ours, theirs = (min(processor_seconds(work) for _ in range(3)) for work in pair)
    print(cells := [title, duration(ours), yardstick, duration(theirs), f"{ours / theirs:.2g}"], flush=True)
    return cells


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict("os.environ", FEATRACE_CACHE=scratch):
        chosen = (case for case in cases(Path(scratch)) if any(w in case[0] for w in sys.argv[1:] or [""]))
        rows = [row(*case) for case in chosen]
    if not sys.argv[1:]:
        publish("shapes", table("Awkward shapes", ["Work", "Time", "Yardstick", "Its time", "Ratio"], rows))
