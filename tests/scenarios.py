"""Seeded problems with a known answer. Each returns (features, predictions, labels) for many cases."""

import numpy as np

import featrace as ft

FEATURES, STEPS = 40, 10


def balanced(n, classes=2):
    return np.arange(n) % classes


def named(labels):
    """Numbers that a single output follows could be a rounded amount, which the tests would allow for."""
    return np.char.add("class ", np.char.zfill(labels.astype(str), 3))


def rare(n):
    return (np.arange(n) % 20 == 0).astype(int)


def following(labels, noise, features=FEATURES, steps=STEPS):
    """Features and predictions that both follow the label in level and spread, and nothing else."""
    spread = 1 + labels % 2
    x = labels[:, None] + spread[:, None] * noise((len(labels), features))
    return x, 2 * labels + spread * noise((steps, len(labels))), labels


def plain(rng, n=300, **sizes):
    return following(balanced(n), rng.standard_normal, **sizes)


def sorted_by_label(rng):
    return following(np.sort(balanced(300)), lambda size: rng.integers(0, 4, size))


def sorted_by_feature(rng):
    """With ties on both sides, which a test must not break by row order."""
    x, predictions, labels = following(balanced(200), lambda size: rng.integers(0, 4, size), 1, 400)
    order = np.argsort(x[:, 0], kind="stable")
    return x[order], predictions[:, order], labels[order]


def categories(rng):
    x, predictions, labels = plain(rng)
    return (
        {f: np.array(list("abcde"))[np.clip(x[:, f], 0, 4).astype(int)] for f in range(FEATURES)},
        predictions,
        labels,
    )


def with_gaps(rng):
    """All features lack the same rows, so a test of their gaps would be one case and not forty."""
    x, predictions, labels = plain(rng)
    x[::3] = np.nan
    return x, predictions, labels, {"missing": "omit"}


def saturated(rng):
    x, predictions, labels = plain(rng)
    return np.exp(2 * x), (1 / (1 + np.exp(-8 * (predictions - 1)))).astype(np.float32), labels


NULLS = {
    "two classes": plain,
    "one class": lambda rng: following(balanced(200, 1), rng.standard_normal),
    "20 rows": lambda rng: plain(rng, 20),
    "100 classes": lambda rng: following(balanced(600, 100), rng.standard_normal),
    "small classes beside a large one": lambda rng: following(
        np.repeat(np.arange(5), [200, 4, 6, 10, 15]), rng.standard_normal
    ),
    "95/5 split": lambda rng: following(rare(400), rng.standard_normal),
    "sorted by label": sorted_by_label,
    "sorted by feature": sorted_by_feature,
    "heavy ties": lambda rng: following(balanced(300), lambda size: rng.random(size) < 0.3),
    "rare flags": lambda rng: following(balanced(300), lambda size: rng.random(size) < 0.04),
    "heavy tails": lambda rng: following(balanced(300), rng.standard_cauchy),
    "categories": categories,
    "missing values": with_gaps,
    "saturated": saturated,
}


def rates(problem, draws, alpha=0.01, **options):
    """The share of cells that each test, and the vote, rejects over some seeded draws of a problem."""
    frames = []
    for seed in range(draws):
        features, predictions, labels, *more = problem(np.random.default_rng([seed, 1]))
        usage = ft.feature_usage(
            features, predictions, labels, seed=seed % 2, n_jobs=1, **options, **dict(*more)
        )
        frames.append(usage.to_frame().query("verdict != 'untestable'"))
    cells = np.concatenate([frame.filter(like="p_").to_numpy() for frame in frames])
    votes = np.concatenate([frame["verdict"] == "dependent" for frame in frames])
    return {
        **dict(zip(usage.options.tests, (cells < alpha).mean(axis=0), strict=True)),
        "vote": votes.mean(),
        "cases": len(votes),
    }


def dependent(link, labels=None):
    """Forty independent cases in one grid: step s depends on feature s, through link(x, labels, noise)."""

    def problem(rng):
        y = balanced(1000) if labels is None else labels
        x, noise = rng.standard_normal((2, FEATURES, len(y)))
        return x.T + y[:, None], 2 * y + link(x, y, noise), named(y)

    return problem


ALTERNATIVES = {
    "linear": dependent(lambda x, y, noise: 0.2 * x + noise),
    "only in a 5% class": dependent(lambda x, y, noise: 2 * x * y + noise, rare(1000)),
    "only in a class of 15": dependent(lambda x, y, noise: 4 * x * y + noise, rare(300)),
    "a wave": dependent(lambda x, y, noise: 0.5 * np.sin(3 * x) + noise),
    "opposite signs": dependent(lambda x, y, noise: 0.25 * x * (2 * y - 1) + noise),
    "U shape": dependent(lambda x, y, noise: 0.3 * x**2 + noise),
    "spread": dependent(lambda x, y, noise: np.exp(0.35 * x) * noise),
    "100 classes": dependent(lambda x, y, noise: 0.4 * x + noise, balanced(1000, 100)),
}


def curved(z, noise, bend):
    """Follows z non-linearly, with noise that grows along it."""
    shapes = [np.sin(2 * z) + z, z**2, np.exp(z), np.abs(z), np.tanh(3 * z)]
    return shapes[bend % 5] + (0.1 + 0.3 * np.abs(z) + 0.3 * (z > 0)) * noise


def regression(rng, n=600):
    y = rng.standard_normal(n)
    x = np.array([curved(y, rng.standard_normal(n), f) for f in range(FEATURES)]).T
    return x, np.array([curved(y, rng.standard_normal(n), s) for s in range(STEPS)]), y


def proxies(rng, n=600, inputs=1, noise=0.5):
    """Noisy copies of the real inputs, which the predictions follow non-linearly."""
    y, z = balanced(n), rng.standard_normal((inputs, n))
    x = {f"copy {f}": z[f % inputs] + noise * rng.standard_normal(n) for f in range(FEATURES)}
    signal = z.sum(axis=0) / np.sqrt(inputs)
    predictions = np.array([y + curved(signal, rng.standard_normal(n), s) for s in range(STEPS)])
    real = {f"input {i}": z[i] for i in range(inputs)}
    return {**real, **x}, predictions, y, {"given": list(real)}


def patients(rng, mixed):
    """Five near-identical rows for each of 200 patients. ``mixed`` patients have rows in both classes."""
    ids = np.repeat(np.arange(200), 5)
    y = rng.integers(0, 2, 1000) if mixed else ids % 2
    x, predictions, _ = following(y, lambda size: 0.05 * rng.standard_normal(size))
    x, predictions = (
        x + rng.standard_normal((200, FEATURES))[ids],
        predictions + rng.standard_normal((STEPS, 200))[:, ids],
    )
    return x, predictions, y, {"groups": ids}
