import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import featrace as ft
from featrace.steering.repair import RepairedClassifier, RepairedRegressor

CONTENT = 12


def rows(kind, classes, seed, *, tied=True, n=2000):
    """Inputs, labels and a feature among the inputs. Only if ``tied`` does it follow the label."""
    rng = np.random.default_rng([seed, tied])
    labels = rng.integers(classes, size=n)
    shown = np.where(tied & (rng.random(n) < 0.9), labels, rng.integers(classes, size=n))
    content = np.random.default_rng(0).normal(0, 0.5, (classes, CONTENT))[labels] + rng.normal(
        size=(n, CONTENT)
    )
    feature = {
        "category": shown.astype(str),
        "number": 3 * shown + rng.normal(size=n),
        "gap": np.where(shown == 1, np.nan, rng.normal(size=n)),
        "one class only": (rng.random(n) < 0.6) & ((labels == 0) | (not tied)),
    }[kind]
    return (
        np.column_stack([content, np.eye(classes)[shown] if kind == "category" else feature]),
        labels,
        feature,
    )


@pytest.mark.filterwarnings("ignore:fit got no features")
@pytest.mark.parametrize(
    ("kind", "classes"),
    [("category", 2), ("category", 10), ("number", 2), ("number", 4), ("gap", 2), ("one class only", 2)],
)
def test_it_comes_near_a_model_that_never_saw_the_shortcut(kind, classes):
    accuracies = []
    for seed in range(3):
        (x, y, feature), (new, labels, _) = (rows(kind, classes, seed, tied=tied) for tied in (True, False))
        plain, repaired = RepairedClassifier().fit(x, y), ft.repair(x, y, {"feature": feature})
        best = LogisticRegression().fit(x[:, :CONTENT], y).score(new[:, :CONTENT], labels)
        accuracies.append([best - plain.score(new, labels), best - repaired.score(new, labels)])
    lost, still_lost = np.mean(accuracies, axis=0)
    assert lost > 0.03 and still_lost < lost / 5


def test_several_features_of_which_one_repeats_another_and_one_is_noise():
    x, y, stamp = rows("category", 2, 0)
    rng = np.random.default_rng(0)
    size = 2 * y + rng.normal(size=2000)
    features = {"stamp": stamp, "again": stamp, "size": size, "noise": rng.normal(size=2000)}
    coef = ft.repair(np.column_stack([x, size]), y, features).coef_[0]
    assert np.abs(coef[CONTENT:]).max() < np.linalg.norm(coef[:CONTENT]) / 10


def test_a_shortcut_that_is_spread_over_more_inputs_than_there_are_rows():
    """The model and the reader both fit the training rows, so only held-out ones show what is left."""
    gaps = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y, (content, stamped) = np.arange(2400) % 2, rng.normal(size=(2, 500))
        stamp = np.where((rng.random(2400) < 0.8) & (np.arange(2400) < 400), y, rng.integers(2, size=2400))
        x = np.outer(y, content) / 8 + np.outer(stamp, stamped) / 3 + rng.normal(size=(2400, 500))
        model = ft.repair(x[:400], y[:400], {"stamp": stamp[:400]})
        right, agrees = model.predict(x[400:]) == y[400:], stamp[400:] == y[400:]
        gaps.append(right[agrees].mean() - right[~agrees].mean())
    assert abs(np.mean(gaps)) < 0.12


