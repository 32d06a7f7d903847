"""What the commands on a user's own predictions do: ``analyze``, ``discover``, ``intervention``
and ``compare``.

Each imports the analysis only after it has read its input, so that a refusal is quick.
"""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from featrace.base.messages import listed
from featrace.cli.outputs import Outputs
from featrace.cli.wording import with_options
from featrace.costs.metrics import read_metric
from featrace.independence.studies import read_options
from featrace.tables.logs import Logs
from featrace.tables.selection import Request


def analyze(options: Namespace) -> None:
    outputs = Outputs("analyze", options.out, ["usage.csv", "usage.nc", "report.html", "costs.csv"])
    if (study := options.out / "study.nc").exists():
        raise FileExistsError(
            f"{study} belongs to a tracker's run, which load() would give instead of this "
            "result. Choose another --out."
        )
    metric = read_metric(options.metric)
    tests = [name.strip().lower() for names in options.tests for name in names.split(",")]
    read_options(tests, options.alpha, options.protocol, options.correction, options.seed, None, None)
    inputs, remarks, unit = _read(options, _filled(Request, options), outputs)

    from featrace.cli.report import as_text, write_csv, write_report
    from featrace.costs.answers import NoMetricError
    from featrace.costs.next_steps import Columns
    from featrace.usage.analysis import feature_usage
    from featrace.usage.notes import Note, with_notes
    from featrace.usage.result import Usage
    from featrace.usage.sharing import with_rare_names_hidden

    names = ("alpha", "protocol", "correction", "task", "seed")
    usage = feature_usage(**inputs, tests=tests, **{name: getattr(options, name) for name in names})
    columns = Columns.of(inputs["labels"], inputs["groups"])
    del inputs  # the result holds a copy, and a table may take gigabytes
    title = Path(options.table[0]).name
    if options.without_inputs:  # the costs and the report are then made of what may be named
        usage, title = Usage(with_rare_names_hidden(usage.data)), "a table"
    notes = [*(Note(text, "table") for text in remarks), *usage.notes]
    try:
        costs = usage.reliance(metric)
        notes += [Note(text, "costs") for text in costs.notes]
    except NoMetricError:
        if metric:
            raise
        costs = None
        notes.append(Note("Costs need the predicted classes, or a column per class (--per-class).", "costs"))
    notes = [Note(with_options(note), note.kind, note.features) for note in notes]
    saved = usage.without_inputs() if options.without_inputs else usage
    usage.data, saved.data = with_notes(usage.data, notes), with_notes(saved.data, notes)
    with outputs.writing() as scratch:
        write_csv(usage.to_frame(), scratch / "usage.csv")
        saved.save(scratch / "usage.nc")
        write_report(usage, scratch / "report.html", title, costs, unit, columns)
        if costs is not None:
            write_csv(costs.to_frame(), scratch / "costs.csv")
    _print(as_text(usage, costs, unit), outputs)


def discover(options: Namespace) -> None:
    outputs = Outputs("discover", options.out, ["findings.csv", "features.csv", "report.html"])
    metric, request = read_metric(options.metric), _filled(Request, options)
    if options.images and options.id is None:
        raise ValueError("--images needs --id: the column that names each row's image file.")
    if options.images and (options.text or options.features):
        raise ValueError("Search --images, or else --text and --features.")
    if options.embeddings and not (options.images or (len(options.text) == 1 and not options.features)):
        raise ValueError("--embeddings needs --images, or one column of --text and no --features.")
    request = replace(request, verbatim=options.text, features_needed=not options.images)
    inputs, notes, _ = _read(options, request, outputs)
    table = inputs["features"]

    from featrace.cli.report import write_csv
    from featrace.discovery.search import discover

    searched: Any = table
    if options.images:
        searched = _image_files(options.images, table.index)
    elif options.text and table.shape[1] == 1:
        searched = table.iloc[:, 0]
    shared = {name: getattr(options, name) for name in ("seed", "alpha", "task", "embeddings")}
    texts = table.columns[: len(options.text)].tolist() if options.text and table.shape[1] > 1 else None
    found = discover(
        searched,
        inputs["predictions"],
        inputs["labels"],
        groups=inputs["groups"],
        classes=inputs["classes"],
        metric=metric,
        texts=texts,
        **shared,
    )
    flags = found.features.set_axis(table.index).astype(int).reset_index(names=options.id or "line")
    with outputs.writing() as scratch:
        write_csv(found.to_frame(), scratch / "findings.csv")
        write_csv(flags, scratch / "features.csv")
        found.save_report(scratch / "report.html", title=f"Findings: {Path(options.table[0]).name}")
    _print("\n".join([repr(found), *(f"Note: {note}" for note in notes)]), outputs)


