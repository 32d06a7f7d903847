"""How a variable follows the continuous conditions.

If two variables' trends are missed in the same way, they look dependent (Shah and Peters 2020). So splines
are only the start. Products, summaries such as the maximum, boxes from a tree, a slanted step, a kernel
surface and slopes of single classes join them where they earn their degrees of freedom. All fits are on the
rows that are tested, which the level allows. :mod:`allowances` deals with the error that is left.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import scipy  # which loads its offers on first use
from scipy import linalg

from featrace.independence.splines import Splines, spline_curves
from featrace.independence.strata import Strata, center_classes, class_means
from featrace.independence.variables import normal_quantiles

ROUNDS, LEAVES, PRODUCTS, BEND_KNOTS = 3, 8, 6, 10
SEARCH_ROWS, MOST_ROWS = 600, 20_000  # on which a kernel's directions are found, and anything is fitted
RIDGES = np.logspace(-7, 1, 25)
UNDERSMOOTHING = 10  # two variables share their fits' bias and not their noise, so bias is the worse error

Candidate = tuple[np.ndarray, float]  # a column, and what it must gain in twice the log-likelihood


class Trend:
    """``conditions`` is (rows, d), and follows the strata's rows. So do any :func:`summaries` of them."""

    def __init__(self, conditions: np.ndarray, strata: Strata, summaries: np.ndarray | None = None) -> None:
        self.strata, self.axes = strata, np.column_stack([_axis(z) for z in conditions.T])
        self.splines, self._summaries = Splines(conditions, self.axes, strata), summaries
        self._sample = np.argsort(strata.keys)[:MOST_ROWS]
        common = np.flatnonzero(strata.sizes >= 0.1 * len(conditions))[len(strata.sizes) <= 2 :]
        self._points = np.hstack([self.axes, 2.0 * (strata.classes[:, None] == common)])
        self._places = (scipy.stats.rankdata(self._points[self._sample], "min", axis=0) - 1) / len(
            self._sample
        )

    def smooth(self, target: np.ndarray) -> np.ndarray:
        """By the splines alone."""
        return self.splines.fitted_to(target)(target)

    def fit(self, target: np.ndarray) -> tuple[np.ndarray, float]:
        """The trend, and the degrees of freedom that it took beyond the splines, searches included."""
        rest, columns, freedom = target - self.smooth(target), np.zeros((0, len(target))), 0.0
        centred = center_classes(target, self.strata.bounds)
        # Splines take the margins of a box or a ridge, and leave a shape that is harder to find than it was.
        seen = [centred - self.splines.lines @ (centred @ self.splines.lines), centred]
        for turn in range(ROUNDS):
            if rest @ rest < 1e-16 * (centred @ centred):
                break
            candidates = [*self._candidates(seen, rest), *self._plain_candidates(target - rest, rest)]
            if added := [candidates[index] for index in self._chosen(candidates, columns, target, rest)]:
                columns = np.vstack([columns, *(column for column, _ in added)])
                freedom += sum(cost for _, cost in added) / 2 * (self.axes.shape[1] > 1)
                rest = self._residuals(target, columns, rest)
            elif turn or seen[0] @ seen[0] < 1.1 * (rest @ rest):
                break
            seen = [rest]
        return target - rest, freedom

    def _candidates(self, seen: list[np.ndarray], rest: np.ndarray) -> Iterator[Candidate]:
        if self.axes.shape[1] > 1:
            yield _surface(self._points, seen[0], self._sample)
            yield from _quadrants(self._points, self._places, seen[0], self._sample)
            yield _slanted_step(self.axes, seen[-1], self.strata)
            for target in seen:
                yield from _boxes(self._points, target, self._sample)
        if not self.splines.large.all() and len(self.strata.sizes) > 1:
            yield from (_slopes(axis, rest, self.strata) for axis in self.axes.T)

    def _plain_candidates(self, trend: np.ndarray, rest: np.ndarray) -> list[Candidate]:
        """The summaries, the likeliest products of two conditions, and a bend in the trend so far."""
        if self._summaries is None:
            return []
        gains = np.triu(np.abs(self.axes.T * rest @ self.axes), 1)
        left, right = np.unravel_index(np.argsort(-gains, axis=None)[:PRODUCTS], gains.shape)
        columns = [*self._summaries, *(self.axes[:, left] * self.axes[:, right]).T]
        curves = center_classes(spline_curves(trend, BEND_KNOTS).T, self.strata.bounds).T
        bend = curves @ np.linalg.lstsq(curves, rest, 1e-6)[0]
        return [(bend, 2 * BEND_KNOTS), *((column, np.log(len(rest)) + 6) for column in columns)]

    def _chosen(
        self, candidates: list[Candidate], columns: np.ndarray, target: np.ndarray, rest: np.ndarray
    ) -> list[int]:
        """One after another, those that gain more than they cost beside the ``columns`` so far."""
        if not candidates:
            return []
        offered, costs = map(np.array, zip(*candidates, strict=True))
        known = np.vstack([self.splines.lines.T, center_classes(columns, self.strata.bounds)]).T
        known = linalg.orth(known)
        offers = center_classes(np.vstack([offered, target]), self.strata.bounds)
        offers -= offers @ known @ known.T
        offers, left, chosen = offers[:-1], offers[-1], []
        sizes = np.square(offered).sum(axis=1)
        for _ in range(LEAVES):
            norms = np.square(offers).sum(axis=1)
            gains = np.where(norms > 1e-9 * sizes, (offers @ left) ** 2 / np.maximum(norms, 1e-300), 0)
            worth = -len(left) * np.log1p(-np.minimum(gains / max(left @ left, 1e-300), 1 - 1e-12)) - costs
            if worth.max() <= 0:
                break
            chosen.append(worth.argmax())
            unit = offers[chosen[-1]] / np.sqrt(norms[chosen[-1]])
            left, offers = left - unit * (unit @ left), offers - np.outer(offers @ unit, unit)
        if not chosen:
            return []
        after = self._residuals(target, np.vstack([columns, offered[chosen]]), rest)
        # The splines may have done as well without them.
        gain = len(rest) * np.log(rest @ rest / max(after @ after, 1e-300))
        return chosen if gain > costs[chosen].sum() / 2 else []

    def _residuals(self, target: np.ndarray, columns: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Of the splines and the ``columns`` together. The splines' penalty suits what the columns leave."""
        bounds, lines = self.strata.bounds, self.splines.lines
        plain = center_classes(np.vstack([columns, target]), bounds)
        plain -= plain @ lines @ lines.T
        slopes = np.linalg.lstsq(plain[:-1].T, plain[-1])[0]
        for _ in range(2):
            fit = self.splines.fitted_to(target - slopes @ columns)
            rough, rest = columns - fit(columns), target - fit(target)
            slopes = np.linalg.lstsq(rough.T, rest)[0]
        return rest - slopes @ rough


def summaries(given: np.ndarray) -> np.ndarray:
    """(summaries, rows): common functions of several numbers, with kinks that no smooth fit can take.

    They are taken of the numbers as they are, for those in one unit, and standardised.
    """
    found = []
    for values in (given, (given - given.mean(axis=0)) / given.std(axis=0).clip(1e-300)):
        found += [*np.sort(values).T, np.median(values, axis=1), np.ptp(values, axis=1), values.std(axis=1)]
        found += [np.linalg.norm(values, order, axis=1) for order in (2, np.inf)]
    return np.array(found) / np.std(found, axis=1, keepdims=True).clip(1e-100)


def _axis(values: np.ndarray) -> np.ndarray:
    """Standardised, or as normal quantiles where a tail would push all other rows together."""
    standard = (values - values.mean()) / max(values.std(), 1e-300)
    if np.mean(standard**4) < 6:
        return standard
    quantiles = normal_quantiles(values)
    return (quantiles - quantiles.mean()) / quantiles.std()


def _boxes(points: np.ndarray, target: np.ndarray, sample: np.ndarray) -> Iterator[Candidate]:
    """Each node of a small tree. Its edges were searched for, so it costs more than a degree of freedom."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, min_samples_leaf=3, random_state=0)
    nodes = tree.fit(points[sample], target[sample] / max(target.std(), 1e-300)).decision_path(points)
    return ((node, 2.5 * np.log(points.size)) for node in nodes.T[1:].toarray().astype(float))


def _quadrants(
    points: np.ndarray, places: np.ndarray, target: np.ndarray, sample: np.ndarray
) -> Iterator[Candidate]:
    """Of the best two cuts at once. A tree cuts once at a time, and so misses a chequerboard."""

    def best_cuts(pair: tuple[int, int], size: int) -> tuple[float, list[np.ndarray]]:
        bins = (places[:, pair] * size).astype(int)
        tables = np.array([np.bincount(bins @ [size, 1], w, size**2) for w in (target[sample], None)], float)
        both = tables.reshape(2, size, size).cumsum(axis=1).cumsum(axis=2)
        first, second = both[:, :, -1:] - both, both[:, -1:] - both
        corners = both, first, second, both[:, -1:, -1:] - both - first - second
        gains = np.sum([total**2 / np.maximum(count, 1) for total, count in corners], axis=0)
        last = np.unravel_index(gains.argmax(), gains.shape)
        return gains.max(), [points[sample[bins[:, i] <= last[i]], pair[i]].max() for i in (0, 1)]

    pair = max(combinations(range(points.shape[1]), 2), key=lambda pair: best_cuts(pair, 12)[0])
    a, b = (points[:, pair] <= best_cuts(pair, min(len(sample), 300))[1]).T
    return ((1.0 * part, 4 * np.log(points.size)) for part in (a & b, a & ~b, ~a & b, ~a & ~b, a ^ b))


def _slanted_step(axes: np.ndarray, target: np.ndarray, strata: Strata) -> Candidate:
    """tanh of a plane. It starts from the target's own slopes, and grows as steep as the data ask."""
    points = np.column_stack([axes, np.ones(len(axes))])
    slopes = np.linalg.lstsq(center_classes(axes.T, strata.bounds).T, target)[0]
    slopes /= max((axes @ slopes).std(), 1e-300)
    order, before = np.argsort(axes @ slopes), np.arange(1, len(axes))
    cut = order[np.argmax(target[order].cumsum()[:-1] ** 2 / (before * before[::-1]))]
    target = target / max(np.linalg.norm(target), 1e-300)

    def unexplained(plane: np.ndarray) -> tuple[float, np.ndarray]:
        step = np.tanh(points @ plane)
        centred = center_classes(step, strata.bounds)
        height = centred @ target / max(centred @ centred, 1e-300)
        rest = target - height * centred
        return rest @ rest, -2 * height * (rest * (1 - step**2)) @ points

    start = 2 * np.r_[slopes, -axes[cut] @ slopes]
    plane = scipy.optimize.minimize(
        unexplained, start, method="L-BFGS-B", jac=True, options={"maxiter": 60}
    ).x
    return np.tanh(points @ plane), len(plane) * np.log(len(axes))


def _slopes(axis: np.ndarray, rest: np.ndarray, strata: Strata) -> Candidate:
    """Each class's own slope, drawn toward 0 as far as chance explains them."""
    axis = center_classes(axis, strata.bounds)
    squares, products = (class_means(axis * other, strata.bounds) * strata.sizes for other in (axis, rest))
    kept = squares / (squares + np.logspace(-3, 2, 11)[:, None])
    explained = (kept * (2 - kept) * products**2 / np.maximum(squares, 1e-300)).sum(axis=1)
    freedom = len(rest) - len(squares) - kept.sum(axis=1)
    best = kept[np.argmin((rest @ rest - explained) / freedom**2)]
    return (best * products / np.maximum(squares, 1e-300))[strata.classes] * axis, 2 * best.sum() + 6


def _surface(points: np.ndarray, target: np.ndarray, sample: np.ndarray) -> Candidate:
    """Kernel ridge regression along the directions in which the target changes.

    Those come from the mean outer product of an earlier fit's gradients. Without that, a product of two
    conditions would be lost among the others.
    """
    search, d = sample[:SEARCH_ROWS], points.shape[1]
    few, aim, turned = points[search], target[search], np.eye(d)
    for _ in range(3):
        at = _spread(few @ turned, turned)
        kernel, decay = _matern(few @ at, few[:120] @ at)
        gram = kernel.T @ kernel + 0.1 * kernel[:120] + 1e-6 * np.eye(kernel.shape[1])
        pulls = decay * linalg.solve(gram, kernel.T @ aim, assume_a="pos", check_finite=False)
        gradients = (pulls.sum(axis=1, keepdims=True) * few - pulls @ few[:120]) @ at @ at.T
        strengths, directions = np.linalg.eigh(gradients.T @ gradients)
        turned = directions * np.sqrt(np.maximum(strengths / max(strengths[-1], 1e-300), 1e-6))
    points = points @ _spread(few @ turned, turned)
    centres = points[sample[: int(np.clip(len(sample) ** 0.5 * 5, 100, 400))]]
    kernel, aim = _matern(points[sample], centres)[0], target[sample]
    strengths, directions = linalg.eigh(
        kernel.T @ kernel, kernel[: len(centres)] + 1e-8 * np.eye(len(centres)), check_finite=False
    )
    strengths, along = np.maximum(strengths, 1e-12), aim @ kernel @ directions
    kept = strengths / (strengths + RIDGES[:, None] * len(sample))
    errors = aim @ aim - (kept * (2 - kept)) @ (along**2 / strengths)
    best = np.argmin(errors / np.maximum(len(sample) - 1.2 * kept.sum(axis=1), 1) ** 2)
    ridge = RIDGES[best] * len(sample) / UNDERSMOOTHING
    weights = directions @ (along / (strengths + ridge))
    fitted = np.concatenate(
        [_matern(part, centres)[0] @ weights for part in np.array_split(points, 1 + len(points) // MOST_ROWS)]
    )
    return fitted, 2 * (strengths / (strengths + ridge)).sum() + 2 * d


def _spread(projected: np.ndarray, turned: np.ndarray) -> np.ndarray:
    """``turned``, scaled so that the points lie about one length of the kernel from their centre."""
    return turned / max(np.sqrt(projected.var(axis=0).sum()), 1e-300)


def _matern(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel (1 + r) exp(-r), and exp(-r), which is its derivative over -r."""
    distances = np.sqrt(
        np.maximum(np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T, 0)
    )
    decay = np.exp(-distances)
    return (1 + distances) * decay, decay
