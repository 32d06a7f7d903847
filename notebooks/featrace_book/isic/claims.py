"""The paper's claims on melanoma beside what was measured. The rule for each agreement stands beside it."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd
import xarray as xr

from featrace.features.lesions import LESION_GROUPS
from featrace.usage.result import Usage
from featrace_book.findings import Claim
from featrace_book.isic import results
from featrace_book.isic.findings import TABLE_3, feature_names, with_interval, with_range
from featrace_book.isic.plan import ARMS, PRETRAINED, SCRATCH

SETTLED_BATCH, SETTLED_USAGE = 200, 0.6  # the paper's
USAGE_TOLERANCE = 0.1  # about one feature of the twelve
PARTLY_USED = 0.5  # share of an arm's verdicts


def training_claims(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> Iterator[Claim]:
    """What section 5.3 says of Fig. 5, for the runs of one architecture under the paper's protocol."""
    accuracy = results.metrics_by_run(runs)["balanced_accuracy"].droplevel("architecture")
    means, gain = accuracy.groupby("arm").mean(), results.between_arms(accuracy)
    yield Claim(
        "Pretraining gives a higher balanced accuracy",
        "0.829 against 0.785",
        f"{means[PRETRAINED]:.3f} against {means[SCRATCH]:.3f}, a gain of {with_range(gain, 3)}",
        "no difference found" if gain["low"] <= 0 <= gain["high"] else bool(gain["mean"] > 0),
        "the 95% interval of the gain, over the seeds, lies above 0",
    )
    shares = results.relative_usage(runs, usages)
    if 0 in shares:
        start, settled = shares[0].groupby("arm").mean(), min(SETTLED_BATCH, shares.columns[-1])
        level = shares.loc[:, settled:].mean(axis=1).groupby("arm").mean()
        yield Claim(
            "Before training, only the pretrained network uses features",
            "0.25 pretrained, 0 from scratch",
            _by_arm(start),
            bool(start[PRETRAINED] > 0 and start[SCRATCH] == 0),
            "at batch 0, some pretrained run depends on a feature, and no run from scratch does",
        )
        yield Claim(
            f"Relative usage rises, and settles near {SETTLED_USAGE}",
            f"about {SETTLED_USAGE} for both, from batch {SETTLED_BATCH}",
            f"{_by_arm(level)}, from batch {settled}",
            _agreement([(level > start).all(), ((level - SETTLED_USAGE).abs() <= USAGE_TOLERANCE).all()]),
            f"in both arms, the mean from batch {settled} on is above that at batch 0, and within "
            f"{USAGE_TOLERANCE} of {SETTLED_USAGE}; partly if one of the two holds in both arms",
        )
    verdicts = results.final_verdicts(runs, usages)
    for claim, names in {
        "Both arms use the ISIC id": ["isic_id"],
        "Both arms use the colours": ["colors"],
        "Both arms use the four bias features": list(LESION_GROUPS["Bias"]),
    }.items():
        counts = ", ".join(f"{name} in {verdicts[name].sum()}" for name in names)
        least = verdicts[names].mean(axis=1).groupby("arm").mean().min()
        yield Claim(
            claim,
            "yes",
            f"{counts} of {len(verdicts)} runs, at the end and under the paper's protocol",
            _agreement([least == 1, least >= PARTLY_USED]),
            f"every run ends dependent on {'it' if len(names) == 1 else 'each'}; partly if at least "
            f"{PARTLY_USED:.0%} of these verdicts are dependent in each arm",
        )


def late_claims(phases: pd.DataFrame) -> Iterator[Claim]:
    """``phases`` is ``results.by_phase``."""
    gap = results.between_arms(phases["share"])
    level = {arm: results.over_seeds(phases["share"].xs(arm, level="arm")) for arm in ARMS}
    yield Claim(
        "Both arms end at the same share of features",
        "yes, by eye",
        f"{', '.join(f'{with_range(level[arm])} {arm}' for arm in ARMS)}; a difference of {with_range(gap)}",
        _agreement([abs(gap["mean"]) <= USAGE_TOLERANCE, max(-gap["low"], gap["high"]) <= USAGE_TOLERANCE]),
        f"in the last fifth of training, the 95% interval of the difference lies within {USAGE_TOLERANCE} "
        "of 0; partly if its middle does",
    )
    rises = {arm: results.over_seeds((phases["late"] - phases["early"]).xs(arm, level="arm")) for arm in ARMS}
    unclear = all(rise["low"] <= 0 <= rise["high"] for rise in rises.values())
    yield Claim(
        "The bias features come late",
        "especially in the last batches",
        f"their dependent share rises by {', '.join(f'{with_range(rises[arm])} {arm}' for arm in ARMS)}",
        "no difference found" if unclear else _agreement(rise["low"] > 0 for rise in rises.values()),
        "from the first fifth of training to the last, that share rises in both arms, with a 95% interval "
        "above 0; partly in one",
    )


