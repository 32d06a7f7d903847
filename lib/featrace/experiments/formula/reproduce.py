"""Make the shipped files that are not recorded runs.

python -m featrace.experiments.formula.reproduce table       # before the recorded runs, which read it
python -m featrace.experiments.formula.reproduce predictor   # after them
"""

import json
from dataclasses import asdict

import typer

from featrace.experiments.formula.checks import small_tasks, with_small_tasks
from featrace.experiments.formula.suite import DATASETS, EXTRACTORS, SAMPLING
from featrace.experiments.formula.table import BOOK_TABLE, load_table, save_table
from featrace.files import replacing
from featrace.formula.meta_dataset import build_meta_dataset
from featrace.formula.prediction import PREDICTOR_FILE
from featrace.formula.selection import select_predictor

app = typer.Typer(add_completion=False)


@app.command()
def table(resume: bool = False, jobs: int = 1) -> None:
    """Make the meta-dataset from the images. With --resume, cached embeddings and cells are used."""
    meta = build_meta_dataset(DATASETS, EXTRACTORS, SAMPLING, reuse=resume, n_jobs=jobs)
    if len(meta.failures):
        raise SystemExit(f"{BOOK_TABLE} is unchanged, since cells failed:\n{meta.failures.to_string()}")
    save_table(meta.table, BOOK_TABLE)


@app.command()
def predictor() -> None:
    """Fit the predictor of predict_accuracy to the meta-dataset and the small tasks."""
    chosen = select_predictor(with_small_tasks(load_table(), small_tasks())).predictor
    with replacing(PREDICTOR_FILE) as scratch:
        scratch.write_text(json.dumps(asdict(chosen), indent=2) + "\n")


if __name__ == "__main__":
    app()
