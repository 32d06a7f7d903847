"""The options of an analysis, checked once and stored with its result."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from featrace.independence.chsic import PAPER_SHUFFLES
from featrace.independence.settings import PROTOCOLS, TESTS, Settings, check_choice, check_seed
from featrace.independence.threads import cores

CORRECTIONS = (None, "fdr")
TASKS = ("auto", "classification", "regression")
SMALLEST_ALPHA = 1e-6


@dataclass(frozen=True)
class Options:
    """See :func:`featrace.feature_usage`. ``output`` is None, ``"all"`` or a tuple of classes."""

    tests: tuple[str, ...]
    alpha: float
    protocol: str
    correction: str | None
    seed: int
    output: str | tuple[Any, ...] | None
    classes: tuple[Any, ...] | None

    def settings(self, *, workers: int = 1, eager: bool = False) -> Settings:
        # The paper's p-values end at one over the number of shuffles. Only a correction needs smaller ones.
        several_outputs = self.output == "all" or len(self.output or ()) > 1
        extrapolate = self.protocol == "robust" or self.correction is not None or several_outputs
        return Settings(self.tests, self.protocol, self.seed, extrapolate, eager, workers)


def read_options(
    tests: Any, alpha: Any, protocol: Any, correction: Any, seed: Any, output: Any, classes: Any
) -> Options:
    names = as_tuple(tests)
    for name in names:
        check_choice("Each of tests", name, TESTS)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"tests must name one or more tests, each of them once, not {tests!r}.")
    check_choice("protocol", protocol, PROTOCOLS)
    check_choice("correction", correction, CORRECTIONS)
    if not isinstance(alpha, Real) or not SMALLEST_ALPHA <= float(alpha) < 1:
        raise ValueError(f"alpha must be a number from {SMALLEST_ALPHA} to below 1, not {alpha!r}.")
    if output is not None and not (isinstance(output, str) and output == "all"):
        output = as_tuple(output)
        if not output:
            raise ValueError("output must be None, 'all', a class or a list of classes, but is empty.")
    if classes is not None:
        classes = as_tuple(classes)
        if len(set(classes)) < len(classes):
            raise ValueError("classes must name each column of the predictions once, but repeats a class.")
    options = Options(names, float(alpha), protocol, correction, check_seed(seed), output, classes)
    if (
        not options.settings().extrapolate
        and names != ("rcot",)
        and options.alpha <= 1 / (1 + PAPER_SHUFFLES)
    ):
        raise ValueError(
            f"The paper's {PAPER_SHUFFLES:,} shuffles cannot give a p-value below alpha={alpha}. "
            "Raise alpha, or use protocol='robust'."
        )
    return options


def read_workers(n_jobs: Any) -> int:
    if n_jobs is None or n_jobs == -1:
        return cores()
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Real) or n_jobs != int(float(n_jobs)) or n_jobs < 1:
        raise ValueError(f"n_jobs must be 1 or more, or None for all cores, not {n_jobs!r}.")
    return int(float(n_jobs))


def as_tuple(values: Any) -> tuple[Any, ...]:
    """One value or several, as a tuple of Python's own types."""
    values = values.tolist() if hasattr(values, "tolist") else values
    several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return tuple(v.item() if hasattr(v, "item") else v for v in (values if several else [values]))
