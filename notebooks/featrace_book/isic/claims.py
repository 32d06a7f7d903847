"""The paper's claims on melanoma beside what was measured. The rule for each agreement stands beside it."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd
import xarray as xr

from featrace.features.lesions import LESION_GROUPS
from featrace.usage.result import Usage
from featrace_book.findings import Claim
from featrace_book.isic import results
from featrace_book.isic.findings import ARMS, PRETRAINED, SCRATCH, TABLE_3, feature_names, with_interval


def training_claims(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> Iterator[Claim]:
    """What section 5.3 says of Fig. 5, for the runs of one architecture under the paper's protocol."""
    score = results.final_metrics(runs)["balanced_accuracy"].droplevel("architecture")
    yield Claim(
        "Pretraining gives a higher balanced accuracy",
        "0.829 against 0.785",
        f"{score[PRETRAINED]:.3f} against {score[SCRATCH]:.3f}",
        bool(score[PRETRAINED] > score[SCRATCH]),
    )
    shares = results.relative_usage(runs, usages)
    if 0 in shares:
        start, settled = shares[0].groupby("arm").mean(), min(200, shares.columns[-1])
        level = shares.loc[:, settled:].mean(axis=1).groupby("arm").mean()
        yield Claim(
            "Before training, only the pretrained network uses features",
            "0.25 pretrained, 0 from scratch",
            _by_arm(start),
            bool(start[PRETRAINED] > 0 and start[SCRATCH] == 0),
        )
        yield Claim(
            "Relative usage rises, and settles near 0.6",
            "about 0.6 for both, from batch 200",
            f"{_by_arm(level)}, from batch {settled}",
            _agreement([*(level > start), *((level - 0.6).abs() <= 0.1)]),
        )
    verdicts = results.final_verdicts(runs, usages)
    for claim, names in {
        "Both arms use the ISIC id": ["isic_id"],
        "Both arms use the colours": ["colors"],
        "Both arms use the four bias features": list(LESION_GROUPS["Bias"]),
    }.items():
        counts = ", ".join(f"{name} in {verdicts[name].sum()}" for name in names)
        found = verdicts[names].to_numpy().ravel()
        yield Claim(claim, "yes", f"{counts} of {len(verdicts)} runs, at the end", _agreement(found))


def architecture_claims(scores: pd.DataFrame) -> Iterator[Claim]:
    """Appendix G's ranking, for the arms in which both architectures were run."""
    for arm in ARMS:
        keys = [("efficientnet_b0", arm), ("resnet50", arm)]
        if all(key in scores.index for key in keys):
            first, second = scores.loc[keys, "balanced_accuracy"]
            yield Claim(
                f"EfficientNet-B0 beats ResNet-50 in balanced accuracy, {arm}",
                " against ".join(f"{TABLE_3[key][1]:.3f}" for key in keys),
                f"{first:.3f} against {second:.3f}",
                bool(first > second),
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
            _agreement([arm["min"] > seed["max"], differences["differs"].any()]),
        )
    for name, favoured, sign in [("border", PRETRAINED, 1), ("structures", SCRATCH, -1)]:
        row = differences.loc[name]
        yield Claim(
            f"The arm that relies more on {name}",
            favoured,
            f"effect, pretrained minus from scratch: {with_interval(row)}",
            bool(row["difference"] * sign > 0) if row["differs"] else "no difference found",
        )


def collection_claim(table: pd.DataFrame, runs: int) -> Claim:
    """``table`` is ``results.collection_table`` of that many ``runs``, by label, collection and source."""
    label, collection, source = (table[side].loc["isic_id"] for side in table.columns.unique(0))
    agrees: bool | str = "nothing to explain"
    if label["dependent"]:
        fewer = min(collection["dependent"], source["dependent"]) < label["dependent"]
        agrees = _agreement([collection["dependent"] == 0, fewer])
    return Claim(
        "The ISIC id is only a proxy for the collection",
        "suspected, not tested",
        f"dependent in {label['dependent']:.0f} of {runs} runs (mean effect {label['effect']:.2f}), in "
        f"{collection['dependent']:.0f} given the collection ({collection['effect']:.2f}), and in "
        f"{source['dependent']:.0f} given the finer source ({source['effect']:.2f})",
        agrees,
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
    elif not after:
        answer = "Yes"
    else:
        answer = "No" if after >= before else "Not in every run"
        answer += "" if finer else ", but it goes once HAM10000 is split into its sources"
    return (
        f"{question} {answer}. The id is {collection_claim(table, runs).here}. That last test has "
        f"{source['rows']['isic_id']:,} lesions, and under it every run still depends on "
        f"{feature_names(source.index[source['dependent'] == runs])}."
    )


def _by_arm(values: pd.Series) -> str:
    return ", ".join(f"{values[arm]:.2f} {arm}" for arm in ARMS)


def _agreement(conditions: Iterable[object]) -> bool | str:
    met = [bool(condition) for condition in conditions]
    return True if all(met) else "partly" if any(met) else False