def intervention(options: Namespace) -> None:
    outputs, metric = _one_table("intervention", options.out), read_metric(options.metric)
    if len(options.table) > 1:
        raise ValueError(
            "Give one table with all the predictions, or join others to it with --features-file."
        )
    patterns = [options.before, *options.after, *filter(None, [options.control])]
    request = _filled(Request, options, predictions=patterns, features_needed=False)
    request = replace(request, steps={pattern: [pattern] for pattern in patterns})
    inputs, notes, _ = _read(options, request, outputs)
    predictions = inputs["predictions"]

    from featrace.cli.report import write_csv
    from featrace.costs.intervention import intervention

    result = intervention(
        predictions[options.before],
        {pattern.strip("*_") or pattern: predictions[pattern] for pattern in options.after},
        control=predictions.get(options.control),
        **{name: inputs[name] for name in ("labels", "groups", "classes")},
        metric=metric,
        task=options.task,
    )
    if outputs:
        with outputs.writing() as scratch:
            write_csv(result.to_frame(), scratch / options.out.name)
    _print("\n".join([str(result), *(f"Note: {note}" for note in notes)]), outputs)


def compare(options: Namespace) -> None:
    sides = (options.runs, options.against) if options.against else (options.runs[:1], options.runs[1:])
    if not options.against and len(options.runs) != 2:
        raise ValueError("Give two runs, or several a side as in: featrace compare a1 a2 --against b1 b2")
    a, b = sides
    outputs = _one_table("compare", options.out)

    from featrace.cli.report import comparison_as_text, write_csv
    from featrace.comparison.comparison import compare

    correction = None if options.correction == "none" else options.correction
    shared = {name: getattr(options, name) for name in ("step", "seed", "metric", "paired")}
    table = compare(a, b, correction=correction, **shared)
    if outputs:
        with outputs.writing() as scratch:
            write_csv(table, scratch / options.out.name)
    _print(comparison_as_text(table), outputs)


def _one_table(command: str, path: Path | None) -> Outputs | None:
    if path is None:
        return None
    if path.suffix.lower() != ".csv":
        raise ValueError(f"--out must name a .csv file, not {path}.")
    outputs = Outputs(command, path.parent, [path.name], named_by_user=True)
    outputs.check()
    return outputs


def _filled(kind: Any, options: Namespace, **others: Any) -> Any:
    return kind(
        **{name: value for name, value in vars(options).items() if name in kind.__annotations__}, **others
    )


def _read(
    options: Namespace, request: Request, outputs: Outputs | None
) -> tuple[dict[str, Any], list[str], str]:
    logs: Logs = _filled(Logs, options)
    if outputs:
        outputs.check(logs.paths(request))
    return logs.read(request)


def _image_files(folder: Path, ids: pd.Index) -> list[Path]:
    """An id is the end of a file's path, with its suffix or without."""
    from featrace.inputs.pictures import IMAGE_SUFFIXES

    if not folder.is_dir():
        raise FileNotFoundError(f"--images {folder} is no folder.")
    known: dict[str, list[Path]] = {}
    for path in sorted(p for p in folder.resolve().rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES):
        for parts in (path.parts, path.with_suffix("").parts):
            for start in range(len(parts)):
                known.setdefault(Path(*parts[start:]).as_posix(), []).append(path)
    matches = {name: known.get(Path(name.replace("\\", "/")).as_posix(), []) for name in ids}
    if absent := [name for name, paths in matches.items() if not paths]:
        raise FileNotFoundError(f"{folder} has no image for the id {listed(absent)}.")
    for name, paths in matches.items():
        if len(paths) > 1:
            raise ValueError(
                f"The id {name!r} could be any of {listed(map(str, paths))}. Give more of its path."
            )
    return [paths[0] for paths in matches.values()]


def _print(text: str, outputs: Outputs | None) -> None:
    if outputs:
        paths = (outputs.folder / name for name in outputs.names)
        text += f"\nWrote {', '.join(str(path) for path in paths if path.exists())}"
    encoding = sys.stdout.encoding or "utf-8"  # a console may lack some letters of a name
    print(with_options(text).encode(encoding, "replace").decode(encoding))
