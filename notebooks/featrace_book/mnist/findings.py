"""The MNIST chapter's results in words, and beside the paper's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT
from featrace_book.findings import Claim, in_words

DROPPED = 0.75  # a run whose late usage is below this shows a drop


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
    """A row per run: each reading's relative usage, and the mean effect."""

    def row(readings: Readings) -> dict[str, str]:
        curves = {
            title: usage.relative_usage.to_numpy() for title, usage in zip(TITLES, readings, strict=True)
        }
        curves["mean effect"] = _mean_effect(readings)
        ends = {title: f"{early(curve):.2f} → {late(curve):.2f}" for title, curve in curves.items()}
        return {"epochs": str(readings.default.data["step"].values[-1]), **ends}

    return pd.DataFrame({name: row(readings) for name, readings in runs.items()}).T


def on_the_drop(runs: Mapping[str, Readings]) -> str:
    """The first run is the main one."""
    main, ends = next(iter(runs.values())), np.array([_late_usage(readings) for readings in runs.values()])
    probabilities, logits, default = ends[0]
    if probabilities >= DROPPED:
        verdict = "This run shows no clear drop, even on probabilities"
    elif logits >= 0.9:
        verdict = "The drop appears on probabilities and vanishes on logits"
    elif logits - probabilities > (1 - probabilities) / 2:
        verdict = "The drop appears on probabilities, and most of it, though not all, goes on logits"
    else:
        verdict = "The drop appears on logits too"
    effect = _mean_effect(main)
    trend = "weakens" if late(effect) < early(effect) - 0.02 else "does not weaken"
    strongest = main.default.data["effect"][-1].to_series().nlargest(3).index
    return (
        f"- **{verdict}.** Late in the main run, the paper's protocol finds {probabilities:.0%} of the "
        f"features in the probabilities, and {logits:.0%} in the logits of the same checkpoints. The "
        f"default protocol finds {default:.0%}.\n"
        f"- Over all {len(runs)} runs, late usage is {_span(ends[:, 0])} on probabilities, "
        f"{_span(ends[:, 1])} on logits and {_span(ends[:, 2])} under the default protocol.\n"
        f"- **The dependence itself {trend}**"
        f": the mean effect goes from {early(effect):.2f} to {late(effect):.2f}. At the end it is strongest "
        f"for {in_words(strongest)}."
    )


def claims(usage: Usage, accuracy: np.ndarray, runs: Mapping[str, Readings]) -> list[Claim]:
    """``usage`` is the main run on probabilities at every epoch. The last run is another pair of digits."""
    main, (other_name, other) = next(iter(runs.values())), list(runs.items())[-1]
    dependent = usage.data["verdict"].to_series().unstack(sort=False) == DEPENDENT
    share, start, cmiknn = late(dependent), dependent[:5], late(usage.usage_by_test)["cmiknn"]
    _, logits, default = _late_usage(main)
    kernels = late(main.logits.usage_by_test)
    favoured = share.nlargest(3, keep="all").index
    shared = len({"digit 3", "digit 6", "digit 8"} & set(favoured))
    at_70, (other_probabilities, other_logits, _) = accuracy[:71][-1], _late_usage(other)
    digits, clothes = share[:10].mean(), share[10:].mean()
    return [
        Claim(
            "Most features are used in the first epochs",
            "yes",
            f"{start.mean(axis=None):.0%} in the first {len(start)} epochs",
            start.mean(axis=None) > 0.5,
        ),
        Claim(
            "The prototype of digit 3 is learned later",
            "yes",
            f"dependent in {start['digit 3'].sum()} of the first {len(start)} epochs",
            start["digit 3"].mean() < 0.5,
        ),
        Claim(
            "Accuracy gains little after epoch 70",
            "yes",
            f"{at_70:.3f} then, {accuracy[-1]:.3f} at the end",
            accuracy[-1] - at_70 < 0.01,
        ),
        Claim(
            "Usage on probabilities drops",
            "by over half",
            f"to {share.mean():.0%} over every late epoch, not just the checkpoints",
            share.mean() < 0.5,
        ),
        Claim(
            "So the network discards those features",
            "yes",
            f"at the late checkpoints, {logits:.0%} are dependent on logits "
            f"and {default:.0%} under the default protocol",
            default < 0.5,
        ),
        Claim(
            "CMIknn finds nearly all features throughout",
            "yes",
            f"{cmiknn:.0%} late in the run",
            cmiknn > 0.85 or (cmiknn > 0.6 and "partly"),
        ),
        Claim(
            "That is a failure of CMIknn",
            "expected",
            f"on logits, cHSIC finds {kernels['chsic']:.0%} and RCoT {kernels['rcot']:.0%}",
            max(kernels["chsic"], kernels["rcot"]) < cmiknn - 0.25,
        ),
        Claim(
            "Digit and clothing features are used alike",
            "yes",
            f"{digits:.0%} and {clothes:.0%} late in the run",
            abs(digits - clothes) < 0.15,
        ),
        Claim(
            "The features used most, late in the run",
            "digits 3, 6 and 8",
            in_words(favoured),
            shared == 3 or (shared == 2 and "partly"),
        ),
        Claim(
            "Other pairs of digits show a drop too",
            "yes",
            f"{other_name}: to {other_probabilities:.0%} on probabilities, {other_logits:.0%} on logits",
            other_probabilities < DROPPED and (other_logits < DROPPED or "on probabilities only"),
        ),
    ]


def _late_usage(readings: Readings) -> list[float]:
    return [late(usage.relative_usage.to_numpy()) for usage in readings]


def _mean_effect(readings: Readings) -> np.ndarray:
    return readings.default.data["effect"].mean("feature").values


def _span(shares: np.ndarray) -> str:
    return f"{shares.min():.0%} to {shares.max():.0%}"
