"""Where the modules and names of earlier releases are now. Importing an old one gives today's."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "featrace.datasets.isic": "featrace_book.isic",
    "featrace.datasets.isic.folder": "featrace_book.isic.folder",
    "featrace.datasets.isic.images": "featrace_book.isic.images",
    "featrace.datasets.isic.metadata": "featrace_book.isic.metadata",
    "featrace.datasets.stamped_digits": "featrace_book.shortcut.data",
    "featrace.datasets.toy": "featrace_book.toy.data",
    "featrace.experiments.calibration.problems": "featrace_book.trust.problems",
    "featrace.experiments.calibration.rates": "featrace_book.trust.rates",
    "featrace.experiments.calibration.runs": "featrace_book.trust.runs",
    "featrace.experiments.calibration.trap_runs": "featrace_book.trust.trap_runs",
    "featrace.experiments.calibration.traps": "featrace_book.trust.traps",
    "featrace.experiments.formula.checks": "featrace_book.formula.checks",
    "featrace.experiments.formula.hidden_layer": "featrace_book.formula.hidden_layer",
    "featrace.experiments.formula.searches": "featrace_book.formula.searches",
    "featrace.experiments.formula.suite": "featrace_book.formula.table",
    "featrace.experiments.formula.table": "featrace_book.formula.table",
    "featrace.experiments.isic.features": "featrace_book.isic.features",
    "featrace.experiments.isic.image_map": "featrace_book.isic.survey",
    "featrace.experiments.isic.plan": "featrace_book.isic.plan",
    "featrace.experiments.isic.results": "featrace_book.isic.results",
    "featrace.experiments.isic.survey": "featrace_book.isic.survey",
    "featrace.experiments.isic.training": "featrace_book.isic.training",
    "featrace.experiments.isic.usage": "featrace_book.isic.usage",
    "featrace.experiments.mnist": "featrace_book.mnist.runs",
    "featrace.experiments.toy": "featrace_book.toy.tilts",
    "featrace.features.embedding": "featrace.features.embeddings",
    "featrace.formula.cells": "featrace.accuracy.probe",
    "featrace.formula.embeddings": "featrace.accuracy.extractors",
    "featrace.formula.evaluation": "featrace_book.formula.evaluation",
    "featrace.formula.exact": "featrace_book.formula.exact",
    "featrace.formula.expressions": "featrace_book.formula.expressions",
    "featrace.formula.found": "featrace_book.formula.expressions",
    "featrace.formula.genetic": "featrace_book.formula.genetic",
    "featrace.formula.meta_dataset": "featrace_book.formula.meta_dataset",
    "featrace.formula.methods": "featrace_book.formula.methods",
    "featrace.formula.prediction": "featrace.accuracy.predictor",
    "featrace.formula.probe": "featrace.accuracy.probe",
    "featrace.formula.published": "featrace.accuracy.predictor",
    "featrace.formula.scores": "featrace.accuracy.baselines",
    "featrace.formula.selection": "featrace_book.formula.selection",
    "featrace.formula.splits": "featrace_book.formula.evaluation",
    "featrace.nets.backbones": "featrace_book.isic.backbones",
    "featrace.nets.models": "featrace_book.training",
    "featrace.nets.training": "featrace_book.training",
    "featrace.recording": "featrace_book.recording",
    "featrace.viz.calibration_figures": "featrace_book.trust.figures",
    "featrace.viz.calibration_findings": "featrace_book.trust.findings",
    "featrace.viz.findings": "featrace_book.findings",
    "featrace.viz.formula_figures": "featrace_book.formula.figures",
    "featrace.viz.formula_findings": "featrace_book.formula.findings",
    "featrace.viz.interactive.accuracy": "featrace_book.formula.scatter",
    "featrace.viz.interactive.page": "featrace.interactive.theme",
    "featrace.viz.interactive.usage_slider": "featrace.interactive.usage_slider",
    "featrace.viz.isic_claims": "featrace_book.isic.claims",
    "featrace.viz.isic_figures": "featrace_book.isic.figures",
    "featrace.viz.isic_findings": "featrace_book.isic.findings",
    "featrace.viz.lesion_figures": "featrace_book.isic.lesion_figures",
    "featrace.viz.mnist_figures": "featrace_book.mnist.figures",
    "featrace.viz.mnist_findings": "featrace_book.mnist.findings",
    "featrace.viz.scatter": "featrace_book.method.figures",
    "featrace.viz.shortcut_figures": "featrace_book.shortcut.figures",
    "featrace.viz.toy_figures": "featrace_book.toy.figures",
    "featrace.viz.toy_findings": "featrace_book.toy.findings",
    "featrace.widgets.boundary": "featrace_book.toy.widget",
    "featrace.widgets.catalogue": "featrace_book.explore.catalogue",
    "featrace.widgets.formulas": "featrace_book.formula.widget",
    "featrace.widgets.picker": "featrace_book.explore.picker",
    # Names that are called otherwise, or did not follow their module, as module:name.
    "featrace.experiments.calibration.traps:Study": "featrace_book.trust.traps:Arguments",
    "featrace.experiments.isic.results:SCORES": "featrace_book.isic.results:METRICS",
    "featrace.experiments.isic.results:final_scores": "featrace_book.isic.results:final_metrics",
    "featrace.formula.methods:SCORE_METHODS": "featrace_book.formula.methods:BASELINE_METHODS",
    "featrace.formula.scores:SCORES": "featrace.accuracy.baselines:BASELINES",
    "featrace.viz.isic_findings:origins": "featrace_book.findings:origins",
    "featrace.datasets.isic:draw_lesion": "featrace_book.isic.lesion_figures:draw_lesion",
}


class OldModules:
    """The last of Python's import finders, so that it is asked only for modules that do not exist."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        known = name.startswith("featrace.") and any(f"{old}.".startswith(f"{name}.") for old in MOVED)
        return ModuleSpec(name, cls, is_package=True) if known else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        names: dict[str, Any] = {}
        if module.__name__ in MOVED:
            today = vars(import_module(MOVED[module.__name__]))
            names = {name: value for name, value in today.items() if not name.startswith("__")}
        for old, new in MOVED.items():
            if old.startswith(f"{module.__name__}:"):
                home, name = new.split(":")
                names[old.partition(":")[2]] = getattr(import_module(home), name)
        vars(module).update(names)


def install() -> None:
    if OldModules not in sys.meta_path:
        sys.meta_path.append(OldModules)
