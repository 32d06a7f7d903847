"""The search as a whole: :func:`discover`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, cast

import numpy as np
import pandas as pd

from featrace.base.arguments import as_tuple
from featrace.base.machine import single_threaded_blas
from featrace.costs.metrics import read_metric
from featrace.costs.next_steps import Columns
from featrace.discovery.candidates import Measures, is_model, measure, read_inputs, with_embeddings
from featrace.discovery.confirming import Confirming, confirm
from featrace.discovery.evidence import Evidence, halves
from featrace.discovery.naming import NO_FIT, NO_WORDS, PHRASES, WORDS, worded
from featrace.discovery.proposals import Proposal, propose
from featrace.discovery.pushes import Pushes, check_true_labels, read_pushes
from featrace.discovery.result import MOST_SHOWN, Discovery, Finding, Searched
from featrace.discovery.rules import LookAlikes, flags_of
from featrace.features.slices import Slicer
from featrace.independence.studies import read_options
from featrace.inputs.columns import check_same_rows
from featrace.inputs.run import read_predictions
from featrace.typing import Embeddings, Features, Images, Metric, Predictions, Task, Texts, Values
from featrace.usage.verdicts import DEPENDENT

DIRECTIONS, CLUSTERS, EXAMPLES = 16, 24, 6
NO_LABELS = (
    "Without labels, a finding may be the task itself, and no harm can be measured. Pass the true labels to "
    "tell the two apart."
)


def discover(
    inputs: Images | Texts | Features | None,
    predictions: Predictions,
    labels: Values | None = None,
    *,
    embeddings: Embeddings | str | PathLike[str] | None = None,
    phrases: bool | Sequence[str] = False,
    groups: Values | None = None,
    seed: int = 0,
    texts: Sequence[str] | None = None,
    alpha: float = 0.01,
    metric: Metric | None = None,
    classes: Values | None = None,
    task: Task = "auto",
) -> Discovery:
    """Find what the predictions lean on, without naming any feature.

    The candidates are the :mod:`~featrace.features` of images or texts, the columns of a table and pairs of
    them, slices of the embeddings, and sets of rows that look alike. One half of the rows proposes some, and
    merges those that say the same. The other half confirms them and measures their harm, so no figure is
    flattered by the search. Use rows that the model was not trained on.

    Parameters
    ----------
    inputs : images, texts or a table, with a row per prediction
        Images and texts are as for :func:`~featrace.features.image_features` and
        :func:`~featrace.features.text_features`. A table may have columns of running text. With None, only
        the embeddings are searched.
    predictions
        In any form that :func:`feature_usage` takes. Of several steps, the last is searched.
    labels : (n,), optional
        The true labels. Without them, all rows are compared with each other, so a finding may be the task
        itself.
    groups, classes, task
        As for :func:`feature_usage`.
    embeddings : (n, dimensions), or a model, optional
        From any network, such as the model's own last hidden layer. Or else a model for
        :func:`~featrace.features.embed` to run on the inputs, such as ``"resnet18.a1_in1k"``.
    phrases : bool, or a list of phrases
        Name the first findings among images by :func:`~featrace.features.concepts`, where a phrase fits
        closely. True tries about 50 common marks and backgrounds. This downloads a model of 1.5 GB once, and
        runs it on a few hundred images.
    seed : int
        Fixes the two halves.
    texts : names of columns, optional
        Those of a table that hold running text. By default, any with over 50 different strings of several
        words.
    alpha : float
        Where the predictions depend on nothing but the label, the chance that anything is reported.
    metric : optional
        Of the costs, as for :func:`reliance`.

    References
    ----------
    Penzel et al. (2022) close on the need for extensive sets of features.

    Examples
    --------
    >>> import numpy as np, featrace as ft
    >>> rng, labels = np.random.default_rng(0), np.arange(400) % 2
    >>> words = ["a", "dog", "cat", "sleeps", "runs", "here", "now"]
    >>> texts = [" ".join(rng.choice(words, 3)) for _ in labels]
    >>> logits = labels - 1 + np.array([2 * ("sleeps" in text) for text in texts]) + rng.normal(size=400)
    >>> ft.discover(texts, logits, labels).to_frame()[["feature", "toward"]]
            feature toward
    0  word: sleeps      1
    """
    options, metric = read_options("rcot", alpha, "robust", None, seed, None, classes), read_metric(metric)
    rows = None if inputs is None else read_inputs(inputs, texts)
    if phrases is not False and (rows is None or rows.pictures is None):
        raise ValueError("phrases names findings among images, but inputs holds none.")
    model = embeddings if is_model(embeddings) else None
    rows = rows if rows is not None and model is not None else with_embeddings(rows, embeddings)
    lengths = {"inputs": rows.n} | ({} if labels is None else {"labels": np.shape(cast(Any, labels))[0]})
    check_same_rows({"inputs": inputs, "labels": labels, "embeddings": embeddings}, lengths)
    nothing = {"": np.zeros(rows.n)} if rows.index is None else pd.DataFrame({"": 0.0}, rows.index)
    run = read_predictions(
        predictions, labels, options, features=nothing, groups=groups, task=task, tested=False, last_only=True
    )
    study, (prediction,) = run.study, run.predictions
    notes = [text for text, _ in study.remarks] + check_true_labels(prediction, study)
    pushes = read_pushes(prediction, study)

    rows = with_embeddings(rows, model)  # only now, since it is slow and the predictions may be refused
    slicer = None if rows.embeddings is None else Slicer(rows.embeddings, DIRECTIONS, CLUSTERS, seed)
    everywhere = measure(rows, slicer)
    measures = everywhere if study.kept is None else everywhere.take(study.positions)
    with single_threaded_blas():
        first, second = (Evidence(study, pushes, half) for half in halves(study))
        proposals = propose(measures, first, seed)
        flags = flags_of([each.rule for each in proposals], measures)
        table = confirm(proposals, flags, pushes, second, alpha)

    half, findings = np.sort(second.rows), {}
    typical = pd.DataFrame() if slicer is None else slicer.typicality(rows.embeddings).iloc[study.positions]
    for at in table.index[table["verdict"] == DEPENDENT]:
        rule, examples = proposals[at].rule, _clearest(proposals[at], measures, pushes, typical)
        findings[rule.name] = Finding(
            rule, study.positions[examples], pushes.scores[half, proposals[at].push]
        )
    features = pd.DataFrame(
        flags_of([each.rule for each in findings.values()], everywhere), rows.index, list(findings)
    )
    confirming = Confirming(run.take(half), study.positions[half], metric)

    if phrases is not False and rows.pictures is not None and findings:
        shown = features[confirming.ranked(features, table).index[:MOST_SHOWN]]
        names = worded(rows.pictures, shown, PHRASES if phrases is True else as_tuple(phrases), seed)
        findings = {names.get(name, name): finding for name, finding in findings.items()}
        features, table = features.rename(columns=names), table.replace({"feature": names})
        notes.append(WORDS if names else NO_FIT)
    elif rows.pictures is not None and any(isinstance(each.rule, LookAlikes) for each in findings.values()):
        notes.append(NO_WORDS)
    notes += [] if study.labelled else [NO_LABELS]
    count = int(np.count_nonzero(measures.counts)) + len(measures.numbers)
    searched = Searched(rows, model, slicer, count, pushes.quantity, Columns.of(labels, groups))
    return Discovery(table.reset_index(drop=True), features, findings, searched, confirming, notes)


def _clearest(proposal: Proposal, measures: Measures, pushes: Pushes, typical: pd.DataFrame) -> np.ndarray:
    """The rows that lie furthest beyond a cut or nearest to a cluster's centre, or else are pushed most."""
    rule, members = proposal.rule, np.flatnonzero(proposal.rule.flag(measures))
    if rule.cut is not None:
        clearness = rule.values(measures) * (1 if rule.above else -1)
    else:
        clearness = np.asarray(typical.get(rule.source, pushes.amounts[:, proposal.push]))
    return members[np.argsort(-clearness[members], kind="stable")[:EXAMPLES]]
