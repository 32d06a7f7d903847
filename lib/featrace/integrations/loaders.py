"""A data loader that gives each of its rows once, whatever the user's own shuffles, drops or shares out."""

from copy import copy
from typing import Any

import numpy as np
from torch.utils import data


def as_loader(rows: Any, count: int) -> Any:
    """Batches of a data set, or of a list of ``count`` rows. Anything else holds batches already."""
    are_rows = isinstance(rows, data.Dataset) or (hasattr(rows, "__getitem__") and len(rows) == count)
    return data.DataLoader(rows, batch_size=64) if are_rows else rows


def is_in_order(loader: Any) -> bool:
    """Whether the rows come in the order of their data set. Any other iterable of batches is taken to."""
    if not isinstance(loader, data.DataLoader):
        return True
    batches = loader.batch_sampler
    if batches is not None and type(batches) is not data.BatchSampler:
        return False
    return (
        loader.in_order and type((loader if batches is None else batches).sampler) is data.SequentialSampler
    )


def complete(loader: Any) -> tuple[Any, np.ndarray | slice]:
    """A copy of ``loader``, and the index that puts its rows in order.

    That is the data set's order, or the sampler's where it picks only some rows.
    """
    if not isinstance(loader, data.DataLoader):
        return loader, slice(None)
    # A generator may be shared with the training loader, and lasting workers have a random state too.
    changes: dict[str, Any] = {"generator": None, "persistent_workers": False, "_iterator": None}
    dataset: Any = loader.dataset
    batches, order = loader.batch_sampler, None
    if isinstance(dataset, data.IterableDataset):
        changes |= {"num_workers": 0, "timeout": 0}  # several would interleave their rows
    elif batches is None:  # each item is a batch
        changes["sampler"] = _rows(loader.sampler, dataset)
    else:
        if type(batches) is data.BatchSampler:
            batches = data.BatchSampler(_rows(batches.sampler, dataset), batches.batch_size, drop_last=False)
        changes["batch_sampler"] = list(batches)
        rows = np.concatenate(changes["batch_sampler"])
        if len(np.unique(rows)) == len(rows) == len(dataset):
            order = np.argsort(rows)
    whole = copy(loader)  # which keeps a subclass, its collate_fn and its worker_init_fn
    vars(whole).update(changes, drop_last=False, in_order=True)
    return whole, slice(None) if order is None else order


def _rows(sampler: Any, dataset: Any) -> Any:
    if isinstance(sampler, data.RandomSampler | data.WeightedRandomSampler | data.DistributedSampler):
        return range(len(dataset))
    return sampler.indices if isinstance(sampler, data.SubsetRandomSampler) else sampler
