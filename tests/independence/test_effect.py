import numpy as np
import pytest
import scenarios

import featrace as ft

LINKS = {
    "weak": lambda x, y, noise: (x, 0.15 * x + noise),
    "strong": lambda x, y, noise: (x, 3 * x + noise),
    "U shape": lambda x, y, noise: (x, x**2 + noise),
    "one class only": lambda x, y, noise: (x, x * y + noise),
    "a flag": lambda x, y, noise: (x > 1, (x > 1) + noise),
    "categories": lambda x, y, noise: (x.round().clip(-1, 2).astype(str), 0.5 * x + noise),
}


def effects(link, n, rng):
    labels = scenarios.rare(n) | scenarios.balanced(n, 3) // 2
    x, s = link(rng.standard_normal(n), labels, rng.standard_normal(n))
    data = ft.feature_usage({"x": x}, s, labels, tests=["rcot"], classes=[0, 1], n_jobs=1).data
    return [data[name].item() for name in ("effect_low", "effect", "effect_high")]


def test_the_effect_is_near_zero_under_the_null():
    data = ft.feature_usage(*scenarios.plain(np.random.default_rng(0), 500, steps=50), tests=["rcot"]).data
    assert data["effect"].mean() < 0.05
    assert (data["effect_low"] == 0).mean() >= 0.9


@pytest.mark.parametrize("name", LINKS)
def test_the_interval_covers_the_population_value(name):
    rng = np.random.default_rng(0)
    population = effects(LINKS[name], 300_000, rng)[1]
    low, estimate, high = np.array([effects(LINKS[name], 500, rng) for _ in range(200)]).T
    assert ((low <= population) & (population <= high)).mean() >= 0.9
    assert estimate.mean() == pytest.approx(population, abs=0.02)
    assert (high - low).mean() < 0.25


def test_the_scale_ends_at_one():
    assert effects(lambda x, y, noise: (x, np.exp(x) * (1 - 2 * y)), 200, np.random.default_rng(0))[
        1
    ] == pytest.approx(1)
