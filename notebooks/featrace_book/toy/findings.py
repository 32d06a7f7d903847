"""The toy chapter's results in words, and beside the paper's."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT
from featrace_book.findings import Claim, in_words
from featrace_book.toy.tilts import RESTING, plateau

LINEAR_ACCURACY, ACCURACY_MARGIN = 0.869, 0.02
FIRST_USAGE, USAGE_MARGIN = 0.26, 0.08
LASTING = 10  # epochs: half as long as the paper's plateau, and as its last phase
PLATEAU_FEATURES = 3
CLEAR_GAIN = 0.03  # of accuracy
LEVEL = 0.05  # at which hits exceed the control's
RECURRING = 0.5  # a hit that recurs more often than this shows a tilt


@dataclass(frozen=True)
class Hits:
    """Flagged noise inputs in all, and the share of them that another test set flags again."""

    own: int
    control: int
    recurring: float

    @classmethod
    def count(cls, hits: np.ndarray) -> "Hits":
        repeats = hits[:, 0].sum(axis=0)
        recurring = (repeats * (repeats - 1)).sum() / max(repeats.sum() * (len(hits) - 1), 1)
        return cls(int(repeats.sum()), int(hits[:, 1].sum()), float(recurring))

    @property
    def beyond_chance(self) -> bool:
        return (
            self.own > 0
            and binomtest(self.own, self.own + self.control, alternative="greater").pvalue < LEVEL
        )


def answer(usage: Usage) -> str:
    (final, since, strays), last = _last_inputs(usage), usage.data.sizes["feature"] - 1
    first = round(usage.relative_usage.iloc[0] * (last + 1))
    start = f"Before training, its predictions depend on {first} of the {last + 1} inputs."
    if final == [0, last]:
        end = f"From epoch {since} on, they depend on just the two that decide the class{strays}."
        return f"**Yes.** {start} {end}"
    real = len({0, last} & set(final))
    return (
        f"**Not in this run.** {start} At the end they depend on {real} of the two that decide the class, "
        f"and on {len(final) - real} of the others."
    )


def on_training(usage: Usage, accuracy: np.ndarray, linear_accuracy: float) -> str:
    share, close = usage.relative_usage, plateau(accuracy, linear_accuracy)
    resting = _longest_stretch(np.isin(np.arange(len(accuracy)), close))
    final, since, strays = _last_inputs(usage)
    return (
        f"Usage peaks at {share.max():.2f} in epoch {share.idxmax()}. **From epoch {since} on, the dependent "
        f"inputs are {in_words(final)}{strays}.** The network stays closest to the linear model's accuracy "
        f"in epochs {resting[0]} to {resting[-1]}, and ends at {accuracy[-1]:.3f}."
    )


def on_the_third_feature(hits: np.ndarray, tilts: np.ndarray) -> str:
    found = Hits.count(hits)
    answer = "The hits on noise inputs cannot be told from chance"
    if found.beyond_chance:
        answer = f"Tilts are real, and chance explains about {found.control / found.own:.0%} of the hits"
    again = f"a flagged input is flagged again on another test set {found.recurring:.0%} of the time"
    if not found.recurring:
        again = "no network has the same input flagged on two test sets"
    worth = "mostly shows" if found.recurring > RECURRING else "is poor evidence of"
    return (
        f"**{answer}.** On the plateau, {hits.shape[0] * hits.shape[2]} pairs of network and test set flag "
        f"{found.own} noise inputs, against {found.control} in the control. The largest effect of a noise "
        f"input is {tilts.max():.2f}, and {again}. So a single hit "
        f"{worth} where the boundary tilts."
    )


def claims(
    usage: Usage, accuracy: np.ndarray, linear: Usage, linear_accuracy: float, hits: np.ndarray
) -> list[Claim]:
    """The claims of section 5.1. ``usage`` and ``accuracy`` cover every epoch."""
    share, found = usage.relative_usage.to_numpy(), Hits.count(hits)
    resting = _longest_stretch(np.abs(accuracy - linear_accuracy) <= RESTING)
    on_plateau = usage.data["verdict"].values[resting] == DEPENDENT
    counts, of_linear = on_plateau.sum(axis=1), linear.data["verdict"].values[0] == DEPENDENT
    final, since, strays = _last_inputs(usage)
    tilt: bool | str = found.own > found.control and "not shown"
    if found.beyond_chance:
        tilt = found.recurring > RECURRING or "partly"
    return [
        Claim(
            "Accuracy of the linear model",
            f"{LINEAR_ACCURACY}",
            f"{linear_accuracy:.3f}",
            abs(linear_accuracy - LINEAR_ACCURACY) < ACCURACY_MARGIN,
            f"it is within {ACCURACY_MARGIN} of the paper's",
        ),
        Claim(
            "Relative usage at the start",
            f"{FIRST_USAGE}",
            in_words(f"{value:.2f} at epoch {epoch}" for epoch, value in enumerate(share[:2])),
            abs(share[:2].max() - FIRST_USAGE) < USAGE_MARGIN,
            f"the larger of epochs 0 and 1 is within {USAGE_MARGIN} of the paper's",
        ),
        Claim(
            "The network rests at the linear model's accuracy",
            "epochs 13 to about 30",
            f"epochs {resting[0]} to {resting[-1]}" if len(resting) else "never",
            len(resting) >= LASTING,
            f"it stays within {RESTING} of that accuracy for {LASTING} epochs in a row",
        ),
        Claim(
            "Features on that plateau",
            f"{PLATEAU_FEATURES}",
            f"{np.median(counts):g} (median; {counts.min()} to {counts.max()})"
            if len(resting)
            else "no plateau",
            len(resting) > 0
            and np.median(counts) == PLATEAU_FEATURES
            and on_plateau[:, [0, -1]].all(axis=1).mean() > 0.5,
            f"the median is {PLATEAU_FEATURES}, with both real inputs in most of those epochs",
        ),
        Claim(
            "Features of the linear model",
            f"about {PLATEAU_FEATURES}",
            str(of_linear.sum()),
            abs(of_linear.sum() - PLATEAU_FEATURES) <= 1 and of_linear[[0, -1]].all(),
            f"there are {PLATEAU_FEATURES - 1} to {PLATEAU_FEATURES + 1}, with both real inputs",
        ),
        Claim(
            "The third feature is a tilt of the boundary",
            "likely",
            f"noise inputs flagged {found.own} times, {found.control} by chance; {found.recurring:.0%} recur",
            tilt,
            f"hits exceed the control's at p < {LEVEL}, and over {RECURRING:.0%} recur; "
            "partly if fewer recur; not shown if the excess could be chance",
        ),
        Claim(
            "The network then beats the linear model",
            "yes",
            f"accuracy {accuracy[-1]:.3f}",
            accuracy[-1] > linear_accuracy + CLEAR_GAIN,
            f"its last accuracy is higher by over {CLEAR_GAIN}",
        ),
        Claim(
            "Only the two real inputs remain",
            "after epoch 45",
            f"inputs {in_words(final)}, from epoch {since}{strays}",
            final == [0, usage.data.sizes["feature"] - 1] and (len(share) - since >= LASTING or "partly"),
            f"just those are dependent in the last {LASTING} epochs, lone epochs aside; partly if in fewer",
        ),
    ]


def _longest_stretch(holds: np.ndarray) -> np.ndarray:
    """The most epochs in a row in which something ``holds``."""
    epochs = np.flatnonzero(holds)
    return max(np.split(epochs, np.flatnonzero(np.diff(epochs) > 1) + 1), key=len)


def _last_inputs(usage: Usage) -> tuple[list[int], int, str]:
    """The inputs that are dependent at the end, the epoch since which it has been those, and any exceptions.

    Among thousands of cells some light up by chance, so a lone epoch that differs is an exception.
    """
    dependent = usage.data["verdict"].values == DEPENDENT
    other = np.flatnonzero((dependent != dependent[-1]).any(axis=1))
    since = int(other[np.diff(other, prepend=-1) == 1].max(initial=-1)) + 1
    lone = other[other > since].tolist()
    strays = f", except at epoch{'s' * (len(lone) > 1)} {in_words(lone)}" * bool(lone)
    return np.flatnonzero(dependent[-1]).tolist(), since, strays
