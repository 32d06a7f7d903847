"""The ISIC chapter's tables, and the paper's claims beside what was measured.

The figures of the paper are typed in here. The rule that decides each agreement stands beside its claim.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd
import xarray as xr

from featrace.experiments.isic import results
from featrace.experiments.isic.survey import POOR_OVERLAP
from featrace.features.lesions import LESION_GROUPS
from featrace.usage.result import Usage
from featrace.viz.findings import Claim, in_words

ARMS = PRETRAINED, SCRATCH = "pretrained", "from scratch"
# Accuracy and balanced accuracy.
TABLE_3 = {
    ("resnet50", PRETRAINED): (0.886, 0.736),
    ("resnet50", SCRATCH): (0.883, 0.713),
    ("efficientnet_b0", PRETRAINED): (0.924, 0.829),
    ("efficientnet_b0", SCRATCH): (0.905, 0.785),
}


def origins(entries: Iterable[xr.Dataset | Usage], what: str) -> str:
    """One sentence on how many of several recorded results were loaded, and how many computed."""
    counts = Counter((entry.data if isinstance(entry, Usage) else entry).attrs["origin"] for entry in entries)
    words = {"shipped": "loaded from the book's recorded runs", "cached": "loaded from your cache"}
    parts = [f"{count} {words.get(origin, 'computed now')}" for origin, count in counts.items()]
    return f"{what}: {', '.join(parts) or 'none'}."


def table_3(scores: pd.DataFrame) -> pd.DataFrame:
    """``results.final_scores`` as mean ± deviation, beside the paper's Table 3."""
    table = scores[["batches", "seeds"]].copy()
    for name, title in {"accuracy": "ACC", "balanced_accuracy": "bACC", "auc": "AUC"}.items():
        pairs = zip(scores[name], scores[f"{name}_sd"], strict=True)
        table[title] = [f"{mean:.3f}" + (f" ± {sd:.3f}" if pd.notna(sd) else "") for mean, sd in pairs]
    table[["paper ACC", "paper bACC"]] = [TABLE_3.get(key, (None, None)) for key in scores.index]
    return table.reset_index()


def final_usage_table(runs: Sequence[xr.Dataset], usages: Mapping[str, Sequence[Usage]]) -> pd.DataFrame:
    """Per feature and protocol: the rows tested, and in each arm the runs that depend on it, as "2 of 3"."""
    sides = {}
    for protocol, of_runs in usages.items():
        arms = results.final_verdicts(runs, of_runs).groupby("arm", sort=False)
        counts = (arms.sum().astype(str) + " of " + arms.count().astype(str)).T.rename_axis(columns=None)
        sides[f"{protocol} protocol"] = counts.assign(rows=of_runs[0].data["n"].to_series())
    return pd.concat(sides, axis=1)


def extractor_quality(facts: xr.Dataset) -> str:
    """The segmentation, the patch detector and the digit classifier as :func:`survey` rated them."""
    value = {name: values.item() for name, values in facts.data_vars.items() if not values.ndim}
    outlines = "The data has no mask of a test image to rate it against."
    if value["masks"]:
        outlines = (
            f"Against {value['masks']:,} test images' masks, its intersection over union has a mean "
            f"of {value['overlap_mean']:.2f} and a median of {value['overlap_median']:.2f}, and it is below "
            f"{POOR_OVERLAP} for {value['overlap_poor']:.0%}."
        )
    patches = "The data has no annotated patch to rate it against."
    if value["patch_marked"]:
        patches = (
            f"On the {value['patch_annotated']:,} annotated images, {value['patch_marked']:,} of them with "
            f"patches, its precision is {value['patch_precision']:.2f} and its recall "
            f"{value['patch_recall']:.2f}."
        )
    return (
        f"- **Outlines.** An image without a mask is segmented by a threshold. {outlines}\n"
        f"- **Patches.** Where there is no annotation, a colour detector decides. {patches} "
        f"Of the test images, {value['test_patches']:,} have a patch.\n"
        f"- **Digits.** The classifier behind `mnist_class` has an accuracy of {value['digit_accuracy']:.3f} "
        "on MNIST's test set."
    )


def on_pretraining(
    differences: pd.DataFrame, distances: pd.DataFrame, disagreements: pd.DataFrame, rows: pd.Series
) -> str:
    """The answer to whether pretraining matters more than a seed. ``rows`` is the count per feature."""
    seed, arm = distances.loc["seed"], distances.loc["arm"]
    if not seed["pairs"]:
        answer = "With one seed, there is no telling."
    else:
        apart, verdicts = arm["min"] > seed["max"], disagreements["mean"]
        answer = (
            f"{'Yes, in degree' if apart else 'Not clearly'}: the effects of two runs lie {arm['mean']:.2f} "
            f"apart on average across the arms and {seed['mean']:.2f} within one, and the two ranges "
            f"{'do not overlap' if apart else 'overlap'}. Of the twelve verdicts, {verdicts['arm']:.1f} "
            f"differ across the arms and {verdicts['seed']:.1f} within one."
        )
    found = differences.loc[differences["differs"], "difference"]
    named = ", and ".join(
        f"{_interval(differences.loc[name])} for `{name}` on {rows[name]:,} lesions"
        for name in ("border", "structures")
    )
    return (
        f"**Does pretraining change the features more than a seed does?** {answer} Effects are stronger with "
        f"pretraining for {_names(found.index[found > 0])}, and from scratch for "
        f"{_names(found.index[found < 0])}. On the two features that the paper names, "
        f"pretrained minus from scratch is {named}."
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
        f"{_names(source.index[source['dependent'] == runs])}."
    )


def training_claims(runs: Sequence[xr.Dataset], usages: Sequence[Usage]) -> Iterator[Claim]:
    """What section 5.3 says of Fig. 5, for the runs of one architecture under the paper's protocol."""
    score = results.final_scores(runs)["balanced_accuracy"].droplevel("architecture")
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
            f"effect, pretrained minus from scratch: {_interval(row)}",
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


def _by_arm(values: pd.Series) -> str:
    return ", ".join(f"{values[arm]:.2f} {arm}" for arm in ARMS)


def _agreement(conditions: Iterable[object]) -> bool | str:
    met = [bool(condition) for condition in conditions]
    return True if all(met) else "partly" if any(met) else False


def _interval(row: pd.Series) -> str:
    if pd.isna(row["difference"]):
        return "untestable"
    return f"{row['difference']:+.2f} (95% interval {row['low']:+.2f} to {row['high']:+.2f})"


def _names(features: Iterable[str]) -> str:
    return in_words([f"`{name}`" for name in features] or ["no feature"])
