import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import featrace as ft
from featrace.cli import main
from featrace.discovery import naming
from featrace_book.snli import data as snli

DIGITS = load_digits()
WORDS = np.array([f"w{index}" for index in range(300)])


def sentences(rng, n=800):
    chances = 1 / np.arange(1, 301)
    return [" ".join(row) for row in rng.choice(WORDS, (n, 8), p=chances / chances.sum())]


def with_word(rng, n=800, word="zork"):
    texts, labels, marked = sentences(rng, n), rng.choice(["no", "yes"], n), rng.random(n) < 0.1
    texts = [f"{text} {word} here" if mark else text for text, mark in zip(texts, marked, strict=True)]
    return texts, 2.0 * (labels == "yes") - 1 + 2 * marked + rng.standard_normal(n), labels, marked


def marked_digits(rng, mark):
    images = np.pad(DIGITS.images[:1200] / 16, ((0, 0), (2, 2), (2, 2)))[..., None].repeat(3, axis=3)
    labels = DIGITS.target[:1200] > 4
    marked = labels ^ (rng.random(1200) < 0.1)
    if mark == "tag":
        images[marked, :2, -2:] = 1
    elif mark == "cast":
        images[marked] = 0.8 * images[marked] + [0.15, 0, 0]
    else:
        images[marked] = gaussian_filter(images[marked], (0, 1, 1, 0))
    return images, labels, marked


@pytest.mark.parametrize("mark", ["tag", "cast"])
def test_a_mark_that_a_model_has_learned_is_the_first_finding(mark):
    hits = []
    for seed in range(10):
        images, labels, marked = marked_digits(np.random.default_rng(seed), mark)
        pixels = images.reshape(1200, -1)
        model = LogisticRegression(C=0.05).fit(pixels[::2], labels[::2])
        found = ft.discover(images[1::2], model.decision_function(pixels[1::2]), labels[1::2])
        hits.append(abs(np.corrcoef(found.features.iloc[:, 0], marked[1::2])[0, 1]) > 0.95)
    assert sum(hits) >= 9


def test_a_blur_is_found():
    rng = np.random.default_rng(0)
    images, labels, marked = marked_digits(rng, "blur")
    found = ft.discover(images, labels + 2.0 * marked - 1.5 + rng.standard_normal(1200), labels)
    assert abs(np.corrcoef(found.features.iloc[:, 0], marked)[0, 1]) > 0.95


def test_a_word_is_one_finding_with_its_class_and_its_lift():
    lifts = []
    for seed in range(10):
        texts, logits, labels, marked = with_word(np.random.default_rng(seed))
        found = ft.discover(texts, logits, labels)
        first = found.proposals.iloc[0]
        assert first["feature"] in ("word: zork", "word: here") and first["toward"] == "yes"
        assert "pair: zork here" in first["similar"]
        assert (found.features.iloc[:, 0] == marked).all()
        assert marked[found.examples(first["feature"])].all()
        lifts.append(first["lift"])
    noise = np.random.default_rng(0).standard_normal(100_000)
    assert np.mean(lifts) == pytest.approx((expit(3 + noise) - expit(-1 + noise)).mean() / 2, abs=0.04)


def null_table(rng):
    table, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    return table, 3 * labels - 1.5 + (1 + labels) * rng.standard_normal(len(labels)), labels, {}


def null_hard(rng):
    labels = rng.integers(3, size=800)
    return sentences(rng), np.where(rng.random(800) < 0.05, rng.integers(3, size=800), labels), labels, {}


def null_regression(rng):
    table, target = load_diabetes(return_X_y=True, as_frame=True)
    return table, target * (1 + 0.05 * rng.standard_normal(len(target))), target, {"task": "regression"}


def null_groups(rng):
    patient = np.repeat(np.arange(100), 6)
    values = rng.standard_normal((100, 21))[patient] + 0.2 * rng.standard_normal((600, 21))
    return values[:, 1:], patient % 2 + values[:, 0], patient % 2, {"groups": patient}


