"""Whether two sets of runs differ by more than the draw of the rows and of the seeds explains."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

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
        parts = [(row_variance, row_freedom), *self._seed_variances(a, b)]
        variance = sum(part for part, _ in parts)
        noise = sum(part**2 / freedom for part, freedom in parts)
        error, freedom = np.sqrt(variance), np.maximum(variance**2 / np.maximum(noise, 1e-300), 1)
        difference = a.mean(axis=0) - b.mean(axis=0)
        count = max(int(np.isfinite(difference).sum()), 1) if self.correction == "bonferroni" else 1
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
        """What the choice of seeds adds to the variance, each part with its degrees of freedom."""
        several = [side for side in ([a - b] if self.paired else [a, b]) if len(side) > 1]
        borrowed = 0 if self.paired else 2 - len(several)
        return [(side.var(axis=0, ddof=1) * (1 / len(side) + borrowed), len(side) - 1) for side in several]
