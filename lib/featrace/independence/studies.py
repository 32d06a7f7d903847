"""The tests of a :class:`Study`: their options, what they condition on, and the grid that runs them."""

from dataclasses import replace
from numbers import Real
from typing import Any, get_args
from weakref import WeakKeyDictionary

import numpy as np

from featrace.base.arguments import as_tuple, check_choice, check_seed
from featrace.independence.chsic import PAPER_SHUFFLES
from featrace.independence.grid import Grid, in_batches
from featrace.independence.outcomes import Outcome
from featrace.independence.ranking import Rows, check_testable_rows
from featrace.independence.registry import REGISTERED
from featrace.independence.settings import PROTOCOLS, Settings
from featrace.independence.strata import Conditions
from featrace.inputs.columns import Column
from featrace.inputs.study import Options, Study, read_classes
from featrace.typing import Missing

_conditions: WeakKeyDictionary[Study, Conditions] = WeakKeyDictionary()
CORRECTIONS = (None, "fdr")
SMALLEST_ALPHA = 1e-6
TRUE_CLASS_SHARE = 0.8  # of alpha, where each class's score is tested too; it loses little power by that


def read_options(
    tests: Any,
    alpha: Any,
    protocol: Any,
    correction: Any,
    seed: Any,
    output: Any,
    classes: Any,
    missing: Any = "test",
) -> Options:
    names = as_tuple(tests)
    for name in names:
        check_choice("Each of tests", name, REGISTERED)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"tests must name one or more tests, each of them once, not {tests!r}.")
    check_choice("protocol", protocol, PROTOCOLS)
    check_choice("correction", correction, CORRECTIONS)
    check_choice("missing", missing, get_args(Missing))
    if not isinstance(alpha, Real) or not SMALLEST_ALPHA <= float(alpha) < 1:
        raise ValueError(f"alpha must be a number from {SMALLEST_ALPHA} to below 1, not {alpha!r}.")
    if output is not None and not (isinstance(output, str) and output == "all"):
        output = as_tuple(output)
        if not output:
            raise ValueError("output must be None, 'all', a class or a list of classes, but is empty.")
    options = Options(
        names,
        float(alpha),
        protocol,
        correction,
        check_seed(seed),
        output,
        read_classes(classes),
        missing=missing,
    )
    if (
        not settings_of(options).extrapolate
        and {"chsic", "cmiknn"} & set(names)
        and options.alpha <= 1 / (1 + PAPER_SHUFFLES)
    ):
        raise ValueError(
            f"The paper's {PAPER_SHUFFLES:,} shuffles cannot give a p-value below alpha={alpha}. "
            "Raise alpha, or use protocol='robust'."
        )
    return options


def settings_of(options: Options, *, workers: int = 1, eager: bool = False) -> Settings:
    # The paper's p-values end at one over the number of shuffles. Only a correction needs smaller ones.
    several_outputs = options.output == "all" or len(options.output or ()) > 1 or options.multilabel
    extrapolate = options.protocol == "robust" or options.correction is not None or several_outputs
    return Settings(options.tests, options.protocol, options.seed, extrapolate, eager, workers, options.alpha)


def conditions_of(study: Study) -> Conditions:
    """Made once for each study, since crossing the conditions takes a pass over all rows."""
    if study not in _conditions:
        label, *others = _label_columns(study) if study.multilabel else [study.label]
        given = [*study.given.values(), *others]
        paper, gaps = study.options.protocol == "paper", study.options.missing == "test"
        _conditions[study] = Conditions(label, given, study.groups, paper=paper, gaps=gaps)
    return _conditions[study]


def check_testable(study: Study) -> None:
    check_testable_rows(conditions_of(study), study.options.seed, "labels")


def output_shares(study: Study, count: int) -> np.ndarray:
    """Each score's share of alpha, where so many are tested."""
    if count == 1 or study.options.output is not None or study.multilabel:
        return np.full(count, 1 / count)
    return np.r_[TRUE_CLASS_SHARE, np.full(count - 1, (1 - TRUE_CLASS_SHARE) / (count - 1))]


def feature_batches(study: Study) -> list[Study]:
    """The study cut into sets of features that can be ranked at once. No cell depends on the cut."""
    batches = in_batches(list(study.features.items()), study.n)
    return [study] if len(batches) == 1 else [replace(study, features=dict(batch)) for batch in batches]


def grid_of(study: Study, *, workers: int = 1, eager: bool = False, shared: Rows | None = None) -> Grid:
    settings = settings_of(study.options, workers=workers, eager=eager)
    return Grid(list(study.features.values()), conditions_of(study), settings, shared=shared)


def evaluate(study: Study, grid: Grid, scores: np.ndarray) -> Outcome:
    """One step's (n, outputs) scores on the study's ``grid``."""
    return grid.evaluate_all(scores, output_shares(study, scores.shape[1]))


def _label_columns(study: Study) -> list[Column]:
    """Of several labels per row. The most even comes first, since the last may be left to a regression."""
    matrix = np.array(study.label.levels, float)[study.label.values.astype(int)]
    return [Column(matrix[:, at], (0, 1)) for at in np.argsort(-matrix.var(axis=0), kind="stable")]