@pytest.mark.parametrize("null", [null_table, null_hard, null_regression, null_groups])
def test_predictions_that_follow_only_the_label_give_no_finding(null):
    found = []
    for seed in range(60):
        *arguments, options = null(np.random.default_rng(seed))
        found.append(ft.discover(*arguments, **options, seed=seed))
    assert np.mean([len(each) > 0 for each in found]) <= 0.05
    assert sum(len(each.proposals) for each in found) > 10  # so the second half had something to refuse


def test_a_result_without_findings_still_works(tmp_path):
    found = ft.discover(["a b"] * 40, np.arange(40.0), np.arange(40) % 2)
    assert {"feature", "lift", "toward", "effect", "cost", "similar"} <= set(found.to_frame())
    assert found.features.shape == (40, 0) and found.features_of(["c"]).shape == (1, 0)
    assert found.together["cost"] == 0
    found.save_report(tmp_path / "report.html")
    assert "No finding" in (tmp_path / "report.html").read_text() and "No finding" in repr(found)
    found.save_report(tmp_path / "report.html")
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(FileExistsError, match=r"mine\.html"):
        found.save_report(tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_many_cheap_findings_cost_more_together():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=4000)
    flags = rng.random((4000, 8)) < np.where(labels, 0.25, 0.1)[:, None]
    found = ft.discover(flags, flags.sum(axis=1) - 1.4 + rng.standard_normal(4000) / 2, labels)
    table = found.to_frame()
    assert len(table) == 8 and table["harm_low"].is_monotonic_decreasing
    assert found.together["cost"] > 3 * table["cost"].max()
    assert found.together["score_without"] == pytest.approx(0.5, abs=0.04)


def test_a_table_gives_the_same_flags_on_other_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "site": rng.choice(["north", "south", "east"], 2000),
            "age": np.where(rng.random(2000) < 0.2, np.nan, rng.integers(90, size=2000)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=2000), "D"),
            "note": with_word(rng, 2000)[0],
        },
        index=np.arange(2000)[::-1],
    )
    truths = [
        table["site"] == "east",
        table["age"].isna(),
        table["day"] > "2021-06-01",
        table["note"].str.contains("zork"),
    ]
    labels = rng.integers(2, size=2000)
    found = ft.discover(table, labels - 2.0 + 1.5 * sum(truths) + rng.standard_normal(2000) / 2, labels)
    for truth in truths:
        assert found.features.corrwith(truth).max() > 0.95
    assert {"site = east", "age is missing"} <= set(found.features)
    for rows in (slice(1), slice(100, 130)):
        pd.testing.assert_frame_equal(found.features_of(table.iloc[rows, ::-1]), found.features.iloc[rows])
    with pytest.raises(ValueError, match="lacks the columns 'age'"):
        found.features_of(table.drop(columns="age"))
    with pytest.raises(ValueError, match="of the kind that discover had"):
        found.features_of(np.zeros((2, 8, 8)))
    assert "Row " in found._repr_html_()


def test_embeddings_show_what_no_measure_names():
    rng = np.random.default_rng(0)
    hidden, labels = rng.random(1500) < 0.08, rng.integers(3, size=1500)
    embeddings = rng.standard_normal((1500, 30)) + 2 * hidden[:, None]
    logits = 2 * np.eye(3)[labels] + rng.standard_normal((1500, 3)) + np.outer(hidden, [0, 0, 3])
    found = ft.discover(None, logits, labels, embeddings=embeddings)
    assert found.to_frame()["toward"][0] == 2
    assert np.corrcoef(found.features.iloc[:, 0], hidden)[0, 1] > 0.9
    pd.testing.assert_frame_equal(found.features_of(None, embeddings=embeddings[:50]), found.features[:50])
    assert "Row " in found._repr_html_()


def marks_of_three_kinds(rng, n=1200):
    """Marked rows share one direction of the embeddings, and each kind of mark has its own too."""
    labels, marked, kinds = rng.integers(2, size=n), rng.random(n) < 0.12, rng.integers(3, size=n)
    embeddings = rng.standard_normal((n, 60)) * np.r_[np.full(12, 3), np.ones(48)]
    embeddings[:, 12:24] += 2 * marked[:, None]
    embeddings[np.flatnonzero(marked), 30 + kinds[marked]] += 14
    return embeddings, 2.0 * labels - 1 - 2 * marked + rng.standard_normal(n), labels, marked


