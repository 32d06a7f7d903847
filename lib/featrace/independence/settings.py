"""The options that every test shares, and the random streams made from the seed."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral

import numpy as np

PROTOCOLS = ("robust", "paper")


@dataclass(frozen=True)
class Settings:
    """``extrapolate`` lets a shuffle test report p-values below one over its number of draws. ``eager``
    draws shared nulls in full at the start, so that no later step has to wait for them."""

    tests: tuple[str, ...]
    protocol: str = "robust"
    seed: int = 0
    extrapolate: bool = True
    eager: bool = False
    workers: int = 1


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
