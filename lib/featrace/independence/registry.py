"""Which tests there are. Each is the module of its name in this package.

A test's module has a ``TITLE`` and a function ``robust(features, strata, settings)``. That prepares the
features once, and returns a function from one output to a statistic and a p-value per feature. A function
``paper``, where there is one, takes its place under the paper's protocol. Where rows come in groups, a
function ``grouped`` gets them all, and a test without one gets one row of each group.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Literal, get_args

import numpy as np

from featrace.independence.settings import Settings
from featrace.independence.strata import Strata
from featrace.independence.variables import Variable

TestName = Literal["chsic", "rcot", "cmiknn"]  # a name here is a test's whole registration
REGISTERED: list[TestName] = list(get_args(TestName))
# Recorded runs and users' results rest on this vote, so a new test stays out of it.
DEFAULT_VOTE: tuple[TestName, ...] = ("chsic", "rcot", "cmiknn")
KERNEL_TESTS = ("chsic", "rcot")

Test = Callable[[Variable], tuple[np.ndarray, np.ndarray]]


def prepare_test(name: str, features: Sequence[Variable], strata: Strata, settings: Settings) -> Test:
    module = import_module(f"{__package__}.{name}")
    kind = settings.protocol if strata.units is None else "grouped"
    return getattr(module, kind, module.robust)(features, strata, settings)


def takes_groups(name: str) -> bool:
    return hasattr(import_module(f"{__package__}.{name}"), "grouped")


def title_of(name: str) -> str:
    """A stored result may hold a test that this featrace lacks, which then goes by its name."""
    return import_module(f"{__package__}.{name}").TITLE if name in REGISTERED else name
