"""The ``featrace`` command: its options, what each subcommand does, and the report."""

from featrace.cli.options import main

__all__ = ["main"]
