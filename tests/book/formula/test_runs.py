import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from featrace.accuracy import mnist
from featrace.accuracy.image_sets import fingerprint
from featrace.accuracy.predictor import load_predictor
from featrace.features.embeddings import STATISTICS
from featrace_book.formula import checks, hidden_layer, searches
from featrace_book.formula import table as suite
from featrace_book.formula.evaluation import paper_split
from featrace_book.formula.meta_dataset import VERSION, build_meta_dataset
from featrace_book.formula.selection import select_predictor
from featrace_book.formula.table import BOOK_TABLE, NAMES, NUMBERS, load_table, networks_only


def test_the_shipped_table_is_the_whole_suite():
    table = load_table()
    assert list(zip(table["dataset"], table["extractor"], strict=True)) == [
        (dataset, extractor) for dataset in suite.DATASETS for extractor in suite.EXTRACTORS
    ]
    assert table["st_trace"].tolist() == pytest.approx(
        (table["sb_trace"] + table["sw_trace"]).tolist(), rel=2e-5
    )
    provenance = json.loads(BOOK_TABLE.with_suffix(".provenance.json").read_text())
    assert provenance["cell_version"] == VERSION
    assert provenance["settings"] == [{**asdict(suite.SAMPLING), "schedule": "fast"}]


def test_shipped_rows_are_made_again_from_the_images():
    pytest.importorskip("torchvision")
    extractors = ["descriptor:colors", "untrained:torchvision:shufflenet_v2_x0_5"]
    shipped = load_table().query("dataset == 'eurosat'").set_index("extractor").loc[extractors]
    if fingerprint("eurosat") != shipped["fingerprint"].iloc[0]:
        pytest.skip("FEATRACE_DATA lacks the book's probe-suite/eurosat.parquet")
    fresh = build_meta_dataset(["eurosat"], extractors, suite.SAMPLING).table
    assert fresh.loc[0, list(STATISTICS)].tolist() == pytest.approx(
        shipped.iloc[0][list(STATISTICS)].tolist(), rel=1e-3
    )
    # A network's rounding depends on the hardware.
    assert fresh["sb_trace"].tolist() == pytest.approx(shipped["sb_trace"].tolist(), rel=0.02)
    assert fresh["accuracy"].tolist() == pytest.approx(shipped["accuracy"].tolist(), abs=0.03)


def test_the_shipped_predictor_is_the_one_that_the_shipped_rows_select():
    selection = select_predictor(checks.with_small_tasks(load_table(), checks.small_tasks()))
    chosen, shipped = selection.predictor, load_predictor()
    assert chosen.method == shipped.method
    assert chosen.width == pytest.approx(shipped.width)
    assert chosen.line.weights == pytest.approx(shipped.line.weights)
    assert chosen.published_line.weights == pytest.approx(shipped.published_line.weights)
    assert selection.covered.mean() == pytest.approx(0.9, abs=0.03)


def test_the_fast_schedule_is_within_a_point_of_the_reference():
    check = checks.schedule_check()
    assert abs(check["fast"] - check["reference"]).mean() < 0.01


def test_the_recorded_runs_were_fitted_to_the_training_rows_and_equal_their_formulas():
    pytest.importorskip("sympy")
    from featrace_book.formula.expressions import statistic_shares, summarize_runs

    rows = networks_only(load_table())
    runs, split = searches.genetic_runs(runs=50, population=5000, generations=20, seed=0), paper_split(rows)
    assert runs.attrs["origin"] == "shipped" and (runs["generations"] == 20).all()
    outputs = pd.DataFrame(runs["output"].values.T).loc[split[0].index]
    fitness = np.min(
        [outputs.corrwith(part["accuracy"]).abs() for _, part in split[0].groupby("kind")], axis=0
    )
    assert fitness.tolist() == pytest.approx(runs["fitness"].values)
    assert summarize_runs(runs, rows, split)["checked"].all()
    twice = runs.isel(run=[0, 1, 0])
    twice["output"][2] = 3 - 2 * twice["output"][2]
    summary = summarize_runs(twice, rows, split).sort_index()
    assert summary["times"].tolist() == [2, 1, 2] and summary["checked"].tolist() == [True, True, False]
    assert summary["r2"][0] == pytest.approx(summary["r2"][2])
    assert (statistic_shares(summary)[summary["statistics"][0]] >= 2 / 3).all()


