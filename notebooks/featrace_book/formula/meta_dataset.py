"""The meta-dataset: a row for each data set under each extractor. Its rows are cached one by one."""

import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from featrace.accuracy import probe
from featrace.accuracy.extractors import (
    Extractor,
    Sampling,
    cache_path,
    contents_digest,
    embed_dataset,
    parse_extractor,
)
from featrace.accuracy.image_sets import fingerprint
from featrace.base.files import replacing
from featrace.base.jobs import run_jobs
from featrace_book.jobs import on_device

VERSION = 1  # raise it whenever a statistic, a baseline or the probe changes

_Row = dict[str, Any]


@dataclass(frozen=True)
class MetaDataset:
    """``table`` has a row per finished pair, and ``failures`` the ``error`` of each of the others."""

    table: pd.DataFrame
    failures: pd.DataFrame

    def describe(self) -> str:
        """One sentence on where the rows come from."""
        counts = self.table["origin"].value_counts()
        return (
            f"{len(self.table):,} rows: {counts.get('shipped', 0):,} loaded from the book's table, "
            f"{counts.get('cached', 0):,} from your cache and {counts.get('computed', 0):,} computed now. "
            f"Failed pairs: {len(self.failures):,}."
        )


def build_meta_dataset(
    datasets: Sequence[str | Path],
    extractors: Sequence[str],
    sampling: Sampling | None = None,
    *,
    schedule: probe.ScheduleName = "fast",
    shipped: pd.DataFrame | None = None,
    reuse: bool = True,
    n_jobs: int | None = None,
    device: str | None = None,
) -> MetaDataset:
    """Embed, measure and probe every data set under every extractor.

    A row is taken from ``shipped`` or from the cache where its settings and data match, so an interrupted
    call resumes and a new extractor costs only its own rows. A pair that fails is reported in a warning and
    in ``failures``; only the failure of all is an error.

    Parameters
    ----------
    datasets : list of str
        Each is a folder with a subfolder per class, a Hugging Face Parquet file, ``"mnist"`` or ``"fashion-
        mnist"``.
    extractors : list of str
        Such as ``"timm:resnet18.a1_in1k"`` or ``"descriptor:hog"``.
    sampling : Sampling, optional
        The size and the number of the images.
    schedule : "fast" or "reference"
        The probe's training. The reference is the paper's 1,000 epochs, at three learning rates.
    shipped : DataFrame, optional
        Rows that need no computing, such as the book's table.
    reuse : bool
        False computes every row.
    n_jobs : int, optional
        Pairs that are computed at once.
    device : str, optional
        Where networks run, such as ``"cuda:1"`` or ``"mps"``. The default is the best that works.
    """
    if device is not None:
        with on_device(device):
            options: dict[str, Any] = {
                "schedule": schedule,
                "shipped": shipped,
                "reuse": reuse,
                "n_jobs": n_jobs,
            }
            return build_meta_dataset(datasets, extractors, sampling, **options)
    sampling = sampling or Sampling()
    names = list(dict.fromkeys(map(str, datasets)))
    parsed = list(dict.fromkeys(map(parse_extractor, extractors)))
    if not names or not parsed:
        raise ValueError("Name at least one data set and one extractor.")
    probe.check_schedule(schedule)
    rows = _matching(shipped, names, sampling, schedule) if reuse and shipped is not None else {}
    jobs: dict[tuple[Extractor, str], list[Extractor]] = {}
    for extractor in parsed:  # by network, so that a worker seldom has to load another
        for dataset in names:
            if (dataset, str(extractor)) not in rows:
                jobs.setdefault((extractor.network, dataset), []).append(extractor)
    calls = [
        partial(_network_rows, name, taps, sampling, schedule, reuse) for (_, name), taps in jobs.items()
    ]
    for result in run_jobs(calls, "Meta-dataset", n_jobs=n_jobs):
        rows |= {(row["dataset"], row["extractor"]): row for row in result}
    return _collect([rows[dataset, str(extractor)] for dataset in names for extractor in parsed])


