"""The ``featrace`` command. Each subcommand imports what it needs, so that help and refusals are quick."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from featrace.base.extras import MissingExtraError
from featrace.base.messages import CommandError
from featrace.cli.wording import with_options


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if options.cluster is not None:
        os.environ["FEATRACE_CLUSTER"] = options.cluster  # a notebook's kernel inherits it
    if options.device is not None:
        os.environ["FEATRACE_DEVICE"] = options.device

    def complain(message: object) -> None:
        print(f"featrace: {options.wording(str(message))}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(message)
            options.command(options)
    except MemoryError:
        complain("Out of memory. Use a random sample of the rows, or fewer columns.")
        return 1
    except (ValueError, OSError, MissingExtraError, CommandError) as error:
        complain(error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _in_book(name: str, options: argparse.Namespace) -> None:
    from featrace_book.runner import commands

    getattr(commands, name)(options)


def _on_predictions(name: str, options: argparse.Namespace) -> None:
    # Arrow's own allocator reserves a gigabyte, and keeps the memory of a file's text after it is read.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The libraries' many lasting objects are slow to search for garbage, while they load and at the exit.
    gc.set_threshold(50_000, 2, 2)
    atexit.register(gc.freeze)
    from featrace.cli import commands

    getattr(commands, name)(options)


def _step(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("featrace", description="Which features do predictions depend on?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="execute a notebook with new parameters")
    run.add_argument("notebook", help="a path, or a chapter's name such as toy")
    run.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    run.add_argument(
        "--out", type=Path, help="a .ipynb file or a folder (default: runs); HTML goes beside it"
    )
    run.set_defaults(command=partial(_in_book, "run"))

    book = commands.add_parser("book", help="execute every notebook and build the book")
    book.add_argument("--out", type=Path, default=Path("_build"), help="the book goes to OUT/html (_build)")
    book.set_defaults(command=partial(_in_book, "book"))

    lab = commands.add_parser("lab", help="explore the recorded runs with widgets, in JupyterLab")
    lab.add_argument("--out", type=Path, default=Path(), help="the folder for your copy of the notebook (.)")
    lab.add_argument("jupyter", nargs="*", metavar="-- OPTION", help="for JupyterLab, as in -- --no-browser")
    lab.set_defaults(command=partial(_in_book, "lab"))

    reproduce = commands.add_parser("reproduce", help="make the book's recorded runs again from raw data")
    reproduce.add_argument("only", nargs="?", default="", help="only those whose name begins so, as mnist")
    reproduce.set_defaults(command=partial(_in_book, "reproduce"))

    analyze = commands.add_parser("analyze", help="test and price the features of a table of predictions")
    _add_table_options(analyze, labelled=True)
    _add_run_options(analyze, "report.html, usage.nc and two tables")
    _add_columns(analyze, "--given", "features to condition on as well")
    analyze.add_argument(
        "--tests",
        nargs="+",
        default=["chsic,rcot,cmiknn"],
        metavar="TEST",
        help="some of chsic, rcot and cmiknn (all)",
    )
    analyze.add_argument("--protocol", choices=["robust", "paper"], default="robust")
    analyze.add_argument("--correction", choices=["fdr"], help="adjust over the features of each step")
    analyze.add_argument(
        "--without-inputs", action="store_true", help="write aggregates only, and nothing of any one row"
    )
    analyze.set_defaults(command=partial(_on_predictions, "analyze"))

    discover = commands.add_parser(
        "discover", help="search images, texts or columns for what predictions lean on"
    )
    _add_table_options(discover, labelled=False)
    _add_run_options(discover, "report.html, findings.csv and features.csv")
    _add_columns(discover, "--text", "columns of running text to search")
    discover.add_argument(
        "--images", type=Path, metavar="FOLDER", help="search these; --id names each row's file"
    )
    discover.add_argument(
        "--embeddings", metavar="MODEL", help="also search this timm or Hugging Face model's"
    )
    discover.set_defaults(command=partial(_on_predictions, "discover"))

    edits = commands.add_parser("intervention", help="do the predictions change when the inputs are edited?")
    _add_table_options(edits, labelled=False)
    edits.add_argument("--before", required=True, metavar="COLUMN", help="the predictions without an edit")
    _add_columns(edits, "--after", "the predictions after each edit", required=True)
    edits.add_argument("--control", metavar="COLUMN", help="the predictions after a harmless edit")
    edits.set_defaults(command=partial(_on_predictions, "intervention"))

    compare = commands.add_parser("compare", help="do two runs differ in their features' effects and costs?")
    compare.add_argument(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="a folder from analyze or a tracker, or a saved result",
    )
    compare.add_argument(
        "--against", nargs="+", type=Path, metavar="RUN", help="side b, if a side has several"
    )
    compare.add_argument("--step", type=_step, help="default: each run's last")
    compare.add_argument(
        "--correction",
        choices=["bonferroni", "fdr", "none"],
        default="bonferroni",
        help="for the number of features (bonferroni)",
    )
    compare.add_argument("--paired", action="store_true", help="the sides' runs share their seeds, in order")
    compare.add_argument("--seed", type=int, default=0)
    compare.set_defaults(command=partial(_on_predictions, "compare"))

    for command in (edits, compare):
        command.add_argument("--out", type=Path, metavar="FILE", help="also write the whole table, as CSV")
    for command in (analyze, discover, edits, compare):
        command.add_argument(
            "--metric",
            help="accuracy, balanced_accuracy, roc_auc or log_loss; for a regression, absolute_error or "
            "squared_error (default: accuracy, roc_auc where a class is rare, or absolute_error)",
        )
        command.set_defaults(wording=with_options)
    parser.set_defaults(cluster=None, device=None, wording=str)
    for command in (run, book, lab, reproduce, discover):
        command.add_argument("--device", help="where networks run: cpu, cuda, cuda:1, mps or auto (auto)")
    for command in (run, reproduce, analyze):
        command.add_argument(
            "--cluster", metavar="ADDRESS", help="run independent jobs on this Dask scheduler"
        )
    return parser


def _add_columns(
    command: argparse.ArgumentParser, flag: str, explanation: str, required: bool = False
) -> None:
    command.add_argument(
        flag, nargs="+", action="extend", default=[], metavar="COLUMN", required=required, help=explanation
    )


def _add_table_options(command: argparse.ArgumentParser, *, labelled: bool) -> None:
    add = command.add_argument
    add("table", nargs="+", help="CSV, TSV, Parquet or xlsx")
    add("--label", required=labelled, metavar="COLUMN", help="the true class, or the target of a regression")
    add("--id", metavar="COLUMN", help="names each example, so that rows may come in any order")
    add("--features-file", nargs="+", default=[], metavar="FILE", help="more columns, joined by --id")
    add("--groups", metavar="COLUMN", help="ids of rows that belong together, such as patients")
    _add_columns(command, "--categorical", "columns to read as categories, whatever they hold")
    add("--per-class", action="store_true", help="predictions have a column per class, as in epoch_3_cat")
    add("--classes", nargs="+", metavar="CLASS", help="in order; a single score is the last one's (sorted)")
    add("--task", choices=["auto", "classification", "regression"], default="auto")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where the file leaves it open")
    add("--encoding", default="utf-8-sig", help="of a text file that is not UTF-8, such as cp1252")
    add("--sheet", help="of a workbook (default: the one with the label)")


def _add_run_options(command: argparse.ArgumentParser, written: str) -> None:
    add, columns = command.add_argument, partial(_add_columns, command)
    columns("--predictions", "a column per step, or a pattern such as 'epoch_*'; or .npy or .npz files", True)
    add("--out", required=True, type=Path, metavar="DIR", help=f"gets {written}")
    add("--step", metavar="COLUMN", help="of a long table, which has a row per example and step")
    columns("--features", "names or patterns (default: every other column)")
    add("--alpha", type=float, default=0.01, help="the level (0.01)")
    add("--seed", type=int, default=0)
