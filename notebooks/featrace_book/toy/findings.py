"""The toy chapter's results in words, and beside the paper's."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT
from featrace_book.findings import Claim, in_words
from featrace_book.toy.tilts import plateau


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
            self.own > 0 and binomtest(self.own, self.own + self.control, alternative="greater").pvalue < 0.05
        )


def on_training(usage: Usage, accuracy: np.ndarray, linear_accuracy: float) -> str:
    share, resting = usage.relative_usage, plateau(accuracy, linear_accuracy)
    final, since = _last_inputs(usage)
    return (
        f"Usage peaks at {share.max():.2f} in epoch {share.idxmax()}. **From epoch {since} on, the dependent "
        f"inputs are {in_words(final)}.** The network is closest to the linear model's accuracy in epochs "
        f"{resting[0]} to {resting[-1]}, and ends at {accuracy[-1]:.3f}."
    )


def on_the_third_feature(hits: np.ndarray, tilts: np.ndarray) -> str:
    found = Hits.count(hits)
    answer = "The hits on noise inputs cannot be told from chance"
    if found.beyond_chance:
        answer = f"Tilts are real, and chance explains about {found.control / found.own:.0%} of the hits"
    again = f"a flagged input is flagged again on another test set {found.recurring:.0%} of the time"
    if not found.recurring:
        again = "no network has the same input flagged on two test sets"
    return (
        f"**{answer}.** On the plateau, {hits.shape[0] * hits.shape[2]} pairs of network and test set flag "
        f"{found.own} noise inputs, against {found.control} in the control. The largest effect of a noise "
        f"input is {tilts.max():.2f}, and {again}. So a single hit "
        f"{'mostly shows' if found.recurring > 0.5 else 'is poor evidence of'} where the boundary tilts."
    )


def claims(
    usage: Usage, accuracy: np.ndarray, linear: Usage, linear_accuracy: float, hits: np.ndarray
) -> list[Claim]:
    inputs, share, found = usage.data.sizes["feature"], usage.relative_usage.to_numpy(), Hits.count(hits)
    resting = plateau(accuracy, linear_accuracy)
    counts, linear_count = (share[resting] * inputs).round(), round(linear.relative_usage.iloc[0] * inputs)
    final, since = _last_inputs(usage)
    return [
        Claim(
            "Accuracy of the linear model",
            "0.869",
            f"{linear_accuracy:.3f}",
            abs(linear_accuracy - 0.869) < 0.02,
        ),
        Claim(
            "Relative usage at the start",
            "0.26",
            in_words(f"{value:.2f} at epoch {epoch}" for epoch, value in enumerate(share[:2])),
            abs(share[:2].max() - 0.26) < 0.08,
        ),
        Claim(
            "The network rests at the linear model's accuracy",
            "epochs 13 to about 30",
            f"epochs {resting[0]} to {resting[-1]}",
            len(resting) >= 10,
        ),
        Claim(
            "Features on that plateau",
            "3",
            f"{np.median(counts):.0f} (median; {counts.min():.0f} to {counts.max():.0f})",
            np.median(counts) == 3,
        ),
        Claim("Features of the linear model", "about 3", str(linear_count), abs(linear_count - 3) <= 1),
        Claim(
            "The third feature is a tilt of the boundary",
            "likely",
            f"noise inputs flagged {found.own} times, {found.control} by chance; {found.recurring:.0%} recur",
            (found.recurring > 0.5 or "partly") if found.beyond_chance else "not shown",
        ),
        Claim(
            "The network then beats the linear model",
            "yes",
            f"accuracy {accuracy[-1]:.3f}",
            accuracy[-1] > linear_accuracy + 0.03,
        ),
        Claim(
            "Only the two real inputs remain",
            "after epoch 45",
            f"inputs {in_words(final)}, from epoch {since}",
            final == [0, inputs - 1],
        ),
    ]


def _last_inputs(usage: Usage) -> tuple[list[int], int]:
    """The inputs that are dependent at the end, and the epoch since which it has been just those."""
    dependent = usage.data["verdict"].values == DEPENDENT
    other = np.flatnonzero((dependent != dependent[-1]).any(axis=1))
    return np.flatnonzero(dependent[-1]).tolist(), int(other.max(initial=-1)) + 1
