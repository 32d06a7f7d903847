"""The scores that are tested, out of a step's predictions, and the class that each one speaks for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from featrace.base.messages import nearest
from featrace.inputs.predictions import Prediction
from featrace.inputs.run import Run
from featrace.inputs.study import Study

# By default each class's score is tested too, up to so many classes and so many values a step.
MOST_CLASSES, MOST_VALUES = 100, 1_000_000
TRUE_CLASS = "the true class"


def all_scores(run: Run, *, each_class: bool = True) -> np.ndarray:
    """(steps, n, outputs). Costs need no score for ``each_class``."""
    by_step = []
    for step, prediction in zip(run.steps.tolist(), run.predictions, strict=True):
        by_step.append(tested_scores(prediction, run.study, each_class=each_class))
        if (now := by_step[-1].shape[1]) != (before := by_step[0].shape[1]):
            raise ValueError(f"predictions at step {step} has {now} outputs, not {before} as before.")
    return np.array(by_step)


def tested_scores(prediction: Prediction, study: Study, *, each_class: bool = True) -> np.ndarray:
    """(n, outputs), NaN where the prediction is. A single column is tested as it is."""
    output, names = study.options.output, prediction.classes
    if prediction.width == 1 and not study.multilabel:
        if output not in (None, "all"):
            raise ValueError("output chooses among columns, but predictions has a single one.")
        return prediction.values
    if not study.labelled and len(names) > 2:
        return prediction.each_log_odds()
    chosen = _chosen_classes(names, study)
    picks = [prediction.places(study.label)] if chosen is None else list(prediction.places_of(chosen))
    as_they_are = ("amounts", "scores", *["probabilities"] * (study.options.protocol == "paper"))
    if prediction.kind in as_they_are:
        values = prediction.values
        return np.column_stack([values[np.arange(study.n), pick] for pick in picks])
    scores = [prediction.log_odds(pick) for pick in picks]
    if each_class and len(names) > 2 and tests_each_class(study):
        scores += list(prediction.each_log_odds()[:, prediction.places_of(study.label.levels)].T)
    return np.column_stack(scores)


def _chosen_classes(names: Sequence[Any], study: Study) -> Sequence[Any] | None:
    """Those whose scores are tested. None stands for each row's true class."""
    output = study.options.output
    if isinstance(output, tuple):
        for name in output:
            if name not in names:
                what = "label" if study.multilabel else "class"
                raise ValueError(f"output names {name!r}, which is no {what}. {nearest(name, names)}")
        return output
    if study.multilabel:
        return study.options.classes
    if len(names) == 2 and study.label.categorical:
        # One log-odds says it all. The second class's is what a single column holds by convention.
        return _in_order(names, study)[1:]
    return _in_order(names, study) if output == "all" else None


def tests_each_class(study: Study) -> bool:
    """The true class's log-odds hides what a feature does among the other classes."""
    options, classes = study.options, len(study.label.levels or ())
    usual = options.output is None and options.protocol == "robust"
    return usual and classes <= MOST_CLASSES and classes * study.n <= MOST_VALUES


def output_names(study: Study, count: int) -> list[str]:
    """The class that each of so many scores speaks for, or "" where none is known."""
    options, levels = study.options, study.label.levels or ()
    names: Sequence[Any] = ()
    if study.doubt:
        names = ()
    elif isinstance(options.output, tuple):
        names = options.output
    elif options.output is None and count > 1 and not study.multilabel:
        names = [TRUE_CLASS, *levels]
    elif count > 1 or study.multilabel:
        # Files of the first format kept their columns in an order that they do not tell.
        names = options.classes or (_in_order(levels, study) if options.revision > 1 else ())
    elif len(options.classes or levels) == 2:
        names = (options.classes or _in_order(levels, study))[-1:]
    elif len(levels) > 2 and options.output is None:
        names = [TRUE_CLASS]
    if len(names) != count:
        return [f"column {at}" * (count > 1) for at in range(count)]
    return list(map(str, names))


def _in_order(names: Sequence[Any], study: Study) -> Sequence[Any]:
    """In the labels' order, where the columns are just their classes, so a stored result can name them."""
    if study.options.classes is not None or set(names) != set(study.label.levels or ()):
        return names
    return study.class_order
