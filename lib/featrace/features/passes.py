"""Running a model over many inputs: in batches, without changing it, and once for each input."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from featrace.base.files import cache_folder
from featrace.base.messages import with_progress
from featrace.devices import has_fast_bfloat16, seeded
from featrace.features.networks import outputs_at

VERSION = 1  # raise it whenever the same weights and inputs give other embeddings
BATCH_ROWS, BATCH_TOKENS, BATCH_VALUES = 64, 4096, 16 * 3 * 224 * 224
PROBED_ROWS = 4

Input = torch.Tensor | str


@dataclass(frozen=True)
class Encoder:
    """A model with its inputs. ``forward`` takes a batch of them, and uses the weights of ``module``.

    ``input_at`` makes the input of each number below ``count``. Where a row has several inputs, ``shares`` is
    the sparse (rows, inputs) matrix that averages them. ``settings`` holds what else ``forward`` depends on.
    """

    module: nn.Module
    forward: Callable[[Any], Any]
    input_at: Callable[[int], Input]
    count: int
    is_own: bool
    shares: Any = None
    settings: str = ""

    def embeddings(self, *, layer: str | None = None, cache: bool = True, quick: bool = False) -> np.ndarray:
        """(rows, dim). A ``quick`` pass runs in bfloat16 where that is fast."""
        device = device_of(self.module)
        quick = quick and has_fast_bfloat16(device)
        # On a processor, torch's attention pooling is slow on batches in bfloat16, and nothing else gains.
        most_rows = 1 if quick and device.type == "cpu" else BATCH_ROWS
        found: dict[bytes, np.ndarray] = {}
        keys: list[bytes] = []
        with _evaluating(self.module), torch.autocast(device.type, torch.bfloat16, enabled=quick):
            # A user's own code can change while the weights stay. Its first outputs show that.
            probed = range(min(self.count, PROBED_ROWS) if self.is_own and cache else 0)
            outputs = [self._pass([self.input_at(at)], layer).tolist() for at in probed]
            name = (
                _model_digest(self.module, [VERSION, self.settings, layer, quick, outputs]) if cache else None
            )
            with _store(name) as store:
                for batch in _batches(self._unknown(store, keys, found), most_rows):
                    computed = dict(zip(batch, self._pass(list(batch.values()), layer), strict=True))
                    found |= computed
                    with store:
                        rows = ((key, values.tobytes()) for key, values in computed.items())
                        store.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)
        if len({len(values) for values in found.values()}) > 1:
            raise ValueError("The model's output has another length for inputs of another size.")
        stacked = np.stack([found[key] for key in keys])
        return stacked if self.shares is None else (self.shares @ stacked).astype(np.float32)

    def _unknown(
        self, store: sqlite3.Connection, keys: list[bytes], found: dict[bytes, np.ndarray]
    ) -> Iterator[tuple[bytes, Input]]:
        """The inputs to compute. The keys of all go to ``keys``, and stored embeddings to ``found``."""
        for at in with_progress(range(self.count), "Embedding"):
            keys.append(key := _digest(item := self.input_at(at)))
            if stored := store.execute("SELECT value FROM embeddings WHERE key = ?", [key]).fetchone():
                found[key] = np.frombuffer(stored[0], np.float32)
            else:
                yield key, item

    def _pass(self, items: Sequence[Any], layer: str | None) -> np.ndarray:
        batch: Any = items
        if not isinstance(items[0], str):
            batch = torch.stack(list(items))
            floats = (each.dtype for each in self.module.parameters() if each.is_floating_point())
            dtype = next(floats, torch.float32) if batch.is_floating_point() else batch.dtype
            batch = batch.to(device_of(self.module), dtype)
        (outputs,) = outputs_at([layer], self.module, self.forward, batch)
        if outputs.size == len(items):  # a single number per row, which models often squeeze
            outputs = outputs.reshape(len(items), 1)
        outputs = outputs[None] if outputs.ndim == len(items) == 1 else outputs
        if outputs.ndim != 2 or len(outputs) != len(items):
            raise ValueError(f"The model gives the shape {outputs.shape} for {len(items)} rows.")
        if not np.isfinite(outputs).all():
            raise ValueError("The model gives NaN or infinite values.")
        return outputs


def device_of(module: nn.Module) -> torch.device:
    return next(chain(module.parameters(), module.buffers()), torch.empty(0)).device


def _batches(items: Iterable[tuple[bytes, Input]], most_rows: int) -> Iterator[dict[bytes, Input]]:
    """A batch holds inputs of one shape. So none is padded, and none depends on its neighbours."""
    waiting: dict[tuple[int, ...], dict[bytes, Input]] = defaultdict(dict)
    values = 0
    for key, item in items:
        shape = () if isinstance(item, str) else tuple(item.shape)
        waiting[shape][key] = item
        values += int(np.prod(shape))
        rows = len(waiting[shape])
        if rows >= most_rows or (len(shape) == 1 and rows * shape[0] >= BATCH_TOKENS):
            values -= rows * int(np.prod(shape))
            yield waiting.pop(shape)
        elif values >= BATCH_VALUES:
            yield from waiting.values()
            waiting, values = defaultdict(dict), 0
    yield from waiting.values()


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Each submodule gets its own mode back, since some may be frozen while the others train."""
    modes = {each: each.training for each in module.modules()}
    try:
        module.eval()
        with seeded(0), torch.no_grad():
            yield
    finally:
        for each, mode in modes.items():
            each.train(mode)


def _digest(item: Input) -> bytes:
    if isinstance(item, str):
        return hashlib.sha256(item.encode(errors="surrogatepass")).digest()
    digest = hashlib.sha256(f"{item.dtype}{item.shape}".encode())
    digest.update(item.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.digest()


def _model_digest(module: nn.Module, more: object) -> str:
    """Of the weights, the layers and their settings. Whole numbers are left out: many only count calls."""
    digest = hashlib.sha256(repr([module, more]).encode())
    for each in module.modules():
        for name, value in chain(vars(each).items(), each._parameters.items(), each._buffers.items()):
            if isinstance(value, torch.Tensor):
                digest.update(_digest(value.to_dense()))
            elif isinstance(value, float | bool | str) or name == "config":
                digest.update(repr([name, value]).encode())
    return digest.hexdigest()[:32]


@contextmanager
def _store(name: str | None) -> Iterator[sqlite3.Connection]:
    """A model's stored embeddings by input, or without a name an empty store in memory."""
    path = cache_folder() / "embeddings" / f"{name}.sqlite"
    if name:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path if name else ":memory:", timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, value BLOB)")
            yield store
    except sqlite3.DatabaseError as error:
        raise OSError(
            f"The cache {path} cannot be used: {error}. Delete it, or set FEATRACE_CACHE."
        ) from error
