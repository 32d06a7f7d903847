"""What a tracker may go on from: whether a stored run has its study, and which steps belong to its run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.messages import listed
from featrace.inputs.columns import Column
from featrace.inputs.labels import spelling_key
from featrace.inputs.study import Study

CHOSEN_OPTIONS = ("tests", "alpha", "protocol", "correction", "seed", "output", "classes", "multilabel")


def superseded(step: float, stored: Sequence[float], own: Collection[float]) -> list[float]:
    """The ``stored`` steps, which are in order, that belong to another run once ``step`` has new predictions.

    ``own`` are those that this tracker has logged. The others were left by an earlier tracker.
    """
    from_here = [each for each in stored if each >= step]
    if step in stored:  # training has returned to a checkpoint, or has begun again
        return from_here
    began_again = bool(stored) and stored[0] in own
    if began_again and any(each not in own for each in from_here):  # the earlier run never had this step
        return from_here
    return []


def is_older(stored: Study, study: Study) -> bool:
    return stored.options.revision < study.options.revision


def rows_to_keep(stored: Study, study: Study) -> np.ndarray:
    """Of a stored run's rows, those of ``study``. An older release kept rows that have no label."""
    has_all_rows = is_older(stored, study) and stored.n == study.rows_given
    return study.positions if has_all_rows else np.arange(stored.n)


def differences(stored: Study, study: Study) -> list[str]:
    """In words, what keeps ``study`` from resuming the stored run."""
    rows, older = rows_to_keep(stored, study), is_older(stored, study)

    def same(old: Column | None, new: Column | None) -> bool:
        if old is None or new is None:
            return old is new
        # An older release may have read numbers or dates as categories, or the reverse.
        if older and old.categorical != new.categorical:
            return _group_alike(old.take(rows), new)
        # It also kept stray spellings of a class apart.
        spell = spelling_key if older and old is stored.label else lambda name: name
        return _values(old.take(rows), spell).equals(_values(new, spell))

    old_columns, new_columns = stored.features | stored.given, study.features | study.given
    changed = [n for n in old_columns | new_columns if not same(old_columns.get(n), new_columns.get(n))]
    found = []
    if changed:
        found.append(f"features ({listed(changed)})")
    elif list(stored.features) != list(study.features):
        found.append("given features or another order of features")
    if not same(stored.label, study.label):
        found.append("labels")
    if not _group_alike(stored.groups and stored.groups.take(rows), study.groups):
        found.append("groups")
    if older and stored.options.classes is None and study.options.classes == stored.class_order:
        study = replace(study, options=replace(study.options, classes=None))  # it only confirms the order
    # The other options follow from the inputs, which each release reads in its own way.
    for name in CHOSEN_OPTIONS if older else vars(stored.options):
        if getattr(stored.options, name) != getattr(study.options, name):
            found.append(f"{name} (it has {getattr(stored.options, name)!r})")
    return found


def _values(column: Column, spell: Callable[[Any], Any]) -> pd.Series:
    if column.levels is None:
        return pd.Series(column.values)
    names = pd.Series([*map(spell, column.levels), None], dtype=object)
    return names.take(np.nan_to_num(column.values, nan=-1).astype(int)).reset_index(drop=True)


def _group_alike(old: Column | None, new: Column | None) -> bool:
    """Whether rows are equal in one column just where they are in the other."""
    if old is None or new is None:
        return old is new
    return np.array_equal(pd.factorize(old.values)[0], pd.factorize(new.values)[0])