def test_a_mark_of_several_kinds_is_one_whole_finding():
    whole = []
    for seed in range(8):
        embeddings, logits, labels, marked = marks_of_three_kinds(np.random.default_rng(seed))
        found = ft.discover(None, logits, labels, embeddings=embeddings)
        whole.append(f1_score(marked, found.features.iloc[:, 0]) > 0.9)
        assert found.features_of(None, embeddings=embeddings[:50]).equals(found.features[:50])
    assert sum(whole) >= 7


def test_a_model_embeds_the_inputs_now_and_later():
    torch = pytest.importorskip("torch")
    images, labels, marked = (each[:400] for each in marked_digits(np.random.default_rng(0), "tag"))
    logits = 4.0 * marked - 2 + np.random.default_rng(0).standard_normal(400)
    found = ft.discover(images, logits, labels, embeddings=torch.nn.Flatten())
    assert found.searched > ft.discover(images, logits, labels).searched
    assert found.features_of(images[:20]).equals(found.features[:20])


@pytest.mark.parametrize(("noise", "named"), [(0.1, True), (3, False)])
def test_a_finding_is_named_only_by_a_phrase_that_fits_closely(monkeypatch, noise, named):
    rng = np.random.default_rng(0)
    images, labels, marked = (each[:400] for each in marked_digits(rng, "tag"))

    def concepts(sample, phrases):
        tags = [image[0, 0, -1] for image in sample]
        return pd.DataFrame({"a tag": rng.normal(tags, noise), "a cat": rng.random(len(tags))})[list(phrases)]

    monkeypatch.setattr(naming, "concepts", concepts)
    found = ft.discover(
        images, 4.0 * marked - 2 + rng.standard_normal(400), labels, phrases=["a cat", "a tag"]
    )
    name = found.features.columns[0]
    assert (
        bool(re.match(r"(without )?a tag \(", name)) == named and ("No phrase fits" in repr(found)) != named
    )
    assert repr(name) in repr(found) and name in found.proposals["feature"].tolist() and found.examples(name)
    assert found.features_of(images[:5]).equals(found.features[:5])


def test_eight_findings_are_shown_and_harm_leads():
    rng = np.random.default_rng(0)
    labels, flags = rng.integers(2, size=6000), rng.random((6000, 12)) < 0.08
    found = ft.discover(
        flags, 2.0 * labels - 2 + flags @ np.linspace(1, 3, 12) + rng.normal(0, 0.5, 6000), labels
    )
    assert len(found.to_frame()) == len(found) == 12 and found.summary().shape == (8, 9)
    assert found.features.columns.tolist() == found.to_frame()["feature"].tolist()
    assert found.summary()["harm_low"].is_monotonic_decreasing
    assert repr(found).count("\n- ") == found._repr_html_().count("<li") == 8 and "4 more" in repr(found)


@pytest.mark.parametrize("kind", ["numbers", "categories"])
def test_two_columns_that_act_only_together_are_one_finding(kind):
    hits = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        labels, table = (
            rng.integers(2, size=1000),
            pd.DataFrame(rng.normal(size=(1000, 8)), columns=list("abcdefgh")),
        )
        agree = table["c"] * table["f"] > 0
        if kind == "categories":
            table = table.assign(c=np.where(table["c"] > 0, "north", "south"), f=table["f"] > 0)
        found = ft.discover(table, 2.0 * labels - 2 + 2 * agree + rng.standard_normal(1000), labels)
        hits.append(len(found) == 1 and abs(found.features.iloc[:, 0].corr(agree)) > 0.8)
        assert found.features_of(table[:9]).equals(found.features[:9])
    assert sum(hits) >= 7


def test_columns_that_act_alone_make_no_pair():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        labels, table = rng.integers(2, size=1000), rng.normal(size=(1000, 8))
        found = ft.discover(table, labels + table[:, :3].sum(axis=1), labels)
        assert not found.features.columns.str.contains(" and ").any()


