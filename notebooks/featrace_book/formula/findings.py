"""The accuracy formula's results in words, and beside the paper's."""

import math
from collections.abc import Mapping

import pandas as pd

from featrace.accuracy.predictor import PUBLISHED_EXPONENTS
from featrace_book.findings import Claim, in_words
from featrace_book.formula.evaluation import error_saved
from featrace_book.formula.expressions import typeset

PAPER_TABLE = pd.DataFrame(
    {
        "linear regression": (0.9042, 0.8011),
        "decision tree": (0.9472, 0.8868),
        "random forest": (0.9643, 0.9246),
        "published formula": (0.9682, 0.9319),
    },
    index=["paper's r", "paper's r2"],
).T
AIM = 0.95  # the r that a found formula should reach on the paper's split
LOOSE_AIM = 0.8  # an r from here on follows accuracy in part
CLOSE = 0.02  # two values of r this near count as equal
WELL_BEHIND = 0.05  # in r2; the paper's "substantial gap" is 0.12
BEST_SHARE = 0.1  # of the runs count as the paper's "best-performing" formulas
# Two formulas' overlap is the share of their statistics that both hold. Against the published five, a random
# five of the 19 get about 0.16, and all 19 get 0.26, so neither luck nor length earns a "partly".
SIMILAR, PARTLY_SIMILAR = 1 / 2, 1 / 3
LONGEST_TEX = 480  # characters; a longer formula runs off the page
IN_PROSE = {
    "exact search": "the exact search",
    "exact search, pooled": "the pooled exact search",
    "gplearn, fittest run": "the fittest gplearn run",
    "both centroids": "the mix of both centroid classifiers",
    "nearest centroid": "the nearest-centroid classifier",
    "whitened centroid": "the whitened centroid classifier",
    **{name: f"the {name}" for name in ("published formula", "random forest", "decision tree")},
}


def named(method: str) -> str:
    """A table's label, as a sentence would say it."""
    return IN_PROSE.get(method, method)


def search_answer(table_one: pd.DataFrame, found: list[str], summary: pd.DataFrame) -> str:
    r, published = table_one["r"][found].max(), table_one["r"]["published formula"]
    again = sum(set(names) == set(PUBLISHED_EXPONENTS) for names in summary["statistics"])
    better = r > published + CLOSE
    verdict = "Yes" if again else "No, it finds better ones" if better else "No"
    return (
        f"**{verdict}.** {again or 'None'} of {len(summary)} searches arrive{'s' * (again == 1)} at the "
        "published formula's five statistics. On held-out rows of our own table, that formula follows the "
        f"accuracy with a correlation of {published:.2f}, where the paper has 0.97 on its data. The best "
        f"formula found here, which may also use statistics that we added, has {r:.2f}."
    )


def held_out_answer(errors: pd.DataFrame, scores: pd.DataFrame) -> str:
    """From each method's ``errors`` by held-out data set, and its ``scores`` over all of them."""
    error, r = scores["error"], scores.loc[["published formula", "exact search, pooled"], "r"]
    beats = error_saved(errors, "exact search, pooled", "published formula")[1] > 0
    old, new = ("well" if each >= AIM else "roughly" if each >= LOOSE_AIM else "badly" for each in r)
    return (
        f"**The published formula carries over {old}, and a newly searched one {new}.** On a new data set, "
        f"the first misses the accuracy by {error['published formula']:.2f} on average. The second, from the "
        f"pooled exact search, misses it by {error['exact search, pooled']:.2f}, which is "
        f"{'' if beats else 'not '}clearly less. One can also do without a formula, and go by a simple "
        "classifier that picks the nearest class mean after rescaling the embeddings, the *whitened "
        f"centroid*. That misses by {error['whitened centroid']:.2f}."
    )


def formula_list(summary: pd.DataFrame) -> str:
    """Formulas in TeX, each with its size, metrics and recurrence."""
    entries = []
    for run, row in summary.iterrows():
        tex = typeset(row["expression"])
        shown = rf"$$\footnotesize {tex}$$" if len(tex) <= LONGEST_TEX else f"`{row['expression']}`"
        entries.append(
            f"Run {run}: {row['nodes']} nodes, fitness {row['fitness']:.3f}, test r {row['r']:.3f}, "
            f"found by {row['times']} of the runs:\n\n{shown}"
        )
    return "\n\n".join(entries)


def on_the_aim(table_one: pd.DataFrame, found: list[str]) -> str:
    """Which of the ``found`` formulas reach the aim on the paper's split."""
    r = table_one["r"]
    searches = in_words(f"{named(name)} has {r[name]:.3f}" for name in found)
    return (
        f"On the test rows the published formula has r = {r['published formula']:.3f}. Of the searches, "
        f"which never saw those rows, {searches}. An r of {AIM}, near the paper's, "
        f"is reached by {(r[found] >= AIM).sum()} of the {len(found)}."
    )


