"""The MNIST chapter's results in words, and beside the paper's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT
from featrace_book.findings import Claim, in_words

FIRST_EPOCHS = 5  # the paper's "first few epochs", which are the start of a run
MOST = 0.5
CLEAR = 0.25  # a difference in relative usage that counts, such as a drop
SAME_EFFECT = 0.02
SETTLED_AT, MARGINAL, LEARNED = 70, 0.01, 0.1  # an epoch, and the accuracy gained after and before it
NEARLY_ALL, MANY = 0.85, 0.6
ALIKE = 2 / 3  # the smaller of two shares over the larger
FAVOURITES = {"digit 3", "digit 6", "digit 8"}
NOT_TESTED = "not tested"


class Readings(NamedTuple):
    """One run under the paper's protocol on probabilities and on logits, and under the default."""

    probabilities: Usage
    logits: Usage
    default: Usage


TITLES = ("paper, probabilities", "paper, logits", "default, logits")


def early(curve: Any) -> Any:
    """The mean over the first fifth of the steps."""
    return curve[: max(len(curve) // 5, 1)].mean(axis=0)


def late(curve: Any) -> Any:
    """The mean over the last fifth of the steps."""
    return early(curve[::-1])


def early_and_late(runs: Mapping[str, Readings]) -> pd.DataFrame:
    """A row per run: each reading's relative usage."""

    def row(readings: Readings) -> dict[str, str]:
        curves = {
            title: usage.relative_usage.to_numpy() for title, usage in zip(TITLES, readings, strict=True)
        }
        ends = {title: f"{early(curve):.2f} → {late(curve):.2f}" for title, curve in curves.items()}
        return {"epochs": str(readings.default.data["step"].values[-1]), **ends}

    return pd.DataFrame({name: row(readings) for name, readings in runs.items()}).T


def answer(main: Readings) -> str:
    probabilities, logits, _ = _late_usage(main)
    if not _drops(main.probabilities):
        return (
            "**Not in this run.** Even measured as in the paper, the share of dependent features hardly "
            "falls."
        )
    if logits - probabilities <= (1 - probabilities) / 2:
        return (
            "**Yes.** It ends up depending on fewer features, whether its probabilities or its logits are "
            "tested."
        )
    return (
        "**No, it only seems to.** The paper's drop appears when the network's probabilities are tested. But "
        "those are squeezed against 0 and 1, where two of the three tests go blind. The logits of the very "
        f"same network still depend on {logits:.0%} of the features."
    )


def on_the_drop(runs: Mapping[str, Readings]) -> str:
    """The first run is the main one."""
    main, ends = next(iter(runs.values())), np.array([_late_usage(readings) for readings in runs.values()])
    probabilities, logits, default = ends[0]
    if not _drops(main.probabilities):
        verdict = "This run shows no clear drop, even on probabilities"
    elif logits >= 0.9:
        verdict = "The drop appears on probabilities and vanishes on logits"
    elif logits - probabilities > (1 - probabilities) / 2:
        verdict = "The drop appears on probabilities, and most of it, though not all, goes on logits"
    else:
        verdict = "The drop appears on logits too"
    effect = _mean_effect(main)
    steps, settled = main.default.data["step"].values, np.flatnonzero(effect <= late(effect) + SAME_EFFECT)[0]
    course = f"does not weaken**: the mean effect goes from {effect[0]:.2f} to {late(effect):.2f}"
    if settled:
        course = (
            f"weakens{', early on' * bool(settled <= len(steps) / 4)}**: the mean effect falls from "
            f"{effect[0]:.2f} to {effect[settled]:.2f} by epoch {steps[settled]}, and then stays between "
            f"{effect[settled:].min():.2f} and {effect[settled:].max():.2f}"
        )
    strongest = main.default.data["effect"][-1].to_series().nlargest(3).index
    return (
        f"- **{verdict}.** At the main run's late checkpoints, the paper's protocol finds "
        f"{probabilities:.0%} of the features in the probabilities, and {logits:.0%} in the logits. The "
        f"default protocol finds {default:.0%}.\n"
        f"- Over all {len(runs)} runs, late usage is {_span(ends[:, 0])} on probabilities, "
        f"{_span(ends[:, 1])} on logits and {_span(ends[:, 2])} under the default protocol.\n"
        f"- **The dependence itself {course}. That mean is over all features, and single ones can rise. "
        f"At the end it is strongest for {in_words(strongest)}."
    )


def claims(usage: Usage, accuracy: np.ndarray, runs: Mapping[str, Readings]) -> list[Claim]:
    """The claims of section 5.2. ``usage`` is the main run on probabilities at every epoch.

    The ``runs`` are named as "3 v 8, seed 0", and the first is the main one.
    """
    main = next(iter(runs.values()))
    dependent = usage.data["verdict"].to_series().unstack(sort=False) == DEPENDENT
    share, start, cmiknn = late(dependent), dependent[:FIRST_EPOCHS], usage.usage_by_test["cmiknn"].to_numpy()
    lowest = min(fifth.mean() for fifth in np.array_split(cmiknn, min(5, len(cmiknn))))
    probabilities, logits, default = _late_usage(main)
    kernels = late(main.logits.usage_by_test)
    # A tie for third place favours none of those in it, or a network that uses everything would agree.
    ahead = len(FAVOURITES & set(share.index[share.rank(method="max", ascending=False) <= len(FAVOURITES)]))
    is_digit = share.index.str.startswith("digit")
    digits, clothes = share[is_digit].mean(), share[~is_digit].mean()
    falls = f"falls from the start by {CLEAR * 100:.0f} points or more"
    return [
        Claim(
            "Most features are used in the first epochs",
            "yes",
            f"{start.mean(axis=None):.0%} in the first {len(start)} epochs",
            start.mean(axis=None) > MOST,
            f"over {MOST:.0%} are dependent at the start, in epochs 0 to {FIRST_EPOCHS - 1}",
        ),
        Claim(
            "The prototype of digit 3 is learned later",
            "yes",
            f"dependent in {start['digit 3'].sum()} of the first {len(start)} epochs, "
            f"and {share['digit 3']:.0%} of the late ones",
            start["digit 3"].mean() < MOST < share["digit 3"],
            f"it is dependent in under {MOST:.0%} of the first epochs, and over {MOST:.0%} of the late ones",
        ),
        _on_accuracy(accuracy),
        Claim(
            "Usage on probabilities drops",
            "by over half",
            f"from {_start(usage):.0%} to {share.mean():.0%} over all late epochs; the few checkpoints among "
            f"them, at which the other readings are taken, give {probabilities:.0%}",
            _drops(usage) and share.mean() < MOST,
            f"it {falls}, to under {MOST:.0%}",
        ),
        Claim(
            "So the network discards those features",
            "yes",
            f"at the late checkpoints, {logits:.0%} are dependent on logits "
            f"and {default:.0%} under the default protocol",
            _drops(main.default) and default < MOST,
            f"usage under the default protocol also {falls}, to under {MOST:.0%}",
        ),
        Claim(
            "CMIknn finds nearly all features throughout",
            "yes",
            f"{lowest:.0%} in its lowest fifth of the run",
            lowest > NEARLY_ALL or (lowest > MANY and "partly"),
            f"it finds over {NEARLY_ALL:.0%} in every fifth of the run; partly if over {MANY:.0%}",
        ),
        Claim(
            "That is a failure of CMIknn",
            "expected",
            f"on logits, cHSIC finds {kernels['chsic']:.0%} and RCoT {kernels['rcot']:.0%}",
            max(kernels["chsic"], kernels["rcot"]) < late(cmiknn) - CLEAR,
            f"late in the run, both stay over {CLEAR * 100:.0f} points below CMIknn even on logits",
        ),
        Claim(
            "Digit and clothing features are used alike",
            "yes",
            f"{digits:.0%} and {clothes:.0%} late in the run",
            min(digits, clothes) > ALIKE * max(digits, clothes),
            f"the smaller share is over {ALIKE:.0%} of the larger",
        ),
        Claim(
            "The features used most, late in the run",
            "digits 3, 6 and 8",
            in_words(share.nlargest(len(FAVOURITES), keep="all").index),
            ahead == len(FAVOURITES) or (ahead == len(FAVOURITES) - 1 and "partly"),
            "they take the first three places, with no tie for third; partly if two of them do",
        ),
        _on_other_digits(runs, f"usage {falls}, on probabilities and on logits"),
    ]


def _on_accuracy(accuracy: np.ndarray) -> Claim:
    here, needed = f"the run ends at epoch {len(accuracy) - 1}", 2 * SETTLED_AT
    agrees: bool | str = NOT_TESTED
    if len(accuracy) > needed:
        first, then, last = accuracy[[0, SETTLED_AT, -1]]
        here = f"{then:.3f} then, {last:.3f} at the end"
        agrees = then - first > LEARNED and abs(last - then) < MARGINAL
    criterion = (
        f"it gains over {LEARNED} until then and changes by under {MARGINAL} afterwards, "
        f"in a run of {needed} epochs or more"
    )
    return Claim(f"Accuracy gains little after epoch {SETTLED_AT}", "yes", here, agrees, criterion)


def _on_other_digits(runs: Mapping[str, Readings], criterion: str) -> Claim:
    pairs = {name: name.partition(",")[0] for name in runs}
    main = set(next(iter(pairs.values())).split())
    others = [name for name, pair in pairs.items() if set(pair.split()) != main]
    here = "no other pair was run"
    agrees: bool | str = NOT_TESTED
    if others:
        other = runs[others[-1]]
        probabilities, logits, _ = _late_usage(other)
        here = (
            f"{others[-1]}: from {_start(other.probabilities):.0%} to {probabilities:.0%} on probabilities, "
            f"and from {_start(other.logits):.0%} to {logits:.0%} on logits"
        )
        agrees = _drops(other.probabilities) and (_drops(other.logits) or "on probabilities only")
    return Claim("Other pairs of digits show a drop too", "yes", here, agrees, criterion)


def _start(usage: Usage) -> float:
    """The relative usage in those of the first epochs that were tested."""
    curve = usage.relative_usage
    return curve[curve.index < curve.index[0] + FIRST_EPOCHS].mean()


def _drops(usage: Usage) -> bool:
    return bool(_start(usage) - late(usage.relative_usage.to_numpy()) >= CLEAR)


def _late_usage(readings: Readings) -> list[float]:
    return [late(usage.relative_usage.to_numpy()) for usage in readings]


def _mean_effect(readings: Readings) -> np.ndarray:
    return readings.default.data["effect"].mean("feature").values


def _span(shares: np.ndarray) -> str:
    return f"{shares.min():.0%} to {shares.max():.0%}"
