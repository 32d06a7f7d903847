import numpy as np
from scipy.special import expit
from studies import notes, small_study

import featrace as ft

FEATURES, PREDICTIONS, LABELS = small_study()


def test_a_clean_study_has_none():
    assert ft.feature_usage(FEATURES, PREDICTIONS, LABELS).notes == []


def test_saturated_probabilities():
    rounded = expit(PREDICTIONS * [[1], [1], [1], [20]]).astype(np.float32)
    assert "at step 3 are saturated" in notes(ft.feature_usage(FEATURES, rounded, LABELS))
    flat = expit(10 * (2 * (LABELS == "dog") - 1) + PREDICTIONS)
    assert "hides dependence" in notes(ft.feature_usage(FEATURES, flat, LABELS, protocol="paper"))
    assert ft.feature_usage(FEATURES, flat, LABELS).notes == []


def test_hard_predictions():
    assert "are hard" in notes(ft.feature_usage(FEATURES, PREDICTIONS > 0.5, LABELS))


def test_a_feature_that_nearly_determines_the_label():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truth = (LABELS == "dog") ^ (rng.random(200) < 0.04)
        features = {
            "leak": truth + rng.standard_normal(200) / 10,
            "helpful": truth + rng.standard_normal(200),
        }
        assert "nearly determined by 'leak'." in notes(ft.feature_usage(features, PREDICTIONS[0], LABELS))


def test_dependence_that_conditioning_creates():
    noted = []
    for seed in range(20):
        used, unused = np.random.default_rng(seed).standard_normal((2, 500))
        usage = ft.feature_usage({"used": used, "unused": unused}, used, used + unused > 0)
        noted.append("dependence on 'unused' appears only given the label" in notes(usage))
    assert np.mean(noted) >= 0.8


def test_conditions_and_pooled_categories():
    features = FEATURES.assign(
        noise=FEATURES["noise"].where(np.arange(200) >= 8), site=(np.arange(200) // 2).astype(str)
    )
    found = notes(ft.feature_usage(features, PREDICTIONS, LABELS, given="noise"))
    assert "also condition on 'noise' (approximately)" in found
    assert "8 rows lack a given feature" in found
    assert "commonest categories count as one in 'site'" in found


def test_a_note_keeps_its_kind_and_features_in_a_file(tmp_path):
    features = {"age": [None, *range(199)], "site": np.arange(200) % 2}
    ft.feature_usage(features, PREDICTIONS > 0.5, LABELS, given="site").save(tmp_path / "usage.nc")
    kinds = {note.kind: note.features for note in ft.load(tmp_path / "usage.nc").notes}
    assert kinds == {"hard predictions": (), "given": ("site",), "gaps": ("age",)}
