"""Every accepted form of one input gives the same record."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import log_softmax, softmax

from featrace.inputs.columns import as_column
from featrace.inputs.labels import read_labels
from featrace.inputs.run import read_predictions
from featrace.inputs.study import plain_options

ROWS = 13
NAMES = np.array(["ant", "bee", "cow", "doe"])
seeded = settings(max_examples=15, derandomize=True, deadline=None, database=None)
eighths = st.integers(-40, 40).map(lambda whole: whole / 8)  # exact in every precision
logit_tables = st.integers(2, 4).flatmap(
    lambda classes: arrays(float, (ROWS, classes), elements=eighths, fill=st.nothing())
)


def rows_of(values):
    return st.lists(values, min_size=ROWS, max_size=ROWS)


def containers(values):
    """A list of values, with None for a gap, as every library holds it."""
    series, arrow = pd.Series(values), pa.array(values)
    yield from (values, tuple(values), np.array(values, object), np.array(values, object)[:, None])
    yield from (
        series,
        series.to_frame(),
        series.convert_dtypes(),
        pd.Series(pd.arrays.ArrowExtensionArray(arrow)),
    )
    yield from (
        pl.Series(values),
        pl.DataFrame({"x": values}),
        arrow,
        pa.chunked_array([arrow[:5], arrow[5:]]),
    )
    if None not in values:
        yield np.array(values)
        if not isinstance(values[0], str):
            yield from (torch.tensor(values), list(torch.tensor(values)))


def read(predictions, labels, classes=None):
    return read_predictions(predictions, labels, plain_options(0, classes))


def same_column(column, plain):
    return column.levels == plain.levels and np.array_equal(column.values, plain.values, equal_nan=True)


@seeded
@given(
    st.sampled_from([eighths, st.integers(-5, 5), st.booleans(), st.sampled_from(NAMES.tolist())]), st.data()
)
def test_columns(values, data):
    column = data.draw(rows_of(values) | rows_of(values | st.none()).filter(any))
    for form in containers(column):
        assert same_column(as_column(form, "x"), as_column(column, "x")), form


@seeded
@given(
    st.sampled_from([[0, 1, 2, -100], [0, 1, 2, 3, -1], [-1, 1], [True, False], ["ill", "well"]]), st.data()
)
def test_labels(classes, data):
    labels = (classes + data.draw(rows_of(st.sampled_from(classes))))[:ROWS]
    plain = read_labels(labels)
    for form in (*containers(labels), pd.Categorical(labels)):
        found = read_labels(form)
        assert same_column(found.column, plain.column) and np.array_equal(found.kept, plain.kept), form


@seeded
@given(logit_tables, st.data())
def test_a_column_per_class(logits, data):
    logits[0, 0] = -1  # or a table could be one of probabilities
    names = NAMES[: logits.shape[1]]
    labels, order = np.resize(names, ROWS), data.draw(st.permutations(range(len(names))))
    cut, chances = data.draw(st.integers(2, ROWS - 2)), softmax(logits, axis=1)
    named = pd.DataFrame(logits, columns=[f"p_{name}" for name in names]).iloc[:, order]
    forms = [logits.tolist(), logits[None], logits.astype(np.float16), torch.tensor(logits).bfloat16()]
    forms += [chances, 100 * chances, log_softmax(logits, axis=1), logits + 7 * np.arange(ROWS)[:, None]]
    forms += [[logits[:cut], logits[cut:]], {"logits": logits, "loss": 0.1}, SimpleNamespace(logits=logits)]
    forms += [pd.Series(list(logits)), pl.Series(logits.tolist()), pa.array(logits.tolist())]
    forms += [named, pl.from_pandas(named), pa.table(named), named.convert_dtypes()]
    for form, classes in [*((form, None) for form in forms), (logits[:, order], names[order])]:
        (prediction,) = read(form, labels, classes).predictions
        found = prediction.probabilities()[:, prediction.places_of(names)]
        np.testing.assert_allclose(found, chances, atol=1e-9, err_msg=repr(form))


@seeded
@given(rows_of(eighths | st.none()))
def test_a_single_column_with_gaps(scores):
    scores = [-2.0, 2.0] * 4 + scores[8:]
    known = [score for score in scores if score is not None]
    for form in containers(scores):
        run = read(form, np.arange(ROWS) % 2)
        assert run.study.n == len(known) and run.predictions[0].kind == "logits", form
        assert run.predictions[0].log_odds(1).tolist() == known, form


@seeded
@given(st.integers(2, 4), st.data())
@pytest.mark.parametrize("classes", [NAMES, np.arange(4), np.arange(1, 5), np.array([10, 20, 30, 40])])
def test_predicted_classes(classes, count, data):
    true = np.arange(ROWS) % count
    places = np.r_[true[:-3], data.draw(arrays(int, 3, elements=st.integers(0, count - 1)))]
    for form in (classes[places], classes[places].tolist(), places, places + 1, torch.tensor(places).float()):
        (prediction,) = read(form, classes[true]).predictions
        assert [prediction.classes[at] for at in prediction.predicted()] == classes[places].tolist(), form
