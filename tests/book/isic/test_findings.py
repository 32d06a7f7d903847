"""Every claim agrees with made-up results like the paper's, and disagrees with their opposite."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from featrace.features.lesions import LESION_FEATURES, LESION_GROUPS
from featrace_book.findings import origins
from featrace_book.isic import claims, findings, results
from featrace_book.isic.plan import Plan, two_arms

BATCHES = [0, 200, 800]
BIAS = list(LESION_GROUPS["Bias"])
USED = ["isic_id", "colors", "border", *BIAS]  # 7 of 12


def run(plan, accuracy):
    metrics = {name: ("batch", [0.5, 0.6, accuracy]) for name in results.METRICS}
    return xr.Dataset(metrics, {"batch": BATCHES}, {"parameters": json.dumps(plan.parameters())})


def usage(start, later):
    """What the claims read of a result in which these features are dependent."""
    found = np.array([np.isin(LESION_FEATURES, names) for names in (start, later, later)])
    verdict = (("step", "feature"), np.where(found, "dependent", "not detected"))
    data = xr.Dataset({"verdict": verdict}, {"step": BATCHES, "feature": list(LESION_FEATURES)})
    return SimpleNamespace(data=data, relative_usage=pd.Series(found.mean(axis=1), BATCHES))


def training(accuracies=(0.83, 0.78), starts=(BIAS[:3], []), laters=(USED, USED)):
    """Each argument is a pair: pretrained, and from scratch."""
    runs = [run(plan, accuracy) for plan, accuracy in zip(two_arms(Plan(), 2), accuracies * 2, strict=True)]
    return list(claims.training_claims(runs, list(map(usage, starts * 2, laters * 2))))


def architectures(efficient, residual):
    pairs = [("efficientnet_b0", efficient), ("resnet50", residual)]
    runs = [run(plan, accuracy) for name, accuracy in pairs for plan in two_arms(Plan(name), 1)]
    return list(claims.architecture_claims(results.final_metrics(runs)))


def differences(border=0.2, structures=-0.2):
    table = pd.DataFrame({"difference": [border, structures]}, ["border", "structures"])
    middle = table["difference"]
    return table.assign(low=middle - 0.1, high=middle + 0.1, differs=middle.abs() > 0.1)


def distances(seed=(1, 2), arm=(3, 4), pairs=6):
    rows = [(pairs, np.mean(seed), *seed), (9, np.mean(arm), *arm)]
    return pd.DataFrame(rows, ["seed", "arm"], ["pairs", "mean", "min", "max"])


def pretraining(table, **ranges):
    return list(claims.pretraining_claims(table, distances(**ranges)))


def by_collection(*counts):
    """The runs that depend on the id, given the label, the collection and the source. None is untestable."""
    sides = {
        title: pd.DataFrame(
            {"dependent": [count or 0, 6], "effect": [np.nan if count is None else 0.1, 0.3], "rows": 900},
            ["isic_id", "colors"],
        )
        for title, count in zip(("label", "collection", "source"), counts, strict=True)
    }
    return pd.concat(sides, axis=1)


def test_every_claim_has_a_criterion_and_can_agree_and_disagree():
    agreeing = [
        *training(),
        *architectures(0.8, 0.7),
        *pretraining(differences()),
        claims.collection_claim(by_collection(6, 0, 0), 6),
    ]
    disagreeing = [
        *training((0.78, 0.83), (USED, USED), (["rotation"], ["rotation"])),
        *architectures(0.7, 0.8),
        *pretraining(differences(-0.2, 0.2), seed=(3, 4), arm=(1, 2)),
        claims.collection_claim(by_collection(6, 6, 6), 6),
    ]
    assert [claim.claim for claim in agreeing] == [claim.claim for claim in disagreeing]
    assert [claim.answer for claim in agreeing] == ["yes"] * 12
    assert [claim.answer for claim in disagreeing] == ["no"] * 12
    assert all(claim.criterion for claim in agreeing)


@pytest.mark.parametrize(
    ("begins", "made_up", "answer"),
    [
        ("Before training", {"starts": ([], [])}, "no"),
        ("Relative usage", {"laters": (LESION_FEATURES, USED)}, "partly"),
        ("Relative usage", {"starts": (USED, [])}, "partly"),
        ("Relative usage", {"laters": (USED, [])}, "no"),
        ("Both arms use the four", {"laters": (USED, BIAS[:2])}, "partly"),
        ("Both arms use the four", {"laters": (USED, BIAS[:1])}, "no"),
        ("Both arms use the ISIC", {"laters": (USED, BIAS)}, "no"),
    ],
)
def test_one_arm_does_not_speak_for_both(begins, made_up, answer):
    assert [claim.answer for claim in training(**made_up) if claim.claim.startswith(begins)] == [answer]


def test_weak_evidence_on_pretraining():
    def answers(*arguments, **ranges):
        return [claim.answer for claim in pretraining(*arguments, **ranges)]

    assert answers(differences(), seed=(1, 3.5)) == ["partly", "yes", "yes"]
    assert answers(differences(0.05, -0.05)) == ["partly", "no difference found", "no difference found"]
    assert answers(differences(0.05, -0.05), seed=(1, 3.5))[0] == "no"
    assert answers(differences(), pairs=0) == ["yes", "yes"]


@pytest.mark.parametrize(
    ("counts", "answer", "words"),
    [
        ((0, 0, 0), "nothing to explain", "There is none to explain."),
        ((6, 0, 0), "yes", "Yes."),
        ((6, 3, 2), "partly", "Not in every run."),
        ((6, 6, 0), "partly", "No, but it goes once HAM10000 is split into its sources."),
        ((6, 6, 6), "no", "No."),
        ((6, 6, None), "no", "No."),
        ((6, None, None), "untestable", "Within the collections, it cannot be tested."),
    ],
)
def test_the_id_and_the_collection(counts, answer, words):
    table = by_collection(*counts)
    assert claims.collection_claim(table, 6).answer == answer
    assert f"?** {words} The id is dependent in {counts[0]} of 6" in claims.on_the_collection(table, 6, 4)
    assert "does not tell collections apart" in claims.on_the_collection(table, 6, 1)


@pytest.mark.parametrize(
    ("ranges", "words"),
    [
        ({}, "Yes, in degree: the effects of two runs lie 3.50 apart on average across the arms and 1.50"),
        ({"seed": (1, 3.5)}, "Not clearly"),
        ({"pairs": 0}, "With one seed, there is no telling."),
    ],
)
def test_the_sentence_on_pretraining(ranges, words):
    rows = pd.Series({"border": 1500, "structures": 2})
    text = findings.on_pretraining(differences(structures=np.nan), distances(**ranges), distances(), rows)
    assert words in text
    assert "with pretraining for `border`, and from scratch for no feature" in text
    assert "+0.200 (95% interval +0.100 to +0.300) for `border` on 1,500 images, and untestable for" in text


def test_the_opening_follows_the_verdicts_and_warns_of_a_single_seed():
    def opening(table, pretrained, scratch, seeds=2):
        arms = pd.Index(["pretrained", "from scratch"] * seeds, name="arm")
        return findings.answer(table, pd.DataFrame([pretrained, scratch] * seeds, arms))

    alike = opening(differences(), [True, True], [True, True])
    assert alike.startswith("**Mostly, yes.**") and "Each of the paper's" in alike and "one seed" not in alike
    assert "for `border` with pretraining and for `structures` from scratch" in alike
    assert "only just" not in alike
    assert "`border` only just leaves out" in opening(differences(0.105), [True, True], [True, True])
    apart = opening(differences(0.05, np.nan), [True, False], [False, True], seeds=1)
    assert apart.startswith("**No.**") and "Neither of the paper's" in apart and "one seed" in apart


def test_the_sentences_on_the_extractors():
    rated = {"overlap_mean": 0.7, "overlap_median": 0.8, "overlap_poor": 0.1, "digit_accuracy": 0.97}
    patches = {"patch_annotated": 50, "patch_precision": 0.9, "patch_recall": 0.6, "test_patches": 3}
    facts = xr.Dataset({"masks": 20, "patch_marked": 5, **rated, **patches})
    assert "a mean of 0.70 and a median of 0.80" in findings.extractor_quality(facts)
    assert "precision is 0.90 and its recall 0.60" in findings.extractor_quality(facts)
    assert findings.extractor_quality(facts.assign(masks=0, patch_marked=0)).count("to rate it against") == 2


def test_the_sentence_on_origins():
    entries = [xr.Dataset(attrs={"origin": origin}) for origin in ("shipped", "cached", "cached", "computed")]
    assert origins(entries, "Runs") == (
        "Runs: 1 loaded from the book's recorded runs, 2 loaded from your cache, 1 computed now."
    )
    assert origins([], "Runs") == "Runs: none."


def late(share, late_bias):
    """Pairs for the two arms, each with three seeds that differ a little."""
    rows = [
        {"share": share[arm] + seed * arm / 100, "early": 0.4, "late": late_bias[arm] + seed / 100}
        for seed in range(3)
        for arm in range(2)
    ]
    keys = [(plan.architecture, plan.arm, plan.seed) for plan in two_arms(Plan(), 3)]
    phases = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["architecture", "arm", "seed"]))
    return [claim.answer for claim in claims.late_claims(phases)]


def test_the_claims_on_late_training_can_agree_and_disagree():
    assert late((0.6, 0.6), (0.8, 0.8)) == ["yes", "yes"]
    assert late((0.6, 0.68), (0.8, 0.4)) == ["partly", "partly"]
    assert late((0.6, 0.9), (0.4, 0.2)) == ["no", "no"]
    assert late((0.6, 0.6), (0.4, 0.4))[1] == "no difference found"


def test_dense_first_records_do_not_make_an_early_feature_look_late():
    steps = [0, 1, 2, 3, 4, 100, 200, 900, 1000]
    found = np.outer(np.array(steps) > 4, np.isin(LESION_FEATURES, BIAS))
    verdict = (("step", "feature"), np.where(found, "dependent", "not detected"))
    data = xr.Dataset({"verdict": verdict}, {"step": steps, "feature": list(LESION_FEATURES)})
    phases = results.by_phase([run(Plan(), 0.8)], [SimpleNamespace(data=data)])
    assert phases.iloc[0].to_dict() == pytest.approx({"share": 4 / 12, "early": 196 / 200, "late": 1})
