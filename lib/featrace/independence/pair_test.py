"""One conditional independence test."""

from dataclasses import dataclass

import numpy as np

from featrace.base.arguments import check_choice, check_seed
from featrace.base.machine import cores, single_threaded_blas
from featrace.independence.grid import Grid
from featrace.independence.ranking import check_testable_rows
from featrace.independence.registry import REGISTERED, TestName
from featrace.independence.settings import PROTOCOLS, Settings
from featrace.independence.strata import Conditions
from featrace.inputs.columns import as_column, check_complete, check_same_rows
from featrace.inputs.labels import as_label
from featrace.typing import ProtocolName, Values


@dataclass(frozen=True)
class IndependenceResult:
    """The result of :func:`independence_test`.

    ``n`` counts the rows in which ``x`` is known, less those of classes too small to test. Where nothing
    could be tested, ``statistic`` and ``pvalue`` are NaN and ``reason`` says why. It also says where the
    result is about the gaps in ``x``, or allows for a rounded condition.
    """

    statistic: float
    pvalue: float
    n: int
    method: str
    reason: str = ""


def independence_test(
    x: Values,
    y: Values,
    given: Values | None,
    *,
    method: TestName = "rcot",
    protocol: ProtocolName = "robust",
    seed: int = 0,
) -> IndependenceResult:
    """Test the null hypothesis that ``x`` and ``y`` are independent, given ``given``.

    Rows must be independent draws. For many features or steps, :func:`feature_usage` gives the same
    p-values and shares most of the work between them.

    Parameters
    ----------
    x : (n,) numbers or categories
        The feature. Rows where it is missing are left out, and the robust protocol also tests whether it is.
    y : (n,) numbers or categories
        The model's output.
    given : (n,) classes of any type, floats for a continuous condition, or None
        The true label. Classes of fewer than four rows are left out. None tests plain independence.
    method : "rcot", "chsic" or "cmiknn"
        The test to run.
    protocol : "robust" or "paper"
        Ranks within each class, or the values and settings of Penzel et al.
    seed : int
        Fixes every random choice. The global random state is not used.

    References
    ----------
    RCoT is from Strobl et al. (2019), cHSIC from Fukumizu et al. (2007), and CMIknn from Runge (2018).

    Examples
    --------
    Both variables follow the label, which is all that they share:

    >>> import numpy as np, featrace as ft
    >>> labels = np.arange(200) % 2
    >>> x, y = 3 * labels + np.random.default_rng(0).normal(size=(2, 200))
    >>> ft.independence_test(x, y, None).pvalue < 0.01, ft.independence_test(x, y, labels).pvalue < 0.01
    (True, False)
    """
    check_choice("method", method, REGISTERED)
    check_choice("protocol", protocol, PROTOCOLS)
    settings = Settings((method,), protocol, check_seed(seed), protocol == "robust", workers=cores())
    feature, output = as_column(x, "x"), as_column(y, "y")
    label = as_label(np.zeros(len(feature.values), int) if given is None else given, "given")
    lengths = {"x": len(feature.values), "y": len(output.values), "given": len(label.values)}
    check_same_rows({"x": x, "y": y, "given": given}, lengths)
    check_complete(output.missing, "y")
    conditions = Conditions(label)
    check_testable_rows(conditions, settings.seed, "given")
    with single_threaded_blas():
        grid = Grid([feature], conditions, settings, effects=False)
        outcome = grid.evaluate(output)
    statistic, pvalue = float(outcome.statistic[0, 0]), float(outcome.pvalue[0, 0])
    return IndependenceResult(statistic, pvalue, int(grid.ranked.n[0]), method, outcome.reason[0])
