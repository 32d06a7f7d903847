"""The melanoma chapter's tables and computed prose. The figures of the paper's Table 3 are typed in here."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from featrace.usage.result import Usage
from featrace_book.findings import in_words
from featrace_book.isic import results
from featrace_book.isic.plan import PRETRAINED, SCRATCH
from featrace_book.isic.survey import POOR_OVERLAP

NARROW = 0.1  # of a difference; an interval that ends so near zero is pointed out
# Accuracy and balanced accuracy.
TABLE_3 = {
    ("resnet50", PRETRAINED): (0.886, 0.736),
    ("resnet50", SCRATCH): (0.883, 0.713),
    ("efficientnet_b0", PRETRAINED): (0.924, 0.829),
    ("efficientnet_b0", SCRATCH): (0.905, 0.785),
}


def table_3(scores: pd.DataFrame) -> pd.DataFrame:
    """``results.final_metrics`` as mean ± deviation, beside the paper's Table 3."""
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


def answer(differences: pd.DataFrame, verdicts: pd.DataFrame) -> str:
    """``verdicts`` is ``results.final_verdicts``."""
    arms = verdicts.groupby("arm").mean() > 0.5
    shared, single = arms.all().sum(), (arms.sum() == 1).sum()
    clear = _clear(differences)
    sides = {"with pretraining": clear.index[clear > 0], SCRATCH: clear.index[clear < 0]}
    stronger = [f"for {feature_names(names)} {arm}" for arm, names in sides.items() if len(names)]
    degree = f"It is stronger {in_words(stronger)}" if stronger else "It differs clearly for no feature"
    papers = (clear.get("border", 0) > 0, clear.get("structures", 0) < 0)
    caveat = " With one seed, any difference may be the seed's." if len(verdicts) == len(arms) else ""
    found = ("Neither", "One", "Each")[sum(map(bool, papers))]
    return (
        f"**{'Mostly, yes' if shared > 2 * single else 'Only in part' if shared else 'No'}.** Both kinds of "
        f"network end up depending on the same {shared} of the twelve features, and on {single} more only "
        f"one kind does. The figure shows the strength of each dependence. {degree}. {found} of the paper's "
        f"two contrasts, on the border and on the structures, shows here.{_on_narrow(differences)}{caveat}"
    )


def _clear(differences: pd.DataFrame) -> pd.Series:
    return differences.loc[differences["differs"], "difference"]


def _on_narrow(differences: pd.DataFrame) -> str:
    found = differences[differences["differs"]]
    narrow = found.index[found[["low", "high"]].abs().min(axis=1) < NARROW * found["difference"].abs()]
    remark = f" The interval for {feature_names(narrow)} only just leaves out zero, so take that as a hint."
    return remark if len(narrow) else ""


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
    found = _clear(differences)
    named = ", and ".join(
        f"{with_interval(differences.loc[name])} for `{name}` on {rows[name]:,} images"
        for name in ("border", "structures")
    )
    return (
        f"**Does pretraining change the features more than a seed does?** {answer} Effects are stronger with "
        f"pretraining for {feature_names(found.index[found > 0])}, and from scratch for "
        f"{feature_names(found.index[found < 0])}. On the two features that the paper names, "
        f"pretrained minus from scratch is {named}.{_on_narrow(differences)}"
    )


def costs_table(costs: pd.DataFrame) -> pd.DataFrame:
    """From a row per arm, seed and feature: each arm's mean cost with its interval over the seeds."""
    cells = costs.groupby(["feature", "arm"], sort=False)["cost"].apply(
        lambda each: with_range(results.over_seeds(each), 3)
    )
    return cells.unstack("arm", sort=False).rename_axis(columns=None)


def on_costs(costs: pd.DataFrame) -> str:
    means = costs.groupby(["arm", "feature"], sort=False)["cost"].mean().dropna()
    parts = [
        f"{in_words(f'`{name}` ({cost:.3f})' for name, cost in means[arm].nlargest(3).items())} {arm}"
        for arm in means.index.unique("arm")
    ]
    return f"**What does each feature cost?** In balanced accuracy, the costliest are {', and '.join(parts)}."


def with_range(mean: pd.Series, digits: int = 2, limits: tuple[float, float] = (-np.inf, np.inf)) -> str:
    """A result of ``results.over_seeds``. The interval ends at the ``limits`` of what the value can be."""
    if pd.isna(mean["mean"]):
        return "unknown"
    middle, low, high = (f"{np.clip(mean[name], *limits):z.{digits}f}" for name in ("mean", "low", "high"))
    remarks = [] if pd.isna(mean["low"]) else [f"{low} to {high}"]
    if mean["known"] < mean["seeds"]:
        remarks.append(f"known for {mean['known']:.0f} of {mean['seeds']:.0f} seeds")
    return f"{middle} ({'; '.join(remarks)})" if remarks else middle


def with_interval(row: pd.Series) -> str:
    if pd.isna(row["difference"]):
        return "untestable"
    return f"{row['difference']:+.3f} (95% interval {row['low']:+.3f} to {row['high']:+.3f})"


def feature_names(features: Iterable[str]) -> str:
    return in_words([f"`{name}`" for name in features] or ["no feature"])
