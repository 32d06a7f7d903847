"""Inputs that break other implementations."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from studies import notes, pvalues, small_study

import featrace as ft

FEATURES, PREDICTIONS, LABELS = small_study()
both_protocols = pytest.mark.parametrize("protocol", ["robust", "paper"])


def analyse(**changes):
    return ft.feature_usage(**{"features": FEATURES, "predictions": PREDICTIONS, "labels": LABELS, **changes})


@both_protocols
def test_the_frame_has_the_promised_columns(protocol):
    usage = analyse(protocol=protocol)
    frame = usage.to_frame()
    assert (
        " ".join(frame)
        == "step feature verdict reason n effect effect_low effect_high p_chsic p_rcot p_cmiknn"
    )
    assert frame.query("verdict == 'dependent'")[["step", "feature"]].values.tolist() == [
        [2, "used"],
        [3, "used"],
    ]
    assert usage.relative_usage.to_dict() == {0: 0, 1: 0, 2: 1 / 3, 3: 1 / 3}


@both_protocols
def test_fixed_columns_are_untestable_and_the_others_go_on(protocol):
    features = FEATURES.assign(constant=7, label=LABELS, scaled=3.0 * (LABELS == "cat"), empty=np.nan)
    features["id"] = [f"row {row}" for row in range(200)]
    usage = analyse(
        features=features, predictions=[np.ones(200), LABELS == "dog", PREDICTIONS[3]], protocol=protocol
    )
    assert usage.data["reason"].values[2].tolist() == [
        *[""] * 3,
        "the feature is constant",
        *["the feature is fixed by the label"] * 2,
        "no class has 4 rows in which the feature is known",
        "every row is a category of its own",
    ]
    assert usage.data["reason"].values[:2, 0].tolist() == [
        "the predictions are constant",
        "the predictions are fixed by the label",
    ]
    assert (usage.data["verdict"].values[:2] == "untestable").all()
    assert usage.summary()["verdict"].tolist() == ["dependent", *["not detected"] * 2, *["untestable"] * 5]


@both_protocols
def test_one_class_is_an_unconditional_test(protocol):
    usage = analyse(features={"label": LABELS}, labels=np.zeros(200), protocol=protocol)
    assert usage.relative_usage[0] == 1
    assert "unconditional" in notes(usage)


@both_protocols
def test_tiny_classes_are_left_out(protocol):
    usage = analyse(labels=["owl", "eel", "eel", "eel", *LABELS[4:]], protocol=protocol)
    assert (usage.data["n"] == 196).all()
    assert "'owl', 'eel' with fewer than 4 rows are left out: 4 of 200" in notes(usage)
    with pytest.raises(ValueError, match="Nothing is left to test: a class of labels"):
        analyse(labels=np.arange(200) // 3, protocol=protocol)


@both_protocols
def test_every_type_of_the_same_numbers_gives_the_same_result(protocol):
    counts = np.clip(40 * FEATURES["used"].to_numpy(), -127, 127).round()
    forms = [counts.astype(kind) for kind in (float, np.float16, np.int8, np.int64, object)]
    forms += [pd.array(counts, "Int32"), pd.array(counts, "Float64"), list(counts), torch.tensor(counts)]
    forms += [(counts + 127).astype(np.uint8), counts.astype(np.int64) + 2**62]
    flags = [counts > 0, pd.array(counts > 0, "boolean"), torch.tensor(counts > 0), 1 * (counts > 0)]
    for alike in (forms, flags):
        found = pvalues(analyse(features=dict(enumerate(alike)), protocol=protocol))
        np.testing.assert_allclose(found, found[:, [0] * len(alike)], rtol=1e-6)


@both_protocols
@pytest.mark.filterwarnings("ignore::featrace.ClassOrderWarning")
def test_renaming_categories_and_classes_changes_nothing(protocol):
    site = FEATURES["site"]
    renamed = site.map({"a": "zulu", "b": "alpha", "c": "mike"})
    features = {
        "site": site,
        "renamed": renamed,
        "categorical": renamed.astype("category"),
        "list": list(site),
    }
    found = pvalues(analyse(features=features, protocol=protocol))
    np.testing.assert_allclose(found, found[:, [0] * 4], rtol=1e-9)
    for labels in (
        LABELS == "cat",
        pd.Categorical(LABELS),
        torch.tensor(5 * (LABELS == "cat")),
        1.0 * (LABELS == "cat"),
    ):
        np.testing.assert_array_equal(
            pvalues(analyse(features=features, labels=labels, protocol=protocol)), found
        )


@both_protocols
def test_missing_values_leave_rows_out_for_that_feature_only(protocol):
    gaps = FEATURES.astype({"used": "Float64"}).mask(np.arange(200)[:, None] < [50, 0, 20])
    usage = analyse(features=gaps, protocol=protocol)
    assert usage.data["n"].values.tolist() == [150, 200, 180]
    np.testing.assert_array_equal(pvalues(usage)[:, 1], pvalues(analyse(protocol=protocol))[:, 1])
    assert "left out for 'used', 'site'" in notes(usage)


@pytest.mark.parametrize("transform", [expit, np.exp, lambda v: v**3, lambda v: v + 1e9, lambda v: v * 1e-12])
def test_increasing_transforms_change_nothing(transform):
    features = FEATURES.assign(used=transform(FEATURES["used"]))
    np.testing.assert_array_equal(
        pvalues(analyse(features=features, predictions=transform(PREDICTIONS))), pvalues(analyse())
    )


@both_protocols
@pytest.mark.parametrize("outlier", [1e9, np.inf, -np.inf])
def test_an_outlier_keeps_the_verdicts(outlier, protocol):
    features, predictions = FEATURES.copy(), PREDICTIONS.copy()
    features.loc[5, ["used", "noise"]] = predictions[:, 9] = outlier
    usage = analyse(features=features, predictions=predictions, protocol=protocol)
    np.testing.assert_array_equal(usage.data["verdict"], analyse().data["verdict"])


@both_protocols
def test_other_columns_steps_and_workers_keep_each_pvalue(protocol):
    wider = FEATURES.assign(gaps=FEATURES["noise"].where(np.arange(200) > 30), flag=FEATURES["used"] > 0)
    other = analyse(features=wider.iloc[:, ::-1], predictions=PREDICTIONS[1:], n_jobs=3, protocol=protocol)
    found = other.data["pvalue"].sel(feature=list(FEATURES))
    np.testing.assert_array_equal(found, pvalues(analyse(n_jobs=1, protocol=protocol))[1:])


def test_the_global_random_state_and_the_inputs_are_untouched():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before, features, predictions = states(), FEATURES.copy(), PREDICTIONS.copy()
    usage = analyse(features=features, predictions=predictions, groups=np.arange(200) // 2)
    usage.summary()
    assert states() == before
    assert features.equals(FEATURES)
    predictions[:] = 0
    np.testing.assert_array_equal(usage.data["prediction"], PREDICTIONS)


def test_rows_without_an_id_are_groups_of_their_own():
    ids = [None, np.nan, "", " "] * 25 + [f"patient {row // 5}" for row in range(100)]
    usage = analyse(groups=ids, protocol="paper")  # which takes one row of each
    assert (usage.data["n"] == 120).all()
    assert "120 of 200 rows" in notes(usage)
    np.testing.assert_array_equal(pvalues(analyse(groups=np.arange(200))), pvalues(analyse()))


def test_steps_name_and_sort_the_result():
    usage = analyse(predictions=PREDICTIONS[::-1], steps=[30, 20, 10, 0])
    assert usage.relative_usage.index.tolist() == [0, 10, 20, 30]
    assert usage.data.identical(
        analyse(predictions=dict(zip([0, 10, 20, 30], PREDICTIONS, strict=True))).data
    )
    assert analyse(steps=list("wxyz")).summary()["onset"][0] == "y"


def test_an_array_has_numbered_features():
    usage = analyse(features=FEATURES[["noise", "used"]].to_numpy(), given=[0])
    assert usage.summary()[["feature", "onset"]].values.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": LABELS[:-1]}, "features has 200 rows, but labels has 199"),
        (
            {"features": {"a": range(200), "b": range(9)}},
            r"features\['a'\] has 200 rows, but features\['b'\] has 9",
        ),
        ({"groups": [1, 2]}, "features has 200 rows, but groups has 2"),
        ({"predictions": PREDICTIONS[:, 1:]}, r"predictions has shape \(4, 199\), but labels has 200 rows"),
        ({"predictions": PREDICTIONS.T}, r"shape \(200, 4\), but labels holds 2 classes.*\(4, 200\)"),
        ({"predictions": np.ones((200, 200))}, r"predictions has shape \(200, 200\) and labels has 200 rows"),
        ({"predictions": [PREDICTIONS[0], PREDICTIONS[1, :5]]}, r"predictions at step 1 has shape \(5,\)"),
        ({"predictions": np.empty((0, 200))}, "predictions holds no step"),
        ({"predictions": None}, "predictions must be an array"),
        ({"predictions": ["high"] * 200}, "predictions at step 0 must hold real numbers.*'high'"),
        ({"predictions": PREDICTIONS + 1j}, "predictions at step 0 must hold real numbers"),
        (
            {"predictions": PREDICTIONS * np.nan, "steps": [5, 6, 7, 8]},
            "missing values .* in more than half of the rows",
        ),
        ({"labels": [*LABELS[:7], None, *LABELS[8:]]}, "labels: missing values .* rows: 7"),
        ({"labels": pd.Series(LABELS)[::-1]}, "features and labels have different pandas indexes"),
        (
            {"predictions": [pd.Series(PREDICTIONS[0])[::-1]]},
            "predictions at step 0 has another pandas index",
        ),
        ({"features": pd.DataFrame(index=range(200))}, "features has no columns"),
        ({"features": FEATURES[["used", "used"]]}, "more than one column named 'used'"),
        ({"features": np.ones((200, 2, 2))}, r"features must be .* shape \(200, 2, 2\)"),
        ({"features": {"a": [1.5] * 199 + ["n/a"]}}, r"features\['a'\] must hold real numbers .* 'n/a'"),
        ({"features": FEATURES[:0], "labels": [], "predictions": []}, "Nothing is left to test"),
        ({"steps": [1, 2]}, "steps has 2 entries, but predictions holds 4"),
        ({"steps": [1, 2, 2, 3]}, "steps must be distinct"),
        ({"given": ["nois"]}, "given names 'nois'.* Did you mean 'noise'"),
        ({"given": list(FEATURES)}, "none is left to test"),
        ({"given": FEATURES["noise"]}, "given takes names"),
        ({"tests": ["rcot", "kci"]}, "Each of tests must be one of"),
        ({"tests": []}, "tests must name one or more"),
        ({"alpha": 5}, "alpha must be"),
        ({"alpha": 1e-4, "protocol": "paper"}, "1,000 shuffles cannot give a p-value below alpha"),
        ({"correction": "holm"}, "correction must be one of"),
        ({"task": "regression"}, "labels must be numbers"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"seed": 1.5}, "seed must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        analyse(**change)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e307, 0), (1, 1e9)])
def test_the_paper_protocol_ignores_scale_and_offset(scale, offset):
    features = FEATURES.assign(used=FEATURES["used"] * scale + offset)
    usage = analyse(features=features, predictions=PREDICTIONS * scale + offset, protocol="paper")
    np.testing.assert_allclose(pvalues(usage), pvalues(analyse(protocol="paper")), rtol=0.05)