@pytest.mark.parametrize("form", ["logits", "columns", "classes"])
def test_without_labels_it_says_that_a_finding_may_be_the_task(form):
    texts, logits, _, marked = with_word(np.random.default_rng(0), 2000)
    columns = np.c_[-logits, 0 * logits + 0.2, logits]
    forms = {
        "logits": logits,
        "columns": columns,
        "classes": np.array(["a", "b", "c"])[columns.argmax(axis=1)],
    }
    found = ft.discover(texts, forms[form])
    assert (found.features.iloc[:, 0] == marked).all() and found.to_frame()["harm"].isna().all()
    assert found.summary()["toward"][0] == {"logits": "higher", "columns": 2, "classes": "c"}[form]
    assert "may be the task itself" in repr(found) and "may be the task itself" in found._repr_html_()


def test_the_models_own_predictions_are_refused_as_labels():
    texts, logits, labels, marked = with_word(np.random.default_rng(0))
    columns = np.c_[-logits, 0 * logits + 0.2, logits]
    for predictions, own in [
        (logits, logits > 0),
        (logits > 0, logits > 0),
        (columns, columns.argmax(axis=1)),
        (logits, expit(logits)),
    ]:
        with pytest.raises(ValueError, match=r"own predictions.*labels=None"):
            ft.discover(texts, predictions, own)
    perfect = ft.discover(texts, logits + np.where(labels == "yes", 9, -9), labels)
    assert (perfect.features.iloc[:, 0] == marked).all() and "right on every row" in repr(perfect)


def test_of_many_texts_each_is_compared_with_all_others_at_once():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: [" ".join(row) for row in rng.choice(WORDS, (600, 4))] for name in "abcdef"})
    copied, labels = rng.random(600) < 0.3, np.arange(600) % 2
    table["b"] = table["b"].mask(copied, table["e"])
    found = ft.discover(table, labels - 1 + 2.0 * copied + rng.standard_normal(600), labels)
    assert "overlap with the other texts" in found.features.columns[0]
    assert found.features.iloc[:, 0].corr(pd.Series(copied)) > 0.95


def test_paths_as_strings_chinese_columns_and_a_missing_first_text(tmp_path):
    rng = np.random.default_rng(0)
    images, labels, marked = (each[:300] for each in marked_digits(rng, "tag"))
    logits = 4.0 * marked - 2 + rng.standard_normal(300)
    paths = [str(tmp_path / f"{row}.{'png' if row else 'jfif'}") for row in range(300)]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray((255 * image).astype(np.uint8)).save(path)
    signs = rng.choice(list("天地人山水日月花草木"), (300, 12))
    chinese = ["".join(row) + "猫" * int(mark) for row, mark in zip(signs, marked, strict=True)]
    english = [np.nan, *np.where(marked, "a cat", "a dog")[1:]]
    for inputs in (paths, pd.DataFrame({"note": chinese}), english):
        assert abs(np.corrcoef(ft.discover(inputs, logits, labels).features.iloc[:, 0], marked)[0, 1]) > 0.95


def test_a_regression_has_its_lift_in_the_labels_units():
    rng = np.random.default_rng(0)
    target, night = rng.lognormal(5, 0.5, 1000), rng.random(1000) < 0.2
    found = ft.discover(pd.DataFrame({"night": night}), target - 20 * night + rng.normal(0, 10, 1000), target)
    assert found.to_frame().loc[0, ["toward", "lift"]].tolist() == ["lower", pytest.approx(20, abs=4)]


