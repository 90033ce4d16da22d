"""`sdk report`: the release report."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tinynesy.sdk.support.errors import InputError

RELEASE_FILE = "release.html"
MAX_COLUMNS = 32


def report(
    results: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[RESULTS]...", help="results.json files, or their folders. Default: results."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=f"Default: {RELEASE_FILE} by the first results."
        ),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Compare with these results, not with the runs' own."),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The heading. Default: the model.")] = None,
    paper: Annotated[
        bool,
        typer.Option(
            "--paper", help="Add the nth-root paper's figures, as for the bundled cifar10."
        ),
    ] = False,
) -> None:
    """Write the release report of one or more test runs, as one HTML file.

    Example: sdk report results --title "Version 1.2"
    """
    from tinynesy.harness.gates.baseline import read_baseline
    from tinynesy.harness.report import figures
    from tinynesy.harness.report.overview import Overview
    from tinynesy.harness.results import read_results, results_file
    from tinynesy.harness.session.folder import check_replaceable
    from tinynesy.sdk.support.files import write_atomic
    from tinynesy.sdk.support.progress import progress
    from tinynesy.sdk.support.text import plain

    if not results and not Path("results").exists():
        raise InputError("there are no results in this folder", hint="run `sdk test` first")
    given = [results_file(path) for path in results or [Path("results")]]
    files = list({path.resolve(): path for path in given}.values())
    output = output or files[0].parent
    if output.is_dir() or not output.suffix:
        output /= RELEASE_FILE
        check_replaceable(output)
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output} is not the name of an HTML file", hint="end it with .html")
    inputs = [*files, *([results_file(baseline)] if baseline else [])]
    if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output} is read by this command", hint="choose another with -o")
    runs = [read_results(path) for path in files]
    if (columns := sum(len(run.boards) for run in runs)) > MAX_COLUMNS:
        raise InputError(f"the results have {columns} boards; the limit is {MAX_COLUMNS} a report")
    if baseline:
        earlier = read_baseline(baseline)
        runs = [earlier.applied_to(run) for run in runs]
    with progress("Drawing the report"):
        from tinynesy.harness.report.release import render_release

        write_atomic(output, render_release(runs, title, paper))
    overview = Overview(runs)
    for note in overview.notes:
        print(plain(f"note: {note}"))
    print(plain(f"{figures.VERDICTS[overview.state].upper()}. {overview.sentence}"))
    print(f"Wrote {output}")
