"""Testing every feature at every step."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from featrace.base.jobs import cluster_threads, on_cluster, run_jobs
from featrace.base.machine import FEWEST_ROWS_FOR_THREADS, in_threads, read_workers, single_threaded_blas
from featrace.base.messages import with_progress
from featrace.costs.answers import graded, stacked
from featrace.independence.outcomes import Outcome, joined
from featrace.independence.ranking import Rows, complete_rows
from featrace.independence.registry import DEFAULT_VOTE, TestName
from featrace.independence.studies import (
    check_testable,
    conditions_of,
    evaluate,
    feature_batches,
    grid_of,
    read_options,
)
from featrace.inputs.run import read_predictions
from featrace.inputs.scores import all_scores
from featrace.inputs.study import Study
from featrace.typing import (
    Correction,
    Features,
    Missing,
    Names,
    OutputChoice,
    Predictions,
    ProtocolName,
    Task,
    Values,
)
from featrace.usage import dataset
from featrace.usage.notes import with_notes, write_notes
from featrace.usage.result import Usage


def feature_usage(
    features: Features,
    predictions: Predictions,
    labels: Values,
    *,
    steps: Values | None = None,
    tests: Sequence[TestName] = DEFAULT_VOTE,
    alpha: float = 0.01,
    protocol: ProtocolName = "robust",
    correction: Correction = None,
    given: Names | None = None,
    groups: Values | None = None,
    seed: int = 0,
    output: OutputChoice = None,
    classes: Values | None = None,
    task: Task = "auto",
    missing: Missing = "test",
    n_jobs: int | None = None,
) -> Usage:
    """Test at each step whether the predictions depend on each feature, given the label.

    The null hypothesis of a cell is that feature and prediction are independent among rows with the same
    label. Use rows that the model was not trained on. The cost is about linear in rows, features and steps.

    Parameters
    ----------
    features : DataFrame, dict of columns, or (n, features) array
        Numbers, booleans and ordered categoricals keep their order, and so do dates, even as text.
        Other text is a category. A row with a missing value is left out for that feature only. A SciPy sparse
        matrix and pandas' sparse columns stay sparse.
    predictions : (n,), (n, classes), (steps, n) or (steps, n, classes), or a dict of step to predictions
        Logits, probabilities or predicted classes, as arrays or tensors. Prefer logits: probabilities round
        to 0 and 1. Predicted classes are the labels' own values, or their places as ``argmax`` gives them. A
        step may also be a list of batches, a dictionary or object with ``logits``, or a column with an array
        per row. A row with a missing prediction is left out of all steps, and a step that lacks most of them
        is untestable.
    labels : (n,)
        Classes of any type, or amounts for a regression. For ``task="multilabel"``, an (n, labels) matrix of
        0 and 1, with predictions of the same shape. Names that differ only in letter case or spaces are one
        class, unless they are as short as "a" and "A". The labels -100 and -1 mean none, and their rows are
        left out. But -1 is a class beside a single other one, where the predictions treat it as one, and
        where ``classes`` names it. Without predictions, -1, 0 and 1 alone are refused as ambiguous.
    steps : (steps,), optional
        The steps' names, such as epochs. The default is 0, 1, 2, ...
    tests : some of "chsic", "rcot" and "cmiknn"
        A feature is dependent where more than half of them reject.
    alpha : float
        The level of each test, and of :meth:`Usage.summary` over the whole run.
    protocol : "robust" or "paper"
        Ranks within each class, or the values and settings of Penzel et al.
    correction : None or "fdr"
        "fdr" adjusts each test's p-values over the features of a step (Benjamini-Hochberg).
    given : names of columns of ``features``, optional
        Condition on these as well. They are not tested themselves.
    groups : (n,) ids, optional
        Rows with one id (a patient, a lesion) are not independent, and the tests allow for that. Under the
        paper's protocol one of them, drawn at random, stands for all. A row with no id is its own group.
    seed : int
        Fixes every random choice. The global random state is not used.
    output : None, a class, a list of classes, or "all"
        What to test where predictions have a column per class. With two classes, None is the log-odds of
        the second. With more, it is that of each row's true class and, up to 100 classes and a million values
        a step, that of every class too. Outputs that you name are each tested, with Bonferroni's correction,
        and their effects are averaged. The paper's protocol leaves probabilities as they are.
    classes : list, optional
        The class of each column of the predictions. A single column is the last one's. The default is the
        classes that a DataFrame's columns name, as ``cat`` or ``p_cat`` does, or else the sorted labels.
        Categorical labels give their own order, unless the sorted one fits clearly better. If another order
        fits far better at the run's best step, a :class:`ClassOrderWarning` names it, and directions and
        costs are withheld. An order that you state is never doubted, so state it for a model that really is
        worse than chance.
    task : "auto", "classification", "regression" or "multilabel"
        "auto" takes numbers as amounts unless they repeat as classes do, or are whole and number a model's
        classes. All else is classes.
    missing : "test" or "omit"
        "test" also tests whether a feature's value is missing, since a model can read that. "omit" tests the
        values alone, as the paper's protocol always does. It suits notes that the model never saw.
    n_jobs : int, optional
        Threads; all cores by default. Results do not depend on it, nor on a :func:`cluster`.

    References
    ----------
    Penzel, Reimers, Bodesheim and Denzler (2022), *Investigating neural network training on a feature level
    using conditional independence*.

    Examples
    --------
    A model whose logit follows the label and the feature ``size``:

    >>> import numpy as np, featrace as ft
    >>> labels, (size, noise) = np.arange(200) % 2, np.random.default_rng(0).normal(size=(2, 200))
    >>> usage = ft.feature_usage({"size": size, "noise": noise}, labels + size, labels)
    >>> usage.to_frame()[["feature", "verdict"]]
      feature       verdict
    0    size     dependent
    1   noise  not detected
    """
    options = read_options(tests, alpha, protocol, correction, seed, output, classes, missing)
    workers = read_workers(n_jobs)
    if labels is None:
        raise ValueError("labels must hold one value per row. For tests without a label, pass zeros.")
    run = read_predictions(
        predictions, labels, options, features=features, steps=steps, given=given, groups=groups, task=task
    )
    check_testable(run.study)
    study, by_step = run.study, all_scores(run)
    grades = stacked([graded(each, study, step) for each, step in zip(run.predictions, by_step, strict=True)])
    outcomes, n = _test_on_cluster(study, by_step) if on_cluster() else _test(study, by_step, workers)
    return assemble(study, run.steps, by_step, grades, outcomes, n)


def assemble(
    study: Study,
    steps: np.ndarray,
    by_step: np.ndarray,
    grades: np.ndarray | None,
    outcomes: Sequence[Outcome],
    n: np.ndarray,
) -> Usage:
    data = dataset.result_dataset(study, steps, by_step, outcomes, n)
    data = dataset.with_grades(data, grades)
    return Usage(with_notes(data, write_notes(study, data)))


def _test(study: Study, by_step: np.ndarray, workers: int) -> tuple[list[Outcome], np.ndarray]:
    """Each step's outcome, and each feature's number of rows."""
    batches = feature_batches(study)
    shared = complete_rows(conditions_of(study), study.options.seed) if len(batches) > 1 else None
    # Threads share out the steps. Where there is only one, they share out a few batches, if those are small.
    at_once = min(workers, 4) if len(by_step) == 1 and study.n < FEWEST_ROWS_FOR_THREADS else 1
    with single_threaded_blas():
        done = in_threads(lambda batch: _test_batch(batch, by_step, workers, shared), batches, at_once)
    outcomes, counts = zip(*done, strict=True)
    return list(map(joined, zip(*outcomes, strict=True))), np.concatenate(counts)


def _test_batch(
    study: Study, by_step: np.ndarray, workers: int, shared: Rows | None
) -> tuple[list[Outcome], np.ndarray]:
    grid = grid_of(study, workers=workers, shared=shared)
    # The first step goes alone, so that all threads help to draw the nulls that the others share.
    outcomes = [evaluate(study, grid, by_step[0])]
    threads = Parallel(workers, "threading", return_as="generator")
    later = threads(delayed(evaluate)(study, grid, step) for step in by_step[1:])
    outcomes += with_progress(later, "Testing", len(by_step) - 1)
    return outcomes, grid.ranked.n


def _test_on_cluster(study: Study, by_step: np.ndarray) -> tuple[list[Outcome], np.ndarray]:
    """Every job factors the features anew, so there are few: two for each of the cluster's threads."""
    stretches = np.array_split(by_step, min(len(by_step), 2 * cluster_threads()))
    done = list(run_jobs([partial(_test, study, stretch, 1) for stretch in stretches], "Testing"))
    return [outcome for outcomes, _ in done for outcome in outcomes], done[0][1]
