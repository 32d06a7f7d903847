"""Notes on what could mislead the reader of a result."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import xarray as xr
from scipy.special import entr

from featrace.base.machine import single_threaded_blas
from featrace.base.messages import listed
from featrace.independence.allowances import FOR_MISFIT, FOR_PILES, FOR_ROUNDING
from featrace.independence.continuous import LITTLE_LEFT
from featrace.independence.correlation import fit_of
from featrace.independence.grid import Grid, in_batches
from featrace.independence.ranking import Rows, gaps_of
from featrace.independence.strata import Conditions, center_classes, class_sizes, stratify, used_rows
from featrace.independence.studies import conditions_of, settings_of
from featrace.independence.variables import MOST_LEVELS
from featrace.inputs.columns import Column
from featrace.inputs.labels import SMALLEST_CLASS, odd_labels
from featrace.inputs.scores import tests_each_class
from featrace.inputs.study import Study
from featrace.typing import Name
from featrace.usage.dataset import as_json, scores_of
from featrace.usage.verdicts import DEPENDENT, UNTESTABLE, reason_holds

TIED_SHARE = 0.02
FEW_GROUPS = 20
FLAT_PROBABILITY = 0.01
LABEL_SHARE = 0.5  # of the label's entropy; with two even classes, that is an accuracy of 0.89

NoteKind = Literal[
    "diverged",
    "hard predictions",
    "saturated",
    "tied",
    "class order",
    "coding",
    "odd label",
    "steps",
    "regression",
    "one class",
    "allowance",
    "many classes",
    "explained",
    "given",
    "groups",
    "rows left out",
    "gaps",
    "pooled categories",
    "tells the label",
    "only given the label",
    "table",
    "costs",
    "unknown",
]


class Note(str):
    """A sentence on what could mislead, which also tells its ``kind`` and the ``features`` that it is about.

    A note from a file of featrace 0.1 has the kind ``"unknown"``.

    Examples
    --------
    >>> import featrace as ft
    >>> usage = ft.feature_usage({"age": [None, *range(39)]}, range(40), [0, 1] * 20)
    >>> [(note.kind, note.features) for note in usage.notes]
    [('gaps', ('age',))]
    """

    kind: NoteKind
    features: tuple[Name, ...]

    def __new__(cls, text: str, kind: NoteKind = "unknown", features: Iterable[Name] = ()) -> "Note":
        note = super().__new__(cls, text)
        note.kind, note.features = kind, tuple(features)
        return note


def with_notes(data: xr.Dataset, notes: Sequence[Note]) -> xr.Dataset:
    """The sentences keep an attribute of their own, as files have always had it."""
    subjects = [{"kind": note.kind, "features": note.features} for note in notes]
    return data.assign_attrs(notes=as_json(notes), note_subjects=as_json(subjects))


def notes_of(data: xr.Dataset) -> list[Note]:
    texts, subjects = (json.loads(data.attrs.get(name, "[]")) for name in ("notes", "note_subjects"))
    subjects = subjects if len(subjects) == len(texts) else [{}] * len(texts)
    return [Note(text, **subject) for text, subject in zip(texts, subjects, strict=True)]


def write_notes(study: Study, data: xr.Dataset) -> list[Note]:
    return [
        *(Note(text, kind) for text, kind in study.remarks),
        *_on_predictions(study, data),
        *_on_label(study),
        *_on_method(study, data),
        *_on_allowances(data),
        *_on_explained(study, data),
        *_on_rows(study),
        *_on_features(study),
        *_on_dependence_given_label_only(study, data),
    ]


def _on_predictions(study: Study, data: xr.Dataset) -> Iterator[Note]:
    diverged, hard, coarse, tied, flat = [], [], [], {}, []
    for step, scores in zip(
        data["step"].values.tolist(), np.atleast_3d(data["prediction"].values), strict=True
    ):
        low, high = scores.min(), scores.max()
        at_ends = np.count_nonzero((scores == low) | (scores == high))
        if np.isnan(low):
            diverged.append(step)
        elif low == high:
            continue
        elif at_ends == scores.size or _are_classes(scores, study):
            hard.append(step)
        elif at_ends - 2 > TIED_SHARE * scores.size:
            # Saturation ties the ends alone.
            if len(np.unique(scores)) - 2 <= (scores.size - at_ends) / 2:
                coarse.append(step)
            else:
                tied[step] = at_ends / scores.size
        if study.options.protocol == "paper" and 0 <= low < high <= 1:
            flat += [step] * bool(np.median(np.minimum(scores, 1 - scores)) < FLAT_PROBABILITY)
    if diverged:
        yield Note(
            f"The predictions hold NaN at {_steps(diverged)}, where nothing could be tested.", "diverged"
        )
    if hard:
        yield Note(
            f"The predictions at {_steps(hard)} are hard: they take a few values only, so little but the "
            "errors is left to test. If the model has finer scores, pass those.",
            "hard predictions",
        )
    if coarse:
        yield Note(
            f"Many predictions at {_steps(coarse)} tie, as the leaves of trees do. The tests stay valid, but "
            "cannot see into a tie. If the values were rounded, keep more digits.",
            "tied",
        )
    if tied:
        yield Note(
            f"The predictions at {_steps(list(tied))} are saturated: up to {max(tied.values()):.0%} of them "
            "tie at the lowest or highest value, and no test can see into a tie. Pass logits instead.",
            "saturated",
        )
    if flat:
        yield Note(
            f"The probabilities at {_steps(flat)} are saturated: most lie within {FLAT_PROBABILITY} of 0 or "
            "1, which hides dependence from the paper's kernel tests. Pass logits, or use protocol='robust'.",
            "saturated",
        )


def _are_classes(scores: np.ndarray, study: Study) -> bool:
    levels = study.label.levels
    return levels is not None and (scores == np.floor(scores)).all() and len(np.unique(scores)) <= len(levels)


def _steps(steps: list[object]) -> str:
    return f"step{'s' if len(steps) > 1 else ''} {listed(steps, 3)}"


def _on_label(study: Study) -> Iterator[Note]:
    if study.label.levels is None:
        yield Note(
            "The label is continuous (regression), so conditioning on it is approximate.", "regression"
        )
    elif len(study.label.levels) == 1:
        yield Note("The labels hold one class only, so the tests are unconditional.", "one class")
    for odd in odd_labels(study.label.levels or ()):
        yield Note(
            f"The label {odd} counts like any other. If it marks rows without a label, leave those out: they "
            "raise false alarms.",
            "odd label",
        )
    if study.given:
        kind = "approximately" if conditions_of(study).continuous.size else "exactly"
        yield Note(
            f"The tests also condition on {listed(study.given)} ({kind}), which are not tested themselves.",
            "given",
            study.given,
        )


def _on_method(study: Study, data: xr.Dataset) -> Iterator[Note]:
    options = study.options
    many = len(study.label.levels or ()) > 2 and not study.multilabel and "true_log_odds" in data
    if many and options.output is None and options.protocol == "robust" and not tests_each_class(study):
        yield Note(
            "Only the true class's score is tested, which can hide what a feature does to other classes. "
            "Name those with output=.",
            "many classes",
        )


def _last_scores(study: Study, data: xr.Dataset) -> tuple[object, np.ndarray] | None:
    """The last step that could be tested, and its main scores."""
    tested = np.flatnonzero((data["verdict"].values != UNTESTABLE).any(axis=1))
    if not len(tested):
        return None
    return data["step"].values[tested[-1]], data["prediction"].values[tested[-1]].reshape(study.n, -1)


def _on_allowances(data: xr.Dataset) -> Iterator[Note]:
    for reason in (FOR_ROUNDING, FOR_PILES, FOR_MISFIT):
        if names := data["feature"].values[reason_holds(data, reason).any(axis=0)].tolist():
            yield Note(f"For {listed(names)}, {reason}.", "allowance", names)


def _on_explained(study: Study, data: xr.Dataset) -> Iterator[Note]:
    conditions, last = conditions_of(study), _last_scores(study, data)
    if not study.given or last is None or not np.abs(last[1]).max() < 1e100:
        return
    label = conditions_of(replace(study, given={}))

    def unexplained(given: Conditions, scores: np.ndarray) -> float:
        strata = stratify(given.classes, conditions.complete, study.options.seed)
        if given.continuous.size:
            fit = fit_of(Rows(given, strata).variable(Column(scores), is_output=False), strata)
            return float(np.mean(fit.residuals**2))
        return center_classes(scores[strata.rows], strata.bounds).var() / max(scores.var(), 1e-300)

    with single_threaded_blas():
        shares = [(unexplained(conditions, scores), unexplained(label, scores)) for scores in last[1].T[:10]]
    if all(left < LITTLE_LEFT * before for left, before in shares):
        most = max(left / before for left, before in shares)
        yield Note(
            f"At step {last[0]}, {listed(study.given)} explain {'all' if most < 5e-4 else f'{1 - most:.1%}'} "
            "of the score's variance, given the label. Little or nothing is left for any other feature.",
            "explained",
            study.given,
        )


def _on_rows(study: Study) -> Iterator[Note]:
    conditions = conditions_of(study)
    usable = used_rows(conditions, study.options.seed)
    if not conditions.complete.all():
        yield Note(
            f"{np.count_nonzero(~conditions.complete):,} rows lack a given feature and are left out.",
            "rows left out",
            study.given,
        )
    if usable.sum() < conditions.complete.sum():
        yield Note(
            f"One random row stands for each group: {usable.sum():,} of {conditions.complete.sum():,} rows.",
            "groups",
        )
    counts = class_sizes(conditions.classes, usable, conditions.units)
    if conditions.units is not None and (groups := conditions.units.max() + 1) < FEW_GROUPS:
        yield Note(
            f"The evidence is that of {groups} groups, however many rows they have, so little can be found.",
            "groups",
        )
    small = counts[conditions.classes] < SMALLEST_CLASS
    if (small & conditions.complete).any():
        unit = "rows" if study.groups is None else "groups"
        if study.given or study.label.levels is None or study.multilabel:
            what = "Combinations of label and given values"
        else:
            what = (
                f"Classes {listed(study.label.levels[int(c)] for c in np.unique(study.label.values[small]))}"
            )
        yield Note(
            f"{what} with fewer than {SMALLEST_CLASS} {unit} are left out: "
            f"{np.count_nonzero(small & conditions.complete):,} of {study.n:,} rows.",
            "rows left out",
        )


def _on_features(study: Study) -> Iterator[Note]:
    features = study.features.items()
    gaps = [name for name, column in features if column.missing.any()]
    if gaps:
        tested = len(gaps_of([study.features[name] for name in gaps], conditions_of(study))[0])
        also = " The gaps have a test of their own." if tested else ""
        yield Note(
            f"Rows with a missing value are left out for {listed(gaps)}; n counts the others.{also}",
            "gaps",
            gaps,
        )
    crowded = [name for name, column in features if len(column.levels or ()) > MOST_LEVELS]
    if crowded:
        yield Note(
            f"All but the {MOST_LEVELS - 1} commonest categories count as one in {listed(crowded)}. "
            "If that text stands for numbers or dates, convert it.",
            "pooled categories",
            crowded,
        )
    label = _bins(study.label, 10)
    telling = [name for name, column in features if _share_explained(label, column) >= LABEL_SHARE]
    if telling:
        yield Note(
            f"The label is nearly determined by {listed(telling)}. If some labels are wrong, such a feature "
            "is flagged even where the model never sees it.",
            "tells the label",
            telling,
        )


def _share_explained(label: np.ndarray, feature: Column) -> float:
    """The share of the label's entropy that the binned feature explains, less what it explains by chance."""
    known = np.flatnonzero(~feature.missing)
    known = known[:: 1 + len(known) // 20_000]
    if not len(known):
        return 0.0
    label = label[known]
    bins = _bins(feature.take(known), min(max(len(known) // 10, 2), 10 * (label.max() + 1)))

    def entropy(codes: np.ndarray) -> float:
        counts = np.bincount(codes) if codes.max() < len(codes) else np.unique(codes, return_counts=True)[1]
        return float(entr(counts / len(codes)).sum())

    joint, by_chance = (
        entropy(bins * (label.max() + 1) + y) for y in (label, np.random.default_rng(0).permutation(label))
    )
    attainable = by_chance - entropy(bins)
    return (by_chance - joint) / attainable if attainable > 0.01 else 0.0


def _bins(column: Column, count: int) -> np.ndarray:
    """Codes of categories, or of quantile bins. Equal values share a bin."""
    if np.isin(column.values, [0, 1]).all():
        return column.values.astype(int)
    values, codes, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    if column.categorical or len(values) <= count:
        return codes
    return ((np.cumsum(counts) - counts / 2) * count / len(codes)).astype(int)[codes]


def _on_dependence_given_label_only(study: Study, data: xr.Dataset) -> Iterator[Note]:
    """Looks at the last step that has a dependent feature."""
    dependent = data["verdict"].values == DEPENDENT
    if not dependent.any() or len(study.label.levels or "any") == 1:
        return
    step = np.flatnonzero(dependent.any(axis=1))[-1]
    flagged = {n: c for (n, c), hit in zip(study.features.items(), dependent[step], strict=True) if hit}
    conditions = replace(
        conditions_of(study), label=Column(np.zeros(study.n), ("all",)), given=list(study.given.values())
    )
    outputs = scores_of(data)[step][:, np.unique(data["strongest"][step]) if "strongest" in data else [0]]
    settings = replace(settings_of(study.options), tests=("rcot",), protocol="robust")
    with single_threaded_blas():
        grids = (
            Grid(part, conditions, settings, effects=False)
            for part in in_batches([*flagged.values()], study.n)
        )
        pvalues = np.fmin.reduce(
            np.hstack([[grid.evaluate(Column(s)).pvalue[:, 0] for s in outputs.T] for grid in grids])
        )
    unseen = {name: p for name, p in zip(flagged, pvalues, strict=True) if p >= study.options.alpha}
    if unseen:
        shown = ", ".join(f"{p:.2f}" for p in list(unseen.values())[:5])
        yield Note(
            f"At step {data['step'].values[step]}, the dependence on {listed(unseen)} appears only given "
            f"the label (unconditional p = {shown}). A feature that causes the label can look so even if the "
            "model ignores it, and so can a chance hit.",
            "only given the label",
            unseen,
        )