def test_findings_go_into_the_tracker_and_into_steering():
    texts, logits, labels, _ = with_word(np.random.default_rng(0))
    found = ft.discover(texts, logits, labels)
    name = found.features.columns[0]
    assert ft.Tracker(found.features, labels, tests="rcot").log(0, logits)[f"effect/{name}"] > 0.2
    assert ft.DependencePenalty(found.features_of(texts), labels).away[0] == name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": None}, "needs inputs, or else embeddings"),
        ({"inputs": ["a"] * 5}, "inputs has 5 rows, but labels has 40"),
        ({"inputs": "photos"}, "For a folder, list its files"),
        ({"predictions": np.r_[np.full(30, np.nan), np.ones(10)]}, "NaN.* more than half"),
        ({"labels": np.arange(40) % 4}, "needs a column per class"),
        ({"phrases": True}, "inputs holds none"),
        ({"inputs": np.zeros((40, 2)), "embeddings": "resnet18"}, "must hold images or texts"),
        ({"embeddings": np.zeros((9, 2))}, "embeddings has 9"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"inputs": ["a"] * 40, "predictions": np.linspace(-1, 1, 40), "labels": np.arange(40) % 2}
    with pytest.raises(ValueError, match=message):
        ft.discover(**arguments | change)


@pytest.mark.skipif(not snli.is_present(), reason="FEATRACE_DATA lacks SNLI")
def test_on_snli_cues_lead_and_hidden_words_stay_out():
    parts, hidden = snli.load(), ["outside", "tall", "cat", "friends", "man", "is"]
    words = CountVectorizer(binary=True, min_df=2, stop_words=hidden, token_pattern=r"\w+")
    model = LogisticRegression(C=0.5, max_iter=500).fit(
        words.fit_transform(parts["train"]["hypothesis"]), parts["train"]["label"]
    )
    texts, labels = parts["dev"]["hypothesis"], parts["dev"]["label"]
    table = ft.discover(texts, model.decision_function(words.transform(texts)), labels).to_frame()
    by_harm, by_lift = set(table["feature"][:30]), set(table.nlargest(30, "lift")["feature"])
    assert {"word: nobody", "word: sleeping"} <= set(table["feature"][:8]) and "word: outdoors" in by_lift
    assert not {f"word: {word}" for word in hidden} & (by_harm | by_lift)
    assert not {"word: the", "word: a"} & by_lift


def search(folder, table, *options):
    table.to_csv(folder / "table.csv", index=False)
    arguments = ["--label", "label", "--predictions", "logit", "--out", str(folder / "out"), *options]
    return main(["discover", str(folder / "table.csv"), *arguments])


def test_the_command_searches_a_column_of_text_which_stays_text(tmp_path):
    texts, logits, labels, marked = with_word(np.random.default_rng(0))
    table = pd.DataFrame({"review": [f"<b>{text}</b>" for text in texts], "logit": logits, "label": labels})
    assert (
        search(
            tmp_path, table.replace({"yes": "=cat", "no": "@dog"}).assign(logit=-logits), "--text", "Review"
        )
        == 0
    )
    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert re.search("<mark>(zork|here)</mark>", report) and "<b>" not in report
    assert pd.read_csv(tmp_path / "out" / "findings.csv")["toward"][0] == "'=cat"
    assert (pd.read_csv(tmp_path / "out" / "features.csv").iloc[:, 1] == marked).all()


def test_the_command_searches_a_folder_of_images(tmp_path, capsys):
    rng = np.random.default_rng(0)
    images, labels, marked = (each[:300] for each in marked_digits(rng, "tag"))
    for row, image in enumerate(images):
        (tmp_path / "images" / str(labels[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image).astype(np.uint8)).save(
            tmp_path / "images" / str(labels[row]) / f"i{row}.png"
        )
    table = pd.DataFrame(
        {"file": [f"i{row}" for row in range(300)], "label": labels, "logit": 4.0 * marked - 2}
    )
    table["logit"] += rng.standard_normal(300)
    options = ["--images", str(tmp_path / "images"), "--id", "file"]
    assert search(tmp_path, table.sample(frac=1, random_state=0), *options) == 0
    flags = pd.read_csv(tmp_path / "out" / "features.csv", index_col="file").loc[table["file"]]
    assert abs(np.corrcoef(flags.iloc[:, 0], marked)[0, 1]) > 0.99
    assert set(re.findall(r'src="(.{5})', (tmp_path / "out" / "report.html").read_text())) == {"data:"}
    assert search(tmp_path, table.replace("i7", "lost"), *options) == 1
    assert "has no image for the id 'lost'" in capsys.readouterr().err
