"""Every claim of the toy chapter can agree and can disagree, and its sentences follow the data."""

import numpy as np
import pytest
import xarray as xr

import featrace as ft
from featrace.usage.verdicts import DEPENDENT
from featrace_book.toy.findings import answer as toy_answer
from featrace_book.toy.findings import claims, on_the_third_feature, on_training

REAL, THIRD = [0, 99], [0, 7, 99]
START = [*range(25), 99]
PHASES = [START] * 13 + [THIRD] * 32 + [REAL] * 23
ACCURACY = np.repeat([0.6, 0.869, 0.95], [13, 20, 35])


class MadeUp(ft.Usage):
    """A result with just these inputs dependent, epoch by epoch."""

    def __init__(self, epochs):
        verdicts = [[DEPENDENT if i in found else "not detected" for i in range(100)] for found in epochs]
        self.data = xr.Dataset({"verdict": (("step", "feature"), verdicts)}, {"step": range(len(epochs))})


def hits(own, control, *, recur=True):
    """Of one network on eight test sets, which each flag so many inputs."""
    flagged = np.zeros((8, 2, 1, 98), bool)
    for index in range(8):
        first = 0 if recur else 10 * index
        flagged[index, 0, 0, first : first + own] = flagged[index, 1, 0, :control] = True
    return flagged


def answers(phases=PHASES, accuracy=ACCURACY, linear=THIRD, linear_accuracy=0.869, flagged=None):
    flagged = hits(3, 1) if flagged is None else flagged
    found = claims(MadeUp(phases), accuracy, MadeUp([linear]), linear_accuracy, flagged)
    assert all(claim.criterion for claim in found)
    return {claim.claim: claim.answer for claim in found}


NEVER_LEARNS = {"accuracy": np.full(68, 0.5)}
CASES = [
    ("Accuracy of the linear model", {"linear_accuracy": 0.8}, "no"),
    ("Relative usage at the start", {"phases": [REAL] * 68}, "no"),
    ("Relative usage at the start", {"phases": [range(100), *PHASES[1:]]}, "no"),
    ("The network rests at the linear model's accuracy", NEVER_LEARNS, "no"),
    ("The network rests at the linear model's accuracy", {"accuracy": np.tile([0.7, 0.869], 34)}, "no"),
    ("Features on that plateau", NEVER_LEARNS | {"phases": [THIRD] * 68}, "no"),
    ("Features on that plateau", {"phases": [REAL] * 68}, "no"),
    ("Features on that plateau", {"phases": [[1, 2, 3]] * 68}, "no"),
    ("Features of the linear model", {"linear": START}, "no"),
    ("Features of the linear model", {"linear": [1, 2, 3]}, "no"),
    ("The third feature is a tilt of the boundary", {"flagged": hits(1, 1)}, "no"),
    ("The third feature is a tilt of the boundary", {"flagged": hits(4, 3)}, "not shown"),
    ("The third feature is a tilt of the boundary", {"flagged": hits(3, 1, recur=False)}, "partly"),
    ("The network then beats the linear model", {"accuracy": np.full(68, 0.88)}, "no"),
    ("Only the two real inputs remain", {"phases": [THIRD] * 68}, "no"),
    ("Only the two real inputs remain", {"phases": [THIRD] * 67 + [REAL]}, "partly"),
]


def test_the_papers_results_agree_and_each_claim_has_a_case_that_does_not():
    assert answers() == {claim: "yes" for claim, _, answer in CASES if answer == "no"}


@pytest.mark.parametrize(("claim", "change", "answer"), CASES)
def test_other_results_do_not_agree(claim, change, answer):
    assert answers(**change)[claim] == answer


def test_the_sentence_on_training():
    text = on_training(MadeUp([REAL, *PHASES[1:]]), ACCURACY, 0.869)
    for part in ("0.26 in epoch 1.", "From epoch 45 on", "are 0 and 99", "epochs 13 to 32", "ends at 0.950"):
        assert part in text
    assert "From epoch 0 on, the dependent inputs are none" in on_training(MadeUp([[]] * 68), ACCURACY, 0.869)


@pytest.mark.parametrize(
    ("flagged", "parts"),
    [
        (
            hits(4, 1),
            ["Tilts are real", "about 25%", "32 noise inputs, against 8", "100% of the", "mostly shows"],
        ),
        (hits(4, 1, recur=False), ["Tilts are real", "no network has the same input", "poor evidence"]),
        (hits(0, 0), ["cannot be told from chance", "poor evidence"]),
    ],
)
def test_the_sentence_on_the_third_feature(flagged, parts):
    text = on_the_third_feature(flagged, np.array([[0.01, 0.12]]))
    assert [part for part in [*parts, "is 0.12"] if part not in text] == []


def test_a_lone_epoch_is_an_exception_and_two_in_a_row_are_not():
    stray, twice = (MadeUp([*PHASES[:60], *[THIRD] * count, REAL]) for count in (1, 2))
    assert "From epoch 45 on, the dependent inputs are 0 and 99, except at epoch 60." in on_training(
        stray, ACCURACY, 0.869
    )
    assert "**Yes.**" in toy_answer(twice) and "From epoch 62 on" in toy_answer(twice)
    assert "**Not in this run.**" in toy_answer(MadeUp([THIRD] * 5))
