import numpy as np
import pytest
from labelled_sets import blobs, unit
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import NearestCentroid

from featrace.accuracy import baselines
from featrace.features.embeddings import labelled_embeddings

SHAPES = [{"gap": 0.5}, {"rows": 40, "dim": 60, "gap": 0.4}, {"gap": 0.5, "shares": [0.6, 0.3, 0.1]}]


@pytest.mark.parametrize("options", SHAPES)
def test_centroid_equals_refitting_without_each_row(options):
    values, labels = blobs(**options)
    expected = cross_val_score(NearestCentroid(), unit(values), labels, cv=LeaveOneOut()).mean()
    assert baselines.centroid_accuracy(labelled_embeddings(values, labels)) == pytest.approx(expected)


def means_and_scatter(rows, labels):
    means = np.array([rows[labels == c].mean(0) for c in np.unique(labels)])
    return means, (rows - means[labels]).T @ (rows - means[labels])


@pytest.mark.parametrize("shrinkage", baselines.SHRINKAGES)
@pytest.mark.parametrize("options", SHAPES)
def test_whitened_centroid_equals_refitting_without_each_row(options, shrinkage, monkeypatch):
    monkeypatch.setattr(baselines, "SHRINKAGES", (shrinkage,))
    values, labels = blobs(**options)
    rows, counts, hits = unit(values), np.bincount(labels), []
    ridge = shrinkage * np.trace(means_and_scatter(rows, labels)[1]) / min(rows.shape) * np.eye(rows.shape[1])
    for at, row in enumerate(rows):
        means, within = means_and_scatter(np.delete(rows, at, 0), np.delete(labels, at))
        distances = np.sum((row - means) @ np.linalg.inv(within + ridge) * (row - means), axis=1)
        hits.append(np.argmin(distances * (len(rows) - len(counts)) / 2 - np.log(counts)) == labels[at])
    assert counts.max() / len(rows) < np.mean(hits) < 1
    found = baselines.whitened_centroid_accuracy(labelled_embeddings(values, labels))
    assert found == pytest.approx(np.mean(hits))


@pytest.mark.parametrize("options", SHAPES)
def test_logme_is_the_evidence_of_bayesian_ridge_regression(options):
    values, labels = blobs(**options)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    model = BayesianRidge(fit_intercept=False, tol=1e-8, **flat)
    rows, evidence = unit(values), []
    for target in np.eye(labels.max() + 1)[labels].T:
        model.fit(rows, target)
        covariance = rows @ rows.T / model.lambda_ + np.eye(len(rows)) / model.alpha_
        evidence.append(
            np.linalg.slogdet(2 * np.pi * covariance)[1] + target @ np.linalg.solve(covariance, target)
        )
    expected = -np.mean(evidence) / 2 / len(rows)
    assert baselines.logme(labelled_embeddings(values, labels)) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("options", SHAPES)
def test_h_score_equals_its_definition(options):
    values, labels = blobs(**options)
    between = np.cov(means_and_scatter(unit(values), labels)[0][labels].T)
    expected = np.trace(np.linalg.pinv(np.cov(unit(values).T), 1e-9) @ between)
    assert baselines.h_score(labelled_embeddings(values, labels)) == pytest.approx(expected, rel=1e-4)


def test_a_class_of_one_row_counts_as_a_miss():
    values, labels = blobs(gap=50)
    values[0], labels[0] = -values[0], 9
    data = labelled_embeddings(values, labels)
    assert baselines.centroid_accuracy(data) == baselines.whitened_centroid_accuracy(data) == 119 / 120


def test_classes_without_any_spread_are_told_apart():
    labels = np.arange(30) % 3
    assert baselines.whitened_centroid_accuracy(labelled_embeddings(np.eye(3)[labels], labels)) == 1