def architecture_claims(scores: pd.DataFrame) -> Iterator[Claim]:
    """Appendix G's ranking, for the arms in which both architectures were run.

    ``scores`` is from ``results.final_metrics``.
    """
    for arm in ARMS:
        keys = [("efficientnet_b0", arm), ("resnet50", arm)]
        if all(key in scores.index for key in keys):
            first, second = scores.loc[keys, "balanced_accuracy"]
            yield Claim(
                f"EfficientNet-B0 beats ResNet-50 in balanced accuracy, {arm}",
                " against ".join(f"{TABLE_3[key][1]:.3f}" for key in keys),
                f"{first:.3f} against {second:.3f}",
                bool(first > second),
                "the mean over the seeds is higher for EfficientNet-B0",
            )


def pretraining_claims(differences: pd.DataFrame, distances: pd.DataFrame) -> Iterator[Claim]:
    """``differences`` is ``compare_arms`` by feature, and ``distances`` the ``pair_distances`` of effects."""
    seed, arm = distances.loc["seed"], distances.loc["arm"]
    if seed["pairs"]:
        yield Claim(
            "Pretraining changes the features more than a seed does",
            "yes, by eye from three runs",
            f"distance in effects {arm['min']:.2f} to {arm['max']:.2f} between arms, "
            f"{seed['min']:.2f} to {seed['max']:.2f} between seeds",
            bool(arm["mean"] > seed["mean"])
            and _agreement([arm["min"] > seed["max"], differences["differs"].any()]),
            "the two ranges lie apart, with that between arms above, and some feature's 95% interval leaves "
            "out 0; partly if one of the two holds and the mean distance is larger between arms",
        )
    for name, favoured, sign in [("border", PRETRAINED, 1), ("structures", SCRATCH, -1)]:
        row = differences.loc[name]
        yield Claim(
            f"The arm that relies more on {name}",
            favoured,
            f"effect, pretrained minus from scratch: {with_interval(row)}",
            bool(row["difference"] * sign > 0) if row["differs"] else "no difference found",
            f"the 95% interval lies {'above' if sign > 0 else 'below'} 0; no if it lies on the other side",
        )


def collection_claim(table: pd.DataFrame, runs: int) -> Claim:
    """``table`` is ``results.collection_table`` of that many ``runs``, by label, collection and source."""
    label, collection, source = (table[side].loc["isic_id"] for side in table.columns.unique(0))
    agrees: bool | str = "nothing to explain"
    if label["dependent"] and pd.isna(collection["effect"]):
        agrees = "untestable"
    elif label["dependent"]:
        tested = [side["dependent"] for side in (collection, source) if pd.notna(side["effect"])]
        fewer = min(tested) < label["dependent"]
        agrees = _agreement([collection["dependent"] == 0, fewer])
    return Claim(
        "The ISIC id is only a proxy for the collection",
        "suspected, not tested",
        f"dependent in {label['dependent']:.0f} of {runs} runs (mean effect {label['effect']:.2f}), in "
        f"{collection['dependent']:.0f} given the collection ({collection['effect']:.2f}), and in "
        f"{source['dependent']:.0f} given the finer source ({source['effect']:.2f})",
        agrees,
        "some run depends on the id, and none does given the collection; partly if fewer do given the "
        "collection or the source",
    )


def on_the_collection(table: pd.DataFrame, runs: int, collections: int) -> str:
    """The answer to whether the ISIC id stands for the collection. See :func:`collection_claim`."""
    question = "**Does the dependence on the ISIC id go once the collection is given?**"
    if collections < 2:
        return f"{question} The metadata does not tell collections apart, so this cannot be tested."
    label, collection, source = (table[side] for side in table.columns.unique(0))
    before, after, finer = (side["dependent"]["isic_id"] for side in (label, collection, source))
    if not before:
        answer = "There is none to explain"
    elif pd.isna(collection["effect"]["isic_id"]):
        answer = "Within the collections, it cannot be tested"
    elif not after:
        answer = "Yes"
    else:
        answer = "No" if after >= before else "Not in every run"
        if not finer and pd.notna(source["effect"]["isic_id"]):
            answer += ", but it goes once HAM10000 is split into its sources"
    return (
        f"{question} {answer}. The id is {collection_claim(table, runs).here}. That last test has "
        f"{source['rows']['isic_id']:,} images, and under it every run still depends on "
        f"{feature_names(source.index[source['dependent'] == runs])}."
    )


def _by_arm(values: pd.Series) -> str:
    return ", ".join(f"{values[arm]:.2f} {arm}" for arm in ARMS)


def _agreement(conditions: Iterable[object]) -> bool | str:
    met = [bool(condition) for condition in conditions]
    return True if all(met) else "partly" if any(met) else False
