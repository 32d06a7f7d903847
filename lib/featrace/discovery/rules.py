"""The rules that make a finding's flag, on the searched rows or on any others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featrace.base.messages import shortened
from featrace.discovery.candidates import Measures
from featrace.features.images import REGIONS
from featrace.features.texts import PAIR, WORD


@dataclass(frozen=True, eq=False)
class Rule:
    """A flag: the one of that name, or where the number ``source`` lies above a ``cut``, or below it."""

    source: str
    cut: float | None = None
    above: bool = True
    dated: bool = False

    @property
    def name(self) -> str:
        if self.cut is None:
            return self.source
        side = ("after", "before") if self.dated else ("above", "below")
        cut = f"{pd.Timestamp(self.cut, unit='s'):%Y-%m-%d %H:%M}" if self.dated else f"{self.cut:z.12g}"
        return f"{self.source} {side[not self.above]} {cut}"

    @property
    def sources(self) -> list[str]:
        return [self.source]

    @property
    def is_word(self) -> bool:
        return WORD in self.source

    @property
    def is_detail(self) -> bool:
        """A pair of words, or a measure of a region or of a single pixel."""
        name, _, region = self.source.partition(", ")
        return PAIR in self.source or region in REGIONS.keys() - {""} or name.endswith("est point")

    @property
    def words(self) -> str:
        """The word or pair that it flags, or ""."""
        return self.source.partition(WORD if self.is_word else PAIR)[2]

    def values(self, measures: Measures) -> np.ndarray:
        """The number that is cut."""
        if self.source not in measures.numbers:
            raise ValueError(f"The inputs lack the number {shortened(self.source, 60)!r}.")
        return measures.numbers[self.source]

    def flag(self, measures: Measures) -> np.ndarray:
        """A word or category that these rows lack is False."""
        if self.cut is not None:
            return self.values(measures) > self.cut if self.above else self.values(measures) < self.cut
        if self.source not in measures.places:
            return np.zeros(measures.flags.shape[0], bool)
        return measures.flags[:, [measures.places[self.source]]].toarray()[:, 0] > 0


@dataclass(frozen=True, eq=False, kw_only=True)
class LookAlikes(Rule):
    """The rows whose points lie beyond the cut along a ``direction``, so many deviations ``apart`` from the
    others.
    """

    direction: np.ndarray
    apart: float

    @property
    def name(self) -> str:
        return self.source

    def values(self, measures: Measures) -> np.ndarray:
        return measures.points @ self.direction


@dataclass(frozen=True, eq=False, kw_only=True)
class Interaction(Rule):
    """The rows on which two rules ``agree``, or else those on which they differ."""

    first: Rule
    second: Rule
    agree: bool

    @property
    def name(self) -> str:
        return (
            f"{'both or neither' if self.agree else 'just one'} of {self.first.name} and {self.second.name}"
        )

    @property
    def sources(self) -> list[str]:
        return [self.first.source, self.second.source]

    def flag(self, measures: Measures) -> np.ndarray:
        return (self.first.flag(measures) == self.second.flag(measures)) == self.agree


def flags_of(rules: Sequence[Rule], measures: Measures) -> np.ndarray:
    """(rows, rules)."""
    return (
        np.array([rule.flag(measures) for rule in rules], bool).reshape(len(rules), measures.flags.shape[0]).T
    )


def round_between(low: float, high: float) -> float:
    """The middle, with as few digits as keep it between the two."""
    roundings = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next((value for value in roundings if low < value < high), (low + high) / 2)
