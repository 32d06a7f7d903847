"""The accuracy formula's results in words, and beside the paper's."""

import math
from collections.abc import Mapping

import pandas as pd

from featrace.accuracy.predictor import PUBLISHED_EXPONENTS
from featrace_book.findings import Claim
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
    searches = ", ".join(f"**{name}** ({r[name]:.3f})" for name in found)
    return (
        f"On the test rows the published formula has r = {r['published formula']:.3f}. The searches that "
        f"never saw those rows are {searches}. An r of {AIM}, near the paper's, is reached by "
        f"{(r[found] >= AIM).sum()} of the {len(found)}."
    )


def on_beating(errors: pd.DataFrame, method: str, folds: str) -> str:
    """Whether the method has a lower held-out error than the published formula."""
    saved, low, high = error_saved(errors, method, "published formula")
    verdict = "beats" if low > 0 else "loses to" if high < 0 else "cannot be told from"
    wins = (errors[method] < errors["published formula"]).sum()
    return (
        f"On held-out {folds}, **{method}** {verdict} the published formula: its mean error per fold is "
        f"{errors[method].mean():.3f} against {errors['published formula'].mean():.3f}, a gain of "
        f"{saved:.3f} (95% interval {low:.3f} to {high:.3f}), ahead in {wins} of {len(errors)} folds."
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
            f"r {r[published]:.3f}, r² {r2[published]:.3f}",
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
            f"r {parts['SEP']:.2f} and {parts['COR']:.2f} apart, {parts['GPF']:.2f} together",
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
            f"{scores['error'].min():.3f} for {scores['error'].idxmin()}",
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
