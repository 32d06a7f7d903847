"""The book's meta-dataset: its data sets and extractors, and the CSV file with its provenance."""

import json
import platform
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

from featrace.accuracy.baselines import BASELINES
from featrace.accuracy.extractors import Sampling
from featrace.base.files import replacing
from featrace.base.messages import listed
from featrace.features.embeddings import STATISTICS
from featrace_book.formula.meta_dataset import VERSION
from featrace_book.paths import PROJECT_ROOT
from featrace_book.recording import fingerprint_arrays, hardware

SAMPLING = Sampling(size=64, max_images=1800, seed=0)

DATASETS = (
    "cifar10",
    "eurosat",
    "mnist",
    "fashion-mnist",
    "gtsrb",
    "devanagari",
    "dtd",
    "fruits360",
    "grocery-store",
    "cifar100",
    "caltech101",
    "flowers102",
    "tiny-imagenet",
    "omniglot",
)

NETWORKS = (
    "timm:resnet18.a1_in1k@layer1",
    "timm:resnet18.a1_in1k@layer2",
    "timm:resnet18.a1_in1k@layer3",
    "timm:resnet18.a1_in1k",
    "timm:resnet50.a1_in1k@layer2",
    "timm:resnet50.a1_in1k@layer3",
    "timm:resnet50.a1_in1k",
    "transformers:facebook/dinov2-small@encoder.layer.1",
    "transformers:facebook/dinov2-small@encoder.layer.5",
    "transformers:facebook/dinov2-small",
    "transformers:google/vit-base-patch16-224@layers.1",
    "transformers:google/vit-base-patch16-224@layers.5",
    "transformers:google/vit-base-patch16-224",
    "untrained:torchvision:resnet18@layer2",
    "untrained:torchvision:resnet18",
    "untrained:torchvision:mobilenet_v2",
    "untrained:torchvision:mobilenet_v3_small",
    "untrained:torchvision:squeezenet1_1",
    "untrained:torchvision:densenet121@features.denseblock2",
    "untrained:torchvision:shufflenet_v2_x0_5",
    "untrained:torchvision:regnet_x_400mf",
    "untrained:timm:vit_tiny_patch16_224@blocks.3",
)

# The paper has networks only. These rows test whether a predictor carries over to other embeddings.
DESCRIPTORS = ("descriptor:pixels", "descriptor:hog", "descriptor:colors", "descriptor:lbp")

EXTRACTORS = NETWORKS + DESCRIPTORS


BOOK_TABLE = PROJECT_ROOT / "data" / "formula-meta-dataset.csv"
NAMES = ("dataset", "extractor", "kind", "family")
KINDS = ("pretrained", "untrained", "descriptor")
NUMBERS = (
    *STATISTICS,
    *BASELINES,
    "accuracy",
    *(f"seconds_{n}" for n in ("statistics", *BASELINES, "probe")),
)
_PACKAGES = ("featrace", "numpy", "scipy", "scikit-image", "torch", "torchvision", "timm", "transformers")


def load_table(path: str | Path = "") -> pd.DataFrame:
    """Read a meta-dataset that :func:`save_table` wrote. No path means the book's."""
    path = Path(path or BOOK_TABLE)
    as_text = dict.fromkeys((*NAMES, "fingerprint"), str)
    table = pd.read_csv(path, dtype=as_text, keep_default_na=False, na_values="")
    if missing := [name for name in (*NAMES, *NUMBERS) if name not in table.columns]:
        raise ValueError(f"{path} is not a meta-dataset: it lacks the columns {listed(missing)}.")
    for name in (*NAMES, *NUMBERS):
        if name in NUMBERS:
            values = pd.to_numeric(table[name], errors="coerce").astype(float)
            valid = values.between(0, 1) if name == "accuracy" else np.isfinite(values)
            wanted = "a number from 0 to 1" if name == "accuracy" else "a number"
        else:
            values = table[name].astype(str)
            valid = values.isin(KINDS) if name == "kind" else table[name].notna()
            wanted = f"one of {listed(KINDS)}" if name == "kind" else "a name"
        if not valid.all():
            row = int(np.argmin(valid))
            raise ValueError(
                f"{path}: {name} must be {wanted}, but row {row + 1} has '{table[name].iloc[row]}'."
            )
        table[name] = values
    if (repeated := table.duplicated(["dataset", "extractor"])).any():
        raise ValueError(f"{path}: row {np.argmax(repeated) + 1} repeats an earlier data set and extractor.")
    return table


def save_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write the table as CSV, and its provenance beside it with ``.provenance.json`` as the suffix."""
    provenance = {
        "rows": len(table),
        "cell_version": VERSION,
        "settings": table[["size", "max_images", "seed", "schedule"]].drop_duplicates().to_dict("records"),
        "datasets": table.groupby("dataset", sort=False)[["fingerprint", "images"]].first().to_dict("index"),
        "extractors": list(table["extractor"].unique()),
        "processor_seconds_without_embedding": round(table.filter(like="seconds_").to_numpy().sum()),
        "versions": {"python": platform.python_version(), **_installed()},
        "hardware": hardware(),
    }
    with replacing(Path(path)) as scratch:
        table.drop(columns="origin", errors="ignore").to_csv(scratch, index=False, float_format="%.6g")
    with replacing(Path(path).with_suffix(".provenance.json")) as scratch:
        scratch.write_text(json.dumps(provenance, indent=2) + "\n")


def networks_only(table: pd.DataFrame) -> pd.DataFrame:
    """The paper's kind of meta-dataset: the rows without the hand-crafted descriptors."""
    return table[table["kind"] != "descriptor"].reset_index(drop=True)


def table_fingerprint(table: pd.DataFrame) -> str:
    """A digest of all that a search sees."""
    numbers = table[[*STATISTICS, "accuracy"]].to_numpy(np.float32)
    return fingerprint_arrays(numbers, *(pd.factorize(table[name])[0].astype(np.int32) for name in NAMES))


def _installed() -> dict[str, str]:
    return {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}
