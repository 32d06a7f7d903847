"""Testing inside a training loop, and opening what a tracker or a result has stored."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from featrace.base.files import local_path
from featrace.base.machine import read_workers, single_threaded_blas
from featrace.base.messages import listed
from featrace.costs.answers import graded, read_answers, stacked
from featrace.costs.metrics import metric_for
from featrace.costs.pricing import Pricing, Together
from featrace.costs.result import Reliance
from featrace.independence.outcomes import Outcome, joined
from featrace.independence.registry import DEFAULT_VOTE, TestName
from featrace.independence.studies import (
    check_testable,
    evaluate,
    feature_batches,
    grid_of,
    read_options,
)
from featrace.inputs.class_order import ClassOrderWarning, fit_of, judged
from featrace.inputs.columns import SparseColumn
from featrace.inputs.run import read_step
from featrace.inputs.scores import tested_scores
from featrace.inputs.study import ONE_LABEL_AT_A_TIME, Study, read_study
from featrace.tracking.folder import RESULT_FILE, STUDY_FILE, Folder, Record, read_folder
from featrace.tracking.resuming import is_older, rows_to_keep, superseded
from featrace.typing import (
    Correction,
    Features,
    FilePath,
    Metric,
    Missing,
    Names,
    OutputChoice,
    Outputs,
    ProtocolName,
    Task,
    Values,
)
from featrace.usage.analysis import assemble
from featrace.usage.result import Usage
from featrace.usage.storage import read_dataset
from featrace.usage.verdicts import DEPENDENT, share_found, vote

KEPT_BATCHES = 8  # of the features stay ranked from step to step; of sparse ones, only the first
ROUNDED = (
    "The predictions were rounded to half precision, as under mixed precision. That ties close rows, which "
    "can hide a weak dependence."
)


class Tracker:
    """Runs the tests at each step of a training loop, with the results of :func:`feature_usage`.

    With a ``path``, every step is on disk in that folder before :meth:`log` returns. A tracker opened on the
    same path goes on from there, and refuses other features, labels or options. :func:`load` reads the folder
    at any time, but only one process logs to it: another is refused until the first has ended or called
    :meth:`close`. Steps that an older featrace has stored are tested again before the first new one.

    Parameters
    ----------
    features
        Of the held-out rows, in any form that :func:`feature_usage` takes.
    labels
        The true labels of the same rows.
    path : path, optional
        The folder that keeps the run. Without one, it stays in memory.
    tests, alpha, protocol, correction, given, groups, seed, output, classes, task, missing, n_jobs
        As for :func:`feature_usage`.
    metric : optional
        With a metric of :func:`reliance`, :meth:`log` gives each step's harms and costs too.

    Examples
    --------
    A model that reads ``size`` from epoch 1 on:

    >>> import numpy as np, featrace as ft
    >>> labels, (size, noise) = np.arange(200) % 2, np.random.default_rng(0).normal(size=(2, 200))
    >>> tracker = ft.Tracker({"size": size}, labels)
    >>> [tracker.log(epoch, labels + noise + epoch * size)["relative_usage"] for epoch in range(3)]
    [0.0, 1.0, 1.0]
    """

    def __init__(
        self,
        features: Features,
        labels: Values,
        path: FilePath | None = None,
        *,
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
        metric: Metric | None = None,
    ) -> None:
        options = read_options(tests, alpha, protocol, correction, seed, output, classes, missing)
        workers = read_workers(n_jobs)
        self.path = None if path is None else local_path(path).absolute()
        self._study = read_study(features, labels, given, groups, task, options)
        check_testable(self._study)
        self._metric = metric and metric_for(metric, regression=not self._study.label.categorical)
        if metric and self._study.multilabel:
            raise ValueError(ONE_LABEL_AT_A_TIME)
        self._pricing = Pricing(self._study)
        self._folder = None if self.path is None else Folder(self.path, self._study)
        # The study that the steps were tested under. It is an older release's until the first write.
        self._stored_study, records = self._folder.open() if self._folder else (self._study, [])
        self._records = {record.step: record for record in records}
        self._logged: set[float] = set()  # by this tracker
        self._replaced: list[list[Record]] = []
        self._doubted = False
        self._batches, self._workers = feature_batches(self._study), workers
        sparse = any(isinstance(column, SparseColumn) for column in self._study.features.values())
        with single_threaded_blas():
            self._grids = [
                grid_of(batch, workers=workers, eager=True)
                for batch in self._batches[: 1 if sparse else KEPT_BATCHES]
            ]

    @property
    def steps(self) -> list[float]:
        """The steps so far, in order, with those found on disk."""
        return sorted(self._records)

    def log(self, step: float, predictions: Outputs) -> dict[str, float]:
        """Test one step's predictions.

        Returns ``relative_usage`` and ``effect/<feature>`` as floats for a logger, and with a ``metric`` also
        ``harm/<feature>`` and ``cost/<feature>``. A step whose predictions hold NaN is stored as untestable,
        with NaN for all of these.

        Logging a step again with other predictions begins another run there, as after a return to a
        checkpoint. So the old step and all later ones are set aside, as by :meth:`rewind`.

        Parameters
        ----------
        step : number
            Such as the epoch.
        predictions : (n,) or (n, classes)
            For the held-out rows in their order, as an array or a tensor on any device.
        """
        step, where = _as_step(step), f"predictions at step {step}"
        prediction = read_step(predictions, self._study, where)
        scores = tested_scores(prediction, self._study)
        self._claim()
        earlier = next(iter(self._records.values()), None)
        if earlier and earlier.scores.shape == self._study.main_scores(scores).shape:
            scores = self._study.main_scores(scores)  # format 1 has no score for each class
        if earlier and earlier.scores.shape != scores.shape:
            raise ValueError(f"{where} has other columns than at step {earlier.step}.")
        outcome, n = self._test(scores)
        grades, fit = graded(prediction, self._study, scores), fit_of(prediction, self._study)
        record = Record(step, scores, outcome, n, grades, fit, _in_half_precision(prediction.table))
        self._store(record)
        study = judged(self._study, [self._records[each].fit for each in self.steps])
        # Before training, any order of the columns is as good as another.
        if step != 0 and study.doubt and not self._doubted:
            self._doubted = True
            warnings.warn(study.doubt, ClassOrderWarning, stacklevel=2)
        verdicts = vote(record.outcome.pvalue, self._study.options)
        effects = zip(self._study.features, record.outcome.effect[:, 0].tolist(), strict=True)
        scalars = {
            "relative_usage": float(share_found(verdicts == DEPENDENT, verdicts)),
            **{f"effect/{name}": e for name, e in effects},
        }
        return scalars | (self._costs(study, record, self._metric) if self._metric else {})

    def rewind(self, step: float | None = None) -> None:
        """Set aside the steps after ``step``, or all of them, as when training returns to a checkpoint.

        :meth:`replaced` returns them. On disk they move to ``replaced/run-1`` and so on, for :func:`load`.

        Parameters
        ----------
        step : number, optional
            The last step to keep. The default keeps none.
        """
        self._claim()
        if later := [each for each in self.steps if step is None or each > step]:
            self._set_aside(later)

    def replaced(self) -> list[Usage]:
        """The steps that this tracker has set aside, as a result for each time that it did so."""
        return [usage_of(self._study, records) for records in self._replaced]

    def close(self) -> None:
        """Let another process log to the folder. The end of this one does so too, even if it is killed."""
        if self._folder:
            self._folder.release()

    def usage(self) -> Usage:
        """All steps so far as one result."""
        return usage_of(self._stored_study, self._records.values())

    def reliance(self, metric: Metric | None = None, *, together: Together = None) -> Reliance:
        """Each feature's harm and cost at all steps so far, as :meth:`Usage.reliance` gives it.

        Parameters
        ----------
        metric : optional
            One of :func:`reliance`'s. The default is the tracker's own.
        together
            As for :func:`reliance`.
        """
        return self.usage().reliance(metric or self._metric, together=together)

    def _claim(self) -> None:
        if self._folder is None:
            return
        if (run := self._folder.claim()) is not None:
            self._stored_study, records = run
            self._records, self._logged = {record.step: record for record in records}, set()
        if is_older(self._stored_study, self._study):
            records = [self._tested_again(record) for record in self._records.values()]
            aside = self._folder.rewrite(records)
            self._records = {record.step: record for record in records}
            warnings.warn(
                f"The steps in {self.path} were tested by an older featrace, so their predictions were "
                f"tested again. The earlier files are in {aside}.",
                stacklevel=3,
            )
        self._stored_study = self._study

    def _tested_again(self, record: Record) -> Record:
        rows = rows_to_keep(self._stored_study, self._study)
        outcome, n = self._test(record.scores[rows])
        grades = None if record.grades is None else record.grades[:, rows]
        return replace(record, scores=record.scores[rows], outcome=outcome, n=n, grades=grades)

    def _store(self, record: Record) -> None:
        step, old = record.step, self._records.get(record.step)
        if old is not None and np.allclose(old.scores, record.scores, 1e-12, 1e-12, equal_nan=True):
            message = (
                ""  # the same predictions, though another release may have rounded their scores otherwise
            )
        elif stale := superseded(step, self.steps, self._logged):
            message = (
                f"Step {step} {'was logged again with other predictions' if old else 'is new'}, so the "
                f"steps {listed(stale, 3)} belong to another run. They are in {self._set_aside(stale)}."
            )
        elif any(each > step and each not in self._logged for each in self._records):
            record, message = replace(record, inserted=True), _on_inserted([step])
        else:
            message = ""
        if self._folder:
            self._folder.write(record)
        self._records[step] = record
        self._logged.add(step)
        if message:
            warnings.warn(message, stacklevel=3)

    def _set_aside(self, steps: list[float]) -> Path | str:
        """Return where they can be found."""
        aside = self._folder.set_aside(steps) if self._folder else "replaced()"
        self._replaced.append([self._records.pop(step) for step in steps])
        return aside

    def _test(self, scores: np.ndarray) -> tuple[Outcome, np.ndarray]:
        others = (grid_of(batch, workers=self._workers) for batch in self._batches[len(self._grids) :])
        with single_threaded_blas():
            found = [
                (evaluate(self._study, grid, scores), grid.ranked.n) for grid in chain(self._grids, others)
            ]
        return joined([outcome for outcome, _ in found]), np.concatenate([n for _, n in found])

    def _costs(self, study: Study, record: Record, metric: Metric) -> dict[str, float]:
        # Logits can lie within 0 and 1 for a while, so the widest step so far shows how to read this one.
        widest = max(self._records.values(), key=lambda other: other.reach)
        answers = read_answers(
            study, np.array([record.scores, widest.scores]), stacked([record.grades, widest.grades])
        )
        table = self._pricing.table(metric, answers, np.array([record.step]))
        return {
            f"{column}/{name}": float(value)
            for column in ("harm", "cost")
            for name, value in zip(table["feature"], table[column], strict=True)
        }


def usage_of(study: Study, records: Iterable[Record]) -> Usage:
    ordered = sorted(records, key=lambda record: record.step)
    if not ordered:
        raise ValueError("The run has no steps yet. Call log(step, predictions) first.")
    steps, by_step = np.array([r.step for r in ordered]), np.array([r.scores for r in ordered])
    grades = stacked([record.grades for record in ordered])
    study = judged(study, [record.fit for record in ordered])
    if any(record.rounded for record in ordered):
        study = study.remarking(ROUNDED, "tied")
    study = study.remarking(_on_inserted([record.step for record in ordered if record.inserted]), "steps")
    return assemble(study, steps, by_step, grades, [record.outcome for record in ordered], ordered[0].n)


def _on_inserted(steps: list[float]) -> str:
    if not steps:
        return ""
    return (
        f"The folder already had later steps when {listed(steps, 3)} came. If those are another run's, call "
        "rewind() before the first log, or choose a new path."
    )


def _in_half_precision(values: np.ndarray) -> bool:
    """Frameworks hand such logits over as float32, whose last 13 bits then stay empty."""
    some = values.flat[:10_000].astype(float)
    some = some[np.abs(some) < 1e30]
    return (
        not (some.astype(np.float32).view(np.uint32) & 0x1FFF).any()
        and len(np.unique(some[some % 1 > 0])) > 20
    )


def _as_step(step: Any) -> float:
    """Whole numbers become ints, so that 3 and 3.0 are one step."""
    number = step.item() if getattr(step, "ndim", None) == 0 else step
    if not isinstance(number, Real) or not math.isfinite(number):
        found = f"an array of shape {tuple(step.shape)}" if getattr(step, "ndim", 0) else repr(step)
        raise ValueError(f"step must be a finite number, as in log(step, predictions), not {found}.")
    return int(float(number)) if float(number).is_integer() else float(number)


def load(path: FilePath) -> Usage:
    """Read a file from :meth:`Usage.save`, the folder of ``featrace analyze``, or that of a
    :class:`Tracker`, even while it trains.

    A damaged file, or one from a newer featrace, raises a ValueError and is left untouched.

    Parameters
    ----------
    path : path
        The file or the folder.

    Examples
    --------
    >>> import featrace as ft
    >>> tracker = ft.Tracker({"size": range(40)}, [0, 1] * 20, "my-run")
    >>> scalars = tracker.log(5, range(40))
    >>> ft.load("my-run").relative_usage.to_dict()
    {5: 1.0}
    """
    location = Path(path).expanduser()
    if not location.exists():
        raise FileNotFoundError(f"There is no result or tracker folder at {location}.")
    if (location / RESULT_FILE).is_file() and not (location / STUDY_FILE).exists():
        location /= RESULT_FILE
    if location.is_dir():
        return usage_of(*read_folder(location))
    return Usage(read_dataset(location, "result"))
