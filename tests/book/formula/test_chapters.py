"""The accuracy formula's notebooks, mostly with other parameters than the book's."""

import pytest
from labelled_sets import write_folder

from featrace.accuracy.predictor import load_predictor
from featrace.interactive.theme import PLOTLY_TYPE
from featrace_book.formula.table import load_table, save_table


def outputs(notebook, kind):
    every = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    assert not [output for output in every if output.get("name") == "stderr"]
    return ["".join(output["data"][kind]) for output in every if kind in output.get("data", {})]


def prose(notebook):
    return " ".join(outputs(notebook, "text/markdown"))


@pytest.fixture
def smaller_table(tmp_path):
    table = load_table().query("dataset in ['mnist', 'dtd', 'gtsrb', 'cifar100'] and kind != 'descriptor'")
    save_table(table, tmp_path / "smaller.csv")
    return str(tmp_path / "smaller.csv")


def test_the_meta_dataset_gains_a_folder(run_notebook, tmp_path):
    datasets = ["dtd", str(write_folder(tmp_path / "mine"))]
    saved = tmp_path / "mine.csv"
    notebook = run_notebook(
        "formula-data", datasets=datasets, extractors=["descriptor:hog"], save_as=str(saved)
    )
    assert "2 rows: 1 loaded from the book's table, 0 from your cache and 1 computed now" in prose(notebook)
    assert "The first row **repeats** ours" in prose(notebook)  # the steps shown are build_meta_dataset's
    assert "Loaded the book's recorded run: formula-schedules" in prose(notebook)
    assert load_table(saved)["n_classes"].tolist() == [46, 3]


def test_the_search(run_notebook, smaller_table):
    notebook = run_notebook("formula-search", table=smaller_table, runs=2, population=100, generations=3)
    assert "Computed now: formula-genetic" in prose(notebook) and "your changes" not in prose(notebook)
    assert "2 of 2 simplified formulas equal `predict`" in prose(notebook)
    assert len(outputs(notebook, "image/png")) == len(outputs(notebook, PLOTLY_TYPE)) == 2


def test_held_out(run_notebook, smaller_table):
    notebook = run_notebook(
        "formula-held-out", table=smaller_table, population=50, generations=2, max_terms=2
    )
    assert prose(notebook).count("Computed now: formula-genetic-folds") == 2
    assert "of 4 folds" in prose(notebook) and "no hand-crafted descriptors" in prose(notebook)


def test_the_predictor(run_notebook):
    text = prose(run_notebook("formula-predictor", train_rows=[300]))
    assert "Loaded the book's recorded run: formula-small-tasks" in text
    assert f"within {load_predictor().width:.2f} spreads" in text
    assert "On the digits it holds 2 of 2" in text
