"""Each fast statistic against its dense formula, and each approximate tail against an exact one."""

from itertools import product

import dense
import numpy as np
import pytest
from scenarios import named
from scipy import stats

import featrace as ft
from featrace.base.arguments import stream
from featrace.independence import chsic, cmiknn, rcot
from featrace.independence.kernel_test import unbounded
from featrace.independence.kernels import median_distance
from featrace.independence.neighbours import marginal_sums
from featrace.independence.nulls import ShuffleNull, beyond_draws, shuffles, weighted_chisquare_tail
from featrace.independence.settings import Settings

TRUNCATION = 0.02  # cHSIC keeps six components of its kernel


@pytest.fixture(params=["continuous", "ties", "categories", "one class"])
def case(request):
    rng = np.random.default_rng(3)
    labels = rng.choice(3, 150, p=[0.6, 0.3, 0.1]) * (request.param != "one class")
    x = rng.standard_normal(150) + labels
    s = np.sin(2 * x) + 0.5 * x + labels + rng.standard_normal(150) / 2
    if request.param == "ties":
        x = x.round()
    if request.param == "categories":
        x = np.array(list("abcd"))[np.clip(x + 1, 0, 3).astype(int)]
    return x, s, labels


def statistic(case, method, protocol):
    x, s, labels = case
    return ft.independence_test(x, s, named(labels), method=method, protocol=protocol).statistic


def test_paper_chsic(case):
    assert statistic(case, "chsic", "paper") == pytest.approx(dense.paper_chsic(*case), rel=2e-3)


def test_robust_chsic(case):
    x, s, labels = case
    expected = dense.classwise(
        dense.score_kernel(x, labels), dense.score_kernel(s, labels), labels, chsic.ROBUST_EPS
    )
    assert statistic(case, "chsic", "robust") == pytest.approx(expected, rel=TRUNCATION)


def test_each_view_and_their_shares_of_alpha(case):
    """The p-value against dense statistics and plain shuffles, on a dependence weak enough to measure so."""
    x, s, labels = case
    s = s + 5 * np.random.default_rng(0).standard_normal(len(s))

    def sides(values):
        smooth = dense.features(dense.score_kernel(values, labels), labels, chsic.ROBUST_EPS)
        smooth = [part[:, -12:] for part in smooth]
        if values.dtype.kind == "U":
            return [(smooth, 1)]
        line = dense.features(dense.line_kernel(values, labels), labels)
        return [([part[:, -1:] for part in line], 0.6), (smooth, 0.4)]

    rng, pvalues = np.random.default_rng(1), []
    for (a, a_share), (b, b_share) in product(sides(x), sides(s)):
        view = dense.trend if a[0].shape[1] == b[0].shape[1] == 1 else dense.pooled
        draws = [view(a, [rng.permutation(part) for part in b]) for _ in range(5000)]
        pvalues.append(np.mean(np.array(draws) >= view(a, b)) / (a_share * b_share))
    assert ft.independence_test(x, s, labels, method="chsic").pvalue == pytest.approx(min(pvalues), rel=0.12)


@pytest.mark.parametrize("size", [4, 5, 6, 7, 8, 10, 15, 40])
def test_the_trend_of_a_small_class_has_no_heavier_a_tail_than_its_limit(size):
    scores = stats.zscore(stats.norm.ppf((np.arange(size) + 0.5) / size))
    squares = (scores[shuffles(np.array([0, size]), 200_000, np.random.default_rng(0))] @ scores / size) ** 2
    values = np.array([unbounded(square, size) for square in squares])
    assert values.mean() < 1.02
    for level in (0.05, 0.01, 0.001):
        share = (values > stats.chi2.isf(level, 1)).mean() / level
        assert (0.6 if size >= 15 else 0) <= share < 1.15


def test_paper_rcot(case):
    def features(values, is_output):
        if values.dtype.kind == "U":
            return np.equal.outer(values, np.unique(values)).astype(float)
        rng = stream(0, "fourier", is_output)
        w, b = rng.normal(size=5) / dense.median_distance(values), rng.uniform(0, 2 * np.pi, 5)
        return stats.zscore(np.sqrt(2) * np.cos(np.outer(values - np.median(values), w) + b))

    x, s, labels = case
    expected = dense.paper_rcot(features(x, False), features(s, True), labels)
    assert statistic(case, "rcot", "paper") == pytest.approx(expected, rel=1e-8)


def test_robust_rcot(case):
    x, s, labels = case

    def kernel(values):
        if values.dtype.kind == "U":
            return dense.delta(values)
        return dense.leading_kernel(waves, dense.class_scores(values, labels), rcot.ROBUST_COMPONENTS)

    def waves(a, b):
        return np.cos(np.subtract.outer(a, b)[..., None] * rcot.frequencies(0)).mean(axis=2)

    expected = dense.classwise(kernel(x), kernel(s), labels)
    assert statistic(case, "rcot", "robust") == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("case", ["continuous", "one class"], indirect=True)
