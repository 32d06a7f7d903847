"""The options that every test shares."""

from dataclasses import dataclass

PROTOCOLS = ("robust", "paper")


@dataclass(frozen=True)
class Settings:
    """``extrapolate`` lets a shuffle test report p-values below one over its number of draws. ``eager``
    draws shared nulls in full at the start, so that no later step has to wait for them. ``alpha`` moves no
    p-value: it decides which of several effects a cell shows.
    """

    tests: tuple[str, ...]
    protocol: str = "robust"
    seed: int = 0
    extrapolate: bool = True
    eager: bool = False
    workers: int = 1
    alpha: float = 0.01
