"""The book's subcommands of ``featrace``. Each imports what it needs, so that help and refusals are quick."""

import argparse
import sys
from pathlib import Path


def run(options: argparse.Namespace) -> None:
    from featrace_book.runner.notebooks import check_outputs, execute, find_notebook, run_name, write_html
    from featrace_book.runner.opening import add_opening
    from featrace_book.runner.parameters import checked_values

    notebook = find_notebook(options.notebook)
    parameters = checked_values(notebook, options.parameter)
    out = options.out or Path("runs")
    if out.suffix == ".html":
        out = out.with_suffix(".ipynb")
    elif out.suffix != ".ipynb":
        out = out / run_name(notebook, parameters)
    check_outputs(notebook, out)
    execute(notebook, parameters, out, progress=sys.stderr.isatty())
    add_opening(out)
    print(f"Wrote {out} and {write_html(out)}")


def book(options: argparse.Namespace) -> None:
    from featrace_book.runner.book import build_book

    print(f"The book is at {build_book(options.out)}")


def lab(options: argparse.Namespace) -> None:
    from featrace_book.runner.lab import open_lab

    open_lab(options.out, options.jupyter)


def reproduce(options: argparse.Namespace) -> None:
    from featrace_book.reproduce import reproduce_shipped

    reproduce_shipped(options.only)