@pytest.mark.parametrize(
    ("protocol", "neighbours"),
    [("paper", lambda size: min(15, size // 2)), ("robust", lambda size: int(np.ceil(0.2 * size)))],
)
def test_cmiknn(case, protocol, neighbours):
    assert statistic(case, "cmiknn", protocol) == pytest.approx(dense.cmiknn(*case, neighbours), rel=1e-9)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_cmiknn_meets_the_gaussian_closed_form(correlation):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, 30, 2000))
    s = correlation * x + np.sqrt(1 - correlation**2) * noise
    arrangements = np.take_along_axis(s.argsort().argsort(), x.argsort(), axis=1)
    estimates = cmiknn.information(arrangements, np.array([0, 2000]), np.array([20]))
    assert estimates.mean() == pytest.approx(-0.5 * np.log(1 - correlation**2), abs=0.03)


@pytest.mark.parametrize("n", [2, 4, 31, 32, 33, 200, 700])
def test_neighbour_radii_are_exact_however_the_points_lie(n):
    rng, x = np.random.default_rng(n), np.arange(n)
    shapes = [x, -x, np.abs(x - n / 2), x % 7, x // (n // 2) % 2 * -n + rng.random(n), *rng.random((5, n))]
    for shape, k in product(shapes, {1, max(n // 5, 1), n // 2, n - 1}):
        y = shape.argsort(kind="stable").argsort().astype(np.int32)
        distances = np.maximum(np.abs(x[:, None] - x), np.abs(y[:, None] - y))
        kth, values = np.sort(distances, axis=1)[:, [k]], rng.random(n + 1)
        expected = sum(values[(np.abs(axis[:, None] - axis) < kth).sum(axis=1)].sum() for axis in (x, y))
        found = marginal_sums(y[None], np.array([0, n]), np.array([k]), values)
        assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e270])
def test_the_median_distance_is_exact(scale):
    rng = np.random.default_rng(0)
    for n in (2, 3, 4, 5, 50):
        for values in (rng.standard_cauchy(n), np.r_[0, 1, rng.integers(0, 3, n - 2)]):
            expected = dense.median_distance(values * scale)
            assert median_distance(np.sort(values * float(scale))) == pytest.approx(
                expected, rel=1e-15, abs=0
            )
    assert median_distance(np.ones(5)) == 0


def test_effect(case):
    x, s, labels = case
    effect = ft.feature_usage({"x": x}, s, named(labels), tests=["rcot"]).data["effect"].item()
    assert effect == pytest.approx(dense.effect(*case), rel=1e-3)


@pytest.mark.parametrize("flags", ["x", "s", "xs"])
def test_the_one_row_of_a_flag_stands_for_its_whole_kernel(flags):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=300)
    x = rng.normal(labels / 2)
    s = x + rng.standard_normal(300)
    x, s = (
        1.0 * (values > 1) if name in flags else values for name, values in zip("xs", (x, s), strict=True)
    )
    effect = ft.feature_usage({"x": x}, s + 0.1, named(labels), tests=["rcot"]).data["effect"].item()
    assert effect == pytest.approx(dense.effect(x, s, labels), rel=5e-3)
    case = x, s, np.zeros(300, int)
    expected = dense.classwise(*(dense.score_kernel(v, case[2]) for v in (x, s)), case[2], chsic.ROBUST_EPS)
    assert statistic(case, "chsic", "robust") == pytest.approx(expected, rel=TRUNCATION)


def test_a_shuffle_test_ends_early_only_where_more_draws_would_change_nothing():
    def pvalue_and_draws(observed):
        counts = []

        def draw(count, rng):
            counts.append(count)
            return rng.chisquare(3, count)

        return ShuffleNull(draw, 0).pvalues(np.array([observed]), Settings(("chsic",)))[0], sum(counts)

    assert pvalue_and_draws(1000.0) == (1e-12, 250)
    assert pvalue_and_draws(25.0)[1] == 5000
    assert pvalue_and_draws(1.0)[1] == 250


def test_weighted_chisquare_tail():
    tail = weighted_chisquare_tail(np.array([10.203]), np.array([1.5, 1.5, 0.5, 0.5]))[0]
    assert tail == pytest.approx(1.5 * np.exp(-10.203 / 3) - 0.5 * np.exp(-10.203), rel=0.05)
    for freedom in (1, 3, 30):
        exact = np.array([0.9, 0.5, 1e-2, 1e-6, 1e-12])
        tails = weighted_chisquare_tail(stats.chi2.isf(exact, freedom), np.ones(freedom))
        assert tails == pytest.approx(exact, rel=0.15)


def test_extrapolated_pvalues_are_not_too_small():
    """Beyond 1,000 draws from chi-squares, a claimed 1e-4 is reached no more often than that."""
    rng = np.random.default_rng(0)
    for freedom in (1, 5, 50):
        grid, chances = stats.chi2.isf(np.geomspace(1e-3, 1e-9, 300), freedom), []
        for _ in range(300):
            draws = np.sort(rng.chisquare(freedom, 1000))
            above = grid[grid > draws[-1]]
            claimed = above[beyond_draws(above, draws) <= 1e-4]
            chances.append(stats.chi2.sf(claimed.min(initial=grid[-1]), freedom))
        assert 1e-5 < np.mean(chances) <= 1e-4


def test_shuffles_stay_in_their_class_and_are_uniform():
    drawn = shuffles(np.array([0, 3, 7]), 6000, np.random.default_rng(0))
    assert (np.sort(drawn, axis=1) == np.arange(7)).all()
    assert (drawn[:, :3] < 3).all()
    counts = np.unique(drawn[:, :3], axis=0, return_counts=True)[1]
    assert counts == pytest.approx([1000] * 6, rel=0.1)


def test_a_monte_carlo_pvalue_counts_the_observed_value():
    null = ShuffleNull(lambda count, rng: rng.integers(10, size=count).astype(float), 0)
    assert null.pvalues(np.array([0.0, 10.0]), Settings(("chsic",), extrapolate=False)).tolist() == [
        1,
        1 / 5001,
    ]