def test_runs_on_a_table_are_cached_until_it_changes(tmp_path):
    pytest.importorskip("gplearn")
    path, table = tmp_path / "table.csv", load_table()

    def search():
        return searches.genetic_folds(str(path), leave="family", population=20, generations=2, seed=0)

    table.to_csv(path, index=False)
    first = search()
    assert (first.attrs["origin"], search().attrs["origin"]) == ("computed", "cached")
    table.loc[table["family"] == "resnet", "accuracy"] /= 2
    table.to_csv(path, index=False)
    changed = search()
    assert changed.attrs["origin"] == "computed"
    assert (first["fitness"] == changed["fitness"]).values.tolist() == [True] + [
        False
    ] * 7  # resnet's is first


def test_a_readers_own_search_is_run_on_the_training_rows():
    genetic = pytest.importorskip("featrace_book.formula.genetic")

    def of_the_dimension(train, **options):
        assert len(train) == len(paper_split(networks_only(load_table()))[0])
        return genetic.evolve(train[["dim"]], train["accuracy"], **options)

    sizes = {"runs": 1, "population": 20, "generations": 1, "seed": 0}
    own = searches.genetic_runs(search=of_the_dimension, **sizes)
    assert [name for name in STATISTICS if name in own["program"].item()] == ["dim"]
    assert searches.genetic_runs(**sizes).attrs["origin"] == "computed"


def test_the_chapters_functions_make_the_schedule_check_and_the_small_tasks(monkeypatch):
    labels = np.arange(300) % 10
    embeddings = 9 * np.eye(10)[labels] + np.random.default_rng(0).normal(size=(300, 10))
    monkeypatch.setattr(checks, "load_table", lambda: load_table().head(3))
    monkeypatch.setattr(checks, "embed_dataset", lambda _, names, __: ({names[0]: embeddings}, labels))
    monkeypatch.setattr(checks, "fingerprint", lambda _: None)
    check, tasks = checks.schedule_check(reuse=False), checks.small_tasks(reuse=False)
    assert check["fast"].values.tolist() == check["reference"].values.tolist() == [1, 1]
    assert set(tasks["n_classes"].values) <= {2, 3, 4, 6} and len(set(tasks["largest_class"].values)) == 3

    def counted(embeddings, *_):
        return {"images": len(embeddings)}

    assert checks.small_tasks(task=counted)["images"].values.tolist() == [300] * 3
    assert checks.schedule_check(compare=counted)["images"].values.tolist() == [300] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="sb_trace"), "lacks the columns 'sb_trace'"),
        (
            lambda t: t.assign(accuracy=t["accuracy"] * 100),
            "accuracy must be a number from 0 to 1, but row 1",
        ),
        (lambda t: t.assign(dim=t["dim"].mask(t.index == 2)), "dim must be a number, but row 3"),
        (lambda t: t.assign(kind="trained"), "kind must be one of"),
        (lambda t: pd.concat([t, t[:1]]), "row 6 repeats"),
    ],
)
def test_bad_tables_are_named(tmp_path, change, message):
    change(load_table()[[*NAMES, *NUMBERS]].head()).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(ValueError, match=message):
        load_table(tmp_path / "table.csv")


def test_the_untrained_hidden_layer_is_measured_again():
    pytest.importorskip("torch")
    if not mnist.is_present(mnist.MNIST):
        pytest.skip("FEATRACE_DATA lacks MNIST")
    fresh, shipped = (hidden_layer.hidden_layer_run([3, 8], epochs=epochs, seed=0) for epochs in (0, 80))
    assert (fresh.attrs["origin"], shipped.attrs["origin"]) == ("computed", "shipped")
    curves = [hidden_layer.hidden_layer_curves(run).drop(columns="notes").iloc[0] for run in (fresh, shipped)]
    assert np.allclose(*curves, atol=0.02)


def test_a_tables_names_stay_as_written(tmp_path):
    names = {"dataset": ["2019", "2020", "007", "Cats", "cats"], "fingerprint": "1234e56789012345"}
    load_table().head().assign(**names).to_csv(tmp_path / "table.csv", index=False)
    table = load_table(tmp_path / "table.csv")
    assert table["dataset"].tolist() == names["dataset"]
    assert set(table["fingerprint"]) == {names["fingerprint"]}
