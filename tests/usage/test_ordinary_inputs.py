"""Labels, predictions and features in the forms that people hold them give the result of the plain form."""

import warnings
from collections import namedtuple
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from studies import notes

import featrace as ft


def classifier(classes=3, n=300, seed=0, skill=3):
    """The true class's logit rises with 'used'."""
    rng = np.random.default_rng(seed)
    labels, (used, idle) = rng.permutation(n) % classes, rng.normal(size=(2, n))
    logits = rng.normal(size=(n, classes)) + np.eye(classes)[labels] * (skill + used[:, None])
    return pd.DataFrame({"used": used, "idle": idle}), logits, labels


X, LOGITS, Y = classifier()
BATCHES = [LOGITS[start : start + 64] for start in range(0, 300, 64)]


def tested(predictions, labels=Y, features=X, **options):
    return ft.feature_usage(features, predictions, labels, tests=["rcot"], **options)


tested.__test__ = False


def same(a, b):
    return np.allclose(a.data["statistic"], b.data["statistic"]) and a.data["n"].equals(b.data["n"])


FORMS = {
    "batches": BATCHES,
    "a tuple of batches": tuple(BATCHES),
    "equal batches": np.split(LOGITS, 5),
    "batches of one": np.split(LOGITS, 300),
    "a squeezed last batch": [LOGITS[:299], LOGITS[299]],
    "tensors": [torch.tensor(batch, requires_grad=True) for batch in BATCHES],
    "batches of lists": [batch.tolist() for batch in BATCHES],
    "batches of dictionaries": [{"loss": 0.3, "logits": batch} for batch in BATCHES],
    "a dictionary": {"loss": 0.3, "logits": LOGITS},
    "a dictionary with labels": {"logits": LOGITS, "labels": Y},
    "a dictionary of batches": {"logits": BATCHES, "loss": [0.3] * 5},
    "a loss and logits": (torch.tensor(0.3), torch.tensor(LOGITS)),
    "an object": SimpleNamespace(logits=LOGITS, hidden_states=np.ones((300, 8))),
    "a trainer's output": namedtuple("Output", "predictions label_ids metrics")(LOGITS, Y, {}),
    "an array per row": pd.Series(list(LOGITS)),
    "a list per row": pd.DataFrame({"logits": LOGITS.tolist()}),
    "a tensor per row": list(torch.tensor(LOGITS)),
    "a Polars list": pl.Series(LOGITS.tolist()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_call_takes_predictions_as_frameworks_return_them(form):
    given, plain = FORMS[form], tested(LOGITS)
    tracker = ft.Tracker(X, Y, tests=["rcot"])
    tracker.log(0, given)
    assert same(tested(given), plain) and same(tracker.usage(), plain)
    for steps in ([given, given], {3: given, 4: given}):
        assert same(tested(steps), tested([LOGITS, LOGITS]))
    assert ft.reliance(X, given, Y).to_frame().equals(ft.reliance(X, LOGITS, Y).to_frame())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((LOGITS, np.ones((300, 16))), r"tuple of outputs with the shapes \(300, 3\), \(300, 16\)"),
        (BATCHES[:-1], "256 together, as if the loader had drop_last"),
        ([(batch, batch[:, 0]) for batch in BATCHES], "Each batch .* is a tuple"),
        ([LOGITS[:100], LOGITS[100:, :2]], "different shapes"),
        (pd.Series([*LOGITS[:-1], np.ones(2)]), "3 values in row 0, but 2 in row 299"),
        ([{"label": "a", "score": 0.9}] * 300, "with no entry 'logits'"),
    ],
)
def test_an_unclear_form_is_named(given, message):
    for call in (tested, lambda outputs: ft.Tracker(X, Y).log(0, outputs)):
        with pytest.raises(ValueError, match=message):
            call(given)


def test_steps_that_are_named_like_outputs_stay_steps():
    assert tested({"logits": LOGITS, "scores": LOGITS}).data.sizes["step"] == 2


def test_a_row_without_a_prediction_is_left_out_and_a_diverged_step_is_untestable():
    steps, kept = np.array([LOGITS, LOGITS, LOGITS * np.nan]), np.arange(300) != 7
    steps[1, 7, 0] = np.nan
    usage = tested(steps)
    assert same(ft.Usage(usage.data.isel(step=[0])), tested(LOGITS[kept], Y[kept], X[kept]))
    assert usage.data["verdict"][:, 0].values.tolist() == ["dependent", "dependent", "untestable"]
    assert "1 of 300 rows lack a prediction, first at step 1" in notes(usage)
    assert "lack a prediction" in ft.reliance(X, steps, Y).notes[0]
    assert len(ft.discover(X, steps[1], Y).features) == 300
    with pytest.raises(ValueError, match="more than half of the rows"):
        tested(steps[2])


IGNORED = np.arange(300) % 4 == 1
MARKED = np.where(IGNORED, -100, Y)


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor, pd.Categorical, lambda y: y.astype(float)])
def test_the_ignored_label_leaves_its_rows_out(kind, tmp_path):
    plain = tested(LOGITS[~IGNORED], Y[~IGNORED], X[~IGNORED])
    ft.Tracker(X, kind(MARKED), tmp_path, tests=["rcot"]).log(0, LOGITS)
    for usage in (tested(LOGITS, kind(MARKED)), ft.load(tmp_path)):
        assert same(usage, plain)
        assert "75 rows are left out: their label is -100" in notes(usage)


