"""Every claim of the MNIST chapter can agree and can disagree, and its sentences follow the data."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import featrace as ft
from featrace.accuracy import mnist
from featrace.usage.verdicts import DEPENDENT
from featrace_book.mnist.findings import Readings, claims, early_and_late, on_the_drop

ALL, STEPS = list(range(20)), 50
BUT_3, KEPT = [i for i in ALL if i != 3], [3, 6, 8]
ACCURACY = np.interp(np.arange(501), [0, 70, 500], [0.5, 0.98, 0.985])


class MadeUp(ft.Usage):
    """The features ``first`` are dependent for ten steps, and then those of ``later``, in turn.

    cHSIC and RCoT find just those. CMIknn finds ``cmiknn`` features, first and later.
    """

    def __init__(
        self, first=BUT_3, later=([*KEPT, 10, 11, 12], [*KEPT, 13, 14, 15]), cmiknn=(20, 20), fade=0
    ):
        steps = [first if step < 10 else later[step % len(later)] for step in range(STEPS)]
        voted = np.array([np.isin(ALL, found) for found in steps])
        third = np.arange(20) < np.repeat(cmiknn, [10, STEPS - 10])[:, None]
        effect = 0.3 + np.arange(20) / 100 - fade * (np.arange(STEPS)[:, None] >= 10)
        self.options = SimpleNamespace(correction=None, alpha=0.01, tests=("chsic", "rcot", "cmiknn"))
        self.data = xr.Dataset(
            {
                "verdict": (("step", "feature"), np.where(voted, DEPENDENT, "not detected")),
                "pvalue": (("step", "feature", "test"), 1.0 - np.dstack([voted, voted, third])),
                "effect": (("step", "feature"), effect),
            },
            {"step": range(STEPS), "feature": [*mnist.MNIST.classes, *mnist.FASHION_MNIST.classes]},
        )


DROPS, KEEPS, FEW, NONE = MadeUp(), MadeUp(ALL, [ALL]), MadeUp(KEPT, [KEPT]), MadeUp([], [[]])


def answers(usage=DROPS, accuracy=ACCURACY, main=(DROPS,) * 3, other=(DROPS,) * 3, name="4 v 9, seed 0"):
    found = claims(usage, accuracy, {"3 v 8, seed 0": Readings(*main), name: Readings(*other)})
    assert all(claim.criterion for claim in found)
    return {claim.claim: claim.answer for claim in found}


CASES = {
    "Most features are used in the first epochs": [({"usage": FEW}, "no")],
    "The prototype of digit 3 is learned later": [({"usage": KEEPS}, "no"), ({"usage": NONE}, "no")],
    "Accuracy gains little after epoch 70": [
        ({"accuracy": np.linspace(0, 1, 501)}, "no"),
        ({"accuracy": np.full(501, 0.5)}, "no"),
        ({"accuracy": np.append(ACCURACY, 0.5)}, "no"),
        ({"accuracy": ACCURACY[:60]}, "not tested"),
    ],
    "Usage on probabilities drops": [({"usage": FEW}, "no"), ({"usage": MadeUp(ALL, [ALL[:12]])}, "no")],
    "So the network discards those features": [
        ({"main": (DROPS, DROPS, KEEPS)}, "no"),
        ({"main": (DROPS, DROPS, FEW)}, "no"),
    ],
    "CMIknn finds nearly all features throughout": [
        ({"usage": MadeUp(cmiknn=(5, 20))}, "no"),
        ({"usage": MadeUp(cmiknn=(20, 15))}, "partly"),
    ],
    "That is a failure of CMIknn": [({"main": (DROPS, KEEPS, DROPS)}, "no")],
    "Digit and clothing features are used alike": [
        ({"usage": NONE}, "no"),
        ({"usage": MadeUp(later=[[3]])}, "no"),
    ],
    "The features used most, late in the run": [
        ({"usage": KEEPS}, "no"),
        ({"usage": MadeUp(later=[[0, 1, 3]])}, "no"),
        ({"usage": MadeUp(later=[[3, 8, 9]])}, "partly"),
    ],
    "Other pairs of digits show a drop too": [
        ({"other": (KEEPS,) * 3}, "no"),
        ({"other": (FEW,) * 3}, "no"),
        ({"other": (DROPS, KEEPS, KEEPS)}, "on probabilities only"),
        ({"name": "8 v 3, seed 1"}, "not tested"),
    ],
}


def test_the_papers_results_agree_and_each_claim_has_a_case_that_does_not():
    assert answers() == {
        claim: "yes" for claim, cases in CASES.items() if "no" in [case[1] for case in cases]
    }


@pytest.mark.parametrize("claim", CASES)
def test_other_results_do_not_agree(claim):
    assert [answers(**change)[claim] for change, _ in CASES[claim]] == [answer for _, answer in CASES[claim]]


@pytest.mark.parametrize(
    ("readings", "parts"),
    [
        ((KEEPS, KEEPS, KEEPS), ["no clear drop", "does not weaken", "sneaker"]),
        ((FEW, KEEPS, KEEPS), ["no clear drop"]),
        ((DROPS, KEEPS, KEEPS), ["vanishes on logits", "finds 30% of", "30% to 100% on probabilities"]),
        ((DROPS, MadeUp(ALL, [ALL[:16]]), KEEPS), ["most of it, though not all", "80% in the logits"]),
        ((DROPS, DROPS, MadeUp(fade=0.2)), ["appears on logits too", "itself weakens"]),
    ],
)
def test_the_sentences_on_the_drop(readings, parts):
    text = on_the_drop({"main": Readings(*readings), "other": Readings(KEEPS, KEEPS, KEEPS)})
    assert [part for part in parts if part not in text] == []


def test_the_table_gives_the_first_and_the_last_fifth():
    row = early_and_late({"main": Readings(DROPS, KEEPS, FEW)}).loc["main"]
    assert row.tolist()[:4] == ["49", "0.95 → 0.30", "1.00 → 1.00", "0.15 → 0.15"]
