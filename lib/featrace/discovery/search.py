"""The search as a whole: :func:`discover`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from featrace.base.machine import single_threaded_blas
from featrace.costs.answers import graded, read_answers, stacked
from featrace.discovery.candidates import Inputs, flags_of, measure, read_inputs
from featrace.discovery.evidence import Evidence, halves, read_pushes
from featrace.discovery.proposals import propose
from featrace.discovery.result import Confirming, Discovery, with_slices
from featrace.features.slices import Slicer
from featrace.independence.effect import Z_95
from featrace.independence.studies import read_options
from featrace.inputs.columns import Column, check_same_rows
from featrace.inputs.predictions import scores
from featrace.inputs.run import read_run
from featrace.inputs.study import read_study
from featrace.typing import Embeddings, Features, Images, Metric, Predictions, Task, Texts, Values
from featrace.usage.verdicts import DEPENDENT, NOT_DETECTED

DIRECTIONS, CLUSTERS, EXAMPLES = 16, 24, 6


def discover(
    inputs: Images | Texts | Features | None,
    predictions: Predictions,
    labels: Values,
    *,
    embeddings: Embeddings | None = None,
    groups: Values | None = None,
    seed: int = 0,
    texts: Sequence[str] | None = None,
    alpha: float = 0.01,
    metric: Metric | None = None,
    classes: Values | None = None,
    task: Task = "auto",
) -> Discovery:
    """Find what the predictions lean on, without naming any feature.

    The candidates are the :mod:`~featrace.features` of images or texts, the columns of a table, and slices of
    the embeddings. One half of the rows proposes some, and merges those that say the same. The other half
    confirms, measures and prices them, so no figure is flattered by the search. Use rows that the model was
    not trained on.

    Parameters
    ----------
    inputs : images, texts or a table, with a row per prediction
        Images and texts are as for :func:`~featrace.features.image_features` and
        :func:`~featrace.features.text_features`. A table may have columns of running text. With None, only
        the embeddings are searched.
    predictions, labels, groups, classes, task
        As for :func:`feature_usage`. Of several steps, the last is searched.
    embeddings : (n, dimensions), optional
        From any network, such as the model's own last hidden layer.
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
    if inputs is None and embeddings is None:
        raise ValueError("discover needs inputs, or else embeddings.")
    options = read_options("rcot", alpha, "robust", None, seed, None, classes)
    given = Inputs(len(embeddings)) if inputs is None else read_inputs(inputs, texts)  # type: ignore[arg-type]
    lengths = {"inputs": given.n, "labels": np.shape(labels)[0]}  # type: ignore[arg-type]
    lengths |= {} if embeddings is None else {"embeddings": len(embeddings)}  # type: ignore[arg-type]
    check_same_rows({"inputs": inputs, "labels": labels, "embeddings": embeddings}, lengths)
    study = read_study({"": np.zeros(given.n)}, labels, None, groups, task, options, tested=False)
    study = replace(study, index=study.index if given.index is None else given.index)
    study, _, (last,) = read_run(predictions, None, study, last_only=True)
    pushes, tested = read_pushes(last, study), scores(last, study, each_class=False)
    slicer = None if embeddings is None else Slicer(embeddings, DIRECTIONS, CLUSTERS, seed)
    everywhere = measure(with_slices(given, slicer, embeddings))
    measures = everywhere if study.kept is None else everywhere.take(study.positions)

    with single_threaded_blas():
        first, second = (Evidence(study, pushes, half) for half in halves(study))
        proposals = propose(measures, first)
        flags, ways = (
            flags_of([each.rule for each in proposals], measures),
            np.array([each.push for each in proposals], int),
        )
        pvalues = _holm(ndtr(-second.tested(flags[second.rows], ways)))
        lift, error = second.lifts(flags[second.rows], ways)
    table = pd.DataFrame(
        {
            "feature": pd.Series([each.rule.name for each in proposals], dtype=object),
            "verdict": np.where((pvalues < alpha) & (lift > 0), DEPENDENT, NOT_DETECTED),
            "lift": lift,
            "lift_low": lift - Z_95 * error,
            "lift_high": lift + Z_95 * error,
            "toward": pd.Series([pushes.toward[way] for way in ways], dtype=object),
            "share": flags.mean(axis=0),
            "pvalue": pvalues,
            "similar": ["; ".join(each.similar) for each in proposals],
        }
    ).sort_values("lift", ascending=False, kind="stable")
    found = table.index[table["verdict"] == DEPENDENT]
    rules, rows = [proposals[at].rule for at in found], np.sort(second.rows)

    typical = {} if slicer is None or embeddings is None else slicer.typicality(embeddings)
    examples = {}
    for rule, at in zip(rules, found, strict=True):
        telling: Any = pushes.amounts[:, ways[at]]
        if rule.cut is not None:
            telling = measures.numbers[rule.source] * (1 if rule.above else -1)
        elif rule.source in typical:
            telling = typical[rule.source].to_numpy()[study.positions]
        members = np.flatnonzero(flags[:, at])
        clearest = members[np.argsort(-telling[members], kind="stable")[:EXAMPLES]]
        examples[rule.name] = study.positions[clearest].tolist()

    grades = graded(last, study, tested)
    half = replace(
        study, features={r.name: Column(1.0 * flags[:, at]) for r, at in zip(rules, found, strict=True)}
    ).effects_only(rows)
    answers = read_answers(half, tested[None, rows], stacked([None if grades is None else grades[:, rows]]))
    half = replace(half, remarks=study.remarks)
    confirming = Confirming(half, answers, pushes.scores[np.ix_(rows, ways[found])], metric)
    searched = int(np.count_nonzero(np.diff(measures.flags.indptr))) + len(measures.numbers)
    features = pd.DataFrame(flags_of(rules, everywhere), given.index, list(examples))
    return Discovery(
        table.reset_index(drop=True), features, rules, examples, confirming, given, slicer, searched
    )


def _holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjusted so that the chance of any false one below alpha is at most alpha."""
    order = np.argsort(pvalues)
    adjusted = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.clip(adjusted, 1e-12, 1)[np.argsort(order)]
