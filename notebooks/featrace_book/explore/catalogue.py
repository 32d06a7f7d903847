"""The recorded runs that can be explored: the book's, and those in the user's cache."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np

from featrace.base.files import cache_folder
from featrace.usage.result import Usage
from featrace.viz.usage_figures import PROTOCOL_NAMES
from featrace_book.explore.own_runs import EXAMPLES, KEPT, example_images, example_run
from featrace_book.isic.plan import Plan
from featrace_book.paths import shipped_folder
from featrace_book.recording import read_entry
from featrace_book.shown_code import book_function

_DIGIT_RUNS = {"formula-hidden-layer": "Hidden layer", "mnist-training": "MNIST"}
_Loaded = tuple[Usage, np.ndarray | None]


@dataclass(frozen=True)
class Entry:
    """A file of recorded results. ``stored`` says that it is a :class:`Usage` as it stands.

    ``edited`` joins the digests of a reader's changes to the code behind it. It is empty for the book's code.
    """

    path: Path
    recipe: str
    parameters: dict[str, Any]
    fingerprint: str
    stored: bool
    edited: str

    def named(self, name: str) -> str:
        return f"{name}, edited code {self.edited}" if self.edited else name


@dataclass(frozen=True, eq=False)
class Offer:
    """A run to explore. ``loaded`` is its result and its metric; the first use may have to run the tests."""

    name: str
    load: Callable[[], _Loaded]
    step_name: str = "step"
    metric_name: str = "test accuracy"
    examples: Callable[[], Any] = lambda: None

    @cached_property
    def loaded(self) -> _Loaded:
        return self.load()


@dataclass(frozen=True)
class Catalogue:
    """``notes`` says which runs cannot be offered, and why."""

    offers: dict[str, Offer]
    notes: list[str]


def recorded_runs() -> Catalogue:
    """Look through the recorded runs. Entries that are no training run or result are passed over."""
    notes: list[str] = []
    shipped, cached = (_entries(folder, notes) for folder in (shipped_folder(), cache_folder() / "recorded"))
    offers = {
        name: Offer(name, partial(example_run, steered=bool(at)), "epoch", examples=example_images)
        for at, name in enumerate(EXAMPLES)
    }
    for prefix, entries, others in (("", shipped, []), ("Yours: ", cached, shipped)):
        found: list[Offer] = []
        for entry in entries:
            try:
                found += [
                    replace(o, name=entry.named(o.name)) for o in _offers(entry, entries + others, notes)
                ]
            except (KeyError, TypeError, ValueError):
                notes.append(f"{entry.path.name} has parameters that this featrace does not know.")
        for offer in sorted(found, key=lambda offer: offer.name):
            name, number = prefix + offer.name, 1
            while name in offers:
                name = f"{prefix}{offer.name} ({(number := number + 1)})"
            offers[name] = offer
    return Catalogue(offers, list(dict.fromkeys(notes)))


def _entries(folder: Path, notes: list[str]) -> list[Entry]:
    entries = []
    for path in sorted(folder.glob("*.nc")):
        try:
            with h5netcdf.File(path, "r") as file:  # the attributes alone
                attrs, stored = file.attrs, {"pvalue", "verdict"} <= set(file.variables)
                parameters, stored = json.loads(attrs["parameters"]), stored and "options" in attrs
                fingerprint, edited = str(attrs["fingerprint"]), str(attrs.get("edited", ""))
                entries.append(Entry(path, attrs["recipe"], parameters, fingerprint, stored, edited))
        except (OSError, KeyError, RuntimeError, ValueError):
            notes.append(f"{path} is damaged, or no recorded run.")
    return entries


def _offers(entry: Entry, entries: list[Entry], notes: list[str]) -> Iterator[Offer]:
    def find(recipe: str, parameters: dict[str, Any], edited: str = entry.edited) -> Entry | None:
        # A result's digest ends with that of its run. If no run has that, it does not say whether the
        # analysis was edited or a run that is gone, so the book's run will not do.
        alike = (e for e in entries if (e.recipe, e.parameters) == (recipe, parameters))
        return next((e for e in alike if (edited.endswith(e.edited) if e.edited else not edited)), None)

    parameters = entry.parameters
    if entry.recipe in _DIGIT_RUNS:
        name = _digit_name(_DIGIT_RUNS[entry.recipe], parameters)
        # The distances belong to the images, so the book's serve for any network.
        features = find("mnist-features", {"digits": parameters["digits"]}, edited="")
        if features is None or not features.fingerprint.startswith(entry.fingerprint):
            notes.append(
                f"{entry.named(name)} lacks the prototype distances of its images. Its chapter records them."
            )
            return
        for protocol, title in PROTOCOL_NAMES.items():
            yield Offer(f"{name}, {title}", partial(_test_digits, entry, features, protocol), "epoch")
    elif entry.recipe == "formula-hidden-usage":
        run = find("formula-hidden-layer", {key: parameters[key] for key in parameters if key != "protocol"})
        title = PROTOCOL_NAMES[parameters["protocol"]]
        name = f"{_digit_name('Hidden layer', parameters)}, {title}, stored result"
        yield Offer(name, partial(_stored, entry, run, "accuracy"), "epoch")
    elif entry.recipe == "isic-usage":
        (plan,) = parameters["plans"]
        name = _isic_name(plan, PROTOCOL_NAMES[parameters["protocol"]]) + _alpha(parameters)
        load = partial(_stored, entry, find("isic-training", plan), "balanced_accuracy")
        yield Offer(name, load, "batch", "balanced accuracy")
    elif entry.recipe == "isic-usage-final":
        given = f"the {parameters['given']}" if parameters["given"] else "the label alone"
        name = f"Melanoma: {len(parameters['plans'])} final networks, given {given}{_alpha(parameters)}"
        yield Offer(name, partial(_stored, entry), "network")
    elif entry.recipe == "isic-steering-usage":
        run = parameters["runs"][0]
        strength = f" at strength {run['strength']:g}" * bool(run["strength"])
        name = f"Melanoma steering: {run['arm']}{strength}, {run['architecture']}"
        yield Offer(name, partial(_kept, entry), "seed", "balanced accuracy")
    elif entry.recipe == KEPT:
        settings = [f"{key} {value}" for key, value in parameters.items() if key not in ("name", "step_name")]
        yield Offer(
            ", ".join([parameters["name"], *settings]), partial(_kept, entry), parameters["step_name"]
        )
    elif entry.stored:
        yield Offer(entry.path.stem, partial(_stored, entry))


def _digit_name(title: str, parameters: dict[str, Any]) -> str:
    low, high = parameters["digits"]
    return f"{title}: {low} v {high}, seed {parameters['seed']}, {parameters['epochs']} epochs"


def _isic_name(parameters: dict[str, Any], protocol: str) -> str:
    """A menu cuts off the end, so what tells the book's runs apart comes first."""
    plan = Plan.from_parameters(parameters)
    length = f"{plan.batches} batches" if plan.batches else f"{plan.epochs} epochs"
    return (
        f"Melanoma: {plan.arm}, seed {plan.seed}, {protocol}, {plan.architecture}, {plan.size} px, {length}"
    )


def _alpha(parameters: dict[str, Any]) -> str:
    return f", alpha {parameters['alpha']}" * (parameters["alpha"] != 0.01)


def _stored(result: Entry, run: Entry | None = None, metric: str = "") -> _Loaded:
    return Usage(read_entry(result.path)), read_entry(run.path)[metric].values if run else None


def _kept(result: Entry) -> _Loaded:
    data = read_entry(result.path)
    return Usage(data), data["accuracy"].values if "accuracy" in data else None


def _test_digits(training: Entry, features: Entry, protocol: str) -> _Loaded:
    run, distances = read_entry(training.path), read_entry(features.path)["distance"].to_pandas()
    distance_usage = book_function("formula-hidden-layer", "distance_usage")
    return distance_usage(run, distances, protocol, training.parameters["seed"]), run["accuracy"].values
