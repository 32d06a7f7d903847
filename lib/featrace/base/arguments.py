"""Arguments that many calls take: a choice among names, and a seed with the random streams made from it."""

import zlib
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

import numpy as np


def stream(seed: int, purpose: str, *more: int) -> np.random.Generator:
    """A generator for one purpose, so that no draw depends on what else was computed."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *more])


def check_choice(argument: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{argument} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number of 0 or more, not {seed!r}.")
    return int(seed)


def as_tuple(values: Any) -> tuple[Any, ...]:
    """One value or several, as a tuple of Python's own types."""
    values = values.tolist() if hasattr(values, "tolist") else values
    several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return tuple(v.item() if hasattr(v, "item") else v for v in (values if several else [values]))