def test_the_ignored_label_in_costs_steering_and_the_search():
    x, logits, y = X[~IGNORED], LOGITS[~IGNORED], Y[~IGNORED]
    assert ft.reliance(X, LOGITS, MARKED).to_frame().equals(ft.reliance(x, logits, y).to_frame())
    weights = ft.balancing_weights(X, MARKED)
    assert not weights[IGNORED].any()
    np.testing.assert_allclose(weights[~IGNORED], ft.balancing_weights(x, y))
    penalty = ft.DependencePenalty(X, MARKED)
    assert penalty(torch.tensor(LOGITS), range(300)) == ft.DependencePenalty(x, y)(
        torch.tensor(logits), range(225)
    )
    assert penalty(torch.tensor(LOGITS[[1]]), [1]) == 0
    found, plain = ft.discover(X, LOGITS, MARKED), ft.discover(x, logits, y)
    assert len(found.to_frame()) and found.to_frame().equals(plain.to_frame())
    assert found.features[~IGNORED].equals(plain.features)
    name = found.features.columns[0]
    assert found.examples(name) == x.index[plain.examples(name)].tolist()


@pytest.mark.parametrize("mark", [-9, 255])
def test_another_mark_for_no_label_is_pointed_out(mark):
    labels = np.where(IGNORED, mark, Y)
    assert f"The label {mark} counts like any other" in notes(tested(LOGITS[:, 0], labels))
    with pytest.raises(ValueError, match=f"If {mark} marks rows without a label, write -100"):
        tested(LOGITS, labels)


def test_labels_may_declare_the_order_of_the_columns(tmp_path):
    order = ["low", "medium", "high"]
    names = np.array(order)[Y]
    expected = tested(LOGITS, names, classes=order)
    for labels in (pd.Categorical(names, order), pl.Series(names, dtype=pl.Enum(order))):
        assert same(tested(LOGITS, labels), expected)
    named = pd.DataFrame(LOGITS[:, ::-1], columns=order[::-1])
    assert same(tested(named, pd.Categorical(names, order)), expected)
    assert same(tested(LOGITS[:, [2, 0, 1]], pl.Series(names, dtype=pl.Categorical)), expected)
    two = pd.Categorical(np.where(Y == 0, "ill", "well"), ["well", "ill"])
    tested(LOGITS[:, 0] + X["used"], two).save(tmp_path / "two.nc")
    assert ft.load(tmp_path / "two.nc").shifts()["toward"][0] == "ill"
    assert ft.load(tmp_path / "two.nc").reliance().to_frame()["score"][0] > 0.6


@pytest.mark.parametrize(
    ("count", "order"), [(12, sorted(range(12), key=str)), (2, [1, 0]), (40, [1, 0, *range(2, 40)])]
)
def test_a_far_better_order_of_the_columns_is_named(count, order):
    features, logits, labels = classifier(count, 60 * count, skill=4)
    wanted = ", ".join(map(str, order[:12]))
    calls = (
        ft.reliance,
        ft.discover,
        lambda x, p, y: tested(p, y, x),
        lambda x, p, y: ft.Tracker(x, y).log(1, p),
    )
    for call in calls:
        with pytest.warns(ft.ClassOrderWarning, match=rf"classes=\[{wanted}"):
            call(features, logits[:, order], labels)


def test_untrained_networks_on_real_digits_rarely_draw_that_warning():
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    x, rng = x - x.mean(axis=0), np.random.default_rng(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ft.ClassOrderWarning)
        for _ in range(40):
            logits = np.maximum(x @ rng.normal(size=(64, 64)), 0) @ rng.normal(size=(64, 10))
            ft.reliance({"pixel": x[:, 20] > 0}, logits, y)
    assert len(caught) <= 4


def test_a_single_score_of_the_other_class_is_noted():
    with pytest.warns(ft.ClassOrderWarning):
        assert "classes=[True, False]" in notes(tested(LOGITS[:, 0], Y != 0))
    assert "classes=" not in notes(tested(LOGITS[:, 0], Y == 0))


DAYS = pd.Timestamp("2022-01-01") + pd.to_timedelta((200 * X["used"]).round(), "D")


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%d.%m.%Y", "%m/%d/%Y", "%d %B %Y", "%b %d, %Y", "%Y:%m:%d %H:%M:%S"],
)
def test_dates_as_text_keep_their_order(spelling):
    days = DAYS.where(X.index != 3)
    assert same(tested(LOGITS, features=days.dt.strftime(spelling)), tested(LOGITS, features=days))


def test_other_forms_of_dates():
    assert same(tested(LOGITS, features=DAYS.dt.to_period("D")), tested(LOGITS, features=DAYS))
    assert (
        " after "
        in ft.discover({"day": DAYS.dt.strftime("%F")}, LOGITS[:, 0] + X["used"], Y == 0).features.columns[0]
    )
    with pytest.warns(UserWarning, match="day or the month first.*to_datetime"):
        tested(LOGITS, features={"day": ["01/02/2022", "03/01/2022"] * 150})


def test_decimal_predictions():
    scores = LOGITS[:, 0].round(3)
    assert same(tested([Decimal(str(score)) for score in scores]), tested(scores))


def test_ties_of_trees_draw_no_advice_to_pass_logits():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

    for model in (DecisionTreeClassifier(), DecisionTreeClassifier(max_depth=3), RandomForestClassifier(20)):
        chances = model.set_params(random_state=0).fit(LOGITS[::2], Y[::2] == 0).predict_proba(LOGITS)[:, 1]
        found = tested(chances, Y == 0)
        assert {note.kind for note in found.notes} & {"tied", "hard predictions"}
        assert "logits" not in notes(found)


def test_compare_refuses_other_given_features():
    with pytest.raises(ValueError, match=r"different `given` features \(none against 'idle'\)"):
        ft.compare(tested(LOGITS), tested(LOGITS, given="idle"))
