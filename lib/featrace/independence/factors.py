"""Kernel factors centred within classes, and their class-wise products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from featrace.independence.compiled import compiled
from featrace.independence.strata import bounds_of, center_classes, class_means, slices
from featrace.independence.variables import Pattern, Variable


@dataclass(frozen=True, eq=False)
class Factor:
    """A (rank, rows) factor of a pattern, so in sorted order. Variables that share the pattern share it."""

    columns: np.ndarray
    bounds: np.ndarray

    def of(self, variable: Variable) -> np.ndarray:
        """The factor in the variable's own row order."""
        return self.columns.take(variable.places, axis=1)

    @cached_property
    def covariances(self) -> np.ndarray:
        """(classes, rank, rank)."""
        return class_products(self.columns, self.columns, self.bounds) / (self.sizes - 1)[:, None, None]

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The centred kernel's diagonal: each row's squared length."""
        return np.square(self.columns, dtype=float).sum(axis=0)

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariances' eigenvalues (classes, rank) and eigenvectors (classes, rank, rank)."""
        values, vectors = np.linalg.eigh(self.covariances)
        return np.maximum(values, 0), vectors

    @cached_property
    def excess_kurtosis(self) -> np.ndarray:
        """Per class: 0 for tails up to a normal's, and near 1 / share where a small share carries it all."""
        values = self.spectrum[0]
        second = np.maximum(class_means(self.diagonal, self.bounds) ** 2, 1e-30)
        normal = 1 + 2 * (values**2).sum(axis=1) / np.maximum(values.sum(axis=1) ** 2, 1e-30)
        return np.maximum(class_means(self.diagonal**2, self.bounds) / second - normal, 0)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)


MakeFactor = Callable[[Pattern], Factor]
AnyFactor = TypeVar("AnyFactor", bound=Factor)


def centred_factor(columns: np.ndarray, bounds: np.ndarray) -> Factor:
    """Single precision halves the memory; every sum over it is taken in double precision."""
    # Measuring from each class's first row makes a class without variation exactly zero.
    shifted = columns - np.repeat(columns[:, bounds[:-1]], np.diff(bounds), axis=1)
    return Factor(np.ascontiguousarray(center_classes(shifted, bounds), dtype=np.float32), bounds)


def normalised(factor: Factor, regularisation: float) -> Factor:
    """The factor of R = G (G + (n - 1) regularisation I)^-1 in each class, times n - 1.

    The whitening is symmetric, so that a column means the same in every class.
    """
    values, vectors = factor.spectrum
    whitening = vectors / np.sqrt(values + regularisation)[:, None, :] @ vectors.transpose(0, 2, 1)
    parts = [w @ factor.columns[:, rows] for w, rows in zip(whitening, slices(factor.bounds), strict=True)]
    return Factor(np.hstack(parts).astype(np.float32), factor.bounds)


def by_pattern(variables: Sequence[Variable], make: Callable[[Pattern], AnyFactor]) -> list[AnyFactor]:
    """Each variable's factor, made once per pattern."""
    factors = {pattern: make(pattern) for pattern in {variable.pattern for variable in variables}}
    return [factors[variable.pattern] for variable in variables]


def stack(variables: Sequence[Variable], factors: Sequence[Factor]) -> tuple[np.ndarray, np.ndarray]:
    """All factors in row order, one below the other, and the bounds between them."""
    parts = [factor.of(variable) for variable, factor in zip(variables, factors, strict=True)]
    return np.concatenate(parts), bounds_of([len(part) for part in parts])


@compiled
def class_products(a: np.ndarray, b: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """a @ b.T over the rows of each class, as (classes, len(a), len(b))."""
    products = np.empty((len(bounds) - 1, len(a), len(b)))
    for c in range(len(bounds) - 1):
        start, stop = np.uint64(bounds[c]), np.uint64(bounds[c + 1])  # unsigned indexes vectorise
        for i in range(len(a)):
            for j in range(len(b)):
                total = 0.0
                for row in range(start, stop):
                    total += np.float64(a[i, row]) * np.float64(b[j, row])
                products[c, i, j] = total
    return products
