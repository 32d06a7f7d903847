"""Tables that sum up several runs: their metrics, verdicts and effects, and how far they lie apart."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from featrace.features.lesions import LESION_GROUPS
from featrace.usage.result import Usage
from featrace.usage.verdicts import DEPENDENT
from featrace_book.isic.plan import PRETRAINED, SCRATCH, plan_of

METRICS = ["accuracy", "balanced_accuracy", "auc"]
PHASE = 0.2


def metrics_by_run(runs: Sequence[xr.Dataset]) -> pd.DataFrame:
    """After the last batch."""
    return pd.DataFrame([{name: float(run[name][-1]) for name in METRICS} for run in runs], _index(runs))


def final_metrics(runs: Sequence[xr.Dataset]) -> pd.DataFrame:
    """A row per architecture and arm: its ``batches`` and ``seeds``, and each metric's mean and deviation."""
    metrics = metrics_by_run(runs)
    metrics["batches"] = [
        f"{plan.batches} batches of {plan.batch_size}" if plan.batches else "" for plan in map(plan_of, runs)
    ]
    epochs = pd.Series([run.sizes.get("epoch", 0) for run in runs], metrics.index).groupby(
        ["architecture", "arm"]
    )
    spans = epochs.transform(lambda each: f"{' to '.join(map(str, sorted({each.min(), each.max()})))} epochs")
    metrics["batches"] = np.where(metrics["batches"] == "", spans, metrics["batches"])
    groups = metrics.groupby(["architecture", "arm", "batches"], sort=False)
    parts = [groups.size().rename("seeds"), groups.mean(), groups.std().add_suffix("_sd")]
    return pd.concat(parts, axis=1).reset_index("batches")


def relative_usage(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> pd.DataFrame:
    """The share of dependent features per run (rows) and batch (columns), where that was recorded."""
    return pd.DataFrame([usage.relative_usage for usage in usages], _index(runs)).sort_index(axis=1)


def collection_table(usages: Mapping[str, Usage]) -> pd.DataFrame:
    """Per feature, and for each result of :func:`usage_at_the_end`: the runs that depend on it, the mean
    effect and the rows."""
    sides = {
        title: pd.DataFrame(
            {
                "dependent": (usage.data["verdict"] == DEPENDENT).sum("step").to_series(),
                "effect": usage.data["effect"].to_pandas().mean(),
                "rows": usage.data["n"].to_series(),
            }
        )
        for title, usage in usages.items()
    }
    return pd.concat(sides, axis=1)


def final_verdicts(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> pd.DataFrame:
    """Whether each feature (columns) is dependent after the last batch of each run (rows).

    The index has the levels ``architecture``, ``arm`` and ``seed``.
    """
    last = [usage.data["verdict"].isel(step=-1).to_series() == DEPENDENT for usage in usages]
    return pd.DataFrame(last, _index(runs))


def final_effects(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> pd.DataFrame:
    """Like :func:`final_verdicts`, with the effects."""
    return pd.DataFrame([usage.data["effect"].isel(step=-1).to_series() for usage in usages], _index(runs))


def pair_distances(table: pd.DataFrame) -> pd.DataFrame:
    """How far two runs lie apart: the sum over the features of the absolute differences.

    ``table`` is from :func:`final_verdicts`, where that counts the verdicts that differ, or from
    :func:`final_effects`. The result has the number of ``pairs`` and their ``mean``, ``min`` and ``max``, for
    pairs that differ in their ``"seed"`` only, and for those that differ in their ``"arm"``.
    """
    arms, values = table.index.get_level_values("arm"), table.to_numpy(float)
    pairs = [
        ("seed" if arms[a] == arms[b] else "arm", np.nansum(np.abs(values[a] - values[b])))
        for a, b in combinations(range(len(table)), 2)
    ]
    distances = pd.DataFrame(pairs, columns=["changed", "distance"]).groupby("changed")["distance"]
    summary = distances.agg(pairs="size", mean="mean", min="min", max="max").reindex(["seed", "arm"])
    return summary.fillna({"pairs": 0}).astype({"pairs": int})


def by_phase(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> pd.DataFrame:
    """Per run: the ``share`` of all features that are dependent late, and that of the bias features ``early``
    and ``late``. Early are the records in the first fifth of the batches, and late those in the last.

    A record counts for the batches since the one before it, or the dense first few would outweigh the rest.
    """
    rows = []
    for usage in usages:
        found = (usage.data["verdict"] == DEPENDENT).to_pandas()
        place, bias = found.index / found.index[-1], found[list(LESION_GROUPS["Bias"])].mean(axis=1)
        spans = np.diff(place, prepend=0)
        early, late = spans * (place <= PHASE), spans * (place > 1 - PHASE)
        rows.append(
            {
                "share": np.average(found.mean(axis=1), weights=late),
                "early": np.average(bias, weights=early) if early.any() else np.nan,
                "late": np.average(bias, weights=late),
            }
        )
    return pd.DataFrame(rows, _index(runs))


def over_seeds(values: pd.Series) -> pd.Series:
    """The mean of one value per seed, with its 95% interval by Student's t. One seed has none.

    Of all the ``seeds``, only those with a ``known`` value count.
    """
    mean, known = values.mean(), values.count()
    reach = stdtrit(known - 1, 0.975) * values.sem() if known > 1 else np.nan
    return pd.Series(
        {"mean": mean, "low": mean - reach, "high": mean + reach, "known": known, "seeds": len(values)}
    )


def between_arms(values: pd.Series) -> pd.Series:
    """:func:`over_seeds` of pretrained minus from scratch. The two runs of a seed share their batches."""
    return over_seeds(values.xs(PRETRAINED, level="arm") - values.xs(SCRATCH, level="arm"))


def _index(runs: Sequence[xr.Dataset]) -> pd.MultiIndex:
    keys = [(plan.architecture, plan.arm, plan.seed) for plan in map(plan_of, runs)]
    return pd.MultiIndex.from_tuples(keys, names=["architecture", "arm", "seed"])
