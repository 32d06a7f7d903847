import subprocess
import sys
import warnings

import numpy as np
import pytest
from labelled_sets import blobs, converged_logistic, unit, write_folder
from library_alone import code_of, run_script
from sklearn.datasets import load_digits

from featrace.accuracy.predictor import OutOfRangeWarning, predict_accuracy, published_formula
from featrace.features import embedding_statistics

pytestmark = pytest.mark.filterwarnings("ignore::featrace.accuracy.predictor.OutOfRangeWarning")
PIXELS, DIGITS = load_digits(return_X_y=True)


def trained_accuracy(values, labels, rows):
    values = unit(values)
    models = (converged_logistic(c).fit(values[:rows], labels[:rows]) for c in (1, 30, 1000))
    return max(model.score(values[rows:], labels[rows:]) for model in models)


def test_the_interval_holds_for_well_conditioned_normal_classes():
    errors, covered = [], []
    for seed in range(24):
        options = {
            "classes": [2, 5, 12][seed % 3],
            "gap": [0.08, 0.15, 0.25, 0.4][seed % 4],
            "offset": seed // 12,
        }
        values, labels = blobs(1800, 64, seed=seed, skew=0.5, **options)
        accuracy, low, high = predict_accuracy(values[:600], labels[:600])
        real = trained_accuracy(values, labels, 600)
        assert 0 <= low <= accuracy <= high <= 1 and high - low < 0.2
        errors.append(abs(accuracy - real))
        covered.append(low <= real <= high)
    assert np.mean(errors) < 0.035 and np.mean(covered) >= 0.75


def test_real_pixels_with_dead_dimensions_and_named_classes_give_no_warning():
    order = np.random.default_rng(0).permutation(len(DIGITS))
    values, names = PIXELS[order], np.array([f"digit {digit}" for digit in DIGITS[order]])
    with warnings.catch_warnings(action="error"):
        estimate = predict_accuracy(values[:900], names[:900])
    assert estimate.accuracy == pytest.approx(trained_accuracy(values, names, 900), abs=0.03)
    assert estimate.published == published_formula(embedding_statistics(values[:900], names[:900]))
    assert f"{estimate.published:.2f}" in str(estimate)


@pytest.mark.parametrize("shares", [[0.1] * 10, [0.5, 0.5], [0.95, 0.05]])
def test_useless_embeddings_get_the_largest_share(shares):
    estimate = predict_accuracy(*blobs(800, 300, gap=0, offset=0, shares=shares))
    assert estimate.accuracy == pytest.approx(max(shares), abs=0.08)


def test_fewer_rows_widen_the_interval():
    values, labels = blobs(1000, 64, gap=0.2)
    few, many = (predict_accuracy(values[:rows], labels[:rows]) for rows in (100, 1000))
    assert few.high - few.low > 1.5 * (many.high - many.low)


def test_it_warns_outside_the_fitted_range():
    with pytest.warns(OutOfRangeWarning, match="dim is 3, outside the fitted range of 64 to 2048"):
        estimate = predict_accuracy(*blobs(dim=3, gap=100))
    assert estimate.notes and 0.95 < estimate.accuracy <= estimate.high == 1


def test_it_needs_neither_torch_nor_the_searches():
    code = (
        "import sys, numpy as np; from featrace.accuracy.predictor import predict_accuracy;"
        "predict_accuracy(np.random.default_rng(0).random((60, 64)), np.arange(60) % 3);"
        "assert not {'torch', 'gplearn', 'sympy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_how_to_runs(tmp_path, monkeypatch):
    pytest.importorskip("timm")
    code = code_of("book/how-to-backbones.md")
    write_folder(tmp_path / "my-images")
    monkeypatch.chdir(tmp_path)
    names = run_script(code.replace('"timm:', '"untrained:timm:'))  # tests download no weights
    assert sorted(names["ranking"].index) == sorted(names["candidates"])
    assert names["ranking"].loc["descriptor:colors", "accuracy"] > 0.95
    assert names["trained"]["descriptor:colors"] == 1
