"""Growing fragments into whole sets of rows that look alike.

A sticker varies in colour and place, so one measure or cluster catches only some stickers. A ridge regression
from the rows' points to such a flag scores the other stickers highly too. Its scores are cut in two where
that explains most of their variance, and the regression is fitted to the new flag, until that settles.
The predictions play no part in this, so it may use all rows.
"""

import numpy as np

from featrace.base.arguments import stream
from featrace.discovery.rules import LookAlikes

RIDGE = 0.01  # as a share of the points' whole variance
ROUNDS, DIMENSIONS, MOST_ROWS = 8, 128, 10_000
LEAST_APART = 3.5  # in deviations within the two sides. The halves of one normal crowd are 2.6 apart.
FEWEST_ROWS = 8


def grow(fragments: np.ndarray, points: np.ndarray, seed: int) -> list[LookAlikes]:
    """The sets that (rows, flags) ``fragments`` grow into, where those stand apart from the other rows."""
    from sklearn.utils.extmath import randomized_svd

    rows = stream(seed, "look-alikes").permutation(len(points))[:MOST_ROWS]
    points, flags = points[rows].astype(float), fragments[rows]
    deviations = points.std(axis=0)
    scale = deviations + 0.01 * deviations.mean()  # a unit that is nearly dead must not be blown up
    if not scale.all() or not flags.size:
        return []
    standard = (points - points.mean(axis=0)) / scale
    basis, lengths, axes = randomized_svd(
        standard, min(DIMENSIONS, *standard.shape), n_iter=2, random_state=seed
    )
    damping = 1 / (lengths**2 + RIDGE * np.square(standard).sum())
    leverage = basis**2 @ (lengths**2 * damping)

    for _ in range(ROUNDS):
        centred = flags - flags.mean(axis=0)
        slopes = (lengths * damping)[:, None] * (basis.T @ centred)
        # A row has no vote on itself, or any flag would seem to stand apart where the rows are few.
        scores = (basis * lengths) @ slopes - leverage[:, None] * centred
        cuts, apart = _best_splits(scores)
        flags = scores > cuts

    sizes = flags.sum(axis=0)
    kept = (apart > LEAST_APART) & (np.minimum(sizes, len(rows) - sizes) >= FEWEST_ROWS)
    # Each set is given by its smaller side, since that is what somebody added.
    directions = (axes.T @ slopes / scale[:, None] * np.where(2 * sizes > len(rows), -1, 1))[:, kept]
    cuts = _best_splits(points @ directions)[0]
    if not kept.any():
        return []
    firsts = np.unique(points @ directions > cuts, axis=1, return_index=True)[1]
    return [
        LookAlikes("look-alikes", cuts[at], direction=directions[:, at], apart=apart[kept][at])
        for at in sorted(firsts)
    ]


def _best_splits(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the cut that explains most of its variance, and how far apart the sides are."""
    n, ordered = len(scores), np.sort(scores, axis=0)
    below = np.arange(1, n)[:, None]
    between = np.cumsum(ordered - ordered.mean(axis=0), axis=0)[:-1] ** 2 / (below * (n - below))
    last, columns = between.argmax(axis=0), np.arange(scores.shape[1])
    cuts = (ordered[last, columns] + ordered[last + 1, columns]) / 2
    explained, share = between[last, columns], (last + 1) / n
    return cuts, np.sqrt(
        explained / (share * (1 - share)) / np.maximum(scores.var(axis=0) - explained, 1e-100)
    )
