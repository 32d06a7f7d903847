"""Whether two sets of runs differ by more than the draw of the rows and of the seeds explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np
from scipy.special import stdtr, stdtrit

from featrace.costs.pricing import Found
from featrace.usage.verdicts import adjusted

LEVEL = 0.05


@dataclass(frozen=True)
class Design:
    """How many runs the sides ``a`` and ``b`` have. For the rest, see :func:`featrace.compare`."""

    a: int
    b: int
    paired: bool
    correction: str | None

    @property
    def contrast(self) -> np.ndarray:
        """Each run's weight in the difference."""
        return np.r_[np.full(self.a, 1 / self.a), np.full(self.b, -1 / self.b)]

    def judge(self, values: np.ndarray, row_variance: np.ndarray, row_freedom: int) -> dict[str, np.ndarray]:
        """Columns for (runs, features) values, by Welch's t."""
        a, b = values[: self.a], values[self.a :]
        sources = [(row_variance, row_freedom), *self._seed_variances(a, b)]
        variance = sum(each for each, _ in sources)
        noise = sum(each**2 / freedom for each, freedom in sources)
        error, freedom = np.sqrt(variance), np.maximum(variance**2 / np.maximum(noise, 1e-300), 1)
        difference = a.mean(axis=0) - b.mean(axis=0)
        features = np.isfinite(difference).sum()
        # Each feature can be named twice, by its effect and by its cost.
        count = 2 * features if self.correction == "bonferroni" and features > 1 else 1
        reach = error * stdtrit(freedom, 1 - LEVEL / count / 2)
        pvalue = np.minimum(
            2 * count * stdtr(freedom, -np.maximum(np.abs(difference) - 1e-12, 0) / (error + 1e-100)), 1
        )
        pvalue = adjusted(pvalue[:, None], "fdr" if self.correction == "fdr" else None)[:, 0]
        limits = {"low": difference - reach, "high": difference + reach}
        return {
            "a": a.mean(axis=0),
            "b": b.mean(axis=0),
            "difference": difference,
            **limits,
            "differs": pvalue < LEVEL,
            "pvalue": pvalue,
        }

    def _seed_variances(self, a: np.ndarray, b: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """What the choice of seeds adds to the variance, each source with its degrees of freedom."""
        several = [side for side in ([a - b] if self.paired else [a, b]) if len(side) > 1]
        borrowed = 0 if self.paired else 2 - len(several)
        return [(side.var(axis=0, ddof=1) * (1 / len(side) + borrowed), len(side) - 1) for side in several]


def harm_changes(a: Sequence[Found], b: Sequence[Found]) -> dict[str, object]:
    """One feature's columns on harm, from the runs of each side."""
    columns: dict[str, object] = {}
    for side, runs in {"a": a, "b": b}.items():
        worst = [each for run in runs if (each := run.feature.subgroups.worst(run.gaps))]
        columns[f"harm_{side}"] = np.mean([each["harm"][0] for each in worst] or np.nan)
        columns[f"harm_group_{side}"] = mode([each["harm_group"][0] for each in worst] or [""])
    if len({(run.gaps.label.tobytes(), run.gaps.level.tobytes()) for run in [*a, *b]}) != 1:
        return columns | {"harm_differs": False, "reversed": False}
    (gap_a, low_a, high_a), (_, low_b, high_b) = (
        np.hstack(
            [[run.gaps.inside - run.gaps.outside, run.gaps.low, run.gaps.high] for run in runs]
        ).reshape(3, len(runs), -1)
        for runs in (a, b)
    )
    apart = (low_a.min(axis=0) > high_b.max(axis=0)) | (low_b.min(axis=0) > high_a.max(axis=0))
    # A gap and its upper limit add up to less than zero where it lies a standard error below zero.
    favoured = (gap_a + high_a).mean(axis=0) < 0
    return columns | {"harm_differs": apart.any(), "reversed": (favoured & (low_b.mean(axis=0) > 0)).any()}
