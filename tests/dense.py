"""The statistics as their formulas read, with n x n matrices and no shortcuts."""

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import digamma
from scipy.stats import norm, rankdata

RANK_BANDWIDTH = 1 - np.sqrt(0.5)


def gaussian(values, bandwidth):
    return np.exp(-0.5 * (np.subtract.outer(values, values) / bandwidth) ** 2)


def delta(values):
    return np.equal.outer(values, values).astype(float)


def median_distance(values):
    distances = pdist(values[:, None].astype(float), "cityblock")
    return np.median(distances[distances > 0])


def class_ranks(values, labels):
    ranks = np.empty(len(values))
    for label in np.unique(labels):
        rows = labels == label
        ranks[rows] = (rankdata(values[rows]) - 0.5) / rows.sum()
    return ranks


def rank_kernel(values, labels):
    return (
        delta(values) if values.dtype.kind == "U" else gaussian(class_ranks(values, labels), RANK_BANDWIDTH)
    )


def class_scores(values, labels):
    return norm.ppf(class_ranks(values, labels))


def score_kernel(values, labels):
    return delta(values) if values.dtype.kind == "U" else gaussian(class_scores(values, labels), 0.85)


def line_kernel(values, labels):
    return np.outer(scores := class_scores(values, labels), scores)


def leading_kernel(kernel, scores, count):
    """A kernel's leading eigenfunctions under a normal law, each with variance 1, by Nystroem's formula."""
    grid = np.linspace(-5.5, 5.5, 801)
    mass = norm.pdf(grid) / norm.pdf(grid).sum()
    centring = np.eye(len(grid)) - np.outer(np.ones(len(grid)), mass)
    root = np.sqrt(mass)
    values, vectors = np.linalg.eigh(root[:, None] * (centring @ kernel(grid, grid) @ centring.T) * root)
    functions = kernel(scores, grid) @ centring.T @ (root[:, None] * vectors[:, -count:]) / values[-count:]
    return functions @ functions.T


def paper_chsic(x, s, labels):
    n = len(x)
    centring, identity = np.eye(n) - 1 / n, np.eye(n)

    def normalised(gram):
        centred = centring @ gram @ centring
        return centred @ np.linalg.inv(centred + n * (1 / n) * identity)

    def kernel(values):
        return delta(values) if values.dtype.kind == "U" else gaussian(values, median_distance(values))

    a, b, c = (normalised(gram * delta(labels)) for gram in (kernel(x), kernel(s), 1))
    return np.trace(b @ (identity - c) @ a @ (identity - c))


def paper_rcot(x_features, s_features, labels):
    one_hot = np.equal.outer(labels, np.unique(labels)).astype(float)
    a, b = (f - one_hot @ np.linalg.lstsq(one_hot, f)[0] for f in (x_features, s_features))
    return len(labels) * np.square(a.T @ b / len(labels)).sum()


def features(gram, labels, eps=None):
    """A centred feature map of full rank for each class. ``eps`` normalises it as cHSIC does."""
    values, vectors = np.linalg.eigh(gram)
    whole, parts = vectors * np.sqrt(np.maximum(values, 0)), []
    for label in np.unique(labels):
        phi = whole[labels == label] - whole[labels == label].mean(axis=0)
        if eps is not None:
            values, vectors = np.linalg.eigh(phi.T @ phi / (len(phi) - 1) + eps * np.eye(len(gram)))
            phi = phi @ (vectors / np.sqrt(values)) @ vectors.T
        parts.append(phi)
    return parts


def pooled(x_features, s_features):
    """The default protocol's statistic."""
    shares = np.array([len(a) for a in x_features]) / sum(map(len, x_features))
    z = np.array([a.T @ b / np.sqrt(len(a) - 1) for a, b in zip(x_features, s_features, strict=True)])
    weight = 0.5 * np.sqrt(1 / (shares**2).sum() - 1)
    return np.square(z).sum() + weight * np.square(np.tensordot(np.sqrt(shares), z, 1)).sum()


def trend(x_features, s_features):
    """The linear view, in which a class without ties enters through Bartlett's form."""
    total = pooled(x_features, s_features)
    for a, b in zip(x_features, s_features, strict=True):
        n = len(a)
        if len(np.unique(a.round(6))) == len(np.unique(b.round(6))) == n:
            square, c = (a.T @ b).item() ** 2 / (a**2).sum() / (b**2).sum(), 1 - 1 / n
            total += (
                a.var(ddof=1) * b.var(ddof=1) * (-(n - 2.5) * np.log(1 - c * square) / c - (n - 1) * square)
            )
    return total


def classwise(x_gram, s_gram, labels, eps=None):
    return pooled(features(x_gram, labels, eps), features(s_gram, labels, eps))


def cmiknn(x, s, labels, neighbours):
    """``neighbours`` gives k for a class's size."""
    terms = []
    for label in np.unique(labels):
        dx, ds = (np.abs(np.subtract.outer(r := rankdata(v[labels == label]), r)) for v in (x, s))
        k = neighbours(len(dx))
        radius = np.sort(np.maximum(dx, ds), axis=1)[:, [k]]
        terms += list(
            digamma(k) + digamma(len(dx)) - digamma((dx < radius).sum(1)) - digamma((ds < radius).sum(1))
        )
    return np.mean(terms)


def effect(x, s, labels):
    def hsic(a, b):
        total = 0
        for label in np.unique(labels):
            rows = np.ix_(labels == label, labels == label)
            n = rows[0].size
            k, m = a[rows] * (1 - np.eye(n)), b[rows] * (1 - np.eye(n))
            cross = (k * m).sum() + k.sum() * m.sum() / ((n - 1) * (n - 2)) - 2 * (k @ m).sum() / (n - 2)
            total += n / len(labels) * cross / (n * (n - 3))
        return total

    a, b = rank_kernel(x, labels), rank_kernel(s, labels)
    return np.sqrt(max(hsic(a, b), 0) / np.sqrt(hsic(a, a) * hsic(b, b)))
