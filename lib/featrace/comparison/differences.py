"""Whether two sets of runs differ by more than the draw of the rows and of the seeds explains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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

    def judge(
        self, values: np.ndarray, row_variance: np.ndarray, row_freedom: int | np.ndarray
    ) -> dict[str, np.ndarray]:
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


def harm_changes(runs: Sequence[Found], design: Design, features: int) -> dict[str, object]:
    """The columns on harm for one of so many ``features``."""
    columns: dict[str, object] = {}
    for side, own in {"a": runs[: design.a], "b": runs[design.a :]}.items():
        worst = [each for run in own if (each := run.feature.subgroups.worst(run.gaps))]
        columns[f"harm_{side}"] = np.mean([each["harm"][0] for each in worst] or np.nan)
        columns[f"harm_group_{side}"] = mode([each["harm_group"][0] for each in worst] or [""])
    if len({(run.gaps.label.tobytes(), run.gaps.level.tobytes()) for run in runs}) != 1:
        return columns | {"harm_differs": False, "reversed": False}
    limits = np.array([[run.gaps.inside - run.gaps.outside, run.gaps.low, run.gaps.high] for run in runs])[
        ..., 0
    ]
    (gap_a, low_a, high_a), (_, low_b, high_b) = (
        limits[: design.a].mean(axis=0),
        limits[design.a :].mean(axis=0),
    )
    assumed = runs[0].gaps.assumed
    apart = ((low_a > high_b) | (low_b > high_a))[assumed].any()
    pvalues = _paired_pvalues(runs, design, limits[:, 0, ~assumed]) * (features if design.correction else 1)
    # A gap and its upper limit add up to less than zero where it lies a standard error below zero.
    overshot = (gap_a + high_a < 0) & (low_b > 0)
    return columns | {"harm_differs": apart or (pvalues < LEVEL).any(), "reversed": overshot.any()}


def _paired_pvalues(runs: Sequence[Found], design: Design, gaps: np.ndarray) -> np.ndarray:
    """Of the change in each of the (runs, groups) seen gaps, allowing for their number."""
    changes = np.tensordot(design.contrast, [run.errors.values for run in runs], 1)
    _, variance, n = runs[0].feature.subgroups.seen_sides(changes)[..., 0].swapaxes(0, 1)
    # A small group may show no change by chance, so it counts as if one more row had the largest.
    variance = ((variance.max(axis=0) + (changes**2).max() / n) / n).sum(axis=0)
    judged = replace(design, correction=None).judge(gaps, variance, np.maximum(n.min(axis=0) - 1, 1))
    mirrored = len(runs[0].feature.subgroups.levels) == 2  # A flag's two gaps are one.
    return judged["pvalue"] * gaps.shape[1] / (1 + mirrored)
