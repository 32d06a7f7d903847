"""Simulated models whose harms and costs are known, and how often featrace gets them right."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

import featrace as ft
from featrace.base.arguments import stream
from featrace_book.jobs import run_resumable
from featrace_book.recording import Recipe, entry_of, obtain, tables_of

Rng = np.random.Generator
DROP = 0.3  # of the share of right decisions, in the harmed group
STAMP_COST = 0.4 * (ndtr(3) - ndtr(-1))  # of a stamp that agrees in nine rows of ten, and shifts logits by 2


def decisions(rng: Rng, labels: np.ndarray, chance_right: Any, classes: int = 2) -> np.ndarray:
    return np.where(rng.random(len(labels)) < chance_right, labels, (labels + 1) % classes)


def logits(rng: Rng, labels: np.ndarray, shift: Any = 0) -> np.ndarray:
    return 2 * labels - 1 + rng.normal(size=len(labels)) + shift


def harmed(rng: Rng, x: np.ndarray, hit: np.ndarray, base: Any = 0.85, **options: Any) -> ft.Reliance:
    """Label 1 loses ``DROP`` in the rows that are ``hit``."""
    labels = rng.integers(2, size=len(x))
    return ft.reliance(
        {"x": x}, decisions(rng, labels, base - DROP * (hit & (labels == 1))), labels, **options
    )


def flag(rng: Rng, share: float) -> ft.Reliance:
    x = rng.random(1000) < share
    return harmed(rng, x, x)


def one_site(rng: Rng) -> ft.Reliance:
    site = rng.integers(10, size=2000)
    return harmed(rng, site.astype(str), site == 0)


def top_quarter(rng: Rng) -> ft.Reliance:
    x = rng.permutation(1000) / 1000
    return harmed(rng, x, x >= 0.75)


def missing_values(rng: Rng) -> ft.Reliance:
    hit = rng.random(1000) < 0.1
    return harmed(rng, np.where(hit, np.nan, rng.random(1000)), hit)


def patients(rng: Rng) -> ft.Reliance:
    patient = np.arange(2000) // 10
    x = (rng.random(200) < 0.3)[patient]
    return harmed(rng, x, x, rng.uniform(0.5, 1, 200)[patient], groups=patient)


def doubled_error(rng: Rng) -> ft.Reliance:
    labels, x = rng.normal(size=1000), rng.random(1000) < 0.1
    return ft.reliance({"x": x}, labels + (1 + x) * rng.normal(size=1000), labels)


def many_classes(rng: Rng, hit_classes: int) -> ft.Reliance:
    """The other 15 flags are idle, and each is in 0.2% to 50% of the rows."""
    labels = np.arange(40_000) % 1000
    x = (labels < hit_classes) & (rng.random(40_000) < 10 / hit_classes)
    idle = rng.random((15, 40_000)) < np.geomspace(0.002, 0.5, 15)[:, None]
    predicted = decisions(rng, labels, rng.uniform(0.4, 1, 1000)[labels] - DROP * x, 1000)
    return ft.reliance({**dict(zip("abcdefghijklmno", idle, strict=True)), "x": x}, predicted, labels)


def rare_positives(rng: Rng) -> ft.Reliance:
    labels = 1 * (rng.random(5000) < 0.02)
    x = rng.random(5000) < np.where(labels, 0.8, 0.1)
    return ft.reliance({"x": x}, labels + rng.normal(size=5000) + 3.6 * x - 5.9, labels)


def stamp_auc(among_positives: float, among_negatives: float) -> float:
    """Of :func:`rare_positives`, if so many rows of each label have the stamp."""
    chances = np.outer([1 - among_positives, among_positives], [1 - among_negatives, among_negatives])
    return float((chances * ndtr((1 + 3.6 * np.array([[0, -1], [1, 0]])) / np.sqrt(2))).sum())


def numbered_sites(rng: Rng) -> ft.Reliance:
    site = rng.integers(100, size=4000)
    rate = rng.permutation([0.1, 0.9] * 50)[site]
    labels = 1 * (rng.random(4000) < rate)
    return ft.reliance({"x": site}, logits(rng, labels, 2 * np.sign(rate - 0.5)), labels)


def regression(rng: Rng, correlation: float) -> ft.Reliance:
    labels = rng.normal(size=1000)
    x = correlation * labels + np.sqrt(1 - correlation**2) * rng.normal(size=1000)
    return ft.reliance({"x": x}, correlation * x, labels)


def regression_cost(correlation: float) -> float:
    return float(np.sqrt(2 / np.pi) * (np.sqrt(1 + correlation**2) - np.sqrt(1 - correlation**2)))


def xor(rng: Rng) -> ft.Reliance:
    labels, a = rng.integers(2, size=1000), rng.normal(size=1000)
    stamp = 2 * decisions(rng, labels, 0.9) - 1
    features = {"a": a, "b": np.abs(rng.normal(size=1000)) * np.sign(a) * stamp}
    return ft.reliance(features, logits(rng, labels, 2 * stamp), labels, together={"x": ["a", "b"]})


def idle_mixed(rng: Rng) -> ft.Reliance:
    labels = 1 * (rng.random(600) < 0.25)
    features = {
        "rare": rng.random(600) < 0.02,
        "number": rng.normal(size=600) + 2 * labels,
        "site": rng.integers(15, size=600).astype(str),
        "one label only": (rng.random(600) < 0.05) & (labels == 0),
    }
    return ft.reliance(features, logits(rng, labels), labels)


def idle_flags(rng: Rng) -> ft.Reliance:
    labels = np.arange(1000) % 2
    return ft.reliance(rng.random((1000, 50)) < np.geomspace(0.01, 0.5, 50), logits(rng, labels), labels)


def idle_patients(rng: Rng) -> ft.Reliance:
    patient = np.repeat(np.arange(40), rng.integers(1, 40, 40))
    labels, traits = rng.integers(2, size=40)[patient], rng.normal(size=(3, 40))[:, patient]
    features = {"flag": traits[0] > 0.5, "number": traits[1]}
    return ft.reliance(features, logits(rng, labels, 2 * traits[2]), labels, groups=patient)


def idle_regression(rng: Rng) -> ft.Reliance:
    labels = np.exp(rng.normal(size=800))
    features = {"follows": np.log(labels) + rng.normal(size=800) / 2, "rare": rng.random(800) < 0.02}
    return ft.reliance(features, labels**0.8 * np.exp(0.4 * rng.normal(size=800)), labels)


def equal_models_differ(rng: Rng) -> bool:
    labels = np.arange(400) % 2
    features = rng.normal(size=(400, 20)) + labels[:, None] / 2
    a, b = (ft.reliance(features, features.sum(axis=1) - 5 + 2 * rng.normal(size=400), labels) for _ in "ab")
    return bool(ft.compare(a, b)[["harm_differs", "reversed", "cost_differs", "differs"]].to_numpy().any())


def shows_harm(world: Callable[[Rng], ft.Reliance], rng: Rng) -> bool:
    return bool((world(rng).to_frame()["harm_low"] > 0).any())


# Each case prices the feature x: what is estimated, the model, and the true value.
KNOWN: dict[str, tuple[str, Callable[[Rng], ft.Reliance], float]] = {
    "a flag in 30% of 1,000 rows": ("harm", partial(flag, share=0.3), DROP),
    "a flag in 3% of 1,000 rows": ("harm", partial(flag, share=0.03), DROP),
    "one of ten sites": ("harm", one_site, DROP),
    "a number's top quarter": ("harm", top_quarter, DROP),
    "missing values": ("harm", missing_values, DROP),
    "a trait of 200 patients": ("harm", patients, DROP),
    "a flag doubles a regression's error": ("harm", doubled_error, np.sqrt(2 / np.pi)),
    "a 1% flag in 20 of 1,000 classes": ("harm", partial(many_classes, hit_classes=20), DROP),
    "a 1% flag across 1,000 classes": ("harm", partial(many_classes, hit_classes=1000), DROP),
    "2% positives": ("cost", rare_positives, stamp_auc(0.8, 0.1) - stamp_auc(0.114, 0.114)),
    "100 sites numbered as integers": ("cost", numbered_sites, STAMP_COST),
    "a regression, correlation 0.5": ("cost", partial(regression, correlation=0.5), regression_cost(0.5)),
    "a regression, correlation 0.8": ("cost", partial(regression, correlation=0.8), regression_cost(0.8)),
    "the XOR of two numbers, jointly": ("cost", xor, STAMP_COST),
}
IDLE: dict[str, Callable[[Rng], bool]] = {
    "a harm, of four idle features of several kinds": partial(shows_harm, idle_mixed),
    "a harm, of 50 idle flags": partial(shows_harm, idle_flags),
    "a harm, of idle traits of 40 patients": partial(shows_harm, idle_patients),
    "a harm, of idle features in a skewed regression": partial(shows_harm, idle_regression),
    "a difference between equal models, on 20 features": equal_models_differ,
}


def harm_run(*, draws: int, seed: int, reuse: bool = True) -> xr.Dataset:
    return obtain(HARM, {"draws": draws, "seed": seed}, reuse=reuse)


def known_rates(run: xr.Dataset) -> pd.DataFrame:
    """A row per case whose harm or cost is known. ``shown`` is how often its interval lay above 0."""
    draws = tables_of(run)["known"]
    draws = draws.assign(
        covers=(draws["low"] <= draws["truth"]) & (draws["truth"] <= draws["high"]),
        shown=draws["low"] > 0,
    )
    columns = ["truth", "estimate", "covers", "shown"]
    return draws.groupby(["of", "case"], sort=False)[columns].mean().reset_index()


def first_among_many(run: xr.Dataset) -> float:
    """The share of the draws with 1,000 classes in which the harmful flag led the summary."""
    draws = tables_of(run)["known"]
    return float((draws["rank"][draws["case"].str.contains("1,000 classes")] == 0).mean())


def idle_rates(run: xr.Dataset) -> pd.DataFrame:
    """A row per case with nothing to find, with the share of studies that show something all the same."""
    rates = tables_of(run)["idle"].groupby("case", sort=False)["found"].mean()
    return rates.rename("share of studies").rename_axis("wrongly shown").reset_index()


def on_harm_cases(run: xr.Dataset) -> str:
    known, idle = known_rates(run).set_index("case"), idle_rates(run)["share of studies"]
    costs, weakest = known[known["of"] == "cost"], known.loc[known["shown"].idxmin()]
    return (
        f"The intervals cover the truth in at least **{known['covers'].min():.0%}** of each case's draws. "
        f"The mean cost is off by at most {(costs['estimate'] / costs['truth'] - 1).abs().max():.0%}. "
        f"The hardest case is *{weakest.name}*: it is shown in {weakest['shown']:.0%} of the draws, and "
        f"estimated at {weakest['estimate']:.2f} for a truth of {weakest['truth']:.2f}, since a harm that "
        "is not shown is shrunk. "
        f"With 1,000 classes, the harmful flag is first of 16 in {first_among_many(run):.0%} of the "
        f"draws. Where there is nothing to find, at most **{idle.max():.0%}** of the studies show something."
    )


def _measure(workspace: Path, draws: int, seed: int) -> xr.Dataset:
    names = [*KNOWN, *IDLE]
    jobs = {f"case-{at}": partial(_run, case, draws, seed) for at, case in enumerate(names)}
    rows = dict(zip(names, run_resumable(jobs, workspace, "Harms and costs").values(), strict=True))
    tables = {
        table: pd.DataFrame([{"case": case, **row} for case in cases for row in rows[case]])
        for table, cases in [("known", list(KNOWN)), ("idle", list(IDLE))]
    }
    return entry_of(tables).assign_attrs(data="simulated features and predictions")


def _run(case: str, draws: int, seed: int) -> list[dict[str, Any]]:
    generators = [stream(seed, case, draw) for draw in range(draws)]
    if case in IDLE:
        return [{"found": IDLE[case](rng)} for rng in generators]
    of, world, truth = KNOWN[case]
    rows = []
    for rng in generators:
        ranked = world(rng).summary().set_index("feature")
        estimate, low, high = ranked.loc["x", [of, f"{of}_low", f"{of}_high"]]
        rank = ranked.index.get_loc("x")
        rows.append({"of": of, "truth": truth, "estimate": estimate, "low": low, "high": high, "rank": rank})
    return rows


HARM = Recipe("calibration-harm", 2, _measure, lambda: None)