def on_beating(errors: pd.DataFrame, method: str, folds: str) -> str:
    """Whether the method has a lower held-out error than the published formula."""
    saved, low, high = error_saved(errors, method, "published formula")
    verdict = "beats" if low > 0 else "loses to" if high < 0 else "cannot be told from"
    wins = (errors[method] < errors["published formula"]).sum()
    way, (low, high) = ("lower", (low, high)) if saved >= 0 else ("higher", (-high, -low))
    return (
        f"On held-out {folds}, **{named(method)} {verdict} the published formula**. It is ahead in {wins} of "
        f"{len(errors)} folds, and its error in a fold is {way} by {abs(saved):.3f} on average (95% interval "
        f"{low:.3f} to {high:.3f})."
    )


def search_claims(table_one: pd.DataFrame, parts: Mapping[str, float], summary: pd.DataFrame) -> list[Claim]:
    """The paper's claims. ``parts`` holds the r of SEP, COR and GPF over all rows."""
    r, r2, published = table_one["r"], table_one["r2"], "published formula"
    best = r2[PAPER_TABLE.index.drop(published)].idxmax()
    least_r = PAPER_TABLE.loc[published, "paper's r"] - CLOSE
    return [
        Claim(
            "The published formula follows accuracy",
            "r 0.968, r² 0.932",
            f"r {r[published]:.3f}, r² {r2[published]:.3f}, on the test rows",
            bool(r[published] >= least_r),
            f"its test r is at least {least_r:.3f}, the paper's less {CLOSE}",
        ),
        Claim(
            "It beats linear regression, a tree and a forest",
            "r² 0.932 against 0.925 at best",
            f"r² {r2[published]:.3f} against {r2[best]:.3f} ({best})",
            bool(r2[published] > r2[best]),
            "its test r² is above all three of theirs",
        ),
        Claim(
            "Symbolic regression finds a formula that good",
            "r 0.968, the best of 1,000 runs on the test rows",
            f"r {summary['r'].max():.3f}, the best of {len(summary)} on the test rows; "
            f"{r['gplearn, fittest run']:.3f} for the fittest",
            bool(summary["r"].max() >= least_r),
            f"some run's test r is at least {least_r:.3f}",
        ),
        Claim(
            "Linear regression falls well behind the forest",
            "r² 0.801 against 0.925",
            f"r² {r2['linear regression']:.3f} against {r2['random forest']:.3f}",
            bool(r2["linear regression"] < r2["random forest"] - WELL_BEHIND),
            f"its test r² is more than {WELL_BEHIND} below the forest's",
        ),
        Claim(
            "SEP and COR are complementary",
            "r 0.65 and -0.87 apart",
            f"r {parts['SEP']:.2f} and {parts['COR']:.2f} apart, {parts['GPF']:.2f} together, "
            "on all rows and not the test rows alone",
            bool(parts["GPF"] > max(parts["SEP"], -parts["COR"]) + CLOSE and parts["SEP"] > 0 > parts["COR"]),
            f"the signs are the paper's, and r together exceeds the size of each part's by over {CLOSE}",
        ),
        _on_similar_statistics(summary),
    ]


def _on_similar_statistics(summary: pd.DataFrame) -> Claim:
    five = set(PUBLISHED_EXPONENTS)
    overlaps = summary["statistics"].map(lambda names: len(five & set(names)) / len(five | set(names)))
    best = summary["r2"].nlargest(math.ceil(BEST_SHARE * len(summary))).index
    overlap = overlaps[best].mean()
    return Claim(
        "The best searches find the published formula's statistics",
        "the formula itself in 6 of 1,000 runs, and similar variables in the other best ones",
        f"its five statistics alone in {(overlaps == 1).sum()} of {len(summary)} runs; "
        f"a mean overlap of {overlap:.0%} in the best {len(best)}",
        True if overlap >= SIMILAR else "partly" if overlap >= PARTLY_SIMILAR else False,
        f"the best {BEST_SHARE:.0%} of the runs by test r² overlap with it by {SIMILAR:.0%} or more on "
        f"average (statistics in both, out of those in either); partly from {PARTLY_SIMILAR:.0%}",
    )


def held_out_claims(scores: pd.DataFrame) -> list[Claim]:
    """The paper's claim of a general law, judged by each method's metrics on held-out data sets."""
    published, forest = scores.loc["published formula"], scores.loc["random forest"]
    return [
        Claim(
            "The formula is a general law",
            "not tested on new data sets",
            f"r {published['r']:.3f} and mean error {published['error']:.3f} on held-out data sets; "
            f"{scores['error'].min():.3f} for {named(scores['error'].idxmin())}",
            True if published["r"] >= AIM else "partly" if published["r"] >= LOOSE_AIM else False,
            f"its r on held-out data sets is at least {AIM}; partly from {LOOSE_AIM}",
        ),
        Claim(
            "It beats the forest there too",
            "not tested",
            f"mean error {published['error']:.3f} against {forest['error']:.3f}",
            bool(published["error"] < forest["error"]),
            "its mean error on held-out data sets is below the forest's",
        ),
    ]
