"""A selection of a result's features keeps the numbers that allow for all of them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import featrace as ft

RNG, LABELS = np.random.default_rng(0), np.arange(400) % 2
FEATURES = pd.DataFrame(RNG.normal(size=(400, 12))).add_prefix("Noise ")
FEATURES["site [a]"], FEATURES["strong"] = RNG.choice(list("xyz"), 400), RNG.normal(size=400)
FEATURES["costly"] = LABELS ^ (RNG.random(400) < 0.15)
LOGITS = (
    RNG.normal(size=(2, 400)) + 2 * FEATURES["strong"].to_numpy() + 3 * FEATURES["costly"].to_numpy() - 1.5
)
USAGE = ft.feature_usage(FEATURES, LOGITS, LABELS, correction="fdr", tests="rcot")


def test_every_table_is_the_whole_results(tmp_path):
    USAGE.select(["strong", "noise 1*", "site [a]"]).save(tmp_path / "some.nc")
    some, names = ft.load(tmp_path / "some.nc"), ["strong", "Noise 1", "Noise 10", "Noise 11", "site [a]"]
    assert some.data["feature"].values.tolist() == names
    for table in (ft.Usage.to_frame, ft.Usage.summary, ft.Usage.by_class, lambda u: u.reliance().to_frame()):
        part, whole = (table(usage).set_index("feature").loc[names] for usage in (some, USAGE))
        pd.testing.assert_frame_equal(part, whole, check_dtype=False)


def test_the_strongest_and_the_costliest():
    assert USAGE.select(top=2).data["feature"].values.tolist() == ["strong", "costly"]
    assert USAGE.select(top=1, by="cost").data["feature"].item() == "costly"
    assert USAGE.without_inputs().select("s*", top=1).summary()["feature"].tolist() == ["strong"]


def test_sparse_features_stay_sparse():
    flags = sparse.csr_array(RNG.random((400, 5)) < 0.2)
    usage = ft.feature_usage(flags, LOGITS, LABELS, tests="rcot")
    some = usage.select([3, 1])
    assert some.data.sizes["entry"] == flags[:, [3, 1]].nnz
    np.testing.assert_array_equal(
        some.reliance().to_frame()["cost"][:2], usage.reliance().to_frame()["cost"][[3, 1]]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "strang"}, "Did you mean 'strong'"),
        ({"features": []}, "no feature"),
        ({"top": 0}, "1 or more"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        USAGE.select(**options)
