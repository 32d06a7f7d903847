"""The ``featrace`` command. Each subcommand imports what it needs, so that help and refusals are quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from featrace.extras import MissingExtraError
from featrace.messages import CommandError


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if options.cluster is not None:
        os.environ["FEATRACE_CLUSTER"] = options.cluster  # a notebook's kernel inherits it
    try:
        options.command(options)
    except (ValueError, OSError, MissingExtraError, CommandError) as error:
        print(f"featrace: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(options: argparse.Namespace) -> None:
    from featrace_book.runner.notebooks import execute, find_notebook, run_name, write_html
    from featrace_book.runner.parameters import checked_values

    notebook = find_notebook(options.notebook)
    parameters = checked_values(notebook, options.parameter)
    out = options.out or Path("runs")
    if out.suffix == ".html":
        out = out.with_suffix(".ipynb")
    elif out.suffix != ".ipynb":
        out = out / run_name(notebook, parameters)
    execute(notebook, parameters, out, progress=sys.stderr.isatty())
    print(f"Wrote {out} and {write_html(out)}")


def _book(options: argparse.Namespace) -> None:
    from featrace_book.runner.book import build_book

    print(f"The book is at {build_book(options.out)}")


def _lab(options: argparse.Namespace) -> None:
    from featrace_book.runner.lab import open_lab

    open_lab(options.out, options.jupyter)


def _reproduce(options: argparse.Namespace) -> None:
    from featrace_book.reproduce import reproduce_shipped

    reproduce_shipped(options.only)


def _analyze(options: argparse.Namespace) -> None:
    from featrace.costs.metrics import read_metric
    from featrace.tables.files import open_table
    from featrace.tables.selection import Request, select, step_name

    outputs = [options.out / name for name in ("usage.csv", "usage.nc", "report.html", "costs.csv")]
    if options.out.is_file() or options.table.resolve() in [path.resolve() for path in outputs]:
        raise ValueError(
            f"--out {options.out} is a file, or would overwrite the table. Choose another folder."
        )
    metric = read_metric(options.metric)
    table = open_table(options.table, expect=options.label, encoding=options.encoding, sheet=options.sheet)
    request = Request(**{name: getattr(options, name) for name in Request.__annotations__})
    inputs = select(table, request)

    from featrace.costs.answers import NoMetricError
    from featrace.report import as_text, write_csv, write_report
    from featrace.usage.analysis import feature_usage
    from featrace.usage.notes import Note, with_notes

    names = ("alpha", "protocol", "correction", "task", "seed")
    usage = feature_usage(**inputs, **{name: getattr(options, name) for name in names})
    notes = [*(Note(text, "table") for text in table.notes), *usage.notes]
    try:
        costs = usage.reliance(metric)
        notes += [Note(text, "costs") for text in costs.notes]
    except NoMetricError:
        if metric:
            raise
        costs = None
        notes.append(Note("Costs need the predicted classes, or a column per class (--per-class).", "costs"))
    usage.data, unit = with_notes(usage.data, notes), step_name(table, request)
    write_csv(usage.to_frame(), outputs[0])
    usage.save(outputs[1], inputs=not options.without_inputs)
    write_report(usage, outputs[2], options.table.name, costs, unit)
    if costs is None:
        outputs.pop().unlink(missing_ok=True)  # an earlier table's costs would pass for this one's
    else:
        write_csv(costs.to_frame(), outputs[3])
    _print(f"{as_text(usage, costs, unit)}\nWrote {', '.join(map(str, outputs))}")


def _compare(options: argparse.Namespace) -> None:
    sides = (options.runs, options.against) if options.against else (options.runs[:1], options.runs[1:])
    if not options.against and len(options.runs) != 2:
        raise ValueError("Give two runs, or several a side as in: featrace compare a1 a2 --against b1 b2")
    a, b = ([run / "usage.nc" if (run / "usage.nc").is_file() else run for run in side] for side in sides)
    if options.out and (options.out.suffix.lower() != ".csv" or options.out in a + b):
        raise ValueError(f"--out must name a new .csv file, not {options.out}.")

    from featrace.report import comparison_as_text, write_csv
    from featrace.usage.comparison import compare

    table = compare(
        a,
        b,
        step=options.step,
        seed=options.seed,
        metric=options.metric,
        correction=options.correction,
        paired=options.paired,
    )
    if options.out:
        write_csv(table, options.out)
    _print(comparison_as_text(table))


def _step(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a console may lack some letters of a name
    print(text.encode(encoding, "replace").decode(encoding))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("featrace", description="Which features do predictions depend on?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="execute a notebook with new parameters")
    run.add_argument("notebook", help="a path, or a chapter's name such as toy")
    run.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    run.add_argument(
        "--out", type=Path, help="a .ipynb file or a folder (default: runs); HTML goes beside it"
    )
    run.set_defaults(command=_run)

    book = commands.add_parser("book", help="execute every notebook and build the book")
    book.add_argument("--out", type=Path, default=Path("_build"), help="the book goes to OUT/html (_build)")
    book.set_defaults(command=_book)

    lab = commands.add_parser("lab", help="explore the recorded runs with widgets, in JupyterLab")
    lab.add_argument("--out", type=Path, default=Path(), help="the folder for your copy of the notebook (.)")
    lab.add_argument("jupyter", nargs="*", metavar="-- OPTION", help="for JupyterLab, as in -- --no-browser")
    lab.set_defaults(command=_lab)

    reproduce = commands.add_parser("reproduce", help="make the book's recorded runs again from raw data")
    reproduce.add_argument("only", nargs="?", default="", help="only those whose name begins so, as mnist")
    reproduce.set_defaults(command=_reproduce)

    analyze = commands.add_parser("analyze", help="test and price the features of a table of predictions")
    _add_analyze_options(analyze)
    analyze.set_defaults(command=_analyze)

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
        "--correction", choices=["bonferroni", "fdr"], help="allow for the number of features"
    )
    compare.add_argument("--paired", action="store_true", help="the sides' runs share their seeds, in order")
    compare.add_argument("--seed", type=int, default=0)
    compare.add_argument("--out", type=Path, metavar="FILE", help="also write the whole table, as CSV")
    compare.set_defaults(command=_compare)

    for command in (analyze, compare):
        command.add_argument(
            "--metric",
            help="of the costs: accuracy (default), balanced_accuracy, roc_auc or log_loss; "
            "for a regression, absolute_error (default) or squared_error",
        )
    parser.set_defaults(cluster=None)
    for command in (run, reproduce, analyze):
        command.add_argument(
            "--cluster", metavar="ADDRESS", help="run independent jobs on this Dask scheduler"
        )
    return parser


def _add_analyze_options(analyze: argparse.ArgumentParser) -> None:
    def columns(flag: str, explanation: str, required: bool = False) -> None:
        analyze.add_argument(
            flag,
            nargs="+",
            action="extend",
            default=[],
            metavar="COLUMN",
            required=required,
            help=explanation,
        )

    add = analyze.add_argument
    add("table", type=Path, help="CSV, TSV, Parquet or xlsx, with a row per example")
    add("--label", required=True, metavar="COLUMN", help="the true class, or the target of a regression")
    columns("--predictions", "a column per step: names, or a pattern such as 'epoch_*'", required=True)
    add("--out", required=True, type=Path, metavar="DIR", help="gets report.html, usage.nc and two tables")
    columns("--features", "names or patterns (default: every other column)")
    columns("--given", "features to condition on as well")
    add("--groups", metavar="COLUMN", help="ids of rows that belong together, such as patients")
    columns("--categorical", "columns to read as categories, whatever they hold")
    add("--per-class", action="store_true", help="predictions have a column per class, as in epoch_3_cat")
    add("--alpha", type=float, default=0.01, help="the level (0.01)")
    add("--protocol", choices=["robust", "paper"], default="robust")
    add("--correction", choices=["fdr"], help="adjust over the features of each step")
    add("--task", choices=["auto", "classification", "regression"], default="auto")
    add("--seed", type=int, default=0)
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where the file leaves it open")
    add("--encoding", help="of a text file that is neither Unicode nor Windows-1252")
    add("--sheet", help="of a workbook (default: the one with the label)")
    add("--without-inputs", action="store_true", help="keep the rows' values out of usage.nc")