@pytest.mark.parametrize(
    "estimator",
    [
        HistGradientBoostingClassifier(max_iter=15),
        RandomForestClassifier(20, min_samples_leaf=3, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")),
    ],
)
def test_a_users_estimator(estimator):
    (x, y, stamp), (new, labels, _) = (rows("category", 2, 0, tied=tied) for tied in (True, False))
    repaired = ft.repair(x, y, {"stamp": stamp}, estimator=estimator)
    assert repaired.score(new, labels) > clone(estimator).fit(x, y).score(new, labels) + 0.1
    assert not hasattr(repaired, "coef_") and not hasattr(estimator, "classes_")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("estimator", [None, LogisticRegression(max_iter=1000)])
def test_the_coefficients_are_in_the_inputs_as_given_and_survive_pickling(classes, estimator):
    x, y, size = rows("number", classes, 0)
    x = x * np.geomspace(0.3, 3, x.shape[1]) + 2
    model = pickle.loads(pickle.dumps(ft.repair(x, y, {"size": size}, estimator=estimator)))
    assert model.coef_.shape == (1 if classes == 2 else classes, x.shape[1])
    np.testing.assert_allclose((x @ model.coef_.T + model.intercept_).squeeze(), model.decision_function(x))
    np.testing.assert_allclose(model.predict_proba(x).sum(axis=1), 1)


def test_a_table_with_text_gaps_named_classes_and_a_class_of_one_row():
    x, y, stamp = rows("category", 2, 0)
    table = pd.DataFrame(x[:, :CONTENT]).add_prefix("x").assign(site=np.where(stamp == "1", "north", "south"))
    table.loc[::7, "x0"] = np.nan
    table = table.assign(ward=np.where(x[:, 1] > 0, "a", None)).convert_dtypes()
    labels = pd.Series(np.array(["well", "ill"])[y]).mask(table.index == 5, "odd")
    model = ft.repair(table, labels, table[["site"]], groups=np.arange(2000) // 4)
    assert model.classes_.tolist() == ["ill", "odd", "well"] and "site_north" in model.coef_names_
    north, south, unseen = (model.predict(table.assign(site=site)) for site in ("north", "south", "west"))
    assert np.mean(north != south) < 0.1 and np.mean(unseen == labels) > 0.75
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table.drop(columns="x1"))


def test_sites_that_are_numbered_are_categories():
    rng = np.random.default_rng(0)
    site = rng.integers(20, size=4000)
    y = 1 * (rng.random(4000) < rng.permutation(np.repeat([0.2, 0.8], 10))[site])
    coef = ft.repair(np.column_stack([rng.normal(2 * y), np.eye(20)[site]]), y, {"site": site}).coef_[0]
    assert coef[1:].std() < coef[0] / 8


def test_rows_without_a_label_are_left_out():
    x, y, size = rows("number", 2, 0)
    kept = np.arange(2000) % 5 > 0
    whole = ft.repair(x, np.where(kept, y, -100), {"size": size})
    np.testing.assert_allclose(whole.coef_, ft.repair(x[kept], y[kept], {"size": size[kept]}).coef_)


def test_a_regression():
    rng = np.random.default_rng(0)
    y = rng.normal(5, 1, size=3000)
    x = np.column_stack([rng.normal(y), rng.normal(y, 0.5)])
    model = ft.repair(x, y, {"shortcut": x[:, 1]})
    assert [*model.coef_, model.intercept_ / 5] == pytest.approx([0.5, 0, 0.5], abs=0.05)
    curved = ft.repair(x, np.exp(y / 2), {"shortcut": x[:, 1]}, estimator=PoissonRegressor())
    assert not hasattr(curved, "coef_")


def test_groups_keep_copies_of_a_row_in_one_fold():
    rng = np.random.default_rng(0)
    x, y, stamp = (
        np.repeat(each, 6, axis=0) for each in (rng.normal(size=(200, 300)), *rng.integers(2, size=(2, 200)))
    )
    sure = [
        ft.repair(x, y, {"stamp": stamp}, groups=groups).predict_proba(x).max(axis=1).mean()
        for groups in (None, np.arange(1200) // 6)
    ]
    assert sure[0] > 0.9 > 0.75 > sure[1]


def test_what_cannot_be_repaired_is_said():
    x, y, size = rows("number", 2, 0)
    with pytest.raises(ValueError, match="'copy' never varies"):
        ft.repair(x, y, {"copy": y})
    with pytest.raises(ValueError, match="inputs has 1999 rows, but labels has 2000"):
        ft.repair(x[1:], y, {"size": size})
    with pytest.raises(ValueError, match="different pandas indexes"):
        ft.repair(pd.DataFrame(x)[::-1], pd.Series(y), {"size": size})
    with pytest.raises(ValueError, match="one class"):
        ft.repair(x, 0 * y, {"size": size})
    x[:, -1] = size * np.random.default_rng(0).choice([-1, 1], 2000)
    with pytest.warns(UserWarning, match="still depends on 'size'"):
        ft.repair(x, y, {"size": size}, estimator=HistGradientBoostingClassifier(max_iter=15))


@pytest.mark.parametrize("is_seen", [False, True])
def test_a_repair_that_takes_the_task_with_it_warns_and_one_of_a_plain_shortcut_does_not(is_seen):
    warned = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y, noise = rng.integers(2, size=1000), rng.normal(size=(1000, 3))
        # A clinic that gets the cases which look worse, or a stamp that is in the inputs.
        mark = y ^ (rng.random(1000) < 0.05) if is_seen else noise[:, 0] + rng.normal(size=1000) > 1
        x = np.c_[1.5 * y + noise[:, 0], noise[:, 1] / 5 + is_seen * mark, noise[:, 2]]
        with warnings.catch_warnings(record=True, action="always") as caught:
            ft.repair(x, y, {"mark": mark})
        warned.append(any("show 'mark' mainly through" in str(each.message) for each in caught))
    assert np.mean(warned) == pytest.approx(1 - is_seen, abs=0.13)


def test_cross_validation_repairs_with_the_features_and_warns_without():
    x, y, stamp = rows("category", 2, 0)
    repaired = cross_val_score(RepairedClassifier(), x, y, cv=2, params={"features": pd.Series(stamp)})
    with pytest.warns(UserWarning, match="not repaired"):
        assert cross_val_score(RepairedClassifier(), x, y, cv=2).mean() > repaired.mean() + 0.05


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [RepairedClassifier(), RepairedRegressor()])
def test_scikit_learns_checks(estimator):
    assert sum(check["status"] == "passed" for check in check_estimator(estimator)) > 40