def _matching(
    shipped: pd.DataFrame, datasets: list[str], sampling: Sampling, schedule: probe.ScheduleName
) -> dict[tuple[str, str], _Row]:
    digests = {dataset: fingerprint(dataset) for dataset in datasets}
    settings = {**asdict(sampling), "schedule": schedule}
    return {
        (row["dataset"], row["extractor"]): {**row, "origin": "shipped"}
        for row in shipped.to_dict("records")
        if digests.get(row["dataset"], "") in (None, row["fingerprint"])
        and all(row[name] == value for name, value in settings.items())
    }


def kind_and_family(extractor: Extractor) -> dict[str, str]:
    """A family is the letters that begin the model's name, without a version: ``resnet``, ``dino``."""
    if extractor.library == "descriptor":
        return {"kind": "descriptor", "family": "descriptor"}
    stem = extractor.model.rpartition("/")[2].lower()
    letters = re.match(r"[a-z]+?(?=v\d|[^a-z]|$)", stem)
    return {
        "kind": "pretrained" if extractor.pretrained else "untrained",
        "family": letters[0] if letters else stem,
    }


def _network_rows(
    dataset: str, taps: list[Extractor], sampling: Sampling, schedule: probe.ScheduleName, reuse: bool
) -> list[_Row]:
    """The rows that one forward pass serves."""
    embedded = False
    if len(taps) > 1:
        with suppress(Exception):  # each pair then tries on its own, and reports its own error
            digest = contents_digest(dataset)
            missing = [t for t in taps if not (reuse and _row_path(digest, t, sampling, schedule).exists())]
            if missing:
                embed_dataset(dataset, list(map(str, missing)), sampling, reuse=reuse)
            embedded = True
    rows = []
    for tap in taps:
        row: _Row = {"dataset": dataset, "extractor": str(tap), **kind_and_family(tap)}
        try:
            row |= _row(dataset, tap, sampling, schedule, reuse, reuse or embedded)
        except Exception as error:  # whatever a network or a file raises must not lose the other rows
            row["error"] = f"{type(error).__name__}: {error}"
        rows.append(row)
    return rows


def _row_path(digest: str, extractor: Extractor, sampling: Sampling, schedule: probe.ScheduleName) -> Path:
    return cache_path(f"cells-{VERSION}-{schedule}", digest, extractor, sampling, ".json")


def _row(
    dataset: str,
    extractor: Extractor,
    sampling: Sampling,
    schedule: probe.ScheduleName,
    reuse: bool,
    reuse_embeddings: bool,
) -> _Row:
    digest = contents_digest(dataset)
    path = _row_path(digest, extractor, sampling, schedule)
    if reuse:
        with suppress(FileNotFoundError, ValueError):  # a damaged row is computed again
            return {**json.loads(path.read_text()), "origin": "cached"}
    embeddings, labels = embed_dataset(dataset, [str(extractor)], sampling, reuse=reuse_embeddings)
    row = {
        **probe.measure(embeddings[str(extractor)], labels, seed=sampling.seed),
        **probe.probe(embeddings[str(extractor)], labels, schedule=schedule, seed=sampling.seed),
        "images": len(labels),
        **asdict(sampling),
        "schedule": schedule,
        "fingerprint": digest,
    }
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(row))
    return {**row, "origin": "computed"}


def _collect(rows: list[_Row]) -> MetaDataset:
    failures = pd.DataFrame(
        [row for row in rows if "error" in row], columns=["dataset", "extractor", "error"]
    )
    if len(failures):
        dataset, extractor, error = failures.iloc[0]
        message = f"{len(failures)} of {len(rows)} pairs failed, first {dataset} under {extractor}. {error}"
        if len(failures) == len(rows):
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=3)
    return MetaDataset(pd.DataFrame([row for row in rows if "error" not in row]), failures)
